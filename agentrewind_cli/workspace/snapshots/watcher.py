"""Asks Linux which folders have changed, so that a snapshot need not list the others.

A library that delivers events on its own schedule would not do, because a snapshot needs all of them up to now.
"""

import errno
import os
import struct
import sys
import threading
from typing import NamedTuple

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _ONLY_FOLDER, _DO_NOT_FOLLOW, _IS_FOLDER = 0x4000, 0x1000000, 0x2000000, 0x40000000
_WANTED = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")


class Touched(NamedTuple):
    folders: set[str]
    """Something directly inside these has changed."""
    renewed: set[str]
    """Each of these may be another folder than before, so nothing that is known about its inside holds."""


class Watcher:
    """It misses writes through `mmap` or a hard link, so the last snapshot of a run lists everything."""

    def __init__(self, *, is_wanted: bool = True) -> None:
        self._descriptor = -1
        self._folders: dict[int, str] = {}
        if sys.platform == "linux" and is_wanted:
            import ctypes

            self._libc, self._errno = ctypes.CDLL(None, use_errno=True), ctypes.get_errno
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    @property
    def works(self) -> bool:
        return self._descriptor >= 0

    def watch(self, folder: str) -> None:
        if sys.platform == "linux" and self.works:
            mask = _WANTED | _ONLY_FOLDER | _DO_NOT_FOLLOW
            if (number := self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask)) >= 0:
                self._folders[number] = folder
            elif self._errno() in (errno.ENOSPC, errno.ENOMEM):
                self.close()

    def take(self) -> Touched | None:
        """Returns what has changed since the last call, or None if that is not known."""
        touched, is_known = Touched(set(), set()), self.works
        while self.works:
            try:
                data, at = os.read(self._descriptor, 1 << 16), 0
            except BlockingIOError:
                break
            while at < len(data):
                number, mask, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                is_known &= not mask & _OVERFLOW
                if folder := self._folders.get(number):
                    touched.folders.add(folder)
                    if length and mask & _IS_FOLDER and mask & (_CREATE | _MOVED_TO | _ATTRIB):
                        touched.renewed.add(os.path.join(folder, os.fsdecode(data[at - length : at].rstrip(b"\0"))))
        return touched if is_known else None

    def close(self) -> None:
        if self.works:  # The kernel takes several milliseconds to close it.
            threading.Thread(target=os.close, args=(self._descriptor,), daemon=True).start()
            self._descriptor = -1
