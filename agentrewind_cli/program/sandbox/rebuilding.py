"""Makes a folder writable without an overlay: an empty folder in memory takes its place, and is filled again.

Small files and folders are copied, so they are writable too. The other entries are shown read-only.
"""

import contextlib
import os
import stat
from collections.abc import Collection
from typing import NamedTuple

from agentrewind_cli.program.sandbox import machine

REAL_ROOT = "/dev/.real"
"""The real files are also shown here, read-only, as the source of copies and the target of links."""

_MOST_BOUND = 60
_MOST_BOUND_IF_TEMPORARY = 15
_MOST_BOUND_IN_ALL = 120
"""Each mount makes the next one slower, so further entries are shown as links."""
_MOST_COPIED_IF_TEMPORARY = 40
_MOST_COPIED_IN_ALL = 400
_MOST_IN_SMALL_FOLDER = 30
_LARGEST_COPIED = 128 << 10

_Entry = tuple[str, os.stat_result]


class Chore(NamedTuple):
    """Something that the sandbox's first process does before the program starts."""

    action: str
    path: str
    argument: str = ""


class Rebuilder:
    """It adds to `options` and `chores`. The paths `in_use` are always mounted, and those `left_out` never shown."""

    def __init__(
        self, options: list[str], chores: list[Chore], in_use: Collection[str], left_out: Collection[str]
    ) -> None:
        self.read_only: set[str] = set()
        self._options = options
        self._chores = chores
        self._in_use = in_use
        self._left_out = left_out
        self._binds_left = _MOST_BOUND_IN_ALL
        self._copies_left = _MOST_COPIED_IN_ALL

    def needs_links(self, folder: str) -> bool:
        return len(machine.entries(folder)) > min(_MOST_BOUND, self._binds_left)

    def rebuild(self, folder: str, *, is_temporary: bool) -> None:
        """What other programs keep in a temporary folder matters little, so only its newest files are copied."""
        if folder != "/":
            self._options += ["--tmpfs", folder]
            self._chores.append(Chore("folder", folder, machine.mode_of(folder)))
        is_in_run = f"{folder}/".startswith("/run/")
        most_bound = _MOST_BOUND_IF_TEMPORARY if is_temporary else _MOST_BOUND
        last_bind = self._binds_left if is_in_run else max(0, self._binds_left - most_bound)
        for index, (path, status) in enumerate(_newest_first(folder)):
            is_old = is_temporary and index >= _MOST_COPIED_IF_TEMPORARY and not stat.S_ISLNK(status.st_mode)
            if path in self._left_out or not _is_shown(status):
                continue
            if folder == "/" or path in self._in_use:
                self._mount(path, status)
            elif not is_old and self._copy(path, status, with_folders=not is_temporary and not is_in_run):
                continue
            elif self._binds_left > last_bind and not stat.S_ISLNK(status.st_mode) and os.access(path, os.R_OK):
                self._binds_left -= 1
                self._mount(path, status)
            else:
                self._chores.append(Chore("link", path, REAL_ROOT + path))

    def _mount(self, path: str, status: os.stat_result) -> None:
        if stat.S_ISLNK(status.st_mode):
            self._options += ["--symlink", os.readlink(path), path]
        else:
            self._options += ["--ro-bind-try", path, path]
            self.read_only.add(path)

    def _copy(self, top: str, status: os.stat_result, *, with_folders: bool) -> bool:
        """Copies the whole entry, or nothing if it is too large."""
        found, chores = [(top, status)], []
        for path, status in found:
            if stat.S_ISLNK(status.st_mode):
                with contextlib.suppress(OSError):
                    chores.append(Chore("link", path, os.readlink(path)))
            elif len(found) > min(_MOST_IN_SMALL_FOLDER, self._copies_left) or not os.access(path, os.R_OK):
                return False
            elif stat.S_ISDIR(status.st_mode) and with_folders and not os.path.ismount(path):
                if len(machine.entries(path, _MOST_IN_SMALL_FOLDER)) + len(found) > _MOST_IN_SMALL_FOLDER:
                    return False
                found += [entry for entry in _newest_first(path) if _is_shown(entry[1])]
                chores.append(Chore("folder", path, f"{stat.S_IMODE(status.st_mode):o}"))
            elif stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_COPIED:
                chores.append(Chore("copy", path, REAL_ROOT + path))
            else:
                return False
        self._copies_left -= len(chores)
        self._chores += chores
        return True


def _is_shown(status: os.stat_result) -> bool:
    """A socket or a named pipe would lead to another program."""
    return stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _newest_first(folder: str) -> list[_Entry]:
    found = []
    for entry in machine.entries(folder):
        with contextlib.suppress(OSError):
            found.append((entry.path, entry.stat(follow_symlinks=False)))
    return sorted(found, key=lambda entry: -entry[1].st_mtime_ns)
