"""We stand between the user and the program. So it gets each of our signals once, and we stop when it stops."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

from agentrewind_cli.program.child import Child
from agentrewind_cli.program.process import (
    COMMON_SIGNALS,
    ends_a_process,
    handling_signals,
    is_in_foreground,
    signal_numbers,
)
from agentrewind_cli.program.witness import Witness

_RARE_SIGNALS = signal_numbers(
    "SIGTSTP", "SIGCONT", "SIGABRT", "SIGALRM", "SIGVTALRM", "SIGPROF", "SIGURG", "SIGPWR", "SIGINFO"
)
if sys.platform == "linux":
    _RARE_SIGNALS += range(signal.SIGRTMIN, signal.SIGRTMAX)  # write_reports.py uses the last one.
_STALE_S = 0.25
"""If we were stopped together with the program, the report of its stop reaches us just after both have continued."""


class SignalRelay(contextlib.ExitStack):
    """Enter it before the program starts. Outside the main thread, it gets no signal."""

    def __init__(self) -> None:
        super().__init__()
        self.was_interrupted = False
        self.on_continue: Callable[[], object] = lambda: None
        self._child: Child | None = None
        self._witness: Witness | None = None
        self._waiting: deque[int] = deque()
        self._sending = threading.Lock()
        self._is_asked_to_stop = False
        self._continued_at = -_STALE_S

    def __enter__(self) -> "SignalRelay":
        self.enter_context(handling_signals(self._receive))
        return self

    def lead_to(self, child: Child) -> None:
        """The program has inherited what we ignore or block. It may still handle those signals, so we now take them."""
        if threading.current_thread() is not threading.main_thread():
            return
        # Where SIGCHLD is ignored, the kernel drops the exit status.
        ignored = [each for each in signal_numbers("SIGCHLD") if signal.getsignal(each) == signal.SIG_IGN]
        self.enter_context(handling_signals(lambda number: None, ignored))
        if not child.has_own_group:
            self._witness = self.enter_context(contextlib.closing(Witness()))
            self._witness.kill_with_us(child.process.pid)
        self._child = child
        self.callback(setattr, self, "_child", None)
        rare = [each for each in _RARE_SIGNALS if signal.getsignal(each) in (signal.SIG_DFL, signal.SIG_IGN)]
        self.enter_context(handling_signals(self._receive, COMMON_SIGNALS + rare))
        if sys.platform != "win32":
            blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, COMMON_SIGNALS + rare)
            self.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
        self._send_waiting()

    def follow_stops(self) -> None:
        """Until the program ends, stops us when it is suspended, so that the user's shell gets the terminal back."""
        if sys.platform == "win32":
            return
        if (child := self._child) is None or child.has_own_group:
            return
        while number := child.process.wait_for_stop():
            if child.output:
                child.output.flush()
            # Somebody who stops only the program will also continue only the program.
            is_own_wish = is_in_foreground() and time.monotonic() - self._continued_at > _STALE_S
            if self._is_asked_to_stop or (is_own_wish and number in (signal.SIGTSTP, signal.SIGSTOP)):
                handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
                os.kill(os.getpid(), signal.SIGTSTP)
                signal.signal(signal.SIGTSTP, handler)

    def _receive(self, number: int) -> None:
        self.was_interrupted |= ends_a_process(number)
        if sys.platform != "win32" and number in (signal.SIGTSTP, signal.SIGCONT):
            self._is_asked_to_stop = number == signal.SIGTSTP
            self._continued_at = time.monotonic() if number == signal.SIGCONT else -_STALE_S
            self.on_continue()
        self._waiting.append(number)
        self._send_waiting()

    def _send_waiting(self) -> None:
        """One handler can interrupt another. It then leaves its signal to that one."""
        while self._waiting and self._child and self._sending.acquire(blocking=False):
            try:
                with contextlib.suppress(OSError, IndexError):
                    self._send(self._child, self._waiting.popleft())
            finally:
                self._sending.release()

    def _send(self, child: Child, number: int) -> None:
        has_arrived = self._witness is not None and self._witness.has_seen(number)
        # The program may have asked for its size before its own terminal had the new one.
        if number in signal_numbers("SIGWINCH") and child.output and child.output.resize():
            has_arrived = False
        if has_arrived:
            child.process.send_group_signal(number)
        elif number in signal_numbers("SIGTSTP") and self._witness and self._witness.is_stop_over():
            self._is_asked_to_stop, self._continued_at = False, time.monotonic()
        else:
            child.process.send_signal(number)
