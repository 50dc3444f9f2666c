"""Work that should be done at once, but whose cost grows with the session."""

import threading
from collections.abc import Callable

from agentrewind_cli import clock

_FREE_S = 0.25
_SHARE = 0.1


class Paced:
    """Runs work at once while it has used under a tenth of the time. Otherwise calls `later` when it may run again."""

    def __init__(self, later: Callable[[], None]) -> None:
        self._later = later
        self._began = clock.monotonic()
        self._spent = 0.0
        self._timer: threading.Timer | None = None
        self._is_stopped = False

    def run(self, work: Callable[[], None]) -> None:
        now = clock.monotonic()
        wait = (self._spent - _FREE_S) / _SHARE - (now - self._began)
        if self._is_stopped:
            return
        if wait <= 0:
            work()
            self._spent += clock.monotonic() - now
        elif self._timer is None or self._timer is threading.current_thread() or not self._timer.is_alive():
            self._timer = threading.Timer(wait, self._later)
            self._timer.daemon = True
            self._timer.start()

    def stop(self) -> None:
        self._is_stopped = True
        if self._timer:
            self._timer.cancel()
            self._timer.join()
