"""What a wrapped command reads from standard input. What it does not read must stay for the next command."""

import contextlib
import hashlib
import os
import re
import select
import stat
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO

_LARGEST_KEPT = 1 << 20
_PAGE = 4096

Output = Sequence[tuple[int, bytes]]
"""What the command has written so far, and to which descriptor."""


class BytesRead:
    """The bytes read so far. Of a large input only the hash is kept."""

    def __init__(self) -> None:
        self.size = 0
        self.has_ended = False
        self._kept = bytearray()
        self._digest = hashlib.sha256()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._digest.update(data)
        if self.size <= _LARGEST_KEPT:
            self._kept += data

    @property
    def value(self) -> bytes | dict[str, str]:
        return bytes(self._kept) if self.size <= _LARGEST_KEPT else {"sha256": self._digest.hexdigest()}


class Input:
    """A terminal or a device: the command gets it as it is, and nothing is compared."""

    is_seen = False

    def __init__(self) -> None:
        self.taken = BytesRead()
        self.was_dialogue = False
        """Whether some of the input came only after the command had answered."""
        self.is_inherited = False
        """Whether it is the run's own input, which the program only passed on."""
        self.was_reopened = False
        """Whether the command opened the file again or went back in it, so that it counts from its first byte."""
        self.consumed: int | None = None
        """How far the command moved a file's offset, if that is not the size of what counts."""

    def read_ahead(self, size: int | None, patience: float | None) -> bool:
        """Reads `size` bytes, or all if that is None. False if nothing came for `patience` seconds."""
        self.taken.has_ended = True
        return True

    def skip_what_was_read(self) -> None:
        """Consumes the input that the recorded command read, because a replay does not run it."""

    @contextlib.contextmanager
    def given_to_command(self, output: Output) -> Iterator[int | None]:
        """The descriptor for the command, or None for ours. Afterwards `taken` is what it read."""
        yield None


class EmptyInput(Input):
    """/dev/null. Nothing shows whether a command reads it, so any input in its place is a difference."""

    is_seen = True

    def __init__(self) -> None:
        super().__init__()
        self.taken.has_ended = True


class FileInput(Input):
    is_seen = True

    def __init__(self) -> None:
        super().__init__()
        self._start = os.lseek(0, 0, os.SEEK_CUR)

    def read_ahead(self, size: int | None, patience: float | None) -> bool:
        self.taken = taken = BytesRead()
        with open(0, "rb", buffering=0, closefd=False) as file:
            back = file.tell()
            file.seek(0 if self.was_reopened else self._start)
            while data := file.read(1 << 20 if size is None else min(1 << 20, size - taken.size)):
                taken.add(data)
            taken.has_ended = not file.read(1)
            file.seek(back)
        return True

    def skip_what_was_read(self) -> None:
        os.lseek(0, self._start + (self.taken.size if self.consumed is None else self.consumed), os.SEEK_SET)

    @contextlib.contextmanager
    def given_to_command(self, output: Output) -> Iterator[int | None]:
        with watching(0) as traces:
            yield None
        moved = os.lseek(0, 0, os.SEEK_CUR) - self._start
        self.was_reopened = traces.was_reopened or moved < 0
        counts_whole = self.was_reopened or self._may_have_seen_more(moved, traces.was_read, output)
        self.consumed = moved if counts_whole else None
        self.read_ahead(None if counts_whole else moved, None)

    def _may_have_seen_more(self, moved: int, was_read: bool, output: Output) -> bool:
        """Whether the offset may understate what the command knows of the file."""
        if moved:  # A command that seeks, as tac does, stops at the end of a block. One that leaves the rest does not.
            return (self._start + moved) % _PAGE == 0
        # Measuring or mapping a file leaves no trace. But a file that others have begun to read is usually a loop's
        # list.
        is_meant_for_it = self._start == 0 and not self.is_inherited
        size = os.fstat(0).st_size
        sizes = re.compile(rb"\b(%d|%d)\b" % (size, size - self._start))
        return was_read or any(is_meant_for_it or sizes.search(data) for _, data in output)


class PipeInput(Input):
    """Where a pipe cannot be looked into without emptying it, a recording does not see what the command reads."""

    def __init__(self) -> None:
        super().__init__()
        self._ahead: IO[bytes] | None = None

    def read_ahead(self, size: int | None, patience: float | None) -> bool:
        import tempfile

        self._ahead = self._ahead or tempfile.SpooledTemporaryFile(_LARGEST_KEPT)  # noqa: SIM115
        while size is None or self.taken.size < size:
            if not select.select([0], [], [], patience)[0]:
                return False
            if not (data := os.read(0, 1 << 16 if size is None else min(1 << 16, size - self.taken.size))):
                self.taken.has_ended = True
                break
            self.taken.add(data)
            self._ahead.write(data)
        return True

    @contextlib.contextmanager
    def given_to_command(self, output: Output) -> Iterator[int | None]:
        if self._ahead:
            self.read_ahead(None, None)
            self._ahead.seek(0)
        yield self._ahead.fileno() if self._ahead else None


class WatchedPipe(PipeInput):
    """The command reads copies, a page at a time, and only what it has read is taken from the real pipe."""

    is_seen = True

    def __init__(self, peek: Callable[[], bytes]) -> None:
        super().__init__()
        self._peek = peek

    @contextlib.contextmanager
    def given_to_command(self, output: Output) -> Iterator[int | None]:
        self.taken = BytesRead()
        (theirs, ours), (stopped, stop) = os.pipe(), os.pipe()
        # A pipe of one page becomes writable exactly when all of it has been read.
        _shrink_to_a_page(ours)
        relay = threading.Thread(target=self._relay, args=(theirs, ours, stopped, output), daemon=True)
        relay.start()
        try:
            yield theirs
        finally:
            os.close(stop)
            relay.join()
            os.close(theirs)
            os.close(stopped)

    def _relay(self, theirs: int, ours: int, stopped: int, output: Output) -> None:
        if self._ahead:
            self._ahead.seek(0)
        with contextlib.suppress(OSError):
            while True:
                ahead = self._ahead.read(_PAGE) if self._ahead else b""
                had_to_wait = not ahead and not select.select([0], [], [], 0)[0]
                if had_to_wait and 0 not in select.select([0, stopped], [], [])[0]:
                    break
                self.was_dialogue |= had_to_wait and bool(output)
                if not (page := ahead or self._peek()):
                    self.taken.has_ended = True
                    break
                os.write(ours, page)
                select.select([stopped], [ours], [])
                left = _unread(theirs)
                self.taken.add(page[: len(page) - left])
                if not ahead and left < len(page):
                    os.read(0, len(page) - left)
                if left:
                    break
        os.close(ours)


def standard_input() -> Input:
    try:
        status = os.fstat(0)
    except OSError:
        return Input()
    if stat.S_ISREG(mode := status.st_mode):
        return FileInput()
    if sys.platform != "win32" and stat.S_ISCHR(mode) and status.st_rdev == os.stat(os.devnull).st_rdev:
        return EmptyInput()
    if os.name == "nt" or not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return Input()
    peek = _peek_at_pipe if stat.S_ISFIFO(mode) else _peek_at_socket
    return WatchedPipe(peek) if sys.platform == "linux" else PipeInput()


def identity() -> str:
    """A text that is equal in two processes if they have the same standard input."""
    try:
        status = os.fstat(0)
    except OSError:
        return ""
    return f"{status.st_dev}:{status.st_ino}"


def _peek_at_pipe() -> bytes:
    import ctypes

    copy, into = os.pipe()
    try:
        return os.read(copy, _PAGE) if ctypes.CDLL(None).tee(0, into, ctypes.c_size_t(_PAGE), 0) > 0 else b""
    finally:
        os.close(copy)
        os.close(into)


def _peek_at_socket() -> bytes:
    """The input that is waiting in a socket. Node gives its children sockets instead of pipes."""
    import socket

    with socket.socket(fileno=os.dup(0)) as connection:
        return connection.recv(_PAGE, socket.MSG_PEEK)


def _shrink_to_a_page(pipe: int) -> None:
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PAGE)


def _unread(pipe: int) -> int:
    if sys.platform == "linux":
        import fcntl
        import termios

        return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
    raise NotImplementedError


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
