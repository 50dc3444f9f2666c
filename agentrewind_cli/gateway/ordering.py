"""Answers calls that overlapped in their recorded order of finishing, so that a race has the same winner."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from agentrewind_cli import clock
from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.errors import Say
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.session.events import Event

PATIENCE_S = 2
_FIRST_GAP_S = 0.15
_LATER_GAP_S = 0.025
"""Pauses that let a client handle one answer before the next comes. The winner of a race gets the longest."""


class FinishOrder:
    def __init__(self, events: Sequence[Event], say: Say, was_held: Callable[[float], bool]) -> None:
        self._by_end = sorted(filter(is_askable, events), key=lambda event: event.ended)
        self._ends = [event.ended for event in self._by_end]
        self._begun: set[int] = set()
        self._finished_at: dict[int, float] = {}
        self._signals: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._is_abandoned = False
        self._say = say
        self._was_held = was_held

    def begin(self, event: Event, inside: Iterable[Event]) -> None:
        self._begun.add(event.began)
        for each in inside:
            self.finish(each)

    def finish(self, event: Event) -> None:
        self._finished_at[event.began] = clock.monotonic()
        if signal := self._signals.pop(event.began, None):
            signal.set()

    def abandon(self) -> None:
        """The run has left its recording, so the recorded order means nothing any more."""
        self._is_abandoned = True
        for signal in self._signals.values():
            signal.set()

    def rivals(self, event: Event) -> list[Event]:
        """The calls that finished while this one was in flight, in order."""
        if self._is_abandoned:
            return []
        return self._by_end[bisect_right(self._ends, event.began) : bisect_left(self._ends, event.ended)]

    async def turn_of(self, event: Event) -> None:
        rivals = self.rivals(event)
        for rival in reversed(rivals):
            await self._wait_for(rival, event)
        if rivals and not self._is_abandoned:
            longest = max(_LATER_GAP_S, _FIRST_GAP_S / len(rivals))
            gap = min(longest, (_end_ms(event) - _end_ms(rivals[-1])) / 1000)
            await sleep(self._finished_at[rivals[-1].began] + gap - clock.monotonic())

    async def _wait_for(self, rival: Event, event: Event) -> None:
        while rival.began not in self._finished_at and not self._is_abandoned:
            try:
                async with asyncio.timeout(PATIENCE_S):
                    await self._signals[rival.began].wait()
            except TimeoutError:
                missing = next((each for each in self.rivals(event) if each.began not in self._begun), None)
                if missing and not self._was_held(PATIENCE_S):
                    self.abandon()
                    self._say(
                        f"Step {missing.step} finished before step {event.step} when recorded, but was not asked for "
                        f"within {PATIENCE_S} s. Calls are no longer answered in their recorded order."
                    )


def _end_ms(event: Event) -> float:
    return (event.time or 0) + (event.duration_ms or 0)
