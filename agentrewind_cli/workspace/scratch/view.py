"""How strongly a re-run is kept apart from the user's files, and which files a sandbox shows it."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

Isolation = Literal["sandbox", "copy", "none"]


class FileView(Struct, kw_only=True):
    """The keys and the `borrowed` paths are real, absolute and free of links."""

    copies: dict[Path, Path] = {}
    """For each folder, the scratch copy that is shown in its place. What the program writes stays in the copy."""
    borrowed: list[Path] = []
    """Real files and folders that are shown as they are, even inside a copy. Writes to them vanish or fail."""
    earlier: dict[Path, Path | None] = {}
    """For each path outside the copies, a private file with the content to show there, or None to show nothing.

    The program may write these paths, and may create files beside them. Those writes vanish.
    """
