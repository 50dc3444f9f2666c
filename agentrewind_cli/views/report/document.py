"""All that a report holds, redacted."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile
from typing import Any

import msgspec

from agentrewind_cli import __version__
from agentrewind_cli.analysis.diff.sessions import FieldDifference, Outline, StepChange, diff_sessions, paired
from agentrewind_cli.analysis.effects.destruction import with_hints
from agentrewind_cli.analysis.redacted import RedactedSession, with_all_secrets_known
from agentrewind_cli.analysis.steps import with_turns
from agentrewind_cli.analysis.summary import Summary
from agentrewind_cli.analysis.timeline import folded, timeline
from agentrewind_cli.analysis.transcript import transcript
from agentrewind_cli.engine.differences import word_edits
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.annotations import Annotation
from agentrewind_cli.views.report.rows import ReportRow, report_row
from agentrewind_cli.views.report.texts import Stored, Texts

_Edits = tuple[str, list[tuple[int, int]]]
"""A field's name, and its `word_edits`. Each piece of text is given as its number in the table of texts."""


class StepPair(JsonStruct, kw_only=True):
    a: int | None
    b: int | None
    change: str = ""
    summary: str = ""
    edits: list[int] = []
    """Indexes into the comparison's `edits`. They are shared, since a changed system prompt repeats at each step."""


class RunComparison(JsonStruct, kw_only=True, omit_defaults=False):
    a: int
    b: int
    """`a` and `b` are indexes into the report's runs."""
    shared: int
    """How many steps come before the first difference."""
    pairs: list[StepPair]
    edits: list[_Edits]


def compare(runs: tuple[int, int], a: Outline, b: Outline, texts: Texts) -> RunComparison:
    changes = diff_sessions(a, b).changes
    of_a = {change.a: change for change in changes if change.a is not None}
    of_b = {change.b: change for change in changes if change.a is None}
    known: dict[tuple[str, str, str], int] = {}
    edits: list[_Edits] = []

    def index_of(difference: FieldDifference) -> int:
        if (key := (difference.field, difference.before, difference.after)) not in known:
            known[key] = len(edits)
            pieces = word_edits(difference.before, difference.after)
            edits.append((difference.field, [(texts.add(old), texts.add(new)) for old, new in pieces]))
        return known[key]

    def pair_of(change: StepChange) -> StepPair:
        summary = change.summary if change.change == "changed" else ""
        found = list(map(index_of, change.differences))
        return StepPair(a=change.a, b=change.b, change=change.change, summary=summary, edits=found)

    pairs = []
    for old, new in paired(a, b):
        step, changes_of = (old, of_a) if old else (new, of_b)
        if step and (change := changes_of.get(step.step)):
            pairs.append(pair_of(change))
        elif old and new:
            pairs.append(StepPair(a=old.step, b=new.step))
    rest = list(dropwhile(lambda pair: not pair.change, pairs))
    return RunComparison(a=runs[0], b=runs[1], shared=len(pairs) - len(rest), pairs=rest, edits=edits)


class RunData(JsonStruct, kw_only=True, omit_defaults=False):
    id: str
    title: str
    created_at: str
    facts: dict[str, str]
    summary: Summary
    steps: int
    first_step: int
    """Earlier steps are left out, since the report has them in the session that this one was forked from."""
    rows: list[ReportRow]
    annotations: list[Annotation]
    output: int


def _run_of(source: Session, session: RedactedSession, texts: Texts, registry: Registry, first_step: int) -> RunData:
    """`session` is the redacted view of `source`."""
    summary, rows, steps = Summary(), [], 0
    for row in transcript(with_turns(folded(with_hints(timeline(session, registry), session.meta)))):
        summary.see(row)
        steps = max(steps, row.event.step + 1)
        if max(row.event.step, 0) >= first_step:
            rows.append(report_row(row, texts, registry, session.meta.project))
    annotations = session.redactor.shown(msgspec.to_builtins(session.annotations()))
    return RunData(
        id=session.id,
        title=session.meta.title,
        created_at=session.meta.created_at,
        facts=session.redactor.shown(_facts(source, summary)),
        summary=summary,
        steps=steps,
        first_step=first_step,
        rows=rows,
        annotations=msgspec.convert(annotations, list[Annotation]),
        output=texts.add(session.redactor.shown(_output(source)), "output"),
    )


def _facts(session: Session, summary: Summary) -> dict[str, str]:
    meta = session.meta
    is_unfinished = bool(meta.command) and not meta.finished
    exit_status = "" if meta.exit_status is None else str(meta.exit_status)
    facts = {
        "Source": meta.source or summary.provider,
        "Forked from": f"{meta.parent.id} at step {meta.parent.step}" if meta.parent else "",
        "Command": shlex.join(meta.command),
        "Exit": "did not finish" if is_unfinished else exit_status,
        "Project": meta.project,
        "Tags": ", ".join(meta.tags),
        "Unreadable records": str(sum(session.skipped.values()) or ""),
    }
    return {name: value for name, value in facts.items() if value}


def _output(session: Session) -> str:
    with suppress(KeyError, OSError, RewindError):
        return session.blob(session.meta.stdout).decode("utf-8", "replace") if session.meta.stdout else ""
    return ""


@dataclass
class Search:
    manifest: dict[str, Any]
    """The search's manifest as JSON, without file paths."""
    parent: Session | None
    rollouts: Mapping[str, Session]
    """The keys are node ids."""


class ShownSearch(JsonStruct, kw_only=True):
    manifest: dict[str, Any]
    runs: dict[str, int]
    """For each node, the index of its rollout in the report's runs."""


class Document(JsonStruct, kw_only=True):
    version: str
    view: str
    """The view that opens first."""
    runs: list[RunData]
    comparisons: list[RunComparison]
    searches: list[ShownSearch]
    texts: list[Stored]


def document_of(sessions: Sequence[Session], searches: Sequence[Search], rules: Rules, registry: Registry) -> Document:
    """With two sessions, the report compares them. With none, it is about the searches."""
    return with_all_secrets_known(lambda redactors: _Draft(rules, registry, redactors).gather(sessions, searches))


class _Draft:
    def __init__(self, rules: Rules, registry: Registry, redactors: list[Redactor]) -> None:
        self._rules, self._registry, self._redactors = rules, registry, redactors
        self._redactor = Redactor(rules)
        redactors.append(self._redactor)
        self._texts = Texts()
        self._runs: list[RunData] = []
        self._redacted: list[RedactedSession] = []
        self._indexes: dict[object, int] = {}
        self._compared: dict[tuple[int, int], None] = {}

    def gather(self, sessions: Sequence[Session], searches: Sequence[Search]) -> Document:
        indexes = [self._index_of(session) for session in sessions]
        view = "timeline" if indexes else "search"
        if len(indexes) == 2:
            view = "compare"
            self._compared[indexes[0], indexes[1]] = None
        shown = [self._search(search) for search in searches]
        return Document(
            version=__version__,
            view=view,
            runs=self._runs,
            comparisons=self._comparisons(),
            searches=shown,
            texts=self._texts.stored,
        )

    def _index_of(self, session: Session, first_step: int = 0) -> int:
        if (key := (session.path.resolve(), session.id)) not in self._indexes:
            self._indexes[key] = len(self._runs)
            self._redacted.append(redacted := RedactedSession(session, self._rules, self._registry))
            self._redactors.append(redacted.redactor)
            self._runs.append(_run_of(session, redacted, self._texts, self._registry, first_step))
        return self._indexes[key]

    def _search(self, search: Search) -> ShownSearch:
        parent = self._index_of(search.parent) if search.parent else None
        first_step = 0 if parent is None else search.manifest["atStep"]
        runs = {node: self._index_of(session, first_step) for node, session in search.rollouts.items()}
        if parent is not None:
            self._compared |= {(parent, index): None for index in runs.values()}
        return ShownSearch(manifest=self._redactor.shown(search.manifest), runs=runs)

    def _comparisons(self) -> list[RunComparison]:
        def outline(index: int) -> Outline:
            return Outline(self._redacted[index], self._registry)

        left = cache(outline)
        return [compare((a, b), left(a), outline(b), self._texts) for a, b in self._compared]
