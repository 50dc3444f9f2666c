"""Pairs the marks of hooks with the tool calls of a log, to tell when each call could change files."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cached_property
from math import inf

from msgspec.structs import replace

from agentrewind_cli.analysis.effects.calls import effects_of
from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.shell import leaves_a_job
from agentrewind_cli.analysis.effects.words import Word, normal
from agentrewind_cli.engine.coding_agents import CodingAgent
from agentrewind_cli.session.events import ROOT_LANE, ToolCall
from agentrewind_cli.session.journal import PathChange
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.hooks.marks import Mark

_NS_IN_MS = 10**6
_UNNAMED = ("read", "look", "differs", "stage", "other", "unknown")
"""These effects do not tell which file is written."""
_WRITING = ("create", "write", "edit", "append", "move", "copy", "discard")
NO_HOOK = "no hook ran"
NO_END = "no hook reported its end"


class Claim(IntEnum):
    """How strongly a call suggests that it made the change to a path."""

    NONE = 0
    POSSIBLE = 1
    IN_SCRIPT = 2
    DECLARED = 3


class LoggedCall:
    def __init__(self, call: ToolCall, folder: str, root: str, *, is_quiet: bool) -> None:
        self.call, self.step = replace(call, result=None), call.step
        self.is_quiet = is_quiet or (call.category == "read" and not call.command)
        self.start = (call.time or 0) * _NS_IN_MS
        # A log has whole milliseconds.
        self.end = inf if call.duration_ms is None else self.start + (call.duration_ms + 1) * _NS_IN_MS
        self.interrupted = _time_in(call, "interruptedAt")
        self.left_running = _time_in(call, "backgroundAt")
        self.background_end = _time_in(call, "backgroundEndedAt")
        if call.command and call.outcome != "refused" and leaves_a_job(call.command):
            self.left_running, self.background_end = min(self.left_running, self.end), inf
        self._folder, self._root = folder, root

    @property
    def may_write(self) -> bool:
        """Whether the log alone gives a reason to expect a change."""
        call = self.call
        writes = call.command or call.category == "mcp" or any(each.action != "read" for each in call.changes)
        return bool(writes) and not self.is_quiet and call.outcome != "refused"

    def claim(self, path: str) -> Claim:
        if self.is_quiet:
            return Claim.NONE
        path = path.casefold()
        if any(_is_within(each, path) for each in self._declared):
            return Claim.DECLARED
        if self.call.category in ("edit", "write") and not self.call.command:
            return Claim.NONE if self.call.changes or self.call.outcome != "ok" else Claim.POSSIBLE
        is_named = any(_is_within(each, path) or _is_within(path, each) for each in self._in_script)
        return Claim.IN_SCRIPT if is_named else Claim.POSSIBLE

    def explains(self, change: PathChange) -> bool:
        """Whether its script makes a change of this kind to this very path. `mkdir src` explains no file in there."""
        parts = change.path.casefold().split("/")
        for named, is_glob in self._written if change.after else self._removed:
            # What a removed folder held is gone with it.
            own = parts if change.after else parts[: len(named)]
            if own == named or (is_glob and len(own) == len(named) and all(map(_matches, own, named))):
                return True
        return False

    def as_writer(self) -> "LoggedCall":
        """The call that waited for a sub-agent stands for it, if the sub-agent's own log is missing."""
        return LoggedCall(replace(self.call, category="other"), self._folder, self._root, is_quiet=False)

    def mentions(self, path: str) -> bool:
        return bool(re.search(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w.-])", self._text))

    @cached_property
    def _text(self) -> str:
        return str(self.call.args)

    @cached_property
    def _declared(self) -> set[str]:
        changes = (each for each in self.call.changes if each.action != "read")
        return {path for each in changes for named in (each.path, each.moved_to) for path in self._inside(named)}

    @cached_property
    def _effects(self) -> list[Effect]:
        return effects_of(self.call, Word(normal(self._folder)))

    @cached_property
    def _written(self) -> list[tuple[list[str], bool]]:
        return self._in_parts([each.path for each in self._effects if each.kind in _WRITING])

    @cached_property
    def _removed(self) -> list[tuple[list[str], bool]]:
        moved = [each.source for each in self._effects if each.kind == "move"]
        return self._in_parts([*moved, *(each.path for each in self._effects if each.kind == "remove")])

    def _in_parts(self, words: Sequence[Word]) -> list[tuple[list[str], bool]]:
        return [(path.split("/"), word.glob) for word in words if word.known for path in self._inside(word.text)]

    @cached_property
    def _in_script(self) -> set[str]:
        effects = (each for each in self._effects if each.kind not in _UNNAMED)
        words = (word for each in effects for word in (each.path, *([each.source] if each.kind == "move" else [])))
        return {path for word in words if word.known for path in self._inside(word.text)} - {"."}

    def _inside(self, named: str | None) -> Iterator[str]:
        """A tool may replace a link, or write through it."""
        if named and "\0" not in named:
            full = os.path.normpath(os.path.join(self.call.cwd or self._folder, os.path.expanduser(named)))
            folder, name = os.path.split(full)
            for path in (full, os.path.join(os.path.realpath(folder), name), os.path.realpath(full)):
                if path.startswith(os.path.join(self._root, "")):
                    yield os.path.relpath(path, self._root).replace(os.sep, "/").casefold()


@dataclass(eq=False)
class Span:
    """The time in which one use of a tool could change files."""

    calls: list[LoggedCall]
    """The call of the log, or those that it may be. It is empty if the log does not have it."""
    start: float
    end: float
    before: Mark | None = None
    after: Mark | None = None
    is_file_tool: bool = False
    pause: float = inf
    """The first prompt or end of a turn after its start."""
    left_running: float = inf
    """When the agent went on, and left its command running in the background."""
    changed: set[str] = field(default_factory=set)
    """The paths that have changed since its start, as far as the marks have been read."""

    @property
    def is_background(self) -> bool:
        return self.left_running < inf

    @property
    def interrupted(self) -> float:
        return min((call.interrupted for call in self.calls), default=inf)

    @property
    def has_first_snapshot(self) -> bool:
        return bool(self.before and self.before.snapshot and not self.before.elsewhere)

    @property
    def needs_no_end(self) -> bool:
        """No hook comes at the end of such a command. Each change that it may have made is judged by itself."""
        return self.has_first_snapshot and (self.is_background or self.interrupted < inf)

    def run_on(self) -> None:
        """Moves its end to that of a command which went on in the background."""
        left = [call for call in self.calls if call.left_running < inf]
        if left and self.has_first_snapshot and not self.is_file_tool:
            self.left_running = min(call.left_running for call in left)
            # An agent's hook comes either when the call returns, or when the agent learns of the command's end.
            if not (self.after and self.after.time > self.left_running):
                self.end = max(self.after.time if self.after else self.start, *(call.background_end for call in left))

    def is_awaited(self, start: int, end: Mark) -> bool:
        """Whether the agent was waiting for it from the one snapshot to the other."""
        if not self.is_background:
            return self.is_sure(start, end)
        if self.after is None or start < self.start:
            return False
        return end.time <= self.after.time <= self.left_running or (start, end.time) == (self.start, self.after.time)

    def explains(self, change: PathChange) -> bool:
        """A command that names a file accounts for one change to it. A later one may be anybody's."""
        return change.path not in self.changed and any(call.explains(change) for call in self.calls)

    def claim(self, path: str) -> Claim:
        best = max((call.claim(path) for call in self.calls), default=Claim.NONE)
        only_declared = self.is_file_tool and any(each.call.changes for each in self.calls)
        return Claim.NONE if only_declared and best < Claim.DECLARED else best

    @property
    def problem(self) -> str:
        """Why a snapshot around it is missing, if one is."""
        if failed := next((mark.problem for mark in (self.before, self.after) if mark and mark.problem), ""):
            return failed
        if self.before and self.before.elsewhere:
            return f"it ran in {self.before.elsewhere}, outside the workspace"
        if self.before and not self.after:
            return NO_END
        return "" if self.before else NO_HOOK

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start <= self.end and bool(other.calls) and other.calls == self.calls

    def is_sure(self, start: int, end: Mark) -> bool:
        """Whether it ran from the one snapshot to the other. If not, the user may have had a turn in between."""
        has_failed = all(each.call.outcome == "error" for each in self.calls)
        ends_turn = self.after is None and end.moment == "stop" and not has_failed
        return self.start <= start and (end.time <= self.end or ends_turn)


class LoggedSteps:
    """The tool calls and the times of a log."""

    def __init__(self, log: Session | None, root: str, agent: CodingAgent | None) -> None:
        quiet_tools, self._file_tools = (agent.quiet_tools, agent.file_tools) if agent else ((), ())
        self.calls: list[LoggedCall] = []
        self.began: list[int] = []
        """The `began` of each step."""
        self._times: list[float] = []
        self._lanes = {ROOT_LANE}
        for event in log.stream() if log else ():
            self._lanes.add(event.lane)
            if event.numbered:
                self.began.append(event.began)
                self._times.append(max([(event.time or 0) * _NS_IN_MS, *self._times[-1:]]))
            if log and isinstance(event, ToolCall) and not event.by_user:
                self.calls.append(LoggedCall(event, log.meta.project or root, root, is_quiet=event.name in quiet_tools))

    def step_at(self, time: float) -> int:
        """Returns the last step that had begun by then, or -1."""
        return bisect_right(self._times, time) - 1

    def spans(self, marks: Sequence[Mark]) -> list[Span]:
        """Returns them in order of their start."""
        by_id = {each.call.call_id: each for each in self.calls if each.call.call_id}
        pairs: dict[str, dict[str, Mark]] = {}
        for mark in (mark for mark in marks if mark.moment in ("before", "after")):
            # Hooks that are installed for both the project and the user are called twice.
            pair = pairs.setdefault(mark.call or str(mark.time), {})
            if mark.moment not in pair or not pair[mark.moment].snapshot:
                pair[mark.moment] = mark
        pauses = [mark.time for mark in marks if mark.moment in ("prompt", "stop")]
        spans, seen = [], set()
        for id, pair in pairs.items():
            before, after = pair.get("before"), pair.get("after")
            first = before or pair["after"]
            calls = [by_id[id]] if id in by_id else self._running_at(first)
            seen.update(calls)
            if after or not calls or any(each.call.outcome != "refused" for each in calls):
                start = before.time if before else min((each.start for each in calls), default=first.time - 1)
                end = after.time if after else _end_of(calls, start, pauses)
                spans.append(Span(calls, start, max(end, start + 1), before, after, first.tool in self._file_tools))
        # A tool may hand its work to another one, whose end no hook reports.
        whole = [span for span in spans if span.after]
        spans = [span for span in spans if span.after or not any(each.holds(span) for each in whole)]
        unseen = (each for each in self.calls if each not in seen and each.may_write)
        spans += [Span([each], each.start, _end_of([each], each.start, pauses)) for each in unseen]
        for span in spans:
            span.pause = _pause_after(span.start, pauses)
        return sorted(spans, key=lambda span: span.start)

    def _running_at(self, mark: Mark) -> list[LoggedCall]:
        """A script's own calls of tools have ids that are not those of a step. So may the calls of a sub-agent."""
        lane = mark.lane or ROOT_LANE
        begun = [each for each in self.calls if each.start <= mark.time]
        if lane not in self._lanes:
            return [each.as_writer() for each in begun if mark.time <= each.end and each.is_quiet][-1:]
        own = [each for each in begun if each.call.lane == lane]
        running = [each for each in own if mark.time <= each.end]
        ended = [each for each in running if each.end < inf]
        if not running and self._times and mark.time < self._times[-1]:  # A script may go on after its first answer.
            return [each for each in own if not each.is_quiet][-1:]
        return ended or running[-1:]


def _end_of(calls: Sequence[LoggedCall], start: float, pauses: Sequence[int]) -> float:
    """No hook reported the end. It is that of the log's call, or else that of the turn."""
    return min(max((each.end for each in calls), default=inf), _pause_after(start, pauses))


def _pause_after(start: float, pauses: Sequence[int]) -> float:
    return next((time for time in pauses if time > start), inf)


def _time_in(call: ToolCall, key: str) -> float:
    time = call.extra.get(key)
    return (time + 1) * _NS_IN_MS if isinstance(time, int | float) else inf


def _matches(name: str, pattern: str) -> bool:
    """As in a shell, `*` leaves out hidden names."""
    return fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith("."))


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")
