"""The signals that a process which waits for a child takes over, to pass them on."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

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
    return signal.Signals(number).name in _KEYBOARD_SIGNALS and _is_in_foreground()


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
