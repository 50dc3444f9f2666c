"""The terminals that a program writes to in place of the user's, so that its output can be kept."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

assert sys.platform != "win32"

import termios  # noqa: E402
import tty  # noqa: E402


def open_raw_terminal(size: tuple[int, int]) -> tuple[int, int]:
    """Returns our end and the program's end of a terminal that belongs to no user."""
    ours, programs = os.openpty()
    tty.setraw(programs)
    with contextlib.suppress(termios.error, OverflowError):
        termios.tcsetwinsize(ours, size)
    return ours, programs


class InnerTerminal:
    """It has the size and the modes of the `real` terminal, and passes on the modes that the program sets on it."""

    def __init__(self, real: int) -> None:
        self.ours, self.programs = os.openpty()
        self.size: tuple[int, int] | None = None
        self.is_raw = False
        """The program has asked this terminal for single keys."""
        self.real = real
        with contextlib.suppress(termios.error):
            modes = termios.tcgetattr(real)
            modes[tty.OFLAG] &= termios.OPOST | termios.ONLCR  # Only these can be undone.
            termios.tcsetattr(self.programs, termios.TCSANOW, modes)
        self._modes = self._latest = termios.tcgetattr(self.programs)
        self.resize()

    def resize(self) -> None:
        with contextlib.suppress(termios.error):
            if (size := termios.tcgetwinsize(self.real)) != self.size:
                termios.tcsetwinsize(self.ours, size)
                self.size = size

    def has_new_modes(self) -> bool:
        with contextlib.suppress(termios.error):
            self._latest = termios.tcgetattr(self.ours)
        return self._latest != self._modes

    def as_written(self, data: bytes) -> bytes:
        """Removes the carriage returns that this terminal has added. The real one adds them again."""
        return data.replace(b"\r\n", b"\n") if _adds_returns(self._modes) and _adds_returns(self._latest) else data

    @contextlib.contextmanager
    def passing_modes_on(self) -> Iterator[None]:
        """The block writes the output that was read together with the modes. Some of it may be older than they are."""
        old, self._modes = self._modes, self._latest
        is_mixed = _adds_returns(old) != _adds_returns(self._modes)
        if old != self._modes:
            self.is_raw = not self._modes[tty.LFLAG] & termios.ICANON
            _set(self.real, _without_processing(self._modes) if is_mixed else self._modes)
        yield
        if is_mixed:
            _set(self.real, self._modes)

    def pass_keys_on(self) -> None:
        keys = b""
        with contextlib.suppress(OSError):
            os.write(self.ours, keys := os.read(self.real, 4096))
        self.is_raw = bool(keys)  # Otherwise the terminal has hung up.

    def stop_adding_returns(self) -> None:
        _set(self.ours, _without_processing(self._modes))


def _adds_returns(modes: list[Any]) -> bool:
    return bool(modes[tty.OFLAG] & termios.OPOST and modes[tty.OFLAG] & termios.ONLCR)


def _without_processing(modes: list[Any]) -> list[Any]:
    return [0 if index == tty.OFLAG else each for index, each in enumerate(modes)]


def _set(terminal: int, modes: list[Any]) -> None:
    with contextlib.suppress(termios.error):  # The terminal has hung up.
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
