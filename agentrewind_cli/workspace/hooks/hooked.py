"""Gives a log the workspace and the journal that follow from the marks of its hooks."""

import contextlib
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from stat import S_IFDIR
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.journal import GIT_FOLDER, FileState, JournalEntry, PathChange, Workspace
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.journal import read_journal
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.hooks.authors import BY_OTHERS, Authorship, Interval
from agentrewind_cli.workspace.hooks.forked import with_inherited
from agentrewind_cli.workspace.hooks.logs import agent_named, open_log_of
from agentrewind_cli.workspace.hooks.marks import Heading, Mark, MarkFile
from agentrewind_cli.workspace.hooks.spans import NO_END, NO_HOOK, LoggedSteps, Span
from agentrewind_cli.workspace.hooks.today import mark_of_today
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.trees import changes_between

if TYPE_CHECKING:
    from agentrewind_cli.workspace.rollback.backup import Backup

_BYTECODE = PathChange(path="__pycache__", after=FileState(mode=S_IFDIR))


class HookedLog(Session):
    """It is trusted like the user's own recording: the workspace comes from the hooks, and not from the log."""

    def __init__(self, log: Session, file: MarkFile, heading: Heading, marks: list[Mark], *, until_today: bool) -> None:
        self._steps = _steps_of(log, heading)
        marks = with_inherited(file, heading, marks, self._steps.calls)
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
        self._rollbacks: list[tuple[int, Mapping[str, list[int]]]] = []
        """Each rollback after which the session went on: the step before it, and what it undid in each path."""
        self.rolled_back: list[PathChange] = []
        """The changes in the journal that rollbacks made."""
        self._spans = self._steps.spans(marks)
        for span in self._spans:
            span.run_on()
        self.background = {call.step for span in self._spans if span.is_background for call in span.calls}
        """The steps whose command went on after its call."""
        self._settings = _settings_of(heading)
        self._note_lacking([span for span in self._spans if span.problem not in ("", NO_HOOK, NO_END)])
        self._note_lacking([span for span in self._spans if span.start < first.time], blind_from=0)
        late = [span for span in self._spans if span.end > last.time and any(call.may_write for call in span.calls)]
        looks = until_today and late and all(span.has_first_snapshot for span in late)
        self._today = mark_of_today(heading.root, last) if looks else None
        if self._today:
            self._taken.append(self._today)
            workspace.end = self._today.snapshot
            late = [span for span in late if not span.needs_no_end]
        else:
            if not until_today:  # A server that was never stopped leaves no gap in what the steps found.
                late = [span for span in late if not span.is_background]
            workspace.end = "" if late else workspace.end
        self._note_lacking(late, is_last=True)
        self._read_marks()

    def events(self) -> Iterator[Event]:
        return self.log.events()

    def stream(self) -> Iterator[Event]:
        return self.log.stream()

    def undone(self, last_step: int | None = None) -> dict[str, list[int]]:
        """Returns, for each path, the steps that rollbacks took back before this step."""
        steps: dict[str, list[int]] = {}
        for undone in (undone for step, undone in self._rollbacks if last_step is None or step < last_step):
            for path, own in undone.items():
                steps.setdefault(path, []).extend(own)
        return steps

    def marks_before(self, step: int) -> list[Mark]:
        """Returns those up to the last one of an earlier step."""
        earlier = (span for span in self._spans if span.calls and all(call.step < step for call in span.calls))
        until = max((mark.time for span in earlier for mark in (span.before, span.after) if mark), default=0)
        return [mark for mark in self.marks if mark.time <= until]

    def _read_marks(self) -> None:
        rivals, rival_spans = _other_agents(self.heading, self._taken[0].time, self._taken[-1].time)
        # A fork's log has copies of this log's calls.
        own_calls = {(each.call.call_id, each.call.time) for each in self._steps.calls}
        rival_spans = [
            span for span in rival_spans if own_calls.isdisjoint((c.call.call_id, c.call.time) for c in span.calls)
        ]
        backups = self._backups()
        waiting, running = self._spans[::-1], list[Span]()
        turns = _UsersTurns([*self.marks, *filter(None, [self._today])])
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
                    unsure = (span for span in running if not span.is_sure(old.time, new))
                    self._note_lacking([span for span in unsure if not span.needs_no_end])
                is_users_turn = turns.overlap(old.time, new.time)
                coming = [call.step for span in waiting for call in span.calls]
                not_own = set(new.earlier)
                for backup in (each for each in backups if old.time < each.time < new.time):
                    not_own.update(swap.path for swap in backup.manifest.swaps)
                    self._note_rollback(backup, old, new)
                between = [mark for mark in rivals if old.time < mark.time < new.time] if running else []
                for start, end, changes in _pieces(store, [old, *between, new]):
                    own, others = (_during(spans, start.time, end.time) for spans in (running, rival_spans))
                    interval = Interval(start.time, end, own, others, self._settings, is_users_turn)
                    self._add(interval, changes, not_own, min(coming, default=len(self._steps.began)))
                    for span in own:
                        span.changed.update(change.path for change in changes)
                self._add_git_state(old, Interval(old.time, new, running, (), (), is_users_turn))

    def _backups(self) -> list["Backup"]:
        """Returns those of this log's rollbacks, oldest first."""
        from agentrewind_cli.workspace.rollback.backup import backups

        return [each for each in reversed(backups()) if each.root == self.root and each.is_of(self)]

    def _note_rollback(self, backup: "Backup", old: Mark, new: Mark) -> None:
        manifest = backup.manifest
        if new is not self._today and not manifest.interrupted:
            undone = {swap.path: manifest.undone.get(swap.path, ("", []))[1] for swap in manifest.swaps}
            self._rollbacks.append((self._steps.step_at(old.time), undone))
        written = {swap.path: swap.after and swap.after.modified for swap in manifest.swaps}
        for change in new.changes or ():
            # A file that has another time may hold a later edit too.
            if change.path in written and written[change.path] == (change.after and change.after.modified):
                self.rolled_back.append(change)

    def _add(self, interval: Interval, changes: Sequence[PathChange], not_own: set[str], next_step: int) -> None:
        spans = (span for span in interval.own if not span.is_background)
        running = (call.step for span in spans for call in span.calls if not call.is_quiet)
        last_step = min(self._steps.step_at(interval.start), next_step - 1, *running)
        # A journal lists no bytecode, which may be all that has changed.
        groups = interval.divided(changes, not_own) or {_if_sure(interval.verdict(_BYTECODE)): []}
        for verdict, own in groups.items():
            step = last_step if verdict == BY_OTHERS else verdict.step
            since = verdict.since if verdict.since != verdict.step else None
            self.journal.append(JournalEntry(step=step, since=since, author=verdict.author, changes=own))
        self.journal[-1].snapshot = interval.end.snapshot

    def _add_git_state(self, old: Mark, interval: Interval) -> None:
        new = interval.end
        if old.git_state and new.git_state and old.git_state.id != new.git_state.id:
            verdict = interval.verdict(PathChange(path=GIT_FOLDER, before=old.git_state, after=new.git_state))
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


class _UsersTurns:
    """One lasts from the end of the agent's turn to the next prompt. An interrupted turn has no mark at its end."""

    def __init__(self, marks: Sequence[Mark]) -> None:
        self._marks = sorted((mark for mark in marks if not mark.lane and mark.moment != "after"), key=lambda m: m.time)
        self._times = [mark.time for mark in self._marks]

    def overlap(self, start: int, end: int) -> bool:
        first, last = bisect_right(self._times, start), bisect_right(self._times, end)
        has_stopped = any(mark.moment == "stop" and mark.time < end for mark in self._marks[max(first - 1, 0) : last])
        return has_stopped or any(mark.moment == "prompt" for mark in self._marks[first:last])


def with_hook_snapshots(session: Session, *, until_today: bool = False) -> Session:
    """Returns a HookedLog if it is a log of which hooks took snapshots, and otherwise the session itself.

    With `until_today`, today's files stand for the end of a command that outlasted the last snapshot.
    """
    if session.meta.origin != "log" or isinstance(session, HookedLog):
        return session
    file = MarkFile.of(session.meta.source, session.id)
    heading, marks = file.heading(), file.marks()
    if heading and any(mark.snapshot for mark in marks):
        return HookedLog(session, file, heading, marks, until_today=until_today)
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
