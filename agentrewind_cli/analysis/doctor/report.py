"""What `doctor` reports on a session: its problems, and an outline of what it holds."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from agentrewind_cli.analysis.context import message_count
from agentrewind_cli.analysis.doctor.problems import SessionProblem, damage, problems_of
from agentrewind_cli.analysis.listing import Overview, overview
from agentrewind_cli.analysis.summary import Counts, Summary
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import DamagedSession, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import JsonStruct, ModelCall, Provenance, ToolCall
from agentrewind_cli.session.meta import unix_ms
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.reader import META_FILE, StoredSession
from agentrewind_cli.store.sources import Sources, address

Suggest = Callable[..., str]
"""Makes a command line for the session, from a command's name and flags."""


class MachineIsolation(JsonStruct, kw_only=True):
    """The level that a re-run gets on this machine with no flag, and why."""

    level: Literal["sandbox", "copy"]
    reason: str


class Verdict(JsonStruct, kw_only=True):
    """All that can be said of a session whose meta.json cannot be read."""

    ok: bool
    id: str
    path: str
    problems: list[SessionProblem]
    isolation: MachineIsolation | UnsetType = UNSET


class StoreCheckup(JsonStruct, kw_only=True):
    ok: bool
    path: str
    sessions: list[Verdict]
    problems: list[SessionProblem]
    isolation: MachineIsolation | UnsetType = UNSET


class _Step(JsonStruct, kw_only=True):
    step: int
    site: str
    streamed: bool
    error: bool
    provenance: Provenance


class ModelStep(_Step, kw_only=True):
    model: str
    messages: int


class ToolStep(_Step, kw_only=True):
    name: str
    observed: bool = False


class Redacted(JsonStruct, kw_only=True):
    enabled: bool
    total: int
    by_pattern: dict[str, int]


class CheckupCounts(Counts, kw_only=True):
    """`sessionEvents` is always 0: this format has no start and end markers."""

    session_events: int = 0


class Checkup(Overview, kw_only=True):
    ok: bool
    problems: list[SessionProblem]
    schema_version: int | None
    fingerprint_mode: str
    created_at_ms: int | None
    replayable: bool
    redaction: Redacted
    counts: CheckupCounts
    model_steps: list[ModelStep]
    tool_steps: list[ToolStep]
    next_commands: list[str]
    isolation: MachineIsolation | UnsetType = UNSET


def _problems(session: StoredSession, registry: Registry) -> list[SessionProblem]:
    return problems_of(session, secret_rules(sessions=[session]), registry)


def verdict(path: Path, registry: Registry) -> Verdict:
    """Check a session's folder, even one that is too damaged to open."""
    try:
        problems = _problems(StoredSession(path), registry)
    except DamagedSession as error:
        # A folder that a loader can read belongs to another recorder, so our format does not apply to it.
        problems = [] if Sources(lambda: registry.loaders).loader_of(path) else [damage(error)]
    except (RewindError, OSError) as error:
        problems = [SessionProblem(file=str(path / META_FILE), line=None, message=str(error), check="format")]
    return Verdict(ok=not problems, id=path.name, path=str(path), problems=problems)


def checkup(session: Session, registry: Registry, suggest: Suggest) -> Checkup:
    """Only a stored session is checked for problems. A log gets just the outline."""
    problems = _problems(session, registry) if isinstance(session, StoredSession) else []
    summary = Summary()
    steps = list(_steps(_readable(timeline(session, registry), problems), summary))
    for problem in problems:
        problem.file = problem.file.replace(str(session.path), address(session))
    redaction = session.meta.redaction
    is_redacted = isinstance(session, StoredSession) and redaction.enabled
    return Checkup(
        **asdict(overview(session, replace(summary, counts=CheckupCounts(**asdict(summary.counts))))),
        ok=not problems,
        problems=problems,
        schema_version=session.version if isinstance(session, StoredSession) else None,
        fingerprint_mode="strict",
        created_at_ms=unix_ms(session.meta.created_at),
        replayable=session.meta.replayable,
        redaction=Redacted(enabled=is_redacted, total=redaction.total, by_pattern=redaction.by_pattern),
        model_steps=[step for step in steps if isinstance(step, ModelStep)],
        tool_steps=[step for step in steps if isinstance(step, ToolStep)],
        next_commands=[] if problems else [suggest(*words) for words in _next_commands(session, steps)],
    )


def _readable(rows: Iterator[Row], problems: list[SessionProblem]) -> Iterator[Row]:
    try:
        yield from rows
    except DamagedSession as error:
        if not any(problem.check in ("format", "hash") for problem in problems):
            problems.append(damage(error))


def _steps(rows: Iterable[Row], summary: Summary) -> Iterator[_Step]:
    for row in rows:
        summary.see(row)
        event = row.event
        step = _Step(
            step=event.step, site=event.site, streamed=row.streamed, error=bool(row.error), provenance=event.provenance
        )
        if isinstance(event, ModelCall):
            yield ModelStep(**asdict(step), model=row.model, messages=message_count(row))
        elif isinstance(event, ToolCall):
            yield ToolStep(**asdict(step), name=event.name, observed=event.observed)


def _next_commands(session: Session, steps: list[_Step]) -> list[list[str]]:
    commands = [["inspect"]]
    commands += [["context", "--step", str(step.step)] for step in steps if isinstance(step, ModelStep)][:1]
    if session.meta.replayable and session.meta.command:
        commands.append(["replay"])
    elif session.meta.source:
        commands += [["stats"], ["rollback"]]
    return commands


def check_store(store: Store) -> StoreCheckup:
    paths = store.session_paths() + store.rollout_paths()
    verdicts = [verdict(path, installed()) for path in paths]
    problems = [problem for each in verdicts for problem in each.problems]
    return StoreCheckup(ok=bool(paths) and not problems, path=str(store.path), sessions=verdicts, problems=problems)
