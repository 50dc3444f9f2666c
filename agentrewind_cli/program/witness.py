"""Tells a signal to our whole process group, which the program has got too, from a signal to us alone."""

import contextlib
import os
import signal
import subprocess
import sys
import time

from agentrewind_cli.program.process import is_sent_by_terminal, signal_numbers, signals_blocked, start_cat

_NEXT_HANDLER_S = 0.25
"""Handlers of signals that came together run within this time of each other."""


class Witness:
    """On Linux, this is an idle process in our group. It blocks every signal, so /proc lists those that it was sent."""

    def __init__(self) -> None:
        self._input, self._lifeline = os.pipe()
        self._unclaimed: set[int] = set()
        self._continued_at = -_NEXT_HANDLER_S
        self._process = self._start()

    def has_seen(self, number: int) -> bool:
        """Whether the group was sent this signal since the last such question."""
        if self._process is None:
            return is_sent_by_terminal(number)
        if number not in self._unclaimed:
            if number not in _pending(old := self._process):
                return False
            # Nothing clears another process's signals, so a new one takes over.
            self._process = self._start()
            self._unclaimed |= _pending(old) - _pending(self._process)
            _end(old)
        self._unclaimed.discard(number)
        if number in signal_numbers("SIGCONT"):
            self._continued_at = time.monotonic()
        return True

    def is_stop_over(self) -> bool:
        """Ask this when a SIGTSTP was not seen. The group's SIGCONT may have erased it while we were busy.

        Python then runs the two handlers in either order.
        """
        is_continued = not (self._unclaimed | _pending(self._process)).isdisjoint(signal_numbers("SIGCONT"))
        return is_continued or time.monotonic() - self._continued_at < _NEXT_HANDLER_S

    def kill_with_us(self, pid: int) -> None:
        """SIGKILL cannot be passed on. Instead, the kernel sends it to `pid` when our end of the pipe closes."""
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.fcntl(self._input, fcntl.F_SETOWN, pid)
                fcntl.fcntl(self._input, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(self._input, fcntl.F_SETFL, os.O_ASYNC)

    def close(self) -> None:
        if self._process:
            _end(self._process)
        os.close(self._input)
        os.close(self._lifeline)

    def _start(self) -> subprocess.Popen[bytes] | None:
        if sys.platform == "linux":
            with signals_blocked():
                return start_cat(self._input, subprocess.DEVNULL)
        return None


def _pending(process: subprocess.Popen[bytes] | None) -> set[int]:
    if process:
        with contextlib.suppress(OSError), open(f"/proc/{process.pid}/status", "rb") as status:
            mask = sum(int(line.split()[1], 16) for line in status if line.startswith(b"ShdPnd:"))
            return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}
    return set()


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
