"""The progress bar: one line on stderr, drawn once a command has taken two seconds, and erased before any output."""

import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO

from agentrewind_cli import clock, progress

_DELAY_S = 2
_FRAME_S = 0.1
_BAR_WIDTH = 24
_ERASE = "\r\x1b[K"


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[None]:
    """`label` is shown while no work has a name. The caller has made sure that stderr is a terminal."""
    if os.environ.get("TERM") in ("dumb", "unknown"):
        yield
        return
    bar = _Bar(label)
    progress.pause_bar = bar.paused
    # Files need no watching, since nothing that is written to them reaches the screen.
    sys.stdout, sys.stderr = (each if _is_file(each) else _watched(each, bar) for each in (sys.stdout, sys.stderr))
    if hasattr(os, "register_at_fork"):  # A worker must not inherit a lock that the drawing thread holds.
        os.register_at_fork(before=bar.lock.acquire, after_in_parent=bar.lock.release, after_in_child=bar.disown)
    threading.Thread(target=bar.keep_drawing, name="progress", daemon=True).start()
    try:
        yield
    finally:
        bar.end()


class _Bar:
    def __init__(self, label: str) -> None:
        self.lock = threading.RLock()
        self._unnamed = progress.Work(label, None)
        self._ended = threading.Event()
        self._since = clock.monotonic()
        self._pauses = 0
        self._is_drawn = False
        self._is_line_open = False
        """Our own output has stopped in the middle of a line, which the bar would overwrite."""

    def keep_drawing(self) -> None:
        if sys.platform != "win32":  # Signals must go on reaching the threads that wait for them.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not self._ended.wait(_DELAY_S if self._pauses else max(_FRAME_S, _DELAY_S - self._elapsed())):
            with self.lock:
                is_free = not (self._pauses or self._is_line_open or self._ended.is_set())
                if is_free and self._elapsed() >= _DELAY_S and _is_in_foreground():
                    self._draw()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self.lock:
            self._pauses += 1
            self._erase()
        try:
            yield
        finally:
            with self.lock:
                self._pauses -= 1
                self._since = clock.monotonic()

    @contextlib.contextmanager
    def making_room(self, output: bytes) -> Iterator[None]:
        with self.lock:
            self._erase()
            self._is_line_open = not output.endswith(b"\n")
            yield

    def end(self) -> None:
        if not self._ended.is_set():
            with self.lock:
                self._ended.set()
                self._erase()

    def disown(self) -> None:
        self.lock, self._is_drawn = threading.RLock(), False

    def _elapsed(self) -> float:
        return clock.monotonic() - self._since

    def _draw(self) -> None:
        columns = _columns()
        under_way = list(progress.under_way) or [self._unnamed]
        # A search shows its rollouts, and not the files that each of them copies.
        work = next((each for each in under_way if (each.total or 0) > 1), under_way[-1])
        line = _line(work, self._elapsed(), columns - 1)
        # A program may have left its last line open. A row of spaces wraps only then, and so keeps that line.
        _write(("" if self._is_drawn else " " * columns) + f"\r{line}\x1b[K")
        self._is_drawn = True

    def _erase(self) -> None:
        if self._is_drawn:
            _write(_ERASE)
            self._is_drawn = False


class _WatchedFile(io.FileIO):
    """Stands under stdout or stderr, so that no way of printing can run into the bar."""

    def __init__(self, descriptor: int, bar: _Bar) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._bar, self._is_terminal = bar, self.isatty()

    def write(self, data: Any, /) -> int:
        if not self._is_terminal:  # The reader of a pipe, such as a pager, may use the screen from now on.
            self._bar.end()
            return super().write(data)
        with self._bar.making_room(bytes(data[-1:])):
            return super().write(data)


def _watched(stream: TextIO, bar: _Bar) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper) or sys.platform == "win32":  # Its console is no ordinary file.
        return stream
    stream.flush()
    buffer = io.BufferedWriter(_WatchedFile(stream.fileno(), bar))
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=by_line)


def _is_file(stream: TextIO) -> bool:
    return stream.seekable() and not stream.isatty()


def _line(work: progress.Work, seconds: float, width: int) -> str:
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    from agentrewind_cli.views.terminal import one_line

    count = f"{work.done:,}" if work.done else ""
    if work.total:
        count = f"{work.done:,}/{work.total:,}"
    words = [work.label, count, f"{int(seconds) // 60}:{int(seconds) % 60:02}", one_line(work.status, 60)]
    # Rich flushes its file. If that were stderr, it would wait for a writer that is waiting for the bar's lock.
    nowhere = io.TextIOWrapper(io.BytesIO(), sys.stderr.encoding)
    console = Console(file=nowhere, force_terminal=True, width=max(width, 1))
    with console.capture() as captured:
        console.print(ProgressBar(work.total or None, work.done, min(_BAR_WIDTH, width // 4 + 1)), end="")
    line = Text.from_ansi(captured.get()) + " " + "  ".join(filter(None, words))
    with console.capture() as captured:
        console.print(line, end="", no_wrap=True, overflow="crop")
    return captured.get()


def _columns() -> int:
    with contextlib.suppress(OSError):
        return os.get_terminal_size(2).columns or 80
    return 80


def _is_in_foreground() -> bool:
    """A job in the background would draw over the shell's prompt."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(2) == os.getpgrp()
    return True


def _write(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, text.encode(sys.stderr.encoding, "replace"))
