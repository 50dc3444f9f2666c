"""Records a drifted session again, live. The old one stays unless the new run succeeds."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.engine.allowance import Allowance, Budget, usual_max_calls
from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.quiet import run_quietly
from agentrewind_cli.explore.rerun import program_for
from agentrewind_cli.explore.verify.check import Check
from agentrewind_cli.explore.verify.results import Result
from agentrewind_cli.gateway import environment
from agentrewind_cli.gateway.outcome import Outcome
from agentrewind_cli.gateway.plan import RecordOptions, Say, plan_record, plan_source
from agentrewind_cli.gateway.source import live_routes
from agentrewind_cli.session.bundled import address
from agentrewind_cli.session.events import ModelCall
from agentrewind_cli.session.reader import StoredSession
from agentrewind_cli.session.store import Store, replace_session


def updated(session: StoredSession, drifted: Result, check: Check, redact: Sequence[str], say: Say) -> Result:
    draft = session.path.with_name(f".new-{os.urandom(8).hex()}")
    output = drifted.output
    try:
        outcome, output = _record_again(session, draft, check, redact, say)
        if not (obstacle := _fault(outcome, session, StoredSession(draft))):
            replace_session(session.path, draft)
            return replace(drifted, ok=True, reason="", updated=True, child_exit=outcome.child_exit, output="")
    except (RewindError, OSError) as error:
        obstacle = str(error)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return replace(drifted, reason=f"{drifted.reason} Not updated: {obstacle}", output=output)


def _record_again(
    session: StoredSession, draft: Path, check: Check, redact: Sequence[str], say: Say
) -> tuple[Outcome, str]:
    """Also gives the end of the program's stderr, redacted."""
    meta = session.meta
    if meta.origin == "promoted":
        raise RewindError("a promoted case is the winner of a search.", "Search and promote again, or delete it.")
    if address(session) != str(session.path) or meta.origin != "record":
        raise RewindError("only a recording in a store can be made again.")
    program = program_for(session, check.command, trust=check.replay.trust)
    replay, source = plan_source(session, program, say, trust=True)
    source.check_patterns(redact, "Pass them again with --redact.")
    program.environ = environment.applied(program.environ, replay.restored)
    patterns = list(dict.fromkeys([*source.patterns, *redact]))
    options = RecordOptions(tags=meta.tags, env=list(meta.env), redact=patterns, intercept=meta.intercept)
    options.entropy = meta.entropy is not None
    routes = live_routes(source, check.replay.upstreams)
    plan = replace(plan_record(Store(draft.parent), program, options, say, path=draft), routes=routes)
    budget = Budget(calls=check.max_calls or usual_max_calls(source.events))
    plan.policy.allowance = allowance = Allowance(budget, plan.registry)
    outcome, stderr = run_quietly(plan, check.time_limit, source.blob(meta.stdin))
    if allowance.refusal:
        raise RewindError(f"the live run was {allowance.refusal}.")
    assert plan.recorder
    return outcome, Redactor(plan.recorder.redactor.rules).text(stderr.rstrip())


def _fault(outcome: Outcome, old: StoredSession, new: StoredSession) -> str:
    if outcome.timed_out:
        return "the live run timed out."
    if hosts := ", ".join(outcome.bypassed):
        return f"calls to {hosts} went round the gateway. To capture them: record --force {outcome.intercept_flags}"
    if outcome.child_exit not in (0, old.meta.exit_status):
        return f"the live run exited with {outcome.child_exit}."
    if not outcome.counts:
        return "the live run made no call."
    # A program may swallow the error of a missing key, and that is no recording to keep.
    if _ends_in_an_error(new) and not _ends_in_an_error(old):
        return "the live run's last model call failed."
    return outcome.failure


def _ends_in_an_error(session: StoredSession) -> bool:
    responses = [event.response for event in session.events() if isinstance(event, ModelCall)]
    return any(response is None or response.status >= 400 for response in responses[-1:])
