"""Copies a folder in which a library keeps its state, because native code may change it with no audit event."""

import os
import stat
import sys

from .changes import is_within

_MOST_PATHS, _MOST_BYTES = 1000, 50 << 20
_SHARED = (".cache", ".config", ".local", ".local/bin", ".local/share", ".local/state")


def shared_folders(home: str) -> "set[str]":
    """The folders in which many programs have a folder of their own."""
    return {os.path.join(home, *name.split("/")) for name in _SHARED}


def is_state_folder(path: str, home: str, temporary: str) -> bool:
    if is_within(path, {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}):
        return False
    if not is_within(path, {home}):
        return is_within(path, {temporary, os.path.realpath("/tmp")})
    top, *below = os.path.relpath(path, home).split(os.sep)
    if top in ("Library", "AppData"):
        return len(below) > 1
    return top.startswith(".") and path not in shared_folders(home)


def small_tree(folder: str) -> "list[tuple[str, os.stat_result]] | None":
    """The folder, and the files and folders below it. None if they are too many, or if they hold a repository."""
    found, size = [(folder, os.lstat(folder))], 0
    for path, status in found:
        for name in os.listdir(path) if stat.S_ISDIR(status.st_mode) else ():
            inner = os.lstat(os.path.join(path, name))
            size += inner.st_size
            if name == ".git" or size > _MOST_BYTES or len(found) > _MOST_PATHS:
                return None
            if stat.S_ISDIR(inner.st_mode) or stat.S_ISREG(inner.st_mode):
                found.append((os.path.join(path, name), inner))
    return found


def copy_tree(tree: "list[tuple[str, os.stat_result]]", target: str) -> None:
    for path, status in tree:
        place = target + path[len(tree[0][0]) :]
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(place)
        else:
            copy_file(path, place)
            os.utime(place, ns=(status.st_mtime_ns, status.st_mtime_ns))
            os.chmod(place, stat.S_IMODE(status.st_mode))


def copy_file(path: str, target: str) -> None:
    with open(path, "rb") as source, open(target, "xb") as copy:
        while chunk := source.read(1 << 20):
            copy.write(chunk)
