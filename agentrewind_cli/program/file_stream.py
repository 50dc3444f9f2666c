"""An output stream for a program that must see a regular file. It gets a private one, which is copied as it grows.

A pipe cannot be synced, and Node drops what does not fit into it at `process.exit()`. The user's own file would not do
either: we could not tell the program's stdout from its stderr, or from what other processes write there.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator

from agentrewind_cli.program import file_follower
from agentrewind_cli.program.output_stream import CAPACITY, OutputStream, successors

assert sys.platform == "linux"

import fcntl  # noqa: E402

_HEAD = 4096


class FileStream(OutputStream):
    """Raises OSError if the temporary folder cannot hold such a file."""

    capacity = 32 * CAPACITY
    """A file never makes the program wait, so we can fall further behind than with a pipe."""

    def __init__(self, target: int | None, *, always_appends: bool = False) -> None:
        self._appends = always_appends or (target is not None and _appends(target))
        self._position = 0
        self._head = b""
        """The first bytes that were read. If they change, the program has started the file again."""
        self._passed = self._checksum = 0
        self._start: int | None = None
        """Where our first byte lies in the target."""
        super().__init__(target)

    @property
    def backlog(self) -> int:
        return max(0, os.fstat(self.source).st_size - self._position)

    def read(self) -> int:
        has_writers = file_follower.has_writers(self.source)
        size = os.fstat(self.source).st_size
        # A shell's `> /dev/stdout` empties the file.
        if size < self._position or os.pread(self.source, len(self._head), 0) != self._head:
            self._position, self._head = 0, b""
        data = os.pread(self.source, min(size - self._position, self.capacity), self._position)
        self._position += len(data)
        self._head += data[: _HEAD - len(self._head)]
        self.pending += data
        self.is_open = self.is_open and (has_writers or self.backlog > 0)
        return len(data)

    def write(self, data: bytes) -> None:
        if data and not self._passed and self.target is not None:
            with contextlib.suppress(OSError):
                self._start = os.lseek(self.target, 0, os.SEEK_CUR)
        self._passed += len(data)
        self._checksum = zlib.crc32(data, self._checksum)
        super().write(data)

    def revised(self) -> Iterator[bytes] | None:
        """If the program has changed what it had written, as a zip writer does, returns all that the file now holds.

        The old output is then taken back from the target. That is not done if it lies among the output of others.
        """
        checksum = 0
        for block in self._blocks():
            checksum = zlib.crc32(block, checksum)
        if self._appends or self.failure or checksum == self._checksum:
            return None
        if self.target is not None:
            with contextlib.suppress(OSError):  # The null device has nothing to take back.
                if self._start is None or os.fstat(self.target).st_size not in (0, self._start + self._passed):
                    return None
                os.ftruncate(self.target, self._start)
                os.lseek(self.target, self._start, os.SEEK_SET)
        return self._blocks()

    def close(self) -> None:
        """The program's background processes keep their output."""
        if self.is_open and self.target is not None:
            os.lseek(self.source, self._position, os.SEEK_SET)
            with contextlib.suppress(OSError):
                follower = subprocess.Popen(
                    [sys.executable, "-ISB", file_follower.__file__],
                    stdin=self.source,
                    stdout=self.target,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                    start_new_session=True,
                )
                successors.append(follower)
        os.close(self.source)
        os.close(self.folder)

    def _blocks(self) -> Iterator[bytes]:
        for start in range(0, self._position, CAPACITY):
            yield os.pread(self.source, min(CAPACITY, self._position - start), start)

    def _open(self, size: tuple[int, int] | None) -> tuple[int, int]:
        with tempfile.TemporaryDirectory(prefix="agentrewind-output-") as folder, contextlib.ExitStack() as undo:
            path = os.path.join(folder, "output")
            self.folder: int = os.open(folder, os.O_RDONLY)
            undo.callback(os.close, self.folder)
            ours = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
            undo.callback(os.close, ours)
            if file_follower.has_writers(ours):
                raise OSError("This file system would never tell us that the output has ended.")
            childs = os.open(path, os.O_WRONLY | (os.O_APPEND if self._appends else 0))
            undo.pop_all()
        return ours, childs


def _appends(descriptor: int) -> bool:
    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)
