"""Starting a process inside a run, and passing signals on to it. The program, `exec` and `mcp` all do this."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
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
        return shell_status(self.wait())


def shell_status(code: int) -> int:
    """`code` is negative after a signal, as with `Popen`."""
    return code if code >= 0 else 128 - code


def start_cat(source: int, target: int, *, new_session: bool = False) -> subprocess.Popen[bytes] | None:
    """Starts a small process that lives until `source` ends. It gets none of our variables and no other descriptor."""
    try:
        return subprocess.Popen(
            ["cat"],
            stdin=source,
            stdout=target,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", "")])},
            start_new_session=new_session,
        )
    except OSError:
        return None


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:  # Node makes the terminals and pipes that it shares with us non-blocking.
            select.select([], [descriptor], [])


def signal_numbers(*names: str) -> list[int]:
    """Leaves out those that this system lacks."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_KEYBOARD_SIGNALS = signal_numbers("SIGINT", "SIGQUIT")
_ENDING_SIGNALS = _KEYBOARD_SIGNALS + signal_numbers("SIGTERM", "SIGHUP")
COMMON_SIGNALS = _ENDING_SIGNALS + signal_numbers("SIGUSR1", "SIGUSR2", "SIGWINCH")
_TERMINAL_SIGNALS = _KEYBOARD_SIGNALS + signal_numbers("SIGTSTP")


@contextlib.contextmanager
def handling_signals(handle: Callable[[int], None], numbers: Iterable[int] | None = None) -> Iterator[None]:
    """Does nothing outside the main thread. By default, a signal that is ignored, as under nohup, stays ignored."""
    previous: dict[int, Any] = {}
    if numbers is None:
        numbers = [each for each in COMMON_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            previous[number] = signal.signal(number, lambda number, frame: handle(number))
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """A process that starts in this block inherits that."""
    if sys.platform == "win32":
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGCHLD})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def ends_a_process(number: int) -> bool:
    return number in _ENDING_SIGNALS


def is_sent_by_terminal(number: int) -> bool:
    """Whether the terminal has sent this signal to the child too, as it does for Ctrl-C."""
    return number in _TERMINAL_SIGNALS and is_in_foreground()


def is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
