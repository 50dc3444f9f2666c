"""Arranges the files that a sandbox shows. Every real file is read-only there, or lies below an overlay.

A folder that should be writable gets an overlay. Where that cannot be had, it is rebuilt (see rebuilding.py).
"""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Literal

from agentrewind_cli.program.discovery import announcements_folder
from agentrewind_cli.program.sandbox import bubblewrap, machine
from agentrewind_cli.program.sandbox.rebuilding import REAL_ROOT, Chore, Rebuilder
from agentrewind_cli.workspace.listing import path_and_above
from agentrewind_cli.workspace.scratch.view import FileView

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_IN_HOME = (".cache", ".config", ".local", ".local/share", ".local/state")
_FOLDER_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR")

_Cover = Literal["read-only", "overlay", "rebuilt", "private"]


class Mounts:
    """The `shared` folders are shown as they are, and writable. `replaced` maps files to those shown instead."""

    def __init__(
        self,
        view: FileView,
        shared: list[str],
        replaced: Mapping[str, str],
        environ: Mapping[str, str],
        may_overlay: Callable[[str], bool],
        *,
        hides_sockets: bool = True,
    ) -> None:
        self.options: list[str] = []
        self.chores: list[Chore] = []
        self.overlays: list[str] = []
        self.made: list[str] = []
        """The empty folders that bubblewrap will make in the copies, to mount something on."""
        self._may_overlay = may_overlay
        self._private = {str(path): str(copy) for path, copy in view.copies.items()} | {path: path for path in shared}
        self._borrowed = {str(path) for path in view.borrowed if os.path.exists(path)}
        self._earlier = self._earlier_paths(view)
        self._covers: dict[str, _Cover] = {}
        self._mount_points = machine.mount_points()
        sockets = machine.unix_sockets(self._mount_points)
        needed = _real_paths(*_TEMPORARY, environ.get("TMPDIR"), environ.get("HOME"))
        self._temporary = needed - _real_paths(environ.get("HOME"))
        places = self._places(needed | _usual_folders(environ), sockets)
        used = [os.path.realpath(sys.executable), sys.base_prefix, __file__, *os.get_exec_path(environ)]
        in_use = {above for path in (*places, *sockets, *used, *replaced) for above in path_and_above(path)}
        left_out = {"/dev", "/proc", os.path.realpath(announcements_folder()), *places, *self._earlier}
        self._rebuilder = Rebuilder(self.options, self.chores, in_use, left_out)

        self._show_root(is_writable="/" in places)
        for path in sorted(places - {"/"}):  # A folder sorts before everything in it.
            self._show(path)
        # An overlay does not lead to the real socket, and a rebuilt folder leaves it out.
        hidden = {path: os.devnull for path in sockets if self._cover_of(path)[1] == "read-only"}
        for path, source in ((hidden if hides_sockets else {}) | dict(replaced)).items():
            self.options += ["--ro-bind", source, path]
        for path in () if hides_sockets else sorted(sockets - hidden.keys()):
            self.options += ["--bind-try", path, path]
        for path, content in sorted(self._earlier.items()):
            self.chores.append(Chore("remove", path))
            if content:
                self.chores.append(Chore("restore", path, REAL_ROOT + content))
        self.chores += [Chore("folder", path) for path in sorted(needed)]
        if any(chore.argument.startswith(REAL_ROOT) for chore in self.chores):
            self.options += ["--ro-bind", "/", REAL_ROOT]

    def _earlier_paths(self, view: FileView) -> dict[str, str | None]:
        paths = {str(path): os.path.realpath(content) if content else None for path, content in view.earlier.items()}
        # A folder that the recording made may now hold a copy, which must not be removed with it.
        kept = {above for path in (*self._private, *self._borrowed, *_TEMPORARY) for above in path_and_above(path)}
        kept -= {path for path in self._borrowed if os.path.isfile(path)}
        return {path: content for path, content in paths.items() if path not in kept and not _is_kernels(path)}

    def _places(self, writable: set[str], sockets: set[str]) -> set[str]:
        """Returns the paths that may need a mount of their own."""
        folders = {*writable, *self._private, *map(os.path.dirname, self._earlier)}
        folders |= {os.path.dirname(path) for path in sockets if path.startswith("/run/")}
        existing = {
            next(each for each in path_and_above(path) if os.path.isdir(each)) for path in folders
        } | self._borrowed
        usable = {
            path for path in existing if not _is_kernels(path) and not self._earlier.keys() & path_and_above(path)
        }
        return usable | set(self._private)

    def _show_root(self, *, is_writable: bool) -> None:
        if is_writable:
            self._rebuild("/")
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
                self.made += [each for each in path_and_above(inside) if not os.path.lexists(each)]
            self.options += ["--bind", self._private[path], path]
            self._covers[path] = "private"
        elif (cover == "private" and path not in self._borrowed) or (cover == "overlay" and _is_ours(path, above)):
            return
        elif not os.path.isdir(path):
            self._show_read_only(path)
        elif self._may_overlay(path) and not any(point.startswith(f"{path}/") for point in self._mount_points):
            self.options += bubblewrap.overlay(path)
            self.chores.append(Chore("folder", path, machine.mode_of(path)))
            self.overlays.append(path)
            self._covers[path] = "overlay"
        elif cover == "private" and self._rebuilder.needs_links(path):
            self._show_read_only(path)  # Node follows a link to a package, and looks for the others beside its target.
        else:
            self._rebuild(path)

    def _show_read_only(self, path: str) -> None:
        self.options += ["--ro-bind-try", path, path]
        self._covers[path] = "read-only"

    def _rebuild(self, folder: str) -> None:
        self._rebuilder.rebuild(folder, is_temporary=folder in self._temporary)
        self._covers[folder] = "rebuilt"

    def _cover_of(self, path: str) -> tuple[str, _Cover]:
        for above in path_and_above(path):
            if above in self._covers:
                return above, self._covers[above]
            if above in self._rebuilder.read_only:
                break
        return above, "read-only"


def _real_paths(*paths: str | None) -> set[str]:
    return {os.path.realpath(path) for path in paths if path and os.path.isabs(path)}


def _usual_folders(environ: Mapping[str, str]) -> set[str]:
    home = environ.get("HOME") or os.path.expanduser("~")
    paths = ["/run", home, *(os.path.join(home, name) for name in _IN_HOME)]
    paths += [environ.get(name, "") for name in _FOLDER_VARIABLES]
    return {path for path in _real_paths(*paths) if os.path.isdir(path)}


def _is_kernels(path: str) -> bool:
    return f"{path}/".startswith(("/dev/", "/proc/", "/sys/")) and not f"{path}/".startswith("/dev/shm/")


def _is_ours(path: str, top: str) -> bool:
    """In a user namespace, the overlay at `top` refuses every write below a folder of another user or group."""
    between = [each for each in path_and_above(path) if len(each) > len(top)]
    return all(map(machine.is_ours, between))
