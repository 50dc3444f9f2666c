"""The steps of a session that a rollback must undo."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import msgspec

from agentrewind_cli.analysis.effects.calls import effects_of
from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.hints import Hint, harmful, hint_for, hint_from
from agentrewind_cli.analysis.effects.history import FileHistory
from agentrewind_cli.analysis.effects.words import Word, normal
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import ROOT_LANE, Event, FileChange, Message, ModelCall, ToolCall
from agentrewind_cli.session.placeholders import restore_value

COARSE_CLOCK_MS = 2000
_HASH = re.compile(r"[0-9a-f]{7,64}")


@dataclass
class EffectStep:
    number: int
    tool: str
    command: str | None
    hint: Hint | None
    effects: list[Effect]
    began: float | None
    ended: float | None
    """`began` and `ended` are Unix milliseconds."""
    commit: str | None = None
    """The commit in which the agent itself saved this step."""

    @property
    def is_opaque(self) -> bool:
        """Whether it ran something whose effects cannot be told."""
        return any(effect.kind == "unknown" for effect in self.effects)

    def spans(self, time: float, *, is_sure: bool) -> bool:
        """Whether a file's time is within the step. If the step surely wrote the file, its clock may be coarse."""
        if self.began is None or self.ended is None:
            return False
        return self.began - (COARSE_CLOCK_MS if is_sure else 0) <= time <= self.ended + 1


class Hints:
    """Makes hints that use what earlier steps showed. It must be given a timeline's events in order."""

    def __init__(self, folder: str, *, has_snapshots: bool = False) -> None:
        self._history, self._folder = FileHistory(), Word(normal(folder))
        self._has_snapshots = has_snapshots

    def follow(self, event: Event) -> Hint | None:
        if not isinstance(event, ToolCall):
            return None
        effects = self._history.follow(event.step, event.time, effects_of(event, self._folder))
        alone = hint_for(event)
        if alone and (hint := hint_from(event, effects)):
            if self._has_snapshots and not hint.restorable and all(map(self._is_in_project, harmful(effects))):
                text = f"`agentrewind rollback --step {event.step}` shows what the snapshots restore."
                hint = replace(hint, text=text, restorable=True)
            return replace(hint, labels=alone.labels)
        return alone

    def _is_in_project(self, effect: Effect) -> bool:
        path = effect.path.text
        is_elsewhere = path.startswith(("/", "~", "$", "..")) and not f"{path}/".startswith(f"{self._folder.text}/")
        return effect.kind != "other" and not is_elsewhere


def steps_to_undo(
    events: Iterable[Event],
    history: FileHistory,
    folder: Word,
    first: int,
    last: int | None,
    secrets: Mapping[str, str],
) -> list[EffectStep]:
    """The steps, newest first. `events` come from a timeline, and `folder` is where the agent worked."""
    steps: list[EffectStep] = []
    unended: list[EffectStep] = []
    highest = 0
    # A hint must not show a secret, so with a vault the hints need a history of the redacted calls.
    redacted = Hints(folder.text) if secrets else None
    for event in events:
        highest = max(highest, event.step)
        if isinstance(event, ModelCall | Message):
            for step in unended if isinstance(event, ModelCall) else ():  # The user may take hours to answer.
                step.ended = event.time
            unended = []
        if isinstance(event, Message) and event.role == "user" and event.lane == ROOT_LANE:
            history.begin_turn()
        if not isinstance(event, ToolCall):
            continue
        effects = history.follow(event.step, event.time, effects_of(_revealed(event, secrets), folder))
        hint = redacted.follow(event) if redacted else None
        if effects and first <= event.step and (last is None or event.step <= last):
            steps.append(_step(event, effects, hint if redacted else hint_from(event, effects)))
            unended += steps[-1:] if event.observed or event.duration_ms is None else []
    if first > highest:
        raise RewindError(f"There is no step {first}: the last is {highest}.", "`agentrewind inspect` lists the steps.")
    return steps[::-1]


def _revealed(call: ToolCall, secrets: Mapping[str, str]) -> ToolCall:
    """The call with its secrets put back, so that restored files get them. It must not be shown."""
    if not secrets:
        return call
    command, changes = restore_value([call.command, msgspec.to_builtins(call.changes)], secrets)
    return msgspec.structs.replace(call, command=command, changes=msgspec.convert(changes, list[FileChange]))


def _step(call: ToolCall, effects: list[Effect], hint: Hint | None) -> EffectStep:
    ended = None if call.time is None else call.time + (call.duration_ms or 0)
    found = _HASH.fullmatch(str(call.extra.get("gitCommit")))
    commit = found[0] if found else None
    return EffectStep(call.step, call.name, call.command, hint, effects, call.time, ended, commit)
