"""Answers calls that overlapped in their recorded order, so that a race has the same winner.

A moment is a point at which the program got news of a call: its head, its first chunk or its end. A moment comes when
the program has made the calls that were in flight then, and has taken in the moments before it.
"""

import asyncio
import contextlib
from bisect import bisect_left, bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from agentrewind_cli import clock
from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.errors import Say
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.gateway.rest import Rest
from agentrewind_cli.session.events import Event, HttpCall, ModelCall

PATIENCE_S = 2
OPENED = "opened"
"""The key in a call's `extra` for the ticks of its head and its first chunk, if these came while it had rivals."""

_LEAST_WORK_S = 0.25
"""The program may work on an answer for as long as it had in the recording, between this and `PATIENCE_S`."""
_FIRST_PAUSE_S, _LATER_PAUSE_S, _BLIND_PAUSE_S = 0.15, 0.025, 0.01
"""For a program that may be waiting on a timer, or that we cannot see. The winner of a race gets the longest pause."""
_SHORTEST_TIMER_S = 0.001
_FEW_THREADS, _LOOK_AT_A_THREAD_S = 32, 0.00002
_began = attrgetter("began")


class Moment(NamedTuple):
    tick: int
    at_ms: float
    event: Event


def moments_of(event: Event) -> list[Moment]:
    """The head and the first chunk, as far as the recording has their ticks, and then the end."""
    began_ms, took_ms = event.time or 0, event.duration_ms or 0
    found = []
    if isinstance(event, HttpCall) and event.response and isinstance(ticks := event.extra.get(OPENED), list):
        times = [event.response.head_ms, *(at_ms for _, at_ms in event.response.chunks[:1]), took_ms]
        for tick, at_ms in zip(ticks[:2], times, strict=False):
            if isinstance(tick, int) and event.began < tick < event.ended:
                found.append(Moment(tick, began_ms + min(at_ms, took_ms), event))
    return [*found, Moment(event.ended, began_ms + took_ms, event)]


class RecordedOrder:
    def __init__(self, events: Sequence[Event], rest: Rest, say: Say, was_held: Callable[[float], bool]) -> None:
        askable = sorted(filter(is_askable, events), key=_began)
        self._moments = sorted((each for event in askable for each in moments_of(event)), key=lambda each: each.tick)
        self._ticks = [moment.tick for moment in self._moments]
        self._unasked = OrderedDict((event.began, event) for event in askable)
        self._open: dict[int, Event] = {}
        self._passed: set[int] = set()
        """The ticks of the calls that have been asked for, and of the moments that have come."""
        self._signals: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._signalled_at = 0.0
        self._judging = asyncio.Lock()
        self._last: Moment | None = None
        self._last_at = 0.0
        self._raced: set[int] = set()
        """The calls that were open when a moment of another came."""
        self._gates: dict[int, Callable[[Moment], Awaitable[None]]] = {}
        self._expects_calls = True
        self._is_abandoned = False
        self._keeps_races = True
        """Whether calls that are served outside the recorded order still wait a little for their own rivals."""
        self._rest = rest
        self._say = say
        self._was_held = was_held

    def begin(self, event: Event, inside: Sequence[Event]) -> None:
        for each in (event, *inside):
            self._unasked.pop(each.began, None)
            self._signal(each.began)
        for moment in (moment for each in inside for moment in moments_of(each)):
            self._signal(moment.tick)
        self._open[event.began] = event

    def come(self, moment: Moment) -> None:
        """Call this just before the program gets the news."""
        others = self._open.keys() - {moment.event.began}
        if others and self._keeps_races:
            self._raced |= others
            if not self._is_crowded():
                self._rest.mark()
        self._last, self._last_at = moment, clock.monotonic()
        self._signal(moment.tick)

    def finish(self, event: Event) -> None:
        *earlier, end = moments_of(event)
        for moment in earlier:
            self._signal(moment.tick)
        self.come(end)
        self._open.pop(event.began, None)

    def abandon(self) -> None:
        """The run has left its recording, so any recorded call may now come at another time or never."""
        if not self._is_abandoned:
            self._is_abandoned = True
            while self._signals:
                self._signals.popitem()[1].set()

    def waits_until_ms(self, moment: Moment) -> float | None:
        """The recorded time of the last thing that this moment comes after. None if it has no rival."""
        times = [each.at_ms for each in self._earlier(moment)] + [each.time or 0 for each in self._expected(moment)]
        return max(times, default=None)

    async def turn_of(self, event: Event) -> None:
        await self.wait_for(moments_of(event)[-1])

    @contextlib.contextmanager
    def gated(self, event: Event, gate: Callable[[Moment], Awaitable[None]]) -> Iterator[None]:
        """In this block, each moment of the call first waits for `gate`."""
        self._gates[event.began] = gate
        try:
            yield
        finally:
            self._gates.pop(event.began, None)

    async def wait_for(self, moment: Moment) -> None:
        if gate := self._gates.get(moment.event.began):
            await gate(moment)
        for call in self._expected(moment):
            while self._expects_calls and not await self._has_come(call.began):
                if await self._is_missing(call, lambda: not self._expects_calls):
                    self._expects_calls = False
        earlier = self._earlier(moment)
        for rival in reversed(earlier):
            while not await self._has_come(rival.tick):
                await self._give_up_if_missing(earlier, moment.event)
        if self._is_abandoned and self._keeps_races:
            earlier = await self._let_rivals_win(moment)
        last = self._last
        if not self._keeps_races or last is None or last.event.began == moment.event.began:
            return
        if earlier or moment.event.began in self._raced:
            await self._let_take_in(max(0, moment.at_ms - last.at_ms) / 1000, len(earlier) or 1)

    async def _let_rivals_win(self, moment: Moment) -> list[Moment]:
        """Calls that have not been made get as long as this one took. Returns the moments that have come."""
        # A model call that has not been served by now goes live.
        rivals = [
            each
            for each in self._since_begin(moment)
            if not (isinstance(each.event, ModelCall) and each.event.began in self._unasked)
        ]
        took_s = (moment.at_ms - (moment.event.time or 0)) / 1000
        deadline = clock.monotonic() + min(took_s, PATIENCE_S)
        for rival in rivals:
            call = rival.event.began
            if call in self._unasked and not await self._comes_within(call, deadline - clock.monotonic()):
                await self._rest.reached(PATIENCE_S, unless=partial(self._passed.__contains__, call))
                if call in self._unasked:  # It is missed only once.
                    del self._unasked[call]
                    self._signal(call)
            if call in self._open:
                await self._comes_within(rival.tick, PATIENCE_S + took_s)
        return [each for each in rivals if each.tick in self._passed]

    def _since_begin(self, moment: Moment) -> list[Moment]:
        """The moments of other calls between the begin of this one and this moment."""
        own = moment.event.began
        since = self._moments[bisect_right(self._ticks, own) : bisect_left(self._ticks, moment.tick)]
        return [each for each in since if each.event.began != own]

    def _earlier(self, moment: Moment) -> list[Moment]:
        """The moments of other calls since this one began, and the ends of older calls that are still open today."""
        if self._is_abandoned:
            return []
        own = moment.event.began
        older = [moments_of(each)[-1] for each in self._open.values() if each.ended < own]
        return older + self._since_begin(moment)

    def _expected(self, moment: Moment) -> list[Event]:
        """The calls that were in flight at this moment, and that the program has not made yet.

        If it got the winner first, it might never start the losers.
        """
        if self._is_abandoned or not self._expects_calls:
            return []
        begun = takewhile(lambda each: each.began < moment.tick, self._unasked.values())
        return [each for each in begun if each.ended > moment.tick]

    async def _has_come(self, tick: int) -> bool:
        return self._is_abandoned or await self._comes_within(tick, PATIENCE_S) or self._is_abandoned

    async def _comes_within(self, tick: int, seconds: float) -> bool:
        if tick not in self._passed:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._signals[tick].wait()
        return tick in self._passed

    async def _is_missing(self, call: Event, is_needless: Callable[[], bool] = lambda: False) -> bool:
        """Whether the program has had all that it had before it made this call, and time to make it, but has not."""

        def is_moot() -> bool:
            is_behind = any(each.ended < call.began for each in self._open.values())
            is_early = clock.monotonic() - self._signalled_at < PATIENCE_S - _SHORTEST_TIMER_S or self._was_held(
                PATIENCE_S
            )
            return self._is_abandoned or is_needless() or call.began not in self._unasked or is_behind or is_early

        async with self._judging:
            if not is_moot():  # On a loaded machine, the program may still be on its way.
                await self._rest.reached(PATIENCE_S, unless=is_moot)
            return not is_moot()

    async def _give_up_if_missing(self, earlier: list[Moment], event: Event) -> None:
        missing = min((each.event for each in earlier if each.event.began in self._unasked), key=_began, default=None)
        if missing and await self._is_missing(missing):
            self._keeps_races = False
            self.abandon()
            self._say(
                f"Step {missing.step} was answered before step {event.step} when recorded, but was not asked for "
                f"within {PATIENCE_S} s. Calls are no longer answered in their recorded order."
            )

    async def _let_take_in(self, gap_s: float, rivals: int) -> None:
        """Waits until the program has dealt with the last moment, for which it had `gap_s` in the recording."""
        if self._is_crowded() and gap_s < len(self._rest.threads) * _LOOK_AT_A_THREAD_S:
            return  # The recording cannot have looked at so many threads in that time, so it kept no order either.
        limit_s = min(max(gap_s, _LEAST_WORK_S), PATIENCE_S)
        pause_s = min(gap_s, max(_LATER_PAUSE_S, _FIRST_PAUSE_S / rivals))
        if not await self._rest.reached(limit_s):
            await sleep(self._last_at + max(pause_s, _BLIND_PAUSE_S) - clock.monotonic())
        elif pause_s > _SHORTEST_TIMER_S and self._rest.has_timer():
            await sleep(pause_s)
            await self._rest.reached(limit_s)

    def _is_crowded(self) -> bool:
        return len(self._rest.threads) > _FEW_THREADS

    def _signal(self, tick: int) -> None:
        self._passed.add(tick)
        self._signalled_at = clock.monotonic()
        if signal := self._signals.pop(tick, None):
            signal.set()
