"""Keeps the first state of each path that a program changes, in the folder that program/file_writes.py describes."""

import os
import stat

from .changes import SYSTEM, is_within, lineage, listen, read_fields
from .state_folders import copy_file, copy_tree, is_state_folder, shared_folders, small_tree

_MOST_PATHS = 5000
_MOST_BYTES = 500 << 20
_LARGEST_FILE = 100 << 20
_MOST_STATE_FOLDERS = 20


def install() -> None:
    try:
        keeper = FirstStateKeeper(os.environ["AGENTREWIND_WRITES"])
    except (OSError, ValueError):  # The run is over.
        return
    listen(keeper.see)


class FirstStateKeeper:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._log = os.path.join(folder, "log")
        self._home, self._temporary, *left_out = read_fields(os.path.join(folder, "settings"))
        self._ours = os.path.join(self._temporary, "agentrewind-")
        self._passed_over = {above for path in (self._home, *left_out) for above in lineage(path)}
        self._state_folders: set[str] = set()
        self._settled = set(left_out)
        self._folders: set[str] = set()
        self._read = self._paths = self._bytes = 0

    def see(self, action: str, path: str, target: str) -> None:
        if self._is_settled(path) and (not target or self._is_settled(target)):
            return
        self._catch_up()
        if action == "temporary":
            if not self._is_settled(path) and not os.path.lexists(path):
                self._report("temporary", path)
        elif action == "rename":
            if os.path.lexists(path):
                self._keep_tree(path)
                self._keep_arrivals(path, target)
        elif action == "write":
            if not os.path.isdir(path):
                self._keep(path)
        elif os.path.lexists(path) != (action == "create"):  # Otherwise the operation fails.
            self._keep(path)
        elif action == "create":
            self._keep_state_folder(path)

    def _keep_state_folder(self, path: str) -> None:
        """A library that makes sure that a folder exists is about to use it."""
        if path in self._passed_over or self._is_settled(path) or is_within(path, self._state_folders):
            return
        self._passed_over.add(path)
        has_room = len(self._state_folders) < _MOST_STATE_FOLDERS and self._bytes < _MOST_BYTES
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if has_room and is_folder and is_state_folder(path, self._home, self._temporary) and (tree := small_tree(path)):
            name = f"{sum(status.st_size for _, status in tree)}_{os.urandom(8).hex()}"
            copy_tree(tree, os.path.join(self._folder, name))
            self._report("folder", path, name)

    def _is_settled(self, path: str) -> bool:
        if path.startswith(self._ours) and not self._home.startswith(self._top_folder(path)):
            return True
        return path.startswith(SYSTEM) or "__pycache__" in path or is_within(path, self._settled)

    def _top_folder(self, path: str) -> str:
        return self._ours + path[len(self._ours) :].partition(os.sep)[0]

    def _keep_tree(self, path: str) -> None:
        self._keep(path)
        for name in self._names_in(path, path):
            self._keep_tree(os.path.join(path, name))

    def _keep_arrivals(self, source: str, target: str) -> None:
        self._keep(target)
        for name in self._names_in(source, target):
            self._keep_arrivals(os.path.join(source, name), os.path.join(target, name))

    def _names_in(self, folder: str, changed: str) -> "list[str]":
        """The names in a folder, unless there is no need, or no room, to keep what lies below `changed`."""
        if self._is_settled(changed) or os.path.islink(folder) or not os.path.isdir(folder):
            return []
        if os.access(folder, os.R_OK) and self._paths + len(names := os.listdir(folder)) <= _MOST_PATHS:
            return names
        self._report("lost", changed)
        return []

    def _keep(self, path: str) -> None:
        if self._is_settled(path) or path in self._folders or path.endswith(".pyc"):
            return
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            missing = [each for each in lineage(path) if each not in self._folders and not os.path.lexists(each)]
            # A re-run hides what was absent, and by then a shared folder may hold the interpreter itself.
            own = [each for each in missing if each not in shared_folders(self._home)]
            # If another process has just made it, that process has reported it.
            for highest in own[-1:]:
                self._report("absent", highest)
            return
        if stat.S_ISDIR(status.st_mode):
            self._report("folder", path)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            name = self._copy(path, status)
            self._report("kept" if name else "lost", path, name)

    def _copy(self, path: str, status: os.stat_result) -> str:
        if self._paths >= _MOST_PATHS or status.st_size > min(_LARGEST_FILE, _MOST_BYTES - self._bytes):
            return ""
        name = f"{status.st_size}_{status.st_mode}_{status.st_mtime_ns}_{os.urandom(8).hex()}"
        try:
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(path), os.path.join(self._folder, name))
            else:
                copy_file(path, os.path.join(self._folder, name))
        except OSError:
            return ""
        return name

    def _report(self, kind: str, path: str, name: str = "") -> None:
        with open(self._log, "ab", buffering=0) as log:
            log.write(os.fsencode(f"{kind}\0{path}\0{name}\0"))
        self._catch_up()

    def _catch_up(self) -> None:
        """Learns what all processes have reported. Two threads may read the same entries, which does no harm."""
        start = self._read
        with open(self._log, "rb", buffering=0) as log:
            log.seek(start)
            fields = log.read().split(b"\0")
        del fields[(len(fields) - 1) // 3 * 3 :]
        for kind, entry, name in zip(fields[::3], fields[1::3], fields[2::3]):
            path, known = os.fsdecode(entry), self._folders if kind == b"folder" else self._settled
            if path not in known and kind != b"temporary":
                self._paths += 1
                self._bytes += int(name.partition(b"_")[0] or 0)
            known.add(path)
            if kind == b"folder" and name:
                self._state_folders.add(path)
        self._read = start + sum(map(len, fields)) + len(fields)
