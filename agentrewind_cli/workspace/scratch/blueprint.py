"""What a scratch copy should hold. Everything is named by its real, absolute path, even the folders above a project."""

import os
import stat
from collections.abc import Iterator
from typing import Final

from agentrewind_cli.session.journal import FileState
from agentrewind_cli.workspace.listing import Walker, is_folder

Wanted = tuple[int, int, int, int, int | str]
"""A stamp, which stands for a copy of the real path. In place of the inode it may have a blob's id, LINK or MOUNT."""
SOURCE: Final = 4
LINK = "link"
"""The copy has a symbolic link to the real path."""
MOUNT = "mount"
"""The copy has an empty file or folder, over which the sandbox shows the real one."""

PLAIN_FOLDER: Wanted = (stat.S_IFDIR | 0o755, 0, 0, 0, 0)
LINK_TO_REAL: Wanted = (stat.S_IFLNK | 0o777, 0, 0, 0, LINK)


def wanted_from(state: FileState) -> Wanted:
    return state.mode, state.size, state.modified, 0, 0 if state.is_folder else state.id


class Blueprint:
    def __init__(self) -> None:
        self.folders: dict[str, dict[str, Wanted]] = {}

    def get(self, path: str) -> Wanted | None:
        folder, name = os.path.split(path)
        return self.folders.get(folder, {}).get(name)

    def put(self, path: str, wanted: Wanted) -> None:
        """Any folder that is missing above the path is added."""
        folder, name = os.path.split(path)
        if not name:
            return
        if not is_folder(self.get(folder)):
            self.put(folder, PLAIN_FOLDER)
        if not is_folder(wanted):
            self.remove(path)
        self.folders.setdefault(folder, {})[name] = wanted

    def remove(self, path: str) -> None:
        for name, wanted in list(self.folders.get(path, {}).items()):
            if is_folder(wanted):
                self.remove(os.path.join(path, name))
        self.folders.pop(path, None)
        folder, name = os.path.split(path)
        self.folders.get(folder, {}).pop(name, None)

    def add(self, walker: Walker) -> None:
        """Adds everything that the walker has listed."""
        status = os.stat(walker.root)
        self.put(walker.root, (status.st_mode, 0, status.st_mtime_ns, 0, 0))
        self.folders.update(walker.listings)  # type: ignore[arg-type]

    def below(self, folder: str) -> Iterator[tuple[str, Wanted]]:
        for name, wanted in self.folders.get(folder, {}).items():
            yield (path := os.path.join(folder, name)), wanted
            if is_folder(wanted):
                yield from self.below(path)
