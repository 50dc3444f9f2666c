"""Finds what is unusual in a run: loops, bursts of errors, and spikes of tokens or time."""

import sys
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Literal

from agentrewind_cli.analysis.context import message_count
from agentrewind_cli.analysis.entries import action_of, latest_input
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import JsonStruct, Message, ModelCall, ToolCall

AnomalyKind = Literal["loop", "error-burst", "token-spike", "time-spike"]

_REPEATS, _LONGEST_CYCLE = 3, 4
_BURST, _WINDOW = 3, 5
_TOKEN_FACTOR, _LEAST_TOKENS = 3, 1000
_OUTPUT_FACTOR, _LEAST_OUTPUT = 10, 4000
_TIME_FACTOR, _LEAST_MS = 10, 5000
_LEAST_LOGGED_TOOL_MS = 30_000
"""In a log, a tool's time includes the wait for the user's consent."""
_NEIGHBOURS = 5
_QUOTED = 120


class Anomaly(JsonStruct, kw_only=True):
    kind: AnomalyKind
    severity: Literal["medium", "high"]
    session: str
    step: int
    last_step: int
    message: str


class Watch:
    """Must see every row of one session in order. It keeps only a few numbers for each call."""

    def __init__(self, session: str, *, is_log: bool) -> None:
        self._session = session
        self._least_tool_ms = _LEAST_LOGGED_TOOL_MS if is_log else _LEAST_MS
        self._slow_steps: dict[int | None, int] = {}
        self._enclosing_steps: set[int] = set()
        self._loops: dict[tuple[str, str], _Loops] = defaultdict(_Loops)
        self._bursts: dict[tuple[str, str], _Bursts] = defaultdict(_Bursts)
        self._tokens: dict[tuple[str, str], _Series] = defaultdict(_Series)
        self._outputs = _Series()
        self._times: dict[str, _Series] = defaultdict(_Series)

    def see(self, row: Row) -> None:
        event = row.event
        if event.parent in self._slow_steps:  # A call that runs a sub-agent includes the sub-agent's time.
            self._enclosing_steps.add(self._slow_steps[event.parent])
        if (event.duration_ms or 0) >= _LEAST_MS:
            self._slow_steps[event.began] = event.step
        if isinstance(event, ToolCall) and not event.by_user:
            self._see_call(row, event.name, (event.name, event.command or event.args))
        elif isinstance(event, ModelCall):
            # A retry is not a loop, and a log has no request to compare.
            prompt = None if row.error or event.request is None else row.prompt
            asked = prompt and (row.model, message_count(row), latest_input(prompt), row.reply and row.reply.text)
            self._see_call(row, row.model, asked)
            if usage := row.usage:
                total = (usage.input_tokens or 0) + (usage.output_tokens or 0)
                self._tokens[event.lane, row.model].add(event.step, total, row.model)
                self._outputs.add(event.step, usage.output_tokens, row.model)
        elif isinstance(event, Message) and event.role == "user":
            self._loops[event.lane, ToolCall.kind].forget()

    def _see_call(self, row: Row, name: str, signature: object) -> None:
        event = row.event
        track = event.lane, event.kind
        if signature:
            self._loops[track].see(row, signature)
        self._bursts[track].see(event.step, row.error)
        self._times[event.kind].add(event.step, event.duration_ms, name)

    def anomalies(self) -> list[Anomaly]:
        """The anomalies are sorted by step."""
        found = [*self._streaks(), *self._token_spikes(), *self._time_spikes()]
        return sorted(found, key=lambda anomaly: anomaly.step)

    def _streaks(self) -> Iterator[Anomaly]:
        for loops in self._loops.values():
            for loop in loops.found:
                times = loop.calls // loop.period
                what = "The same call" if loop.period == 1 else f"The same {loop.period} calls"
                yield self._anomaly("loop", times >= 5, f"{what} {times} times: {loop.text}", loop.first, loop.last)
        for (_, kind), bursts in self._bursts.items():
            for burst in bursts.found:
                message = f"{burst.calls} {kind.replace('_', ' ')}s failed: {burst.text}"
                yield self._anomaly("error-burst", burst.calls >= 5, message, burst.first, burst.last)

    def _token_spikes(self) -> Iterator[Anomaly]:
        spikes: dict[int, Anomaly] = {}
        for step, value, usual, _ in self._outputs.outliers(_OUTPUT_FACTOR, _LEAST_OUTPUT):
            message = f"{value:,.0f} output tokens; most calls have up to {usual:,.0f}"
            spikes[step] = self._anomaly("token-spike", value > 3 * _OUTPUT_FACTOR * usual, message, step)
        for series in self._tokens.values():
            for step, value, usual in series.jumps():
                message = f"{value:,.0f} tokens; nearby calls have about {usual:,.0f}"
                spikes[step] = self._anomaly("token-spike", value > 2 * _TOKEN_FACTOR * usual, message, step)
        return iter(spikes.values())

    def _time_spikes(self) -> Iterator[Anomaly]:
        for kind, series in self._times.items():
            least = self._least_tool_ms if kind == ToolCall.kind else _LEAST_MS
            for step, value, usual, name in series.outliers(_TIME_FACTOR, least):
                if step in self._enclosing_steps:
                    continue
                most = f"most take up to {max(usual, 100) / 1000:,.1f} s"
                message = f"{name or 'A call'} took {value / 1000:,.0f} s; {most}"
                yield self._anomaly("time-spike", value >= 300_000, message, step)

    def _anomaly(self, kind: AnomalyKind, is_high: bool, message: str, step: int, last: int = 0) -> Anomaly:
        return Anomaly(
            kind=kind,
            severity="high" if is_high else "medium",
            session=self._session,
            step=step,
            last_step=max(step, last),
            message=message,
        )


class _Streak(JsonStruct):
    first: int
    last: int
    calls: int
    text: str
    period: int = 1


class _Loops:
    """Finds a call, or a short cycle of calls, that is repeated back to back with the same arguments."""

    def __init__(self) -> None:
        self.found: list[_Streak] = []
        self._recent: deque[tuple[int, object]] = deque(maxlen=_REPEATS * _LONGEST_CYCLE)
        self._open: _Streak | None = None

    def forget(self) -> None:
        self._recent.clear()
        self._open = None

    def see(self, row: Row, signature: object) -> None:
        recent = self._recent
        if (loop := self._open) and recent[-loop.period][1] != signature:
            loop = None
            self.forget()
        recent.append((row.event.step, signature))
        if loop:
            loop.last, loop.calls = row.event.step, loop.calls + 1
            return
        for period in range(1, len(recent) // _REPEATS + 1):
            length = _REPEATS * period
            if recent[-1 - period][1] != signature:
                continue
            if all(recent[-back][1] == recent[-back - period][1] for back in range(1, length - period + 1)):
                self._open = _Streak(recent[-length][0], row.event.step, length, _quoted(_described(row)), period)
                self.found.append(self._open)
                return


class _Bursts:
    """Finds failures that come close together."""

    def __init__(self) -> None:
        self.found: list[_Streak] = []
        self._calls = 0
        self._failures: deque[tuple[int, int]] = deque(maxlen=_BURST)
        self._open: _Streak | None = None

    def see(self, step: int, error: str) -> None:
        self._calls += 1
        if not error:
            return
        self._failures.append((self._calls, step))
        position, first = self._failures[0]
        if len(self._failures) < _BURST or self._calls - position >= _WINDOW:
            self._open = None
        elif self._open:
            self._open.last, self._open.calls = step, self._open.calls + 1
        else:
            self._open = _Streak(first, step, _BURST, _quoted(error))
            self.found.append(self._open)


class _Series:
    def __init__(self) -> None:
        self._steps, self._values = array("q"), array("d")
        self._names: list[str] = []

    def add(self, step: int, value: float | None, name: str) -> None:
        if value:
            self._steps.append(step)
            self._values.append(value)
            self._names.append(sys.intern(name))

    def outliers(self, factor: float, least: float) -> Iterator[tuple[int, float, float, str]]:
        """Values far above the usual one. That is about the 90th percentile, and never the largest value itself."""
        if len(self._values) < 2:
            return
        ordered = sorted(self._values)
        usual = ordered[max(0, (len(ordered) - 1) * 9 // 10 - 1)]
        for step, value, name in zip(self._steps, self._values, self._names, strict=True):
            if value >= least and value > factor * usual:
                yield step, value, usual, name

    def jumps(self) -> Iterator[tuple[int, float, float]]:
        """Values far above those just before, since a conversation's tokens grow steadily as it goes."""
        values = self._values
        for index, value in enumerate(values):
            if index and value <= 2 * values[index - 1]:
                continue
            neighbours = values[max(0, index - _NEIGHBOURS) : index] or values[1 : 1 + _NEIGHBOURS]
            median = sorted(neighbours)[len(neighbours) // 2] if neighbours else value
            if value > _TOKEN_FACTOR * median and value - median >= _LEAST_TOKENS:
                yield self._steps[index], value, median


def _described(row: Row) -> str:
    if isinstance(call := row.event, ToolCall):
        return f"{call.name} {action_of(call.command, [change.path for change in call.changes], call.args)}"
    return f"{row.model} {latest_input(row.prompt) if row.prompt else ''}"


def _quoted(text: str) -> str:
    line = " ".join(text[: 8 * _QUOTED].split())
    return line if len(line) <= _QUOTED else line[: _QUOTED - 3] + "..."
