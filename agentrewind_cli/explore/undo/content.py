"""What one path holds."""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from agentrewind_cli.session.events import Record

FILE_MODE = stat.S_IFREG | 0o644


class Version(Record, kw_only=True):
    digest: str
    mode: int

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


@dataclass(frozen=True)
class Content:
    """A file's bytes or a link's target. A file on disk is read only when it is needed."""

    version: Version
    source: bytes | Path

    @staticmethod
    def of(data: bytes, mode: int = FILE_MODE) -> "Content":
        return Content(Version(digest=hashlib.sha256(data).hexdigest(), mode=mode), data)

    @staticmethod
    def at(path: Path) -> "Content | None":
        """None where there is no file or link."""
        try:
            mode = path.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(mode):
            return Content.of(os.fsencode(os.readlink(path)), mode)
        if not stat.S_ISREG(mode):
            return None
        with path.open("rb") as file:
            return Content(Version(digest=hashlib.file_digest(file, "sha256").hexdigest(), mode=mode), path)

    @property
    def text(self) -> str:
        data = self.source if isinstance(self.source, bytes) else self.source.read_bytes()
        return data.decode("utf-8", "surrogateescape")


def identity(held: Content | Version | None) -> str:
    """Equal for equal content, whatever the permissions. Empty for nothing."""
    version = held.version if isinstance(held, Content) else held
    return "" if version is None else version.digest + "@" * version.is_link
