"""Removes the scratch copies that nobody needs. It also runs as a script, so it imports nothing of agentrewind.

A copy is a folder `PROJECT-N`. Beside it are its manifest, and a lock file that holds the project's path.
"""

import contextlib
import io
import os
import stat
import sys
import time

LOCK, MANIFEST, TRASH = ".lock", ".manifest", "trash-"
_KEPT_FOR_S = 14 * 24 * 3600


def try_lock(path: str) -> io.FileIO | None:
    """Returns the open lock file, or None if another run has the copy."""
    file = io.FileIO(path, "a+")
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(file.fileno()).st_nlink:  # Otherwise a janitor has just removed this copy.
            return file
    except (BlockingIOError, PermissionError):
        pass
    file.close()
    return None


def last_use(lock: "str | os.PathLike[str]") -> float:
    try:
        return os.stat(lock).st_mtime
    except OSError:
        return 0


def has_stale_copies(folder: str) -> bool:
    return any(name.startswith(TRASH) for name in os.listdir(folder)) or any(map(_is_stale, _locks(folder)))


def sweep(folder: str, *, keeps_last: bool = True) -> int:
    """Removes every copy that is not in use, except the last one of each project. Returns how many it removed."""
    projects, removed = set(), 0
    for lock in sorted(_locks(folder), key=last_use, reverse=True):
        project, mirror = lock.rpartition("-")[0], lock.removesuffix(LOCK)
        is_kept = keeps_last and project not in projects and not _is_stale(lock)
        projects.add(project)
        with contextlib.suppress(OSError):
            if not is_kept and (held := try_lock(lock)):
                with held:
                    if os.path.isdir(mirror):
                        throw_away(mirror, folder)
                        removed += 1
                    for path in filter(os.path.exists, (mirror + MANIFEST, lock)):
                        os.unlink(path)
    for name in os.listdir(folder):
        if name.startswith(TRASH):
            with contextlib.suppress(OSError):  # Another janitor may be at work too.
                remove_tree(os.path.join(folder, name))
    return removed


def throw_away(path: str, folder: str) -> None:
    os.chmod(path, 0o700)
    os.rename(path, os.path.join(folder, TRASH + os.urandom(8).hex()))


def remove_tree(folder: str) -> None:
    """Unlike `shutil.rmtree`, it also removes folders that cannot be read or written."""
    os.chmod(folder, 0o700)
    for name in os.listdir(folder):
        with contextlib.suppress(FileNotFoundError):
            path = os.path.join(folder, name)
            remove_tree(path) if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink(path)
    os.rmdir(folder)


def _locks(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(LOCK)]


def _is_stale(lock: str) -> bool:
    try:
        with open(lock, "rb") as file:
            return last_use(lock) < time.time() - _KEPT_FOR_S or not os.path.isdir(file.read())
    except OSError:
        return False


if __name__ == "__main__":
    sys.stdin.read()
    sweep(sys.argv[1])
    time.sleep(1)  # A process that was killed may give up its locks only after it has closed our input.
    sweep(sys.argv[1])
