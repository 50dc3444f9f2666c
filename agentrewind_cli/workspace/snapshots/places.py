"""Where a session that has snapshots was last seen."""

import os
from pathlib import Path
from typing import NamedTuple

from agentrewind_cli.store.own_folders import STORE_NAME, store_of


class SessionPlace(NamedTuple):
    path: Path
    inode: str
    """That of the `home`. A folder with another inode is a new one of the same name, or an empty mount point."""

    @staticmethod
    def of(session: Path) -> "SessionPlace":
        place = SessionPlace(Path(os.path.realpath(session.parent), session.name), "")
        return place._replace(inode=_inode_of(place.home))

    @property
    def store(self) -> Path:
        return store_of(self.path)

    @property
    def home(self) -> Path:
        """The project, or the store itself if that is not a project's own."""
        return self.store.parent if self.store.name == STORE_NAME else self.store

    def is_in_sight(self) -> bool:
        """Whether a session that is not found here was deleted. Otherwise it may have moved with its folder or disk."""
        is_readable = not os.path.lexists(self.store) or os.access(self.store, os.R_OK | os.X_OK)
        return is_readable and bool(self.inode) and _inode_of(self.home) == self.inode


def _inode_of(folder: Path) -> str:
    try:
        return str(folder.stat().st_ino)
    except OSError:
        return ""
