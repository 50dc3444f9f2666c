"""How a client finds its run: by a variable or, if that was removed, by a file named after an ancestor process."""

import _thread
import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator

URL_VARIABLE = "AGENTREWIND_URL"

_STALE_S = 24 * 3600
_starting = _thread.allocate_lock()
_found: dict[int, str] = {}


def find_run() -> str:
    """The URL of the run that this process belongs to, or nothing."""
    url = os.environ.get(URL_VARIABLE)
    if url is None and (url := _found.get(os.getpid())) is None:
        url = _found[os.getpid()] = _inherited_url()
    return url.rstrip("/")


def announce(url: str, pid: int) -> Callable[[], None]:
    """Lets the descendants of a process find `url`. Returns a function that undoes this."""
    try:
        path = os.path.join(_folder(create=True), f"{pid}-{_process(pid)[1]}")
        previous = _read(path)
        _write(path, url)
    except OSError:  # Clients that still have the variable do not need the file.
        return lambda: None

    def withdraw() -> None:
        with contextlib.suppress(OSError):
            _write(path, previous) if previous else os.unlink(path)

    return withdraw


@contextlib.contextmanager
def starting_child(url: str) -> Iterator[None]:
    """Announces this process while a child starts, because the child's id is known only once it runs."""
    with _starting:
        withdraw = announce(url, os.getpid())
        try:
            yield
        finally:
            withdraw()


def _inherited_url() -> str:
    try:
        folder = _folder(create=False)
        if not os.listdir(folder):
            return ""
    except OSError:
        return ""
    # Read the farthest ancestor first: a parent's file is removed only after its child's file is written.
    urls = [_read(os.path.join(folder, name)) for name in reversed(list(_lineage()))]
    return next(filter(None, reversed(urls)), "")


def _lineage() -> Iterator[str]:
    pid = os.getpid()
    with contextlib.suppress(OSError):
        while pid:
            parent, started = _process(pid)
            yield f"{pid}-{started}"
            pid = parent


def _process(pid: int) -> tuple[int, str]:
    """A process's parent and its start time. The time tells it from an earlier process with the same id."""
    if os.path.exists("/proc/self/stat"):
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return int(fields[1]), fields[19].decode()
    import subprocess

    command = ["/bin/ps", "-o", "ppid=", "-o", "lstart=", "-p", str(pid)]
    words = subprocess.run(command, capture_output=True, text=True, env={"LC_ALL": "C", "TZ": "UTC"}).stdout.split()
    if not words:
        raise ProcessLookupError(pid)
    return int(words[0]), "".join(filter(str.isdigit, "".join(words[1:])))


def announcements_folder() -> str:
    """The folder of the files. It is not below HOME or TMPDIR, because a program may change those for its children."""
    if sys.platform == "win32":
        raise NotADirectoryError
    return f"/tmp/agentrewind-{os.getuid()}"


def _folder(*, create: bool) -> str:
    if sys.platform == "win32":
        raise NotADirectoryError
    folder = announcements_folder()
    if create:
        os.makedirs(folder, 0o700, exist_ok=True)
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(folder)
    if create:
        _remove_stale(folder)
    return folder


def _remove_stale(folder: str) -> None:
    """Removes the files that killed runs have left behind."""
    for name in os.listdir(folder):
        with contextlib.suppress(OSError, ValueError):
            if os.stat(path := os.path.join(folder, name)).st_mtime < time.time() - _STALE_S:
                try:
                    os.kill(int(name.partition("-")[0]), 0)
                except ProcessLookupError:
                    os.unlink(path)


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii") as file:
            return file.read().strip()
    except (OSError, ValueError):
        return ""


def _write(path: str, url: str) -> None:
    with open(f"{path}.new", "w", encoding="utf-8") as file:
        file.write(url)
    os.replace(f"{path}.new", path)
