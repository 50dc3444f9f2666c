"""Node's permission model forbids reading the shims, so a command that turns it on gets shims/permitted/node."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.environment import SHIMS

_FOLDER = SHIMS / "permitted"
_FLAG = lazy_pattern(r"--(experimental-)?permission(?![\w-])")
_LARGEST_SCRIPT = 1 << 18


def with_node_permitted(program: Program, environ: dict[str, str]) -> tuple[Program, dict[str, str]]:
    """The program and its variables, changed only if the command or a script that it names mentions the model."""
    if os.name != "posix" or not any("node" in text and _FLAG.search(text) for text in _texts(program, environ)):
        return program, environ
    first, *rest = program.command
    if first.endswith(("/node", "/nodejs")):
        return replace(program, command=[str(_FOLDER / "node"), *rest]), {**environ, "AGENTREWIND_NODE": first}
    if not shutil.which("node", path=environ.get("PATH", "")):
        return program, environ
    return program, {**environ, "PATH": f"{_FOLDER}:{environ['PATH']}"}


def _texts(program: Program, environ: Mapping[str, str]) -> Iterator[str]:
    yield f"node {environ.get('NODE_OPTIONS', '')}"
    yield " ".join(program.command)
    for word in " ".join(program.command).split()[:50]:
        with contextlib.suppress(OSError, ValueError):
            path = program.folder / word
            if path.is_file() and 0 < path.stat().st_size <= _LARGEST_SCRIPT:
                yield path.read_text("latin-1")
