"""Copies a child's standard streams as they flow, keeping what passes."""

import contextlib
import os
import selectors
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from agentrewind_cli.program.output_stream import OutputStream, is_file, is_nowhere, is_one_place
from agentrewind_cli.program.process import write_all

if TYPE_CHECKING:
    from agentrewind_cli.program.write_order import WriteOrder  # type: ignore[attr-defined, unused-ignore]

MAX_KEPT_STDOUT = 16 << 20
_BLOCK = 64 << 10
_QUIET_S = 0.05
_LINGER_S = 0.25
"""After the child's end, what it left running is part of its output until that is quiet, or for this long."""
_LOOK_S = 0.02
"""`select` reports neither a change of a terminal's modes nor the growth of a file, so we look this often."""


class OutputTee:
    """Keeps the child's stdout. If `stderr` leads to the same place, it passes through here too, to stay in order."""

    def __init__(
        self,
        target: int | None,
        size: tuple[int, int] | None = None,
        stderr: int | None = None,
        *,
        was_file: bool = False,
    ) -> None:
        self.kept = bytearray()
        self.truncated = False
        self.watch: Callable[[bytes], None] = lambda data: None
        """It gets all that is passed on."""
        is_shared = sys.platform == "linux" and is_one_place(target, stderr)
        wants_file = (target is not None and is_file(target)) or (was_file and is_nowhere(target))
        files = _file_streams(target, is_shared) if wants_file and not size else None
        self.is_file = files is not None
        self.stdout, self.stderr = files or (OutputStream(target, size), None)
        # With a given size, stdout is a terminal although its target is none.
        if is_shared and not files and (self.stdout.terminal or not size):
            self.stderr = OutputStream(stderr)
        self._streams = [each for each in (self.stdout, self.stderr) if each]
        self._terminals = [each.terminal for each in self._streams if each.terminal]
        self._size = size
        self._order: WriteOrder | None = None
        self._wake_reader, self._wake_writer = os.pipe()
        self._is_idle = threading.Event()
        self._thread = threading.Thread(target=self._copy, daemon=True)
        if sys.platform == "linux" and self.stderr:  # The first write must already be reported.
            # If there are too few descriptors for this import, the error must not arise in the thread.
            import agentrewind_cli.program.write_order  # noqa: F401

            self._thread.start()
            self._is_idle.wait()

    @property
    def size(self) -> tuple[int, int] | None:
        """The rows and columns of the child's terminal, if it has one."""
        return self._terminals[0].size if self._terminals else self._size

    def resize(self) -> bool:
        """Returns whether the child's terminal follows the user's."""
        for stream in self._streams:
            if terminal := stream.terminal:
                terminal.resize()
        return bool(self._terminals)

    def start(self) -> None:
        for stream in filter(None, (self.stdout, self.stderr)):
            os.close(stream.child_end)
        if not self.stderr:
            self._thread.start()

    def flush(self) -> None:
        """Returns when the child's output and its terminal modes have been passed on."""
        self._is_idle.clear()
        os.write(self._wake_writer, b"f")
        self._is_idle.wait(_LINGER_S)

    def finish(self) -> None:
        """Call this when the child has ended. It does not wait for a daemon that still holds the stream open."""
        os.close(self._wake_writer)
        self._thread.join()
        os.close(self._wake_reader)

    def _copy(self) -> None:
        try:
            if sys.platform == "linux" and self.stderr:
                from agentrewind_cli.program.write_order import WriteOrder

                self._order = WriteOrder(self._streams)
            self._is_idle.set()
            while self._streams and self._copy_next():
                pass
            for _ in range(1 + max((each.backlog // each.capacity for each in self._streams), default=0)):
                self._relay(may_keep=False)
            deadline = time.monotonic() + _LINGER_S
            while self._streams and time.monotonic() < deadline and self._has_more():
                self._relay(may_keep=False)
        finally:
            self._is_idle.set()
            for stream in self._streams:
                self._close(stream)
            if self._order:
                self._order.close()

    def _has_more(self) -> bool:
        return bool(_readable(self._sources(), _QUIET_S)) or self._is_behind()

    def _is_behind(self) -> bool:
        return any(each.backlog for each in self._streams)

    def _copy_next(self) -> bool:
        """Returns False once the child has ended."""
        if sys.platform == "win32":  # It cannot select on a pipe.
            self._relay(may_keep=False)
            return True
        # A pager sets its modes on stderr's terminal, and then reads its keys from there.
        pager = self.stderr.terminal if self.stderr else None
        keyboard = [pager.real] if pager and pager.is_raw else []
        targets = [each.target for each in self._streams if each.shows_lost_reader and each.target is not None]
        is_due = self._terminals or self.is_file or (self._order and self._order.is_waiting)
        patience = _LOOK_S if is_due else None
        ready = _readable(
            [*self._sources(), self._wake_reader, *targets, *keyboard], 0 if self._is_behind() else patience
        )
        if self._wake_reader in ready and not os.read(self._wake_reader, 1):
            return False
        for stream in self._streams:
            if stream.shows_lost_reader and stream.target in ready:
                stream.read()
                stream.is_open = False
        self.resize()
        self._relay(may_keep=self._wake_reader not in ready)
        if pager and pager.is_raw and pager.real in ready and self.stderr in self._streams:
            pager.pass_keys_on()
        if self._wake_reader in ready:
            self._is_idle.set()
        return True

    def _relay(self, *, may_keep: bool) -> None:
        self._read()
        if [each for each in self._streams if each.terminal and each.terminal.has_new_modes()]:
            self._read()
            may_keep = False
        pieces = [
            (stream, stream.terminal.as_written(data) if stream.terminal else data)
            for stream, data in self._take(may_keep)
        ]
        with contextlib.ExitStack() as modes:
            for terminal in filter(None, (each.terminal for each in self._streams)):
                modes.enter_context(terminal.passing_modes_on())
            for stream, data in pieces:
                self._pass_on(stream, data)
        for stream in self._streams:
            if not stream.is_open:
                self._close(stream)
        self._streams = [each for each in self._streams if each.is_open]

    def _pass_on(self, stream: OutputStream, data: bytes) -> None:
        if stream is self.stdout:
            room = MAX_KEPT_STDOUT - len(self.kept)
            self.kept += data[:room]
            self.truncated |= len(data) > room
        stream.write(data)
        self.watch(data)

    def _close(self, stream: OutputStream) -> None:
        if stream is self.stdout and (blocks := stream.revised()):
            self.kept, self.truncated = bytearray(), False
            for block in blocks:
                self._pass_on(stream, block)
        stream.close()

    def _read(self) -> None:
        if self._order:
            self._order.read(self._streams)
        else:
            for stream in self._streams:
                stream.read()

    def _take(self, may_keep: bool) -> list[tuple[OutputStream, bytes]]:
        if sys.platform == "linux" and self._order:
            return self._order.take(self._streams, may_keep=may_keep)
        data, self.stdout.pending = self.stdout.pending, b""
        return [(self.stdout, data)]

    def _sources(self) -> list[int]:
        """A file always counts as readable, so it is left out."""
        return [] if self.is_file else [each.source for each in self._streams]


def _file_streams(target: int | None, is_shared: bool) -> tuple[OutputStream, OutputStream | None] | None:
    """The streams for stdout and stderr. If they cannot be made, the program gets pipes."""
    if sys.platform == "linux":
        from agentrewind_cli.program.file_stream import FileStream

        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            stdout = FileStream(target)
            undo.callback(stdout.close)
            undo.callback(os.close, stdout.child_end)
            stderr = FileStream(target, always_appends=True) if is_shared else None
            undo.pop_all()
            return stdout, stderr
    return None


def _readable(descriptors: Iterable[int], timeout: float | None) -> list[int]:
    if sys.platform == "win32":
        raise NotImplementedError
    with selectors.SelectSelector() if sys.platform == "darwin" else selectors.PollSelector() as selector:
        for descriptor in set(descriptors):
            selector.register(descriptor, selectors.EVENT_READ)
        return [key.fd for key, _ in selector.select(timeout)]


class InputFeed:
    """Gives the child `data`, or our own stdin if that is None. At the end `keep` is called with all of it."""

    def __init__(self, data: bytes | None, keep: Callable[[bytes], None]) -> None:
        self._data = data
        self._passed = bytearray(data or b"")
        self._keep: Callable[[bytes], None] | None = keep
        self._lock = threading.Lock()
        self.child_end, self._sink = os.pipe()

    def start(self) -> None:
        os.close(self.child_end)
        threading.Thread(target=self._copy, daemon=True).start()

    def finish(self) -> None:
        with self._lock:
            if self._keep:
                self._keep(bytes(self._passed))
            self._keep = None

    def _copy(self) -> None:
        with contextlib.suppress(OSError):  # The child need not read it all.
            if self._data is not None:
                write_all(self._sink, self._data)
            while self._data is None and (data := os.read(0, _BLOCK)):
                self._passed += data
                write_all(self._sink, data)
        self.finish()
        os.close(self._sink)
