"""Linux's reports of a program's writes to our pipes, files and terminals. They give the order, but not the sizes."""

import contextlib
import os
import signal
import struct
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

assert sys.platform == "linux"

import fcntl  # noqa: E402

_F_SETOWN_EX, _F_OWNER_TID = 15, 0
_IN_ACCESS, _IN_MODIFY = 1, 2
_FLAGS = os.O_NONBLOCK | os.O_CLOEXEC
_BLOCK = 1 << 16


class _SignalledWrites:
    """Each write queues a signal that names one of the `watched` descriptors. Use it from one thread only."""

    _RECORD = struct.Struct("20xi104x")

    def __init__(self, watched: Iterable[int], command: int, flags: int) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMAX, signal.SIGIO])  # SIGIO says that the queue is full.
        self._descriptor: int | None = None
        for each in watched:
            with contextlib.suppress(OSError):
                fcntl.fcntl(each, _F_SETOWN_EX, struct.pack("ii", _F_OWNER_TID, threading.get_native_id()))
                fcntl.fcntl(each, fcntl.F_SETSIG, signal.SIGRTMAX)
                fcntl.fcntl(each, command, flags)

    def take(self) -> list[int]:
        """For each write since the last call, our end of its stream."""
        if self._descriptor is None:  # The signals have waited, so the program did not have to wait for ctypes.
            width = struct.calcsize("L")
            word, bit = divmod(signal.SIGRTMAX - 1, 8 * width)
            self._descriptor = _call("signalfd", -1, struct.pack(f"{word * width}xL128x", 1 << bit), _FLAGS)
        return [source for (source,) in self._RECORD.iter_unpack(_available(self._descriptor))]

    def close(self) -> None:
        if self._descriptor is not None:
            _close(self._descriptor)


class PipeWrites(_SignalledWrites):
    reports_end = True

    def __init__(self, sources: Sequence[int]) -> None:
        super().__init__(sources, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)


class FileWrites(_SignalledWrites):
    """Each file is alone in a folder, which reports its writes. Unlike inotify, this counts every one of them."""

    reports_end = False

    def __init__(self, sources_by_folder: Mapping[int, int]) -> None:
        super().__init__(sources_by_folder, fcntl.F_NOTIFY, fcntl.DN_MODIFY | fcntl.DN_MULTISHOT)
        self._sources = sources_by_folder

    def take(self) -> list[int]:
        return [self._sources[folder] for folder in super().take() if folder in self._sources]


class TerminalWrites:
    """inotify reports the writes, but those that follow each other on one terminal count as one."""

    reports_end = False
    _RECORD = struct.Struct("iI8x")

    def __init__(self, programs_ends: Mapping[int, int]) -> None:
        self._descriptor = _call("inotify_init1", _FLAGS)
        self._sources = {
            _call("inotify_add_watch", self._descriptor, b"/proc/self/fd/%d" % end, _IN_MODIFY): source
            for source, end in programs_ends.items()
        }

    def take(self) -> list[int]:
        records = self._RECORD.iter_unpack(_available(self._descriptor))
        return [self._sources[watch] for watch, kind in records if kind == _IN_MODIFY]

    def close(self) -> None:
        """The kernel takes some milliseconds over this, so it happens while the session is finished."""
        threading.Thread(target=_close, args=(self._descriptor,), daemon=True).start()


class Reads:
    """inotify also reports that any process has read from a terminal."""

    def __init__(self, terminal: int) -> None:
        self._descriptor = _call("inotify_init1", _FLAGS)
        _call("inotify_add_watch", self._descriptor, b"/proc/self/fd/%d" % terminal, _IN_ACCESS)

    def take(self) -> bool:
        return bool(_available(self._descriptor))

    def close(self) -> None:
        threading.Thread(target=_close, args=(self._descriptor,), daemon=True).start()


def _call(name: str, *arguments: Any) -> int:
    """Calls the C library. After a failure, the result is -1 and no write is reported."""
    try:
        import ctypes

        return int(getattr(ctypes.CDLL(None), name)(*arguments))
    except (ImportError, OSError, AttributeError):
        return -1


def _available(descriptor: int) -> bytes:
    data = bytearray()
    with contextlib.suppress(OSError):
        while len(block := os.read(descriptor, _BLOCK)) == _BLOCK:
            data += block
        data += block
    return bytes(data)


def _close(descriptor: int) -> None:
    if descriptor >= 0:
        os.close(descriptor)
