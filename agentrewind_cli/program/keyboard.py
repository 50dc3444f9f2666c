"""Stands between the user's terminal and a program's, so that we can type at the program before the user does."""

import contextlib
import os
import re
import select
import sys
from collections.abc import Callable

from agentrewind_cli.program.process import write_all

assert sys.platform != "win32"

import termios  # noqa: E402
import tty  # noqa: E402

_REPLY = re.compile(rb"\x1b\[(?:[?>=][0-9;$]*[a-zA-Z]|[0-9;]*[RntIO])|\x1b[\]P_].*?(?:\x07|\x1b\\)", re.DOTALL)
"""What a terminal answers when the program asks for its cursor, its colours or its features."""
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?$]*|[\]P_].{0,4096})?\Z", re.DOTALL)
_CTRL_C = re.compile(rb"\x03|\x1b\[99(?::\d*)*;5(?::1)?u|\x1b\[27;5;99~")
_PLAIN_MODES = b"\x1b[<u\x1b[>4m\x1b[?2004;1000;1002;1003;1004;1006l\x1b[?25h\x1b[0m"
_USUAL_SCREEN = b"\x1b[?1049l"


class Keyboard:
    def __init__(self, users: int, programs: int, is_users_turn: Callable[[], bool]) -> None:
        """`programs` is our end of the program's terminal. Make this before the program can change any mode.

        Until it `is_users_turn`, the user's keys are dropped. The terminal's own replies always pass.
        """
        self._is_users_turn = is_users_turn
        self.was_interrupted = False
        """The user pressed Ctrl-C before that."""
        self._users, self._programs = users, os.dup(programs)
        self._modes = termios.tcgetattr(users)
        self._unfinished = b""
        self._is_open = True

    @property
    def is_raw(self) -> bool:
        """Whether the program reads single keys."""
        try:
            return not termios.tcgetattr(self._programs)[tty.LFLAG] & termios.ICANON
        except termios.error:
            return False

    def send(self, keys: bytes) -> None:
        with contextlib.suppress(OSError):  # The program has ended.
            write_all(self._programs, keys)

    def paste(self, texts: list[str]) -> None:
        """A line break in pasted text does not send the message."""
        self.send(b"".join(b"\x1b[200~%b\x1b[201~" % text.encode("utf-8", "replace") for text in texts))

    def relay(self, seconds: float) -> None:
        """Waits for the user's terminal for at most that long, and passes on what comes."""
        if not select.select([self._users] if self._is_open else [], [], [], seconds)[0]:
            return
        try:
            keys = os.read(self._users, 4096)
        except BlockingIOError:
            return
        except OSError:
            keys = b""
        self._is_open = bool(keys) or os.isatty(self._users)
        keys, self._unfinished = self._unfinished + keys, b""
        if not self._is_users_turn():
            self.was_interrupted |= _CTRL_C.search(keys) is not None
            if unfinished := _UNFINISHED.search(_REPLY.split(keys)[-1]):
                self._unfinished = unfinished[0]
            keys = b"".join(_REPLY.findall(keys))
        self.send(keys)

    def close(self) -> None:
        os.close(self._programs)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(self._users, termios.TCSANOW, self._modes)


def tidy_up(terminal: int, *, is_alternate: bool) -> None:
    """Turns off what a killed program has left on: its way of reporting keys and the mouse, and its own screen."""
    with contextlib.suppress(OSError):
        write_all(terminal, (_PLAIN_MODES + _USUAL_SCREEN if is_alternate else b"") + _PLAIN_MODES + b"\n")
