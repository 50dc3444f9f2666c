"""Verifies the chosen sessions concurrently, on this machine or on a cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.explore.verify.check import VerifyJob, VerifyResult, run_check
from agentrewind_cli.explore.verify.selection import Selection
from agentrewind_cli.explore.verify.update import is_outdated, rival_of, updated
from agentrewind_cli.program.child import stopping_children
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.store.bundle import PackedSession, check_project
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.sources import address

_SENT_AT_ONCE = 512


def run_suite(
    chosen: Selection, job: VerifyJob, jobs: int | None, say: Say, *, cluster: Executor | None
) -> Iterator[VerifyResult]:
    """Yields each result when it is ready. Updates run one at a time on this machine, which has the keys."""
    yield from chosen.unreadable
    if job.agent:
        yield from (run_check(session, job) for session in chosen.sessions)
        return
    jobs = jobs or (_SENT_AT_ONCE if cluster else os.cpu_count()) or 1
    outdated, passed = [], []
    with ThreadPoolExecutor(jobs) as threads, stopping_children():

        def submit(session: StoredSession) -> Future[VerifyResult]:
            return _send(session, job, cluster) if cluster else threads.submit(run_check, session, job)

        for session, result in _as_they_end(chosen.sessions, submit, jobs):
            if job.update and is_outdated(session, result):
                outdated.append((session, result))
                continue
            if result.ok:
                passed.append(session)
            yield result
    everything = [*chosen.sessions, *chosen.in_other_shards]
    # Find all rivals first, because an update changes the files that are compared.
    rivals = {session.path: rival_of(session, everything, passed, job.command) for session, _ in outdated}
    for session, result in sorted(outdated, key=lambda pair: pair[0].path):
        yield updated(session, result, job, say, rivals[session.path])


def _as_they_end(
    sessions: Sequence[StoredSession], submit: Callable[[StoredSession], Future[VerifyResult]], jobs: int
) -> Iterator[tuple[StoredSession, VerifyResult]]:
    waiting = list(reversed(sessions))
    running: dict[Future[VerifyResult], StoredSession] = {}
    while waiting or running:
        if waiting and len(running) < jobs:
            session = waiting.pop()
            running[submit(session)] = session
            continue
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            session = running.pop(future)
            try:
                yield session, future.result()
            except (RewindError, OSError) as error:
                yield session, VerifyResult(id=session.id, path=address(session), reason=str(error))


def _send(session: StoredSession, job: VerifyJob, cluster: Executor) -> Future[VerifyResult]:
    """A worker treats every bundle as untrusted, so this machine decides whether the command may run."""
    try:
        folder = program_for(session, job.command, trust=job.replay.trust).folder
        replay = replace(job.replay, trust=job.replay.trust or not session.meta.foreign)
        sent = replace(job, replay=replay, redact=())  # A pattern may hold a secret, and a worker needs none.
        return cluster.submit(_check_packed, PackedSession.of(session), folder, sent)
    except (RewindError, OSError) as error:
        failed: Future[VerifyResult] = Future()
        failed.set_exception(error)
        return failed


def _check_packed(packed: PackedSession, folder: Path, job: VerifyJob) -> VerifyResult:
    check_project(folder)
    with packed.opened(folder) as session:
        return run_check(session, job, folder)
