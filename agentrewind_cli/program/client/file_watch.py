"""Notices reading that leaves a file's offset where it was. Only Linux tells of it."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterator

_READ, _CLOSED_UNWRITTEN = 0x1, 0x10
"""The names in inotify are IN_ACCESS and IN_CLOSE_NOWRITE."""
_EVENT = struct.Struct("iIII")


class FileAccess:
    was_read = False
    was_reopened = False
    """Whether the file was opened again, for example as /dev/stdin, which on Linux starts at its first byte."""


@contextlib.contextmanager
def watching(descriptor: int) -> Iterator[FileAccess]:
    """Watches the file during the block. The result is filled in when the block ends."""
    traces = FileAccess()
    if (events := _events_of(descriptor)) is None:
        yield traces
        return
    try:
        yield traces
        with contextlib.suppress(BlockingIOError):
            while data := os.read(events, _EVENT.size * 256):
                for _, kind, _, _ in _EVENT.iter_unpack(data):
                    traces.was_read |= kind == _READ
                    traces.was_reopened |= kind == _CLOSED_UNWRITTEN
    finally:
        os.close(events)


def _events_of(descriptor: int) -> int | None:
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None)
        if (events := int(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))) >= 0:
            libc.inotify_add_watch(events, b"/proc/self/fd/%d" % descriptor, _READ | _CLOSED_UNWRITTEN)
            return events
    return None
