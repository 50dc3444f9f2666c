"""Holds a replayed program at a call. While one call is held, all other calls wait."""

import asyncio
import contextlib
import math
import queue

from agentrewind_cli import clock
from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.errors import Say
from agentrewind_cli.explore.debug.stops import Breakpoints, Stop, Watches
from agentrewind_cli.session.events import Checkpoint, Event


class Holder:
    """`wait` runs in the gateway's event loop. The console's thread changes the state only while a call is held."""

    def __init__(self, policy: Strict, say: Say) -> None:
        self.breakpoints = Breakpoints(policy.matcher.events)
        self.watches = Watches()
        self.stops: queue.SimpleQueue[Stop | None] = queue.SimpleQueue()
        """None in the queue means that the program has ended."""
        self.steps_left: float = math.inf
        """Each call lowers this by one, and the program is held when it reaches zero."""
        self.waiting = 0
        """Counts the calls that wait behind the held one."""
        self.is_ending = False
        self._policy = policy
        self._say = say
        self._released = asyncio.Event()
        self._released.set()
        self._released_at = -math.inf
        self._loop: asyncio.AbstractEventLoop | None = None
        self._checkpoint: Checkpoint | None = None
        self._abandoned: set[int] = set()
        """The program closed the connection of these steps while they were held."""

    async def wait(self, ask: Event) -> None:
        self.waiting += 1
        try:
            while not self._released.is_set():
                await self._released.wait()
        finally:
            self.waiting -= 1
        if stop := self._stop_at(ask):
            await self._hold(stop)

    def was_holding(self, seconds: float) -> bool:
        return not self._released.is_set() or clock.monotonic() - self._released_at < seconds

    def resume(self, steps: float = math.inf) -> None:
        self.steps_left, self._released_at = steps, clock.monotonic()
        with contextlib.suppress(RuntimeError):  # The program and its gateway have already ended.
            if self._loop:
                self._loop.call_soon_threadsafe(self._released.set)

    async def _hold(self, stop: Stop) -> None:
        self._loop = asyncio.get_running_loop()
        self._released.clear()
        self.stops.put(stop)
        try:
            await self._released.wait()
        except asyncio.CancelledError:
            self._abandoned.add(stop.step)
            if not self.is_ending:
                self._say(f"The program stopped waiting for step {stop.step}. If it tries again, it gets the answer.")
            raise

    def _stop_at(self, ask: Event) -> Stop | None:
        stop = self._look_ahead(ask)
        if stop.step in self._abandoned:  # The program retries a call that the user has already seen.
            self._abandoned.remove(stop.step)
            return None
        self.steps_left -= 1
        stop.changes = self.watches.changes(ask)
        is_first_drift = stop.drift is not None and not self._policy.drifts
        is_breakpoint = self.breakpoints.hit(stop.step, ask)
        return stop if is_breakpoint or is_first_drift or stop.changes or self.steps_left <= 0 else None

    def _look_ahead(self, ask: Event) -> Stop:
        """Finds the recorded call that the policy will match, without marking it as used."""
        policy = self._policy
        if isinstance(ask, Checkpoint):
            self._checkpoint = ask
        if policy.forked_at is not None:  # A passthrough has gone live, so recorded steps no longer apply.
            return Stop(ask=ask, step=-1, checkpoint=self._checkpoint)
        match = policy.matcher.find(ask)
        if match and not match.rival:
            return Stop(ask=ask, step=match.event.step, recorded=match.event, checkpoint=self._checkpoint)
        explainer = policy.explainer
        drift = explainer.ambiguity(ask, match, match.rival) if match and match.rival else explainer.miss(ask)
        return Stop(ask=ask, step=drift.step or 0, drift=drift, checkpoint=self._checkpoint)
