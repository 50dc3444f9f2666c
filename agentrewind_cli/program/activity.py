"""What the program's threads are doing, as Linux shows it in /proc. On other systems, no thread is seen."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

_SHORT_TIMEOUT_MS = 150
_CLOSE_ON_EXEC = getattr(os, "O_CLOEXEC", 0)


class _SystemCalls(NamedTuple):
    """The numbers of the calls in which a thread may wait for time to pass."""

    sleep: tuple[int, ...]
    select: tuple[int, ...]
    epoll: tuple[int, ...]
    futex: int


_CALLS = {
    "x86_64": _SystemCalls(sleep=(35, 230), select=(23, 270), epoll=(232, 281), futex=202),
    "aarch64": _SystemCalls(sleep=(101, 115), select=(72,), epoll=(22,), futex=98),
}


class ThreadState(NamedTuple):
    cpu_s: float
    is_working: bool
    """It runs, or waits for a processor or for the disk."""


class Activity:
    """Create it in the thread that started the program. If we started none, this process `is_the_program`."""

    def __init__(self, *, is_the_program: bool) -> None:
        self._is_the_program = is_the_program
        self._starter = f"/proc/self/task/{threading.get_native_id()}"
        self._children: dict[str, tuple[float, list[str]]] = {}

    def look(self) -> dict[str, ThreadState]:
        """The threads of the program and its descendants, by their folders. The calling thread is left out."""
        found: dict[str, ThreadState] = {}
        own, known, self._children = f"/proc/self/task/{threading.get_native_id()}", self._children, {}
        processes = ["self"] if self._is_the_program else _read(f"{self._starter}/children").split()
        for process in processes:
            for thread in _threads(process):
                # The state is read first. A thread that goes to sleep before the second read has then used more time.
                state = _read(f"{thread}/stat").rpartition(") ")[2][:1]
                if thread == own or not (used := _read(f"{thread}/schedstat")):
                    continue
                found[thread] = now = ThreadState(int(used.split()[0]) / 10**9, state in ("R", "D"))
                cpu_s, children = known.get(thread, (None, []))
                if now.is_working or now.cpu_s != cpu_s:
                    children = _read(f"{thread}/children").split()
                self._children[thread] = now.cpu_s, children
                processes += children
        return found


def may_wake_soon(thread: str) -> bool:
    """Whether a sleeping thread has set a timer that may be short. If Linux does not say, it may have."""
    words, calls = _read(f"{thread}/syscall").split(), None
    if sys.platform == "linux":
        calls = _CALLS.get(os.uname().machine)
    if len(words) == 3:  # It has ended, or was stopped, outside any system call.
        return False
    if calls is None or len(words) < 5:
        return True
    number, first, timeout = int(words[0]), int(words[1], 16), int(words[4], 16)
    if number in calls.epoll:
        return timeout <= _SHORT_TIMEOUT_MS
    return number in calls.sleep or (number in calls.select and not first) or (number == calls.futex and timeout != 0)


def _threads(process: str) -> list[str]:
    try:
        return [f"/proc/{process}/task/{name}" for name in os.listdir(f"/proc/{process}/task")]
    except OSError:
        return []


def _read(path: str) -> str:
    return _reader()(path) if sys.platform == "linux" else ""


@cache
def _reader() -> Callable[[str], str]:
    """Reads without giving up Python's global lock. A busy thread in this process would keep it for 5 ms each time."""
    try:
        import ctypes

        libc, buffer = ctypes.PyDLL(None), ctypes.c_char * (1 << 12)
    except (ImportError, OSError):
        return lambda path: ""

    def read(path: str) -> str:
        if (descriptor := libc.open(path.encode(), os.O_RDONLY | _CLOSE_ON_EXEC)) < 0:
            return ""
        size = libc.read(descriptor, data := buffer(), ctypes.c_size_t(len(data)))
        libc.close(descriptor)
        return data.raw[: max(0, size)].decode("latin-1")

    return read
