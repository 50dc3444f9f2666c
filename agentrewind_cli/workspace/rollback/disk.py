"""A project's files as they are now, in the terms of a journal."""

import os
import posixpath
import stat
from pathlib import Path

from agentrewind_cli.session.journal import ROOT_PATH, FileState
from agentrewind_cli.workspace.scratch.contents import todays_id
from agentrewind_cli.workspace.snapshots.trees import joined


class CannotRestore(Exception):
    """Its text says why a path cannot be restored."""


class FilesOnDisk:
    """It never follows a link, so nothing exists below one."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._statuses: dict[str, os.stat_result | None] = {}
        self._states: dict[str, FileState | None] = {}

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            try:
                is_reached = path == ROOT_PATH or self.is_folder(parent_of(path))
                self._statuses[path] = (self.root / path).lstat() if is_reached else None
            except FileNotFoundError:
                self._statuses[path] = None
        return self._statuses[path]

    def is_folder(self, path: str) -> bool:
        return (status := self.status(path)) is not None and stat.S_ISDIR(status.st_mode)

    def state(self, path: str) -> FileState | None:
        if path not in self._states:
            self._states[path] = None
            if status := self.status(path):
                id = todays_id(str(self.root / path))
                size = 0 if stat.S_ISDIR(status.st_mode) else status.st_size
                self._states[path] = FileState(mode=status.st_mode, modified=status.st_mtime_ns, size=size, id=id)
        return self._states[path]

    def inside(self, folder: str) -> list[str]:
        names = sorted(os.listdir(self.root / folder)) if self.is_folder(folder) else []
        return [joined(folder, name) for name in names]


def parent_of(path: str) -> str:
    return posixpath.dirname(path) or ROOT_PATH


def folders_above(path: str) -> list[str]:
    """The nearest comes first, and the root is the last."""
    found = []
    while path != ROOT_PATH:
        found.append(path := parent_of(path))
    return found
