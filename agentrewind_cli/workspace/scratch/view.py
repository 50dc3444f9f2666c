"""Which files a sandbox shows to a re-run."""

from pathlib import Path

from msgspec import Struct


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
