"""Finds the model calls of a recording at whose start no tool was running. Only then can files be compared."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from agentrewind_cli.analysis.observed_tools import Ask, ToolObserver
from agentrewind_cli.engine.reading import read_prompt, read_reply
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.events import Event, ModelCall, ToolCall

_MOST_OVERTAKING = 64


class QuietMoments:
    def __init__(self, events: Sequence[Event], registry: Registry) -> None:
        events = sorted(events, key=lambda event: event.began)
        around_tools, busy = _tool_rounds(events, registry)
        calls = [event for event in events if isinstance(event, ModelCall)]
        if not around_tools:  # The program finds its commands in the text of any answer.
            around_tools, busy = {call.began for call in calls}, [(call.began, call.ended) for call in calls]
        wrapped = [event for event in events if isinstance(event, ToolCall)]
        busy = sorted([*busy, *((event.began, event.ended) for event in wrapped)])
        starts, ends = [start for start, _ in busy], list(accumulate((end for _, end in busy), max))
        self._quiet = {
            began for began in around_tools if (at := bisect_left(starts, began)) == 0 or ends[at - 1] <= began
        }
        self._relevant = around_tools | {event.began for event in wrapped}
        self._in_order = sorted(self._relevant)

    def has_come(self, call: Event, unused: Mapping[int, Event]) -> bool:
        """Whether the call's start was quiet, and the re-run has got exactly as far as the recording had by then."""
        if call.began not in self._quiet or next(filter(self._relevant.__contains__, unused), None) != call.began:
            return False
        later = bisect_right(self._in_order, call.began)
        return all(began in unused for began in self._in_order[later : later + _MOST_OVERTAKING])


def _tool_rounds(events: Sequence[Event], registry: Registry) -> tuple[set[int], list[tuple[int, int]]]:
    """Returns the calls that ask for a tool or carry its result, and the ticks between which a tool may have run."""
    observer = ToolObserver()
    waiting: list[Ask] = []
    calls, busy = set(), []
    for event in events:
        if not isinstance(event, ModelCall):
            continue
        asks = observer.see(event, read_prompt(event, registry, newest=True), read_reply(event, registry))
        answered = [ask for ask in waiting if ask.settled]
        busy += [(ask.asker.began, event.began) for ask in answered if not _only_waits(ask)]
        waiting = [ask for ask in waiting if not ask.settled] + asks
        if asks:  # A tool may start as soon as its part of the stream has come.
            busy.append((event.began, event.ended))
        if asks or answered:
            calls.add(event.began)
    return calls, busy


def _only_waits(ask: Ask) -> bool:
    """A call that runs a sub-agent changes no file itself. The sub-agent's own calls do."""
    name = ask.request.name.lower()
    return name == "task" or "agent" in name
