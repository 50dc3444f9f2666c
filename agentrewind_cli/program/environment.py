"""Helpers for the variables that a run sets for its program. The value None unsets a variable."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from agentrewind_cli.engine.interfaces import Provider
from agentrewind_cli.engine.redaction.values import is_secret_variable
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.placeholders import PLACEHOLDER, restore_value
from agentrewind_cli.store.vault import KEY_VARIABLE

Variables = dict[str, str | None]

SHIMS = Path(__file__).with_name("shims")
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_VARIABLE_NAME = lazy_pattern(r"[^=\0]+")
_STEERS_A_PROGRAM = lazy_pattern(
    r"^(LD_|DYLD_|PYTHON|NODE_|NPM_|PERL|RUBY|JAVA_|_JAVA|JDK_|DOTNET_|BASH|GIT_|SSH_|XDG_|PIP_|UV_|AGENTREWIND_)"
    r"|^(ENV|IFS|PS4|SHELL|SHELLOPTS|ZDOTDIR|EDITOR|VISUAL|PAGER|BROWSER|PROMPT_COMMAND|TMPDIR)$|SSL|CERT|CA_BUNDLE"
    r"|(PATH|HOME|PROXY|URL|URI|BASE|HOST|ENDPOINT|OPTIONS|OPTS|FILE|DIR|CONFIG|COMMAND)$",
    re.IGNORECASE,
)


def own_variables() -> dict[str, str]:
    """Our variables, without the LC_CTYPE that Python sets for itself in the C locale."""
    variables: Variables = {}
    if sys.flags.utf8_mode and os.environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8") and sys.platform == "linux":
        with contextlib.suppress(OSError):
            given = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
            variables["LC_CTYPE"] = next((each[9:] for each in given if each.startswith("LC_CTYPE=")), None)
    return applied(os.environ, variables)


def provider_variables(providers: Iterable[Provider], environ: Mapping[str, str], *, is_rerun: bool) -> Variables:
    """A recording leaves the user's own settings as they are. A re-run must stay off the network."""
    variables: Variables = {}
    for provider in providers:
        if is_rerun:
            variables |= {**provider.variables, **provider.rerun_variables}
        else:
            variables |= {name: value for name, value in provider.variables.items() if name not in environ}
    return variables


def with_python_shims(environ: Mapping[str, str]) -> str:
    folder, others = str(SHIMS / "python"), environ.get("PYTHONPATH", "")
    return others if others.startswith(folder) else os.pathsep.join(filter(None, [folder, others]))


def with_node_shim(environ: Mapping[str, str], name: str) -> str:
    path = str(SHIMS / name).replace("\\", "\\\\").replace('"', '\\"')
    return f'--require "{path}" {environ.get("NODE_OPTIONS", "")}'.rstrip()


def secret_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name != KEY_VARIABLE and is_secret_variable(name, value)}


def recorded_variables(meta: Meta, vault: Mapping[str, str], *, trusted: bool) -> tuple[Variables, list[str]]:
    """The variables that `--env` recorded, and the names of those left out. An untrusted session may not set a variable
    that could run code or send a key elsewhere.
    """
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


def applied(environ: Mapping[str, str], variables: Variables) -> dict[str, str]:
    return {name: value for name, value in {**environ, **variables}.items() if value is not None}
