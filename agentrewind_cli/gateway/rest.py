"""Waits until the program has taken in an answer, which it has when it comes to rest.

Writing to a socket wakes its reader at once. So if all threads sleep, none has anything left to do with the answer.
"""

from collections import defaultdict
from collections.abc import Callable

from agentrewind_cli import clock
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.program.activity import Activity, ThreadState, may_wake_soon

_POLL_S = 0.001
_LOOP_TURNS = 8
"""In this many turns, our loop accepts a connection, reads its request and answers it."""
_BUSY_SHARE_S = 0.02
"""How long a thread that never rests may work on each answer."""
_QUIET_S = 0.012
"""A thread that waits for Python's global lock looks asleep, but it wakes every 5 ms to ask for the lock."""
_STUCK_S = 10


class Rest:
    """Limits are in seconds of the program's own work, so a loaded machine does not use them up."""

    def __init__(self, activity: Activity) -> None:
        self.threads: dict[str, ThreadState] = {}
        """The program's threads at the last look."""
        self.cost_s = 0.0
        """The time that waiting has taken, without the time in which the program waited for a processor."""
        self._activity = activity
        self._looked_at = 0.0
        self._busy: set[str] = set()
        """Threads that worked on beyond a limit, and have not rested since."""
        self._share = 1.0
        """The part of a limit that applies. It shrinks while a program keeps starting new busy threads."""

    def mark(self) -> None:
        """Call this before an answer is sent, so that `reached` can tell whether the program stirred."""
        if clock.monotonic() - self._looked_at > _POLL_S:
            self._look()

    def has_timer(self) -> bool:
        return any(map(may_wake_soon, self.threads.keys() - self._busy))

    async def reached(self, limit_s: float, unless: Callable[[], bool] = lambda: False) -> bool:
        """Waits for rest, or until the program has worked for `limit_s`. Returns whether the program stirred.

        If it did not, the answer may have gone to a process that we cannot see.
        """
        limit_s = max(_BUSY_SHARE_S, limit_s * self._share)
        began = stirred_at = clock.monotonic()
        active = dict.fromkeys(_work_between(self.threads, seen := self._look()), 0.0)
        worked: defaultdict[str, float] = defaultdict(float)
        while not unless():
            now = clock.monotonic()
            for thread, seconds in active.items():
                # A thread that wakes often to do very little must reach the limit too.
                worked[thread] += max(seconds, _POLL_S) if seconds else 0
            if active.keys() - self._busy:
                stirred_at = now
            elif not self._busy or (
                now - stirred_at >= _QUIET_S and all(worked[thread] >= _BUSY_SHARE_S for thread in active)
            ):
                self._busy, self._share = self._busy & worked.keys(), 1
                return bool(worked)
            is_stuck = now - began > limit_s + _STUCK_S * self._share
            if is_stuck or sum(worked[thread] for thread in worked.keys() - self._busy) > limit_s:
                self._busy |= {thread for thread, seconds in worked.items() if seconds > limit_s / 4}
                self._share /= 2
                return True
            # Most answers are taken in faster than the loop's shortest sleep.
            if self._busy or (now - began > _POLL_S and any(each.is_working for each in seen.values())):
                await sleep(_POLL_S)
            for _ in range(_LOOP_TURNS):
                await sleep(0)
            active = _work_between(seen, seen := self._look())
            self.cost_s += max(active.values(), default=0)
        return True

    def _look(self) -> dict[str, ThreadState]:
        began = clock.monotonic()
        self.threads, self._looked_at = self._activity.look(), clock.monotonic()
        self.cost_s += self._looked_at - began
        return self.threads


def _work_between(before: dict[str, ThreadState], after: dict[str, ThreadState]) -> dict[str, float]:
    """The seconds of work of each thread that is working, or that has run, begun or ended."""
    work = dict.fromkeys(before.keys() - after.keys(), 0.0)
    for thread, now in after.items():
        old = before.get(thread)
        if old is None or now.is_working or now.cpu_s != old.cpu_s:
            work[thread] = now.cpu_s - (old.cpu_s if old else 0)
    return work
