"""What a sandbox must know of this machine's files: its mounts, its Unix sockets, modes and owners."""

import contextlib
import os
import re
import stat
import sys
from itertools import islice

_RUN_DEPTH = 3
_MOST_SCANNED = 200


def mount_points() -> set[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = {line.split(b" ")[4] for line in table}
    return {os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path)) for path in escaped}


def unix_sockets(mounts: set[str]) -> set[str]:
    """The kernel lists only the sockets of our own network. A container is given others, in /run or as mounts."""
    paths = {path for path in mounts if "sock" in os.path.basename(path)} | set(_special_files("/run", _RUN_DEPTH))
    with contextlib.suppress(OSError), open("/proc/net/unix", "rb") as table:
        paths |= {os.fsdecode(line[line.index(b" /") + 1 :].rstrip(b"\n")) for line in table if b" /" in line}
    return {os.path.realpath(path) for path in paths if _is_socket(path)}


def entries(folder: str, most: int | None = None) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(islice(found, most))
    except OSError:
        return []


def mode_of(folder: str) -> str:
    return f"{stat.S_IMODE(os.stat(folder).st_mode):o}"


def is_ours(path: str) -> bool:
    status = os.stat(path)
    return sys.platform == "linux" and (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())


def _special_files(folder: str, depth: int) -> list[str]:
    found = []
    for entry in entries(folder, _MOST_SCANNED):
        if entry.is_dir(follow_symlinks=False):
            # These hold disks and remote files, which may be slow to list.
            if depth > 1 and entry.name not in ("media", "mnt", "host", "udev"):
                found += _special_files(entry.path, depth - 1)
        elif not entry.is_symlink() and not entry.is_file():
            found.append(entry.path)
    return found


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
