"""Runs `stats` on other machines. A session is sent as a bundle. A log is never sent, because it is not redacted."""

from concurrent.futures import Executor, Future
from pathlib import Path

from agentrewind_cli.analysis.stats.jobs import Job, StatsResult, add_session, run_job
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.packed import PackedSession
from agentrewind_cli.store.reader import StoredSession


def run_on_cluster(cluster: Executor, jobs: list[Job]) -> list[StatsResult]:
    """A job that a worker cannot do is done here. An example is a log that the worker's disk does not have."""
    futures = [_send(cluster, job) for job in jobs]
    return [(future and future.result()) or run_job(job) for job, future in zip(jobs, futures, strict=True)]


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
