"""Copies a child's standard streams as they flow, keeping what passes."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable

from agentrewind_cli.program.process import write_all

MAX_KEPT_STDOUT = 16 << 20
_BLOCK = 64 << 10
_QUIET_S = 0.05
_PIPE_CAPACITY = 1 << 20


class OutputTee:
    """The child writes to `child_end`. If `target` is a terminal, so is that, and the child behaves as usual."""

    def __init__(self, target: int | None, size: tuple[int, int] | None = None) -> None:
        self.size = size
        """The rows and columns of the child's terminal, if it has one. With a given size it always has one."""
        self.kept = bytearray()
        self.truncated = False
        self.failure: OSError | None = None
        """Why output could not be written. A reader that has closed its end is not a failure."""
        self._target = target
        self._is_terminal = sys.platform != "win32" and target is not None and os.isatty(target)
        self._source, self.child_end = _raw_terminal() if self._is_terminal or size else os.pipe()
        self._wake_reader, self._wake_writer = os.pipe()
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self.resize()

    def resize(self) -> None:
        if sys.platform != "win32" and (self._is_terminal or self.size):
            import termios

            with contextlib.suppress(OSError, termios.error, OverflowError):
                if self._is_terminal and self._target is not None:
                    self.size = termios.tcgetwinsize(self._target)
                termios.tcsetwinsize(self._source, self.size or (0, 0))

    def start(self) -> None:
        os.close(self.child_end)
        self._thread.start()

    def finish(self) -> None:
        """Call this when the child has ended. It does not wait for a daemon that still holds the stream open."""
        os.close(self._wake_writer)
        self._thread.join()
        os.close(self._wake_reader)

    def _copy(self) -> None:
        left = _PIPE_CAPACITY
        with contextlib.suppress(OSError):  # Closing our end passes a closed pipe on to the child.
            while left > 0:
                is_readable, has_ended = self._poll()
                if not is_readable or not (data := os.read(self._source, _BLOCK)):
                    break
                left -= len(data) * has_ended
                room = MAX_KEPT_STDOUT - len(self.kept)
                self.kept += data[:room]
                self.truncated |= len(data) > room
                self._pass_on(data)
        os.close(self._source)

    def _pass_on(self, data: bytes) -> None:
        try:
            if self._target is not None:
                write_all(self._target, data)
        except OSError as error:
            if not (isinstance(error, ConnectionError) or self._is_terminal):
                self.failure = error
            raise

    def _poll(self) -> tuple[bool, bool]:
        if sys.platform == "win32":  # It cannot select on a pipe.
            return True, False
        import selectors

        with selectors.SelectSelector() if sys.platform == "darwin" else selectors.PollSelector() as selector:
            selector.register(self._source, selectors.EVENT_READ)
            selector.register(self._wake_reader, selectors.EVENT_READ)
            if all(key.fd == self._source for key, _ in selector.select()):
                return True, False
            selector.unregister(self._wake_reader)
            return bool(selector.select(_QUIET_S)), True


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


def _raw_terminal() -> tuple[int, int]:
    if sys.platform == "win32":
        return os.pipe()
    import tty

    ours, childs = os.openpty()
    tty.setraw(childs)
    return ours, childs
