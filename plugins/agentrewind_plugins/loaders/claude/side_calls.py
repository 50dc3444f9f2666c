"""The model calls that Claude Code makes beside the conversation: compactions, titles, web searches and the like.

Newer versions log some of them in a file of their own. The rest show only in the session's running totals.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from agentrewind.plugin import Event, ModelCall, Reply, Usage, as_number, as_object, as_text, as_time
from agentrewind_plugins.loaders.calls import model_call
from agentrewind_plugins.loaders.claude.lines import LogLine, token_counts
from agentrewind_plugins.values import count, elapsed

LANE = "model-calls"
FILE = "calls.jsonl.record"
_REST = "(side calls, from the session's totals)"
_UNKNOWN = "(side calls whose tokens are not known)"
_SLACK_MS = 1000
_TOTALS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadInputTokens",
    "cache_write_tokens": "cacheCreationInputTokens",
    "cache_write_1h_tokens": "cacheCreationEphemeral1hInputTokens",
    "web_searches": "webSearchRequests",
}


def logged_calls(lines: Iterable[tuple[int, LogLine]]) -> Iterator[Event]:
    """One record says what was sent, and a later one what came back. `source` says why the call was made."""
    asked: dict[str, tuple[str, float | None]] = {}
    for _, line in lines:
        if as_text(line.attachment, "type") != "model_call":
            continue
        purpose, time = as_text(line.attachment, "source"), as_time(line.timestamp)
        if sent := as_object(line.attachment, "sent"):
            asked[purpose] = as_text(sent, "model"), time
        if counts := token_counts(came := as_object(line.attachment, "came"), "usage"):
            model, start = asked.get(purpose, ("", time))
            reply = Reply(text=f"({purpose})", model=as_text(came, "model") or model, usage=counts.usage(None))
            call = model_call(line.uuid or "", reply, start)
            call.duration_ms = elapsed(start, time)
            yield call


class RunningTotals:
    """The `cost-state` records of a session. What they have beyond the logged calls was spent on side calls."""

    def __init__(self, end_the_log: bool) -> None:
        self._end_the_log = end_the_log
        self.are_comparable = True
        """This is false if the totals include a conversation that is not read here. It may be counted elsewhere."""
        self._state: LogLine | None = None
        self._are_relied_on = False

    def will_cover_call(self) -> bool:
        """Returns whether the totals are expected to have the tokens of a call that was not logged."""
        is_covered = self._end_the_log and self.are_comparable
        self._are_relied_on |= is_covered
        return is_covered

    def note(self, state: LogLine, last_time: float | None) -> None:
        # A fork inherits the totals. Its clock was not running between the two processes, which gives it away.
        clock = (as_number(state.start_time) or 0) + (as_number(state.total_duration) or 0)
        if self._state is None and clock + _SLACK_MS < (last_time or 0):
            self.are_comparable = False
        self._state = state

    def with_remainder(self, events: Iterable[Event]) -> Iterator[Event]:
        logged: defaultdict[str, list[int]] = defaultdict(lambda: [0] * len(_TOTALS))
        time = None
        for event in events:
            time = event.time or time
            if isinstance(event, ModelCall) and event.reply and (usage := event.reply.usage):
                sums = logged[event.reply.model]
                sums[0] += (usage.input_tokens or 0) - usage.cache_read_tokens - usage.cache_write_tokens
                sums[1] += usage.output_tokens or 0
                sums[2] += usage.cache_read_tokens
                sums[3] += usage.cache_write_tokens
                sums[4] += usage.cache_write_1h_tokens
                sums[5] += usage.web_searches
            yield event
        if self._state and self.are_comparable:
            yield from _remainder(self._state, logged, time)
        elif self._are_relied_on:
            yield model_call(f"side calls {time}", Reply(text=_UNKNOWN, usage=Usage(is_partial=True)), time)


def _remainder(state: LogLine, logged: dict[str, list[int]], time: float | None) -> Iterator[Event]:
    rest: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for model in as_object(state.model_usage):
        stated = map(count, map(as_object(state.model_usage, model).get, _TOTALS.values()))
        rest[model.partition("[")[0]].update(dict(zip(_TOTALS, stated, strict=True)))
    is_renamed = any(any(sums) and model.partition("[")[0] not in rest for model, sums in logged.items())
    for model, sums in logged.items():
        rest[model.partition("[")[0]].subtract(dict(zip(_TOTALS, sums, strict=True)))
    if is_renamed:  # A gateway answered under another name, so it is not known which model spent the rest.
        if sum(left["output_tokens"] for left in rest.values()) > 0:
            yield model_call(f"side calls {state.start_time}", Reply(text=_UNKNOWN, usage=Usage(is_partial=True)), time)
        return
    for model, left in rest.items():
        if left := +left:
            usage = Usage(
                input_tokens=left["input_tokens"] + left["cache_read_tokens"] + left["cache_write_tokens"],
                output_tokens=left["output_tokens"],
                cache_read_tokens=left["cache_read_tokens"],
                cache_write_tokens=left["cache_write_tokens"],
                cache_write_1h_tokens=min(left["cache_write_1h_tokens"], left["cache_write_tokens"]),
                web_searches=left["web_searches"],
            )
            reply = Reply(text=_REST, model=model, usage=usage)
            yield model_call(f"side calls {state.start_time} {model}", reply, time)
