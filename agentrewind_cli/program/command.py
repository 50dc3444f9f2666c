"""The command that a run starts, with its folder and variables."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field


class Program(Struct, kw_only=True):
    """The command is empty if the caller runs the program itself, as with `serve` and the SDK."""

    command: list[str] = []
    folder: Path = field(default_factory=Path.cwd)
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
