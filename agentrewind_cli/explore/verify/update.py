"""Records an outdated session again, live. The old one stays unless the new run succeeds."""

import shutil
from collections.abc import Sequence

from msgspec.structs import replace

from agentrewind_cli.engine.allowance import Allowance, Budget, usual_max_calls
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.explore.verify.check import VerifyJob, VerifyResult
from agentrewind_cli.gateway.source import Source, live_routes
from agentrewind_cli.program import environment
from agentrewind_cli.run.carried_options import carried_options, kept_streams
from agentrewind_cli.run.interactive import check_unattended
from agentrewind_cli.run.isolating import rerun_files, track_rerun
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.run.planning import RecordOptions, plan_record
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.run.unattended import run_quietly
from agentrewind_cli.session.events import HttpCall
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.sources import address


def is_outdated(session: StoredSession, result: VerifyResult) -> bool:
    """Returns True if the session failed in a way that a new recording would fix."""
    if result.ok or result.drifts:
        return not result.ok
    recorded = session.meta.exit_status or 0
    return result.stdout_matches is False if result.child_exit == recorded else result.child_exit == 0


def rival_of(
    session: StoredSession, chosen: Sequence[StoredSession], passed: Sequence[StoredSession], command: Sequence[str]
) -> StoredSession | None:
    """Finds another session that runs in the same way. An update would turn this session into a copy of it."""
    own = session.meta.command
    if command and list(command) != own:
        others = (other for other in chosen if other is not session)
        if rival := next((other for other in others if not own or other.meta.command != own), None):
            return rival
    twins = (other for other in passed if other.meta.origin == "record" and _inputs(other) == _inputs(session))
    return next((other for other in twins if _first_request(other) != _first_request(session)), None)


def _inputs(session: StoredSession) -> tuple[object, ...]:
    return session.meta.command, session.folder, session.meta.env, session.meta.stdin


def _first_request(session: StoredSession) -> bytes | None:
    requests = (event.request for event in session.stream() if isinstance(event, HttpCall))
    return next((request.body.data for request in requests if request), None)


def updated(
    session: StoredSession, failed: VerifyResult, job: VerifyJob, say: Say, rival: StoredSession | None
) -> VerifyResult:
    output = failed.output
    try:
        if rival:
            fix = f"To update it, name it alone, with its own command: verify --update {session.id} -- CMD"
            raise RewindError(f"it would become a copy of {rival.id}, which is another case.", fix)
        outcome, output = _record_again(session, job, say)
        if not (obstacle := outcome.not_replaced):
            done = VerifyResult(
                id=failed.id,
                path=failed.path,
                ok=True,
                updated=True,
                child_exit=outcome.child_exit,
                workspace=outcome.workspace,
            )
            return replace(done, seconds=failed.seconds, drifts=failed.drifts)
        if outcome.written:  # Delete the failed recording. The result already describes its error.
            shutil.rmtree(outcome.written)
    except (RewindError, OSError) as error:
        obstacle = str(error)
    return replace(failed, reason=f"{failed.reason.rstrip('.')}. Not updated: {obstacle}", output=output)


def _record_again(session: StoredSession, job: VerifyJob, say: Say) -> tuple[RunOutcome, str]:
    """Returns the outcome, and the redacted end of the program's stderr."""
    meta = session.meta
    if meta.origin == "promoted":
        raise RewindError("a promoted case is the winner of a search.", "Search and promote again, or delete it.")
    if address(session) != str(session.path) or meta.origin != "record":
        raise RewindError("only a recording in a store can be updated.")
    program = program_for(session, job.command, trust=job.replay.trust)
    source = Source(session, program, say, trust=True)
    check_unattended(source, "--update")
    source.is_trusted = job.replay.trust or not meta.foreign
    program.environ = environment.applied(program.environ, source.restored)
    options = RecordOptions(
        force=True, env=list(meta.env), redact=job.redact, intercept=meta.intercept, workspace=False
    )
    options = carried_options(options, session, program.folder, lambda message: None)
    routes = live_routes(source, job.replay.upstreams)
    files = rerun_files(source, job.replay.isolation, tests_todays_code=True)
    plan = plan_record(Store(session.path.parent), source.program, options, say, path=session.path)
    assert plan.recorder
    track_rerun(files, source, plan.recorder)
    plan = replace(plan, routes=routes, files=files)
    budget = Budget(calls=job.max_calls or usual_max_calls(source.events))
    plan.policy.allowance = Allowance(budget, plan.registry)
    outcome, stderr = run_quietly(
        plan,
        job.time_limit,
        source.blob(meta.stdin),
        keep_stdout=kept_streams(session).stdout,
        was_file=meta.stdout_is_file,
    )
    assert plan.recorder
    return outcome, shown(stderr.rstrip(), plan.recorder.redactor.rules)
