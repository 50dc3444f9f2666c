"""The content, mode and owner of one file or link."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.session.events import JsonStruct

_CHUNK_SIZE = 1 << 20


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
    """A file's bytes or a link's target. A file on disk or in a snapshot is read only when it is needed."""

    version: Version
    source: bytes | Path | Callable[[], Iterable[bytes]]

    @staticmethod
    def of(data: bytes | str, like: Version | None = None) -> "Content":
        data = data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data
        return Content(replace(like or Version(), digest=hashlib.sha256(data).hexdigest()), data)

    @staticmethod
    def streamed(chunks: Callable[[], Iterable[bytes]], like: Version) -> "Content":
        hasher = hashlib.sha256()
        for chunk in chunks():
            hasher.update(chunk)
        return Content(replace(like, digest=hasher.hexdigest()), chunks)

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

    def chunks(self) -> Iterator[bytes]:
        if isinstance(self.source, bytes):
            yield self.source
        elif isinstance(self.source, Path):
            yield from chunks_of(self.source)
        else:
            yield from self.source()

    @property
    def data(self) -> bytes:
        return b"".join(self.chunks())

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


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_SIZE):
            yield chunk


def identity(held: Content | Version | None) -> str:
    """A key that is equal for equal content, whatever the permissions. It is empty if there is no file."""
    version = held.version if isinstance(held, Content) else held
    if version is None:
        return ""
    return f"{version.digest}@" if version.is_link else version.digest
