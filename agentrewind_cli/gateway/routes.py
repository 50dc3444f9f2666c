"""Where each route leads. A session never chooses where a key goes."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from agentrewind_cli.engine.matching.shapes import ROUTE_ALIAS
from agentrewind_cli.engine.provider import Provider
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError

_NAME = re.compile(r"(?!v\d+$)[A-Za-z][A-Za-z0-9_.-]*")
"""`v1` and its like are kept for the gateway's own protocol."""


class Route(Struct):
    name: str
    provider: Provider
    upstream: str
    in_upstream: str = ""
    """The start of each path, which this upstream stands for already."""

    def url(self, path: str) -> str:
        return self.provider.url(self.upstream, path.removeprefix(self.in_upstream))

    @property
    def is_default(self) -> bool:
        return self.upstream.rstrip("/") == self.provider.default_upstream


def parse_upstreams(options: Iterable[str]) -> dict[str, str]:
    """From `NAME=URL` flags."""
    return {name: url for name, _, url in (option.partition("=") for option in options)}


class Routes:
    """An upstream comes from `flags`, else the environment, else `fallbacks`, else it is the provider's default.

    Clients read different variables for one provider. Where their values differ, the later ones get a route each.
    """

    def __init__(
        self, registry: Registry, environ: Mapping[str, str], flags: Mapping[str, str], fallbacks: Mapping[str, str]
    ) -> None:
        for name, url in {**fallbacks, **flags}.items():
            _check(name, url)
        self.table = {name: Route(name, Provider(), url) for name, url in {**fallbacks, **flags}.items()}
        for name, provider in registry.providers.items():
            first = next(iter(provider.url_variables), "")
            upstream = flags.get(name) or environ.get(first) or fallbacks.get(name) or provider.default_upstream
            self.table[name] = Route(name, provider, upstream)
            for variable, beyond in provider.url_variables.items():
                alias = f"{name}{ROUTE_ALIAS}{variable}"
                url = (environ.get(variable) or fallbacks.get(alias, "")).rstrip("/")
                self.table.pop(alias, None)
                if url and name not in flags and url != upstream.rstrip("/") + beyond:
                    self.table[alias] = Route(alias, provider, url, beyond)

    def for_variable(self, provider: Provider, variable: str) -> Route:
        return self.table.get(f"{provider.name}{ROUTE_ALIAS}{variable}") or self.table[provider.name]


def _check(name: str, url: str) -> None:
    if not _NAME.fullmatch(name.partition(ROUTE_ALIAS)[0]):
        raise RewindError(f"{name!r} cannot name an upstream.", "Write NAME=URL, as in groq=https://api.groq.com.")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise RewindError(f"The upstream {name} is not an http or https URL.", f"Write {name}=https://HOST/PATH.")
