"""Runs the chosen sessions side by side, here or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.explore.verify.check import VerifyJob, run_check
from agentrewind_cli.explore.verify.results import VerifyResult
from agentrewind_cli.explore.verify.selection import Selection
from agentrewind_cli.explore.verify.update import is_outdated, rival_of, updated
from agentrewind_cli.program.child import stopping_children
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.store.opened_bundle import address
from agentrewind_cli.store.packed import PackedSession, check_project
from agentrewind_cli.store.reader import StoredSession


def run_suite(
    chosen: Selection,
    check: VerifyJob,
    jobs: int,
    say: Say,
    *,
    cluster: Executor | None = None,
    update: bool = False,
    redact: Sequence[str] = (),
) -> Iterator[VerifyResult]:
    """Each result as it comes. Live runs take turns, and stay on this machine, which has the keys."""
    yield from chosen.unreadable
    if check.agent:
        yield from (run_check(session, check) for session in chosen.sessions)
        return
    outdated, passed = [], []
    with ThreadPoolExecutor(jobs) as threads, stopping_children():

        def submit(session: StoredSession) -> Future[VerifyResult]:
            return _send(session, check, cluster) if cluster else threads.submit(run_check, session, check)

        for session, result in _as_they_end(chosen.sessions, submit, jobs):
            if update and is_outdated(session, result):
                outdated.append((session, result))
                continue
            if result.ok:
                passed.append(session)
            yield result
    everything = [*chosen.sessions, *chosen.in_other_shards]
    # Settled first, since an update changes the files that are compared.
    rivals = {session.path: rival_of(session, everything, passed, check.command) for session, _ in outdated}
    for session, result in sorted(outdated, key=lambda pair: pair[0].path):
        yield updated(session, result, check, redact, say, rivals[session.path])


def _as_they_end(
    sessions: Sequence[StoredSession], submit: Callable[[StoredSession], Future[VerifyResult]], jobs: int
) -> Iterator[tuple[StoredSession, VerifyResult]]:
    waiting = list(reversed(sessions))
    running: dict[Future[VerifyResult], StoredSession] = {}
    while waiting or running:
        if waiting and len(running) < jobs:
            running[submit(waiting[-1])] = waiting[-1]
            waiting.pop()
            continue
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            session = running.pop(future)
            try:
                yield session, future.result()
            except (RewindError, OSError) as error:
                yield session, VerifyResult(id=session.id, path=address(session), reason=str(error))


def _send(session: StoredSession, check: VerifyJob, cluster: Executor) -> Future[VerifyResult]:
    """To a worker every bundle is a stranger's, so trust is settled here."""
    try:
        folder = program_for(session, check.command, trust=check.replay.trust).folder
        trusted = replace(check, replay=replace(check.replay, trust=check.replay.trust or not session.meta.foreign))
        return cluster.submit(_check_parcel, PackedSession.of(session), folder, trusted)
    except (RewindError, OSError) as error:
        failed: Future[VerifyResult] = Future()
        failed.set_exception(error)
        return failed


def _check_parcel(parcel: PackedSession, folder: Path, check: VerifyJob) -> VerifyResult:
    check_project(folder)
    with parcel.opened(folder) as session:
        return run_check(session, check, folder)
