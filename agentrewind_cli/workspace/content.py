"""The content, mode and owner of one file or link."""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.session.events import JsonStruct


class Version(JsonStruct, kw_only=True):
    digest: str = ""
    mode: int = stat.S_IFREG | 0o644
    owner: tuple[int, int] | None = None
    """The user and the group."""
    inode: int = 0
    """The inode shows whether another path is the same file or only a copy."""
    modified: int | None = None
    """The modification time in Unix nanoseconds, if it must be restored too."""

    @staticmethod
    def of(status: os.stat_result) -> "Version":
        return Version(mode=status.st_mode, owner=(status.st_uid, status.st_gid), inode=status.st_ino)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


@dataclass(frozen=True)
class Content:
    """A file's bytes or a link's target. A file on disk is read only when it is needed."""

    version: Version
    source: bytes | Path

    @staticmethod
    def of(data: bytes | str, like: Version | None = None) -> "Content":
        data = data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data
        return Content(replace(like or Version(), digest=hashlib.sha256(data).hexdigest()), data)

    @staticmethod
    def at(path: Path) -> "Content | None":
        """None where there is no file or link."""
        try:
            version = Version.of(path.lstat())
        except (FileNotFoundError, NotADirectoryError):
            return None
        if version.is_link:
            return Content.of(os.fsencode(os.readlink(path)), version)
        if not stat.S_ISREG(version.mode):
            return None
        with path.open("rb") as file:
            return Content(replace(version, digest=hashlib.file_digest(file, "sha256").hexdigest()), path)

    @property
    def data(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()

    @property
    def text(self) -> str:
        return self.data.decode("utf-8", "surrogateescape")

    def like(self, version: Version) -> "Content":
        """The same bytes, with that mode and owner."""
        return Content(replace(version, digest=self.version.digest), self.source)


@dataclass(frozen=True)
class EarlierCopy:
    """An earlier content of a file that comes from git or a backup, and not from the log."""

    name: str
    content: Content
    is_agents: bool = False
    """The agent made it from the working file, so it holds the user's uncommitted work too."""


def identity(held: Content | Version | None) -> str:
    """A key that is equal for equal content, whatever the permissions. It is empty if there is no file."""
    version = held.version if isinstance(held, Content) else held
    if version is None:
        return ""
    return f"{version.digest}@" if version.is_link else version.digest
