"""`stats` as jobs for any `concurrent.futures` executor. A job and its result are plain values that pickle."""

import hashlib
from array import array
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor

from msgspec import Struct, field
from msgspec.structs import replace

from agentrewind_cli.analysis.stats.tally import Stats, Tally, tally_of, total
from agentrewind_cli.analysis.sweep import identity, opened, rows_in
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.selectors import is_fork
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import SessionFile

_CHUNKS = 64


class Job(Struct, kw_only=True):
    """One session, or all those of one file, which is then opened once."""

    place: SessionFile
    scope: SessionFilter = SessionFilter()
    subagents: bool = True
    traced: bool = False
    """Whether to report each event's identity."""
    counted: dict[str, set[int]] = {}
    """By session: the events that another file has given."""


class EventIdentities(Struct):
    """The identities of a session's events, and the time that they span."""

    events: "array[int]" = field(default_factory=lambda: array("Q"))
    start: float = float("inf")
    end: float = 0


class StatsResult(Struct):
    tallies: list[Tally] = []
    traces: dict[str, EventIdentities] = {}
    warnings: list[str] = []
    error: str = ""
    """Why the place could not be read."""


def run_job(job: Job) -> StatsResult:
    """Only reads, and prints nothing."""
    result = StatsResult()
    try:
        with opened(job.place, job.scope, result.warnings.append, subagents=job.subagents) as sessions:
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
    rows, trace, counted = rows_in(session, job.scope), EventIdentities(), job.counted.get(session.id)
    rows = (row for row in rows if row.event.provenance == "live")
    mark_of = _identity_in(session)
    if mark_of and counted:
        rows = (row for row in rows if mark_of(row) not in counted)
    elif mark_of and job.traced:
        rows = _traced(rows, trace, mark_of)
    tally = tally_of(session, rows)
    if tally.session.counts.total_events or not (counted or job.scope.since is not None):
        result.tallies.append(tally)
    if trace.events:
        result.traces[session.id] = trace


def _identity_in(session: Session) -> Callable[[Row], int | None] | None:
    """Logs repeat each other's events, and a promoted case is a copy of its rollout."""
    if session.meta.source:
        return identity
    if not (is_fork(session) and session.meta.uid):
        return None
    start = int.from_bytes(hashlib.blake2b(session.meta.uid.encode(errors="replace"), digest_size=8).digest())
    return lambda row: (start + row.event.began) % 2**64


def _traced(rows: Iterator[Row], trace: EventIdentities, mark_of: Callable[[Row], int | None]) -> Iterator[Row]:
    for row in rows:
        if (time := row.event.time) is not None and (mark := mark_of(row)) is not None:
            trace.events.append(mark)
            trace.start, trace.end = min(trace.start, time), max(trace.end, time)
        yield row


def run_here(executor: Executor, jobs: list[Job]) -> list[StatsResult]:
    return list(executor.map(run_job, jobs, chunksize=1 + len(jobs) // _CHUNKS))


def gather(
    places: Mapping[SessionFile, bool],
    scope: SessionFilter,
    run: Callable[[list[Job]], list[StatsResult]],
    warn: Say,
    *,
    subagents: bool,
) -> Stats:
    """A place that cannot be read is an error if it is marked True, and is otherwise named through `warn`.

    Jobs know nothing of each other, so the few that turn out to repeat another's events are run again without them.
    """
    jobs = [Job(place=place, scope=scope, subagents=subagents, traced=len(places) > 1) for place in places]
    results = run(jobs)
    repeats = _repeats(results)
    again = [replace(jobs[index], traced=False, counted=counted) for index, counted in repeats.items()]
    for index, result in zip(repeats, run(again), strict=True):
        results[index] = result
    unread = 0
    for job, result in zip(jobs, results, strict=True):
        if result.error and places[job.place]:
            raise RewindError(result.error)
        for warning in result.warnings + [f"Skipped {job.place.path.name}: {result.error}"] * bool(result.error):
            warn(warning)
            unread += warning.startswith("Skipped")
    repeated = sum(len(events) for counted in repeats.values() for events in counted.values())
    return replace(total([tally for result in results for tally in result.tallies], repeated), unread_sessions=unread)


def _repeats(results: list[StatsResult]) -> dict[int, dict[str, set[int]]]:
    """By job and session, the events that an earlier session has. Only sessions that overlap in time are compared."""
    traces = [(trace, index, id) for index, result in enumerate(results) for id, trace in result.traces.items()]
    repeats: dict[int, dict[str, set[int]]] = {}
    running: list[tuple[float, int, set[int]]] = []
    for trace, index, id in sorted(traces, key=lambda each: (each[0].start, each[0].end, len(each[0].events))):
        running = [other for other in running if other[0] >= trace.start]
        events = set(trace.events)
        if shared := {event for _, job, others in running if job != index for event in events & others}:
            repeats.setdefault(index, {})[id] = shared
        running.append((trace.end, index, events))
    return repeats
