"""Gives a log the workspace and the journal that follow from the marks of its hooks."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.journal import JournalEntry, PathChange, Workspace
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.journal import read_journal
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.hooks.authors import BY_OTHERS, Authorship, Interval
from agentrewind_cli.workspace.hooks.logs import agent_named, open_log_of
from agentrewind_cli.workspace.hooks.marks import Heading, Mark, MarkFile
from agentrewind_cli.workspace.hooks.spans import NO_END, NO_HOOK, LoggedSteps, Span
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.trees import changes_between

_BYTECODE = "__pycache__"


class HookedLog(Session):
    """It is trusted like the user's own recording: the workspace comes from the hooks, and not from the log."""

    def __init__(self, log: Session, file: MarkFile, heading: Heading, marks: list[Mark]) -> None:
        self.log, self.heading, self.marks = log, heading, marks
        self.root = Path(heading.root)
        self._taken = [mark for mark in marks if mark.snapshot]
        folder = Path(heading.folder).relative_to(self.root).as_posix()
        first, last = self._taken[0], self._taken[-1]
        workspace = Workspace(root=heading.root, folder=folder, start=first.snapshot, end=last.snapshot)
        super().__init__(log.id, log.path, replace(log.meta, uid=file.uid, workspace=workspace, foreign=False))
        self.skipped = log.skipped
        self.journal: list[JournalEntry] = []
        """An entry has no snapshot if it holds only a part of what changed between two of them."""
        self.lacking: dict[int, str] = {}
        """The steps that lack a snapshot, each with the reason."""
        self.blind: dict[int, str] = {}
        """The steps of which it is unknown how they found the files."""
        self._steps = _steps_of(log, heading)
        self._spans = self._steps.spans(marks)
        self._settings = _settings_of(heading)
        self._note_lacking([span for span in self._spans if span.problem not in ("", NO_HOOK, NO_END)])
        self._note_lacking([span for span in self._spans if span.start < first.time], blind_from=0)
        self._note_lacking(late := [span for span in self._spans if span.end > last.time], is_last=True)
        if any(call.may_write for span in late for call in span.calls):
            workspace.end = ""
        self._read_marks()

    def events(self) -> Iterator[Event]:
        return self.log.events()

    def stream(self) -> Iterator[Event]:
        return self.log.stream()

    def marks_before(self, step: int) -> list[Mark]:
        """Returns those up to the last one of an earlier step."""
        earlier = (span for span in self._spans if span.calls and all(call.step < step for call in span.calls))
        until = max((mark.time for span in earlier for mark in (span.before, span.after) if mark), default=0)
        return [mark for mark in self.marks if mark.time <= until]

    def _read_marks(self) -> None:
        rivals, rival_spans = _other_agents(self.heading, self._taken[0].time, self._taken[-1].time)
        waiting, running = self._spans[::-1], list[Span]()
        with contextlib.closing(SnapshotStore()) as store:
            for old, new in pairwise(self._taken):
                while waiting and waiting[-1].start < new.time:
                    running.append(waiting.pop())
                running = [span for span in running if span.end > old.time]
                if old.snapshot == new.snapshot and old.git_state == new.git_state:
                    continue
                if new.changes is None:
                    self._note_lacking(running, problem="the snapshot store lost it")
                elif new.changes:
                    self._note_lacking([span for span in running if not span.is_sure(old.time, new)])
                coming = [call.step for span in waiting for call in span.calls]
                between = [mark for mark in rivals if old.time < mark.time < new.time] if running else []
                for start, end, changes in _pieces(store, [old, *between, new]):
                    own, others = (_during(spans, start.time, end.time) for spans in (running, rival_spans))
                    interval = Interval(start.time, end, own, others, self._settings)
                    self._add(interval, changes, new.earlier, min(coming, default=len(self._steps.began)))
                self._add_git_state(old, new, running)

    def _add(self, interval: Interval, changes: Sequence[PathChange], earlier: Sequence[str], next_step: int) -> None:
        running = (call.step for span in interval.own for call in span.calls if not call.is_quiet)
        last_step = min(self._steps.step_at(interval.start), next_step - 1, *running)
        # A journal lists no bytecode, which may be all that has changed.
        groups = interval.divided(changes, set(earlier)) or {_if_sure(interval.verdict(_BYTECODE)): []}
        for verdict, own in groups.items():
            step = last_step if verdict == BY_OTHERS else verdict.step
            since = verdict.since if verdict.since != verdict.step else None
            self.journal.append(JournalEntry(step=step, since=since, author=verdict.author, changes=own))
        self.journal[-1].snapshot = interval.end.snapshot

    def _add_git_state(self, old: Mark, new: Mark, running: Sequence[Span]) -> None:
        if old.git_state and new.git_state and old.git_state.id != new.git_state.id:
            verdict = Interval(old.time, new, running, (), ()).verdict(".git")
            step = self._steps.step_at(old.time) if verdict == BY_OTHERS else verdict.step
            change = PathChange(path=roots.shortened(new.git_folder), before=old.git_state, after=new.git_state)
            tick = self._steps.began[step] + 1 if step >= 0 else 0
            self.journal.append(JournalEntry(step=step, tick=tick, author=verdict.author, outside=[change]))

    def _note_lacking(
        self, spans: Sequence[Span], *, problem: str = "", blind_from: int | None = None, is_last: bool = False
    ) -> None:
        """The spans lie between the same two snapshots, or before the first one, or after the last."""
        pairs = [(call, span) for span in spans for call in span.calls if call.may_write]
        for call, span in pairs:
            self.lacking.setdefault(call.step, span.problem or problem or NO_HOOK)
        unseen = [call.step for call, span in pairs if problem or not (span.before and span.before.snapshot)]
        for step in unseen:
            self.blind.setdefault(step, self.lacking[step])
        if pairs and blind_from is not None:
            self._note_blind(range(blind_from, max(call.step for call, _ in pairs) + 1), pairs[-1][0].step)
        elif pairs and is_last:
            self._note_blind(range(min(call.step for call, _ in pairs) + 1, len(self._steps.began)), pairs[0][0].step)

    def _note_blind(self, steps: range, cause: int) -> None:
        self.blind = dict.fromkeys(steps, self.lacking[cause]) | self.blind


def with_hook_snapshots(session: Session) -> Session:
    """Returns a HookedLog if it is a log of which hooks took snapshots, and otherwise the session itself."""
    if session.meta.origin != "log" or isinstance(session, HookedLog):
        return session
    file = MarkFile.of(session.meta.source, session.id)
    heading, marks = file.heading(), file.marks()
    if heading and any(mark.snapshot for mark in marks):
        return HookedLog(session, file, heading, marks)
    return session


def journal_of(session: Session) -> list[JournalEntry]:
    return session.journal if isinstance(session, HookedLog) else read_journal(session.path)


def lacking_steps(session: Session) -> dict[int, str]:
    """Returns the steps of a log that may have changed files and lack a snapshot, each with the reason."""
    if isinstance(session := with_hook_snapshots(session), HookedLog):
        return dict(sorted(session.lacking.items()))
    heading = Heading(agent=session.meta.source, session=session.id, folder=session.meta.project)
    spans = _steps_of(session, heading).spans(MarkFile.of(heading.agent, heading.session).marks())
    return dict(sorted((call.step, span.problem or NO_HOOK) for span in spans for call in span.calls if call.may_write))


def lacking_in_words(lacking: Mapping[int, str]) -> list[str]:
    """Returns one sentence for each reason."""
    steps: dict[str, list[str]] = {}
    for step, reason in sorted(lacking.items()):
        steps.setdefault(reason, []).append(str(step))
    return [
        f"Steps {', '.join(own)} lack a snapshot: {reason}."
        if own[1:]
        else f"Step {own[0]} lacks a snapshot: {reason}."
        for reason, own in steps.items()
    ]


def _if_sure(verdict: Authorship) -> Authorship:
    return verdict if verdict.author == "step" else BY_OTHERS


def _steps_of(log: Session | None, heading: Heading) -> LoggedSteps:
    return LoggedSteps(log, heading.root, agent_named(heading.agent))


def _settings_of(heading: Heading) -> set[str]:
    agent = agent_named(heading.agent)
    inside = Path(heading.folder).relative_to(heading.root)
    return {Path(folder, agent.project_settings).as_posix() for folder in (".", inside)} if agent else set()


def _other_agents(own: Heading, start: int, end: int) -> tuple[list[Mark], list[Span]]:
    """Returns the snapshots and the spans of the other sessions that worked in the same folder at the time."""
    taken, spans = list[Mark](), list[Span]()
    own_places, own_sessions = dict(_places(own)), {own.session, *(each.session for each in own.origins)}
    for file in MarkFile.all():
        heading = file.heading()
        if not heading or heading.root not in own_places or heading.session in own_sessions:
            continue
        first, last = own_places[heading.root]
        # A resumed session begins with a copy of the marks of another one.
        arrived = max((each.until for each in heading.origins), default=0)
        marks = [mark for mark in file.marks() if max(first, arrived) < mark.time]
        low, high = max(start, first), min(end, last)
        if not marks or marks[0].time > high:
            continue
        if marks[-1].time >= low or marks[-1].moment == "before":
            with contextlib.suppress(RewindError, OSError):
                spans += _during(_steps_of(open_log_of(heading), heading).spans(marks), max(low, arrived), high)
                taken += [mark for mark in marks if mark.snapshot and mark.time <= high]
    return sorted(taken, key=lambda mark: mark.time), spans


def _places(heading: Heading) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yields each workspace of the session, with the times between which it worked there."""
    first = 0
    for root, last in (*((each.root, each.until) for each in heading.origins), (heading.root, 1 << 63)):
        yield root, (first, last)
        first = last


def _during(spans: Sequence[Span], start: float, end: float) -> list[Span]:
    return [span for span in spans if span.start < end and span.end > start]


def _pieces(store: SnapshotStore, marks: Sequence[Mark]) -> list[tuple[Mark, Mark, list[PathChange]]]:
    """The first and the last mark are the session's own. Another agent's snapshots between them tell more."""
    if len(marks) > 2 and marks[-1].changes is not None:
        with contextlib.suppress(SnapshotError):
            steps = ((old, new) for old, new in pairwise(marks) if old.snapshot != new.snapshot)
            return [(old, new, changes_between(store, old.snapshot, new.snapshot)) for old, new in steps]
    return [(marks[0], marks[-1], marks[-1].changes or [])]
