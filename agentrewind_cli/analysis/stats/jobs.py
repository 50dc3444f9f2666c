"""`stats` as jobs for any `concurrent.futures` executor. A job and its result are plain values that pickle."""

import hashlib
from array import array
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from agentrewind_cli import progress
from agentrewind_cli.analysis.stats.tally import Stats, Tally, tally_of, total
from agentrewind_cli.analysis.sweep import identity, opened, rows_in
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.bundle import PackedSession
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.selectors import is_fork
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import SessionFile

_CHUNKS = 64


class Job(Struct, kw_only=True):
    """One session, or all those of one file, which is then opened once."""

    file: SessionFile
    wanted: SessionFilter = SessionFilter()
    subagents: bool = True
    reports_identities: bool = False
    counted: dict[str, set[int]] = {}
    """For each session id, the events that were counted in another file."""


class EventIdentities(Struct):
    """The identities of a session's events, and the time that they span."""

    events: "array[int]" = field(default_factory=lambda: array("Q"))
    untimed: "array[int]" = field(default_factory=lambda: array("Q"))
    start: float = float("inf")
    end: float = 0


class StatsResult(Struct):
    tallies: list[Tally] = []
    identities: dict[str, EventIdentities] = {}
    warnings: list[str] = []
    error: str = ""
    """Why the file could not be read."""


def run_job(job: Job) -> StatsResult:
    """A job writes and prints nothing, so it can run in any worker."""
    result = StatsResult()
    try:
        with opened(job.file, job.wanted, result.warnings.append, subagents=job.subagents) as sessions:
            for session in sessions:
                try:
                    add_session(result, session, job)
                except (RewindError, OSError) as error:
                    if len(sessions) == 1:
                        raise
                    result.warnings.append(f"Skipped {session.id}: {error}")
    except (RewindError, OSError) as error:
        result.error = str(error)
    return result


def add_session(result: StatsResult, session: Session, job: Job) -> None:
    own, counted = EventIdentities(), job.counted.get(session.id)
    rows: Iterator[Row] = (row for row in rows_in(session, job.wanted) if row.event.provenance == "live")
    identity_of = _identity_in(session)
    if identity_of and counted:
        rows = (row for row in rows if identity_of(row) not in counted)
    elif identity_of and job.reports_identities:
        rows = _noting_identities(rows, own, identity_of)
    tally = tally_of(session, rows)
    if tally.session.counts.total_events or not (counted or job.wanted.since is not None):
        result.tallies.append(tally)
    if own.events or own.untimed:
        result.identities[session.id] = own


def _identity_in(session: Session) -> Callable[[Row], int | None] | None:
    """How to identify events that this session may share: logs repeat each other, and a case copies a rollout."""
    if session.meta.source:
        return identity
    if not (is_fork(session.meta) and session.meta.uid):
        return None
    start = int.from_bytes(hashlib.blake2b(session.meta.uid.encode(errors="replace"), digest_size=8).digest())
    return lambda row: (start + row.event.began) % 2**64


def _noting_identities(
    rows: Iterator[Row], own: EventIdentities, identity_of: Callable[[Row], int | None]
) -> Iterator[Row]:
    for row in rows:
        event_id, time = identity_of(row), row.event.time
        if event_id is not None and time is None:
            own.untimed.append(event_id)
        elif event_id is not None and time is not None:
            own.events.append(event_id)
            own.start, own.end = min(own.start, time), max(own.end, time)
        yield row


def run_here(executor: Executor, jobs: list[Job]) -> list[StatsResult]:
    results = executor.map(run_job, jobs, chunksize=1 + len(jobs) // _CHUNKS)
    return list(progress.counted(results, "Reading sessions", len(jobs)))


def gather(
    files: Mapping[SessionFile, bool],
    wanted: SessionFilter,
    run: Callable[[list[Job]], list[StatsResult]],
    warn: Say,
    *,
    subagents: bool,
) -> Stats:
    """`files` says for each file whether it is an error if the file cannot be read. Otherwise `warn` is called.

    Jobs are independent. A job that turns out to repeat the events of another is run again without those events.
    """
    jobs = [Job(file=file, wanted=wanted, subagents=subagents, reports_identities=len(files) > 1) for file in files]
    results = run(jobs)
    repeats = _repeats(results)
    again = [replace(jobs[index], reports_identities=False, counted=counted) for index, counted in repeats.items()]
    for index, result in zip(repeats, run(again), strict=True):
        results[index] = result
    unread = 0
    for job, result in zip(jobs, results, strict=True):
        if result.error and files[job.file]:
            raise RewindError(result.error)
        if result.error:
            result.warnings.append(f"Skipped {job.file.path.name}: {result.error}")
        for warning in result.warnings:
            warn(warning)
            unread += warning.startswith("Skipped")
    repeated = sum(len(events) for counted in repeats.values() for events in counted.values())
    return replace(total([tally for result in results for tally in result.tallies], repeated), unread_sessions=unread)


def _repeats(results: list[StatsResult]) -> dict[int, dict[str, set[int]]]:
    """By job and session, the events that an earlier session has. Times limit which sessions are compared."""
    identities = [(own, index, id) for index, result in enumerate(results) for id, own in result.identities.items()]
    repeats: dict[int, dict[str, set[int]]] = {}
    running: list[tuple[float, int, set[int]]] = []
    for own, index, id in sorted(identities, key=lambda each: (each[0].start, each[0].end, len(each[0].events))):
        running = [other for other in running if other[0] >= own.start]
        events = set(own.events)
        if shared := {event for _, job, others in running if job != index for event in events & others}:
            repeats.setdefault(index, {})[id] = shared
        running.append((own.end, index, events))
    first_job: dict[int, int] = {}
    for own, index, id in sorted(identities, key=lambda each: len(each[0].untimed)):
        if shared := {event for event in own.untimed if first_job.setdefault(event, index) != index}:
            repeats.setdefault(index, {}).setdefault(id, set()).update(shared)
    return repeats


def run_on_cluster(cluster: Executor, jobs: list[Job]) -> list[StatsResult]:
    """A job that a worker cannot do is done here. An example is a log that the worker's disk does not have."""
    futures = [_send(cluster, job) for job in jobs]
    sent = progress.counted(zip(jobs, futures, strict=True), "Reading sessions", len(jobs))
    return [(future and future.result()) or run_job(job) for job, future in sent]


def _send(cluster: Executor, job: Job) -> Future[StatsResult | None] | None:
    path = job.file.path
    if not is_session(path):
        return cluster.submit(_run_if_shared, job, _stamp(path))
    try:
        session = StoredSession(path)
        if not job.wanted.has_session(session):
            return None
        return cluster.submit(_run_packed, job, PackedSession.of(session), session.folder)
    except (RewindError, OSError):
        return None


def _run_if_shared(job: Job, stamp: tuple[int, int] | None) -> StatsResult | None:
    return run_job(job) if stamp and stamp == _stamp(job.file.path) else None


def _run_packed(job: Job, packed: PackedSession, folder: Path) -> StatsResult | None:
    try:
        with packed.opened(folder) as session:
            add_session(result := StatsResult(), session, job)
    except (RewindError, OSError):
        return None
    return result


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
