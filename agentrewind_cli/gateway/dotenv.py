"""Many programs load their variables from a file, so the environment that we start them with does not show them."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.redaction.shapes import is_distinctive
from agentrewind_cli.gateway.routes import Route
from agentrewind_cli.patterns import lazy_pattern

_FILES = (".env", ".env.local")
_SETTING = lazy_pattern(r"""^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|([^\s#]\S*))""", re.MULTILINE)


def learn_secrets(folder: Path, rules: Rules) -> None:
    """Such files often hold stand-ins such as `changeme`, which are ordinary words elsewhere."""
    for name, value in _settings(folder):
        if is_distinctive(value):
            rules.learn_variable(name, value)


def hidden_upstreams(folder: Path, routes: Iterable[Route]) -> Iterator[str]:
    """Warnings. A loader keeps a variable that is set already, and the gateway sets these."""
    settings = dict(_settings(folder))
    for route in routes:
        for name, beyond in route.provider.url_variables.items():
            if route.is_default and settings.get(name, "").rstrip("/") not in ("", route.upstream + beyond):
                yield (
                    f"{name} is set only in a .env file, which does not choose the upstream, so calls to {route.name} "
                    f"go to its default host. Export the variable, or pass --upstream {route.name}=URL."
                )


def _settings(folder: Path) -> Iterator[tuple[str, str]]:
    for file in (folder / name for name in _FILES):
        with contextlib.suppress(OSError):
            # It may be a virtual environment, or a password manager's pipe.
            text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
            yield from ((name, "".join(values)) for name, *values in _SETTING.findall(text))
