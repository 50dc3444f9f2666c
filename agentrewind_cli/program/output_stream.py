"""One of the program's output streams: the pipe or terminal that it writes to, and the place that this leads to."""

import contextlib
import os
import stat
import subprocess
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agentrewind_cli.program.process import start_cat, write_all

if TYPE_CHECKING:
    from agentrewind_cli.program.terminal import InnerTerminal  # type: ignore[attr-defined, unused-ignore]

CAPACITY = 1 << 20
_BLOCK = 64 << 10

successors: list[subprocess.Popen[bytes] | None] = []
"""These outlive us. Python would warn if they were dropped while they run."""


class OutputStream:
    """The program writes to `child_end`. That is a terminal if `target` is one, or if a `size` is given."""

    capacity = CAPACITY
    """About this much is read at a time."""

    def __init__(self, target: int | None, size: tuple[int, int] | None = None) -> None:
        self.target = target
        self.terminal: InnerTerminal | None = None
        self.pending = b""
        """What was read, and has not been passed on yet."""
        self.is_open = True
        """Some process may still write to it, and its target still takes output."""
        self.failure: OSError | None = None
        """Why output could not be written. A reader that has closed its end is not a failure."""
        self.shows_lost_reader = target is not None and _is_writing_end(target)
        """The target becomes readable when, and only when, its reader has gone."""
        self.folder: int | None = None
        """If the program writes to a file, this is a folder that holds only that file."""
        self.source, self.child_end = self._open(size)
        if sys.platform != "win32":
            os.set_blocking(self.source, False)

    @property
    def backlog(self) -> int:
        """How much of a file has not been read yet. For other streams, ask `select`."""
        return 0

    def read(self) -> int:
        """Adds what has been written to `pending`, and returns its size. Only on Windows does it wait for that."""
        data = bytearray()
        try:
            # A terminal's "\r\n" must stay in one piece.
            while self.is_open and len(data) < self.capacity * (2 if data.endswith(b"\r") else 1):
                data += (block := os.read(self.source, _BLOCK))
                self.is_open = bool(block)
                if sys.platform == "win32":
                    break
        except BlockingIOError:
            pass
        except OSError:  # This is how a terminal ends.
            self.is_open = False
        self.pending += data
        return len(data)

    def write(self, data: bytes) -> None:
        try:
            if self.target is not None:
                write_all(self.target, data)
        except OSError as error:
            if not (isinstance(error, ConnectionError) or self.terminal):
                self.failure = error
            self.is_open, self.target = False, None

    def revised(self) -> Iterator[bytes] | None:
        """Only in a file can the program change what it has written."""
        return None

    def close(self) -> None:
        """If the target has failed, the program now sees a closed pipe. Its background processes keep their output."""
        if sys.platform != "win32" and self.is_open and self.target is not None:
            os.set_blocking(self.source, True)
            if self.terminal:
                self.terminal.stop_adding_returns()
            successors.append(start_cat(self.source, self.target, new_session=True))
        self.terminal = None
        os.close(self.source)

    def _open(self, size: tuple[int, int] | None) -> tuple[int, int]:
        is_terminal = self.target is not None and os.isatty(self.target)
        if sys.platform != "win32" and (is_terminal or size):
            from agentrewind_cli.program import terminal

            if size and not is_terminal:
                return terminal.open_raw_terminal(size)
            assert self.target is not None
            self.terminal = terminal.InnerTerminal(self.target)
            return self.terminal.ours, self.terminal.programs
        ours, childs = os.pipe()
        if sys.platform == "linux" and (self.target is None or not _is_pipe(self.target)):
            import fcntl

            # At `process.exit()`, Node drops what does not fit into a pipe. A file would have taken it.
            with contextlib.suppress(OSError):
                fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, CAPACITY)
        return ours, childs


def is_one_place(stdout: int | None, stderr: int | None) -> bool:
    """Whether the two lead to the same terminal, pipe or file, where their order can be seen."""
    if stdout is None or stderr is None or not os.path.sameopenfile(stdout, stderr):
        return False
    return os.isatty(stdout) or not stat.S_ISCHR(os.fstat(stdout).st_mode)


def is_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def is_nowhere(descriptor: int | None) -> bool:
    return descriptor is None or os.path.samestat(os.fstat(descriptor), os.stat(os.devnull))


def _is_writing_end(descriptor: int) -> bool:
    if sys.platform == "linux" and _is_pipe(descriptor):
        import fcntl

        return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
    return False


def _is_pipe(descriptor: int) -> bool:
    return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
