"""A notice is what a server says of its own accord, such as an MCP notification. A replay gives it when it was sent.

That is after all that happened since its call began, and before the calls that ended after it.
"""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec

from agentrewind_cli.engine import jsonrpc
from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.errors import Say
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.gateway.ordering import Moment
from agentrewind_cli.session.events import Event, HttpCall, Note, Whole

SENT = "sent"
"""The key in a call's `extra` for the `Sent` marks of its stream."""
AFTER = "after"
"""The key in a note's `extra` for the `began` of the tool call whose server sent it, after that call's end."""

_TICK = attrgetter("tick")
_PATIENCE_S = 5
_LONGEST_PAUSE_S = 0.05
"""A notice and an answer may reach the program by two ways, so it gets time to handle the first."""


class Sent(msgspec.Struct, array_like=True):
    """When a stream's items came, from the one at `index` to the next mark."""

    index: Whole
    tick: Whole
    at_ms: Whole


class _Point(NamedTuple):
    tick: int
    time_ms: float
    source: int | None = None
    """For a notice, the `began` of the call that carries it."""
    is_ask: bool = False


def is_standing_stream(event: Event) -> bool:
    """Whether it is a stream that an MCP client keeps open for whatever the server has to say."""
    if not (isinstance(event, HttpCall) and event.request and is_event_stream(event)):
        return False
    if event.request.method == "GET":
        return jsonrpc.SESSION_HEADER in event.request.headers or SENT in event.extra
    return any(message.get("method") == jsonrpc.LISTEN for message in jsonrpc.parse(event.request.body.data))


def is_event_stream(call: HttpCall) -> bool:
    """Whether the answer is server-sent events that no codec reads."""
    kind = call.response.headers.get("content-type", "") if call.response else ""
    return not call.codec and kind.lower().startswith("text/event-stream")


def marks_of(event: Event) -> list[Sent]:
    try:
        return msgspec.convert(event.extra[SENT], list[Sent]) if SENT in event.extra else []
    except msgspec.ValidationError:
        return []


class Notices:
    def __init__(self, events: Sequence[Event], say: Say, was_held: Callable[[float], bool]) -> None:
        self.notes_after: dict[int, list[Note]] = {}
        notices = []
        for event in events:
            points = [_Point(each.tick, (event.time or 0) + each.at_ms, event.began) for each in marks_of(event)]
            if isinstance(event, Note) and isinstance(call := event.extra.get(AFTER), int):
                self.notes_after.setdefault(call, []).append(event)
                points.append(_Point(event.began, event.time or 0, call))
            if event.parent is None:  # What a wrapped tool heard is not said again.
                notices += points
        is_followed = any(map(is_standing_stream, events))
        calls = [event for event in events if is_askable(event)] if notices or is_followed else []
        asks = (_Point(call.began, call.time or 0, is_ask=True) for call in calls)
        ends = (_Point(call.ended, (call.time or 0) + (call.duration_ms or 0)) for call in calls)
        self._points = sorted([*notices, *asks, *ends], key=_TICK)
        self._notices = sorted(notices, key=_TICK)
        self._by_source: dict[int | None, list[_Point]] = {}
        for point in self._notices:
            self._by_source.setdefault(point.source, []).append(point)
        self._due: dict[int, _Point] = {}
        """By tick, the notices that are still to be sent for the calls that have been served."""
        self._passed_at: dict[int, float] = {}
        self._ends: dict[int, int] = {}
        """For each live call that is being served, by its `id()`, the tick of its recorded end."""
        self.is_abandoned = False
        self.moved = asyncio.Event()
        """Wakes its waiters whenever a call is served or ends, or a notice is sent."""
        self._say = say
        self._was_held = was_held

    def serve(self, ask: Event, recorded: Event, inside: Iterable[Event]) -> None:
        if self._points:
            self._ends[id(ask)] = recorded.ended
            self._due.update((point.tick, point) for point in self._by_source.get(recorded.began, ()))
            self.passed(recorded.began, *(tick for event in inside for tick in (event.began, event.ended)))
        elif self.is_abandoned:
            self.passed()

    def end(self, call: Event) -> None:
        if self._ends and (tick := self._ends.pop(id(call), None)) is not None:
            self.passed(tick)

    def passed(self, *ticks: int) -> None:
        for tick in ticks:
            self._passed_at.setdefault(tick, asyncio.get_running_loop().time())
            self._due.pop(tick, None)
        self.moved.set()
        self.moved.clear()

    def abandon(self) -> None:
        """The run has left its recording, so the recorded order means nothing any more."""
        self._points, self._due, self.is_abandoned = [], {}, True
        self.passed()

    async def turn_of(self, tick: int, *, since: int) -> None:
        """Waits for all that came between the two ticks. Calls before that may come in any order."""
        points = self._points
        start, stop = bisect_right(points, since, key=_TICK), bisect_left(points, tick, key=_TICK)
        for index in range(start, stop):
            await self._wait_for(points[index], points[max(0, index - 1)].time_ms)
        if 0 < stop < len(points):
            before, point = points[stop - 1 : stop + 1]
            if not before.is_ask and (before.source is None or before.source != point.source):
                await self._pause(before, point.time_ms)

    async def before(self, moment: Moment) -> None:
        """Waits for the notices that came before this moment of a recorded call."""
        if not self._notices:
            return
        call = moment.event
        start, stop = (bisect_left(self._notices, tick, key=_TICK) for tick in (call.began, moment.tick))
        late = [point for tick, point in self._due.items() if tick < call.began]
        last = self._notices[stop - 1] if stop else None
        for point in late + self._notices[start:stop]:
            await self._wait_for(point, call.time or 0)
        if self.is_abandoned and any(point.source != call.began for point in self._notices[start:stop]):
            await sleep(_LONGEST_PAUSE_S)  # Serving this call has set off the notices that it caused.
        elif last and last.source != call.began:
            await self._pause(last, moment.at_ms)

    async def _wait_for(self, point: _Point, since_ms: float) -> None:
        wait_s = _PATIENCE_S + 2 * max(0, point.time_ms - since_ms) / 1000
        while self._points and point.tick not in self._passed_at:
            try:
                async with asyncio.timeout(wait_s):
                    await self.moved.wait()
            except TimeoutError:
                if self._points and not self._was_held(wait_s):
                    self.abandon()
                    self._say(
                        f"A notification waited {wait_s:.0f} s for a call that came before it when recorded. "
                        "Notifications are no longer sent in their recorded order."
                    )

    async def _pause(self, after: _Point, until_ms: float) -> None:
        if self._points and (passed_at := self._passed_at.get(after.tick)) is not None:
            pause_s = min(_LONGEST_PAUSE_S, (until_ms - after.time_ms) / 1000)
            if (left_s := passed_at + pause_s - asyncio.get_running_loop().time()) > 0:
                await sleep(left_s)
