"""Locks between processes. The system releases them when their process ends, even by `kill -9`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


def lock(descriptor: int, *, exclusive: bool, waits: bool) -> bool:
    """Returns False if another process has the lock. Windows and some file systems have none, and give True."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (0 if waits else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        except OSError:
            pass
    return True


@contextlib.contextmanager
def locked(path: Path, *, exclusive: bool) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        lock(descriptor, exclusive=exclusive, waits=True)
        yield
    finally:
        os.close(descriptor)
