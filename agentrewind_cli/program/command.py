"""What a run runs."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field


class Program(Struct, kw_only=True):
    """With no command, the caller runs it."""

    command: list[str] = []
    folder: Path = field(default_factory=Path.cwd)
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
