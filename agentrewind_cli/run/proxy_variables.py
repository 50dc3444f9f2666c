"""The variables that send a program's other traffic to the gateway. `proxy` is its URL, with the run's token."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.proxy.hosts import split
from agentrewind_cli.program.environment import Variables, with_node_shim, with_python_shims

SHIM_VARIABLE = "AGENTREWIND_GUARD"
"""Tells the shims four things, separated by spaces: the proxy's URL, the intercepted hosts, the providers' hosts and,
in a re-run, the word `sealed`. A sealed shim asks about every connection, and not only about those to these hosts
and to this machine.
"""


def proxy_url(address: str, url: str) -> str:
    """The gateway's URL as a proxy, with the run's token as the password."""
    return address.replace("://", f"://agentrewind:{url.rpartition('/')[2]}@", 1)


def guarding(proxy: str, intercept: Sequence[str], exempt: Iterable[str]) -> Variables:
    """For a re-run: all traffic goes to the gateway, except to the `exempt` hosts."""
    return {
        **_set(["http_proxy", "https_proxy", "all_proxy"], proxy),
        **_set(["no_proxy"], ",".join(_not_covering(exempt, intercept))),
    }


def intercepting(proxy: str, intercept: Sequence[str], environ: Mapping[str, str]) -> Variables:
    """For a recording with hosts to intercept. What the user exempted stays exempt, unless it is intercepted."""
    exempt = _not_covering([*_exempt(environ), *_direct(environ)], intercept)
    return {**_set(["http_proxy", "https_proxy"], proxy), **_set(["no_proxy"], ",".join(exempt))}


def watching(proxy: str, environ: Mapping[str, str]) -> Variables:
    """For any other recording: HTTPS goes through the gateway, if that can take it wherever it would have gone."""
    if "*" in _exempt(environ) or _unusable_proxy(environ, "https"):
        return {}
    return {
        **_set(["https_proxy"], proxy),
        **_set(["no_proxy"], ",".join(dict.fromkeys([*_exempt(environ), *_direct(environ)]))),
    }


def shims(
    proxy: str, intercept: Iterable[str], watched: Iterable[str], environ: Mapping[str, str], *, is_sealed: bool = False
) -> Variables:
    words = [proxy, ",".join(intercept), ",".join(watched), *(["sealed"] if is_sealed else [])]
    return {
        SHIM_VARIABLE: " ".join(words),
        "NODE_OPTIONS": with_node_shim(environ, "guard.cjs"),
        "PYTHONPATH": with_python_shims(environ),
    }


def check_own_proxy(environ: Mapping[str, str]) -> None:
    """Intercepted traffic goes on through the user's proxy, so that must be one that the gateway can speak to."""
    if kind := _unusable_proxy(environ, "https") or _unusable_proxy(environ, "http"):
        problem = f"Intercepted traffic cannot go on through your {kind} proxy."
        raise RewindError(problem, "Set HTTPS_PROXY and HTTP_PROXY to an http:// or https:// proxy.")


def goes_direct(host: str, environ: Mapping[str, str]) -> bool:
    """Whether plain HTTP to this host surely takes no proxy."""
    return not _own_proxy(environ, "http") or not {host, "*"}.isdisjoint(_exempt(environ))


def _own_proxy(environ: Mapping[str, str], scheme: str) -> str:
    return _get(environ, f"{scheme}_proxy") or _get(environ, "all_proxy")


def _unusable_proxy(environ: Mapping[str, str], scheme: str) -> str:
    kind, found, _ = _own_proxy(environ, scheme).partition("://")
    return kind if found and kind.lower() not in ("http", "https") else ""


def _exempt(environ: Mapping[str, str]) -> list[str]:
    return re.findall(r"[^,\s]+", _get(environ, "no_proxy"))


def _direct(environ: Mapping[str, str]) -> Sequence[str]:
    """The hosts that skip the gateway. `localhost` may be meant for the user's proxy. Some clients fail on `::1`."""
    return ["127.0.0.1"] if _own_proxy(environ, "https") or _own_proxy(environ, "http") else ["127.0.0.1", "localhost"]


def _not_covering(exempt: Iterable[str], intercept: Sequence[str]) -> list[str]:
    hosts = [split(pattern)[0] for pattern in intercept]

    def covers(entry: str) -> bool:
        domain = split(entry.lower())[0].lstrip("*.")
        return any(not domain or f".{host}".endswith(f".{domain}") or fnmatchcase(domain, host) for host in hosts)

    return [entry for entry in dict.fromkeys(exempt) if not covers(entry)]


def _get(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name) or environ.get(name.upper(), "")


def _set(names: Iterable[str], value: str) -> Variables:
    return {spelling: value for name in names for spelling in (name.upper(), name)}
