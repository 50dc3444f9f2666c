"""The variables that a run sets for its program. None unsets one."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from agentrewind_cli.engine.matching.secrets import DUMMY_PREFIX
from agentrewind_cli.engine.provider import Provider
from agentrewind_cli.engine.redaction.names import kind_of
from agentrewind_cli.engine.redaction.values import is_secret_variable
from agentrewind_cli.gateway.boundary.discovery import URL_VARIABLE
from agentrewind_cli.gateway.routes import Routes
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.placeholders import PLACEHOLDER, restore_value
from agentrewind_cli.session.vault import KEY_VARIABLE

Variables = dict[str, str | None]

SHIMS = Path(__file__).with_name("shims")
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
TELEMETRY_OPT_OUTS: Variables = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_VARIABLE_NAME = lazy_pattern(r"[^=\0]+")
_STEERS_A_PROGRAM = lazy_pattern(
    r"^(LD_|DYLD_|PYTHON|NODE_|NPM_|PERL|RUBY|JAVA_|_JAVA|JDK_|DOTNET_|BASH|GIT_|SSH_|XDG_|PIP_|UV_|AGENTREWIND_)"
    r"|^(ENV|IFS|PS4|SHELL|SHELLOPTS|ZDOTDIR|EDITOR|VISUAL|PAGER|BROWSER|PROMPT_COMMAND|TMPDIR)$|SSL|CERT|CA_BUNDLE"
    r"|(PATH|HOME|PROXY|URL|URI|BASE|HOST|ENDPOINT|OPTIONS|OPTS|FILE|DIR|CONFIG|COMMAND)$",
    re.IGNORECASE,
)


def redirection(
    url: str,
    providers: Iterable[Provider],
    environ: Mapping[str, str],
    routes: Routes | None,
    used: Collection[str],
    intercept: Collection[str] = (),
) -> Variables:
    """Points every client at the gateway. `used` are the routes of the recording that is replayed."""
    variables: Variables = {URL_VARIABLE: url}
    for provider in providers:
        # Interception leaves a signature valid, so it is the better way in.
        is_left = provider.signing_variables and all(host in intercept for host in provider.hosts)
        is_wanted = provider.name in used or (not is_left and provider.redirects(environ))
        for name, beyond in provider.url_variables.items():
            route = routes.for_variable(provider, name) if routes else None
            if is_wanted or environ.get(name) or (route and not route.is_default):
                variables[name] = f"{url}/{route.name if route else provider.name}{beyond}"
    if any(environ.get(name) for name in _both_cases(_PROXY_VARIABLES)):
        exempt = environ.get("no_proxy") or environ.get("NO_PROXY", "")
        if exempt != "*":
            variables |= dict.fromkeys(_both_cases(["no_proxy"]), f"{exempt},127.0.0.1".lstrip(","))
    return variables | TELEMETRY_OPT_OUTS


def with_python_shims(environ: Mapping[str, str]) -> str:
    folder, others = str(SHIMS / "python"), environ.get("PYTHONPATH", "")
    return others if others.startswith(folder) else os.pathsep.join(filter(None, [folder, others]))


def with_node_shim(environ: Mapping[str, str], name: str) -> str:
    path = str(SHIMS / name).replace("\\", "\\\\").replace('"', '\\"')
    return f'--require "{path}" {environ.get("NODE_OPTIONS", "")}'.rstrip()


def secret_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name != KEY_VARIABLE and is_secret_variable(name, value)}


def recorded_variables(meta: Meta, vault: Mapping[str, str], *, trusted: bool) -> tuple[Variables, list[str]]:
    """What `--env` kept, and the names left out because a stranger's value could run code or redirect a key."""
    kept: Variables = {}
    refused = []
    for name, value in restore_value(meta.env, vault).items():
        if not _VARIABLE_NAME.fullmatch(name) or "\0" in (value or "") or (not trusted and is_steering(name)):
            refused.append(name)
        elif not value or name not in meta.secret_variables or not PLACEHOLDER.fullmatch(value):
            kept[name] = value
    return kept, refused


def is_steering(name: str) -> bool:
    return bool(_STEERS_A_PROGRAM.search(name))


def dummy_keys(
    meta: Meta, providers: Iterable[Provider], environ: Mapping[str, str], used: Collection[str], *, withhold: bool
) -> Variables:
    """Dummies for the secrets that the recording had and this run lacks; with `withhold`, for real provider keys."""
    recorded = [name for name in meta.secret_variables if name.isidentifier() and kind_of(name.upper())]
    names = [name for name in recorded if not environ.get(name) and not (meta.foreign and is_steering(name))]
    for provider in providers:
        present = [name for name in provider.key_variables if environ.get(name)]
        if withhold:
            names += present
        if provider.signing_variables:
            # They open more than this provider, so only a replay of its traffic withholds them.
            names += provider.signing_variables if withhold and provider.name in used else ()
        # The recorded program may have read its key from a file that is not here.
        elif provider.name in used and not present and not any(name in names for name in provider.key_variables):
            names += provider.key_variables[:1]
    return {name: DUMMY_PREFIX + name.lower().replace("_", "-") for name in names}


def applied(environ: Mapping[str, str], variables: Variables) -> dict[str, str]:
    return {name: value for name, value in {**environ, **variables}.items() if value is not None}


def _both_cases(names: Iterable[str]) -> list[str]:
    return [spelling for name in names for spelling in (name.upper(), name)]
