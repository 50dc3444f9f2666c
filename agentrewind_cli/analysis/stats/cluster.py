"""`stats` on other machines. A session travels as a bundle. A log is not redacted, so it never does."""

from concurrent.futures import Executor, Future
from pathlib import Path

from agentrewind_cli.analysis.stats.jobs import Job, StatsResult, add_session, run_job
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.packed import PackedSession
from agentrewind_cli.store.reader import StoredSession


def run_on_cluster(cluster: Executor, jobs: list[Job]) -> list[StatsResult]:
    """What a worker cannot read, such as a log that is not on its disk too, is read here."""
    futures = [_send(cluster, job) for job in jobs]
    return [(future and future.result()) or run_job(job) for job, future in zip(jobs, futures, strict=True)]


def _send(cluster: Executor, job: Job) -> Future[StatsResult | None] | None:
    path = job.place.path
    if not is_session(path):
        return cluster.submit(_run_if_shared, job, _stamp(path))
    try:
        session = StoredSession(path)
        if not job.scope.has_session(session):
            return None
        return cluster.submit(_run_parcel, job, PackedSession.of(session), session.folder)
    except (RewindError, OSError):
        return None


def _run_if_shared(job: Job, stamp: tuple[int, int] | None) -> StatsResult | None:
    return run_job(job) if stamp and stamp == _stamp(job.place.path) else None


def _run_parcel(job: Job, parcel: PackedSession, folder: Path) -> StatsResult | None:
    try:
        with parcel.opened(folder) as session:
            add_session(result := StatsResult(), session, job)
    except (RewindError, OSError):
        return None
    return result


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
