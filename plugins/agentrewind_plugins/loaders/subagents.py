"""Merges the events of sub-agents into those of their parent, in order of time."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from agentrewind.plugin import Event, ToolCall, as_text
from agentrewind_plugins.loaders.sessions import Synopsis

ReadEvents = Callable[[Synopsis], Iterable[Event]]


@dataclass
class _Stream:
    events: Iterator[Event]
    rank: int
    time: float
    lane: str = ""
    parent: int | None = None


def with_subagents(session: Synopsis, subagents: Iterable[Synopsis], read: ReadEvents) -> Iterable[Event]:
    """Agents that worked at the same time must be interleaved, or a rollback would undo edits in the wrong order."""
    waiting = sorted(subagents, key=lambda agent: agent.started or math.inf)
    return _Merge(waiting, read).run(read(session)) if waiting else read(session)


class _Merge:
    """A sub-agent's log is opened only when its turn comes, so that few are open at once."""

    def __init__(self, waiting: list[Synopsis], read: ReadEvents) -> None:
        self._read = read
        self._waiting = {agent.id: agent for agent in waiting}
        self._heap: list[tuple[float, int, Event, _Stream]] = []
        self._ranks = count(0, -1)  # Without times, a sub-agent runs to its end before its parent goes on.
        self._last_call: ToolCall | None = None

    def run(self, events: Iterable[Event]) -> Iterator[Event]:
        self._advance(_Stream(iter(events), next(self._ranks), 0))
        while self._heap or self._waiting:
            first = next(iter(self._waiting.values()), None)
            if first and (not self._heap or (first.started or math.inf) < self._heap[0][0]):
                self._start(first, self._running_at(first.started), first.started or 0)
                continue
            time, _, event, stream = heapq.heappop(self._heap)
            if stream.lane and event.parent is None:
                event.lane, event.parent = stream.lane, stream.parent
            yield event
            if isinstance(event, ToolCall) and event.category == "other":
                self._last_call = event
                if agent := self._started_by(event):
                    self._start(agent, event, time)
            self._advance(stream)

    def _started_by(self, call: ToolCall) -> Synopsis | None:
        """The call has the sub-agent's id in `extra["agentId"]`, or its prompt among the arguments."""
        if "agentId" in call.extra:
            return self._waiting.get(call.extra["agentId"])
        prompt = as_text(call.args, "prompt")
        return next((agent for agent in self._waiting.values() if agent.prompt == prompt), None) if prompt else None

    def _running_at(self, time: float | None) -> ToolCall | None:
        call = self._last_call
        return call if call and call.time and time and time <= call.time + (call.duration_ms or 0) else None

    def _start(self, agent: Synopsis, call: ToolCall | None, time: float) -> None:
        del self._waiting[agent.id]
        self._advance(_Stream(iter(self._read(agent)), next(self._ranks), time, agent.id, call.began if call else None))

    def _advance(self, stream: _Stream) -> None:
        if (event := next(stream.events, None)) is not None:
            stream.time = max(stream.time, event.time or 0)
            heapq.heappush(self._heap, (stream.time, stream.rank, event, stream))
