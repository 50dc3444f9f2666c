"""Starting a process inside a run, and passing signals on to it. The program, `exec` and `mcp` all do this."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from agentrewind_cli.program.discovery import announce, starting_child


class Process(subprocess.Popen[bytes]):
    """It and its descendants can find the gateway at `url`, even without their variables, until `withdraw()`."""

    def __init__(self, command: list[str], url: str, **options: Any) -> None:
        with starting_child(url):
            super().__init__(command, **options)
            self.withdraw = announce(url, self.pid)

    def exit_status(self) -> int:
        """Waits for the end, and gives the status as a shell does."""
        status = self.wait()
        return status if status >= 0 else 128 - status


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:  # Node makes the terminals and pipes that it shares with us non-blocking.
            select.select([], [descriptor], [])


ENDING_SIGNALS = ("SIGTERM", "SIGHUP")
_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT")
_OTHER_SIGNALS = ("SIGUSR1", "SIGUSR2", "SIGWINCH")


@contextlib.contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Does nothing outside the main thread. A signal that is ignored, as under nohup, stays ignored."""
    previous: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():
        for name in (*_KEYBOARD_SIGNALS, *ENDING_SIGNALS, *_OTHER_SIGNALS):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, lambda number, frame: handle(number))
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def ends_a_process(number: int) -> bool:
    return signal.Signals(number).name in (*_KEYBOARD_SIGNALS, *ENDING_SIGNALS)


def is_sent_by_terminal(number: int) -> bool:
    """Whether the terminal has sent this signal to the child too, as it does for Ctrl-C."""
    return signal.Signals(number).name in _KEYBOARD_SIGNALS and is_in_foreground()


def is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
