"""Arranges the files that a sandbox shows. Every real file is read-only there, or lies below an overlay.

A folder that should be writable gets an overlay. Where that cannot be had, it is rebuilt: an empty folder in memory
takes its place, with a copy of each small file, and with the other entries read-only.
"""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

from agentrewind_cli.program.discovery import announcements_folder
from agentrewind_cli.program.sandbox import bubblewrap, machine
from agentrewind_cli.workspace.scratch.view import FileView

_REAL_ROOT = "/dev/.real"
"""The real files are also shown here, read-only, for the copies and links in a rebuilt folder."""
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_IN_HOME = (".cache", ".config", ".local", ".local/share", ".local/state")
_FOLDER_VARIABLES = ("TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_MOST_BOUND = 40
"""Each mount makes the next one slower, so a rebuilt folder shows its further entries as links."""
_MOST_COPIED = 100
_LARGEST_COPIED = 256 << 10

_Cover = Literal["read-only", "overlay", "rebuilt", "private"]
Chore = tuple[str, str, str]
"""Something that the sandbox's first process does before the program starts: the action, its path and its source."""


class Mounts:
    """`private` maps paths to the folders of this run that are shown there, and `replaced` to read-only files."""

    def __init__(
        self,
        view: FileView,
        private: Mapping[str, str],
        replaced: Mapping[str, str],
        environ: Mapping[str, str],
        may_overlay: Callable[[str], bool],
    ) -> None:
        self.options: list[str] = []
        self.chores: list[Chore] = []
        self.overlays: list[str] = []
        self.made: list[str] = []
        """The empty folders that bubblewrap will make in the copies, to mount something on."""
        self._may_overlay = may_overlay
        self._private = {str(path): str(copy) for path, copy in view.copies.items()} | dict(private)
        self._borrowed = set(map(str, view.borrowed))
        self._earlier = {str(path): content for path, content in view.earlier.items()}
        self._earlier[os.path.realpath(announcements_folder())] = None  # The real one names processes outside.
        self._covers: dict[str, _Cover] = {}
        self._mount_points = machine.mount_points()
        sockets = machine.unix_sockets(self._mount_points)
        needed = _needed_folders(environ)
        writable = {_existing(path) for path in needed} | set(_usual_folders(environ)) | self._borrowed
        writable |= {_existing(os.path.dirname(path)) for path in self._earlier}
        writable |= {_existing(path) for path in self._private}
        writable |= {os.path.dirname(path) for path in sockets if path.startswith("/run/")}
        self._places = {path for path in writable if not self._is_replaced_by_earlier(path)} | set(self._private)
        used = [os.path.realpath(sys.executable), sys.base_prefix, __file__, *os.get_exec_path(environ)]
        self._in_use = {above for path in (*self._places, *sockets, *used, *replaced) for above in _upwards(path)}

        self._show_root()
        for path in sorted(self._places - {"/"}):  # A folder sorts before everything in it.
            self._show(path)
        for path, source in (dict.fromkeys(sockets, os.devnull) | dict(replaced)).items():
            self._cover_file(path, source, is_socket=path in sockets)
        self.chores += [("folder", path, "") for path in sorted(needed)]
        for path, content in sorted(self._earlier.items()):
            self.chores.append(("remove", path, ""))
            if content:
                self.chores.append(("restore", path, _REAL_ROOT + os.path.realpath(content)))
        if any(source.startswith(_REAL_ROOT) for _, _, source in self.chores):
            self.options += ["--ro-bind", "/", _REAL_ROOT]

    def _is_replaced_by_earlier(self, path: str) -> bool:
        return any(above in self._earlier for above in _upwards(path))

    def _show_root(self) -> None:
        if "/" in self._places:
            self._in_use |= {entry.path for entry in machine.entries("/")}
            self._rebuild("/", [entry for entry in machine.entries("/") if entry.name not in ("dev", "proc")])
        else:
            self.options += bubblewrap.READ_ONLY_ROOT
            self._covers["/"] = "read-only"
        self.options += bubblewrap.system_mounts()
        self._covers["/dev"] = "rebuilt"

    def _show(self, path: str) -> None:
        above, cover = self._cover_of(path)
        if path in self._private:
            if cover == "private":
                inside = self._private[above] + path.removeprefix(above)
                self.made += [each for each in _upwards(inside) if not os.path.lexists(each)]
            self.options += ["--bind", self._private[path], path]
            self._covers[path] = "private"
        elif cover == "overlay" or (cover == "private" and path not in self._borrowed) or not os.path.exists(path):
            return
        elif not os.path.isdir(path):
            self._show_read_only(path)
        elif self._may_overlay(path) and not any(point.startswith(f"{path}/") for point in self._mount_points):
            self.options += [*bubblewrap.overlay(path), "--chmod", f"{_mode(path):o}", path]
            self.overlays.append(path)
            self._covers[path] = "overlay"
        elif len(entries := machine.entries(path)) > _MOST_BOUND and cover == "private":
            self._show_read_only(path)  # Node would follow the links of a rebuilt folder, and miss its packages.
        else:
            self.options += ["--tmpfs", path]
            self.chores.append(("mode", path, f"{_mode(path):o}"))
            self._rebuild(path, entries)

    def _show_read_only(self, path: str) -> None:
        self.options += ["--ro-bind-try", path, path]
        self._covers[path] = "read-only"

    def _rebuild(self, folder: str, entries: list[os.DirEntry[str]]) -> None:
        self._covers[folder] = "rebuilt"
        may_bind, may_copy = 0 if f"{folder}/".startswith("/run/") else _MOST_BOUND, _MOST_COPIED
        for path, status in _newest_first(entries):
            is_file = stat.S_ISREG(status.st_mode)
            if path in self._earlier or (path in self._places and not is_file):
                continue
            if stat.S_ISLNK(status.st_mode):
                with contextlib.suppress(OSError):
                    if path in self._in_use:
                        self.options += ["--symlink", os.readlink(path), path]
                    else:
                        self.chores.append(("link", path, os.readlink(path)))
            elif not is_file and not stat.S_ISDIR(status.st_mode):
                continue
            elif path in self._in_use:
                self._show_read_only(path)
            elif is_file and may_copy and status.st_size <= _LARGEST_COPIED:
                may_copy -= 1
                self.chores.append(("copy", path, _REAL_ROOT + path))
            elif may_bind and os.access(path, os.R_OK):
                may_bind -= 1
                self._show_read_only(path)
            else:
                self.chores.append(("link", path, _REAL_ROOT + path))

    def _cover_file(self, path: str, source: str, *, is_socket: bool) -> None:
        """An overlay does not lead to the real socket, and a rebuilt folder leaves it out."""
        if not is_socket or self._cover_of(path)[1] == "read-only":
            self.options += ["--ro-bind", source, path]

    def _cover_of(self, path: str) -> tuple[str, _Cover]:
        return next((above, self._covers[above]) for above in _upwards(path) if above in self._covers)


def _needed_folders(environ: Mapping[str, str]) -> set[str]:
    """These must be writable. They are made if they are missing."""
    named = [environ.get("HOME", ""), environ.get("TMPDIR", "")]
    return {os.path.realpath(path) for path in (*_TEMPORARY, *named) if os.path.isabs(path)}


def _usual_folders(environ: Mapping[str, str]) -> Iterator[str]:
    home = environ.get("HOME") or os.path.expanduser("~")
    paths = ["/run", home, *(os.path.join(home, name) for name in _IN_HOME)]
    paths += [environ.get(name, "") for name in _FOLDER_VARIABLES]
    return (os.path.realpath(path) for path in paths if os.path.isabs(path) and os.path.isdir(path))


def _upwards(path: str) -> Iterator[str]:
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _existing(path: str) -> str:
    return next(filter(os.path.isdir, _upwards(path)))


def _mode(path: str) -> int:
    return stat.S_IMODE(os.stat(path).st_mode) | stat.S_IRWXU


def _newest_first(entries: Iterable[os.DirEntry[str]]) -> list[tuple[str, os.stat_result]]:
    found = []
    for entry in entries:
        with contextlib.suppress(OSError):
            found.append((entry.path, entry.stat(follow_symlinks=False)))
    return sorted(found, key=lambda pair: -pair[1].st_mtime_ns)
