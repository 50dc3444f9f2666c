"""Records a drifted session again, live. The old one stays unless the new run succeeds."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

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
    try:
        outcome = _record_again(session, draft, check, redact, say)
        if not (obstacle := _fault(outcome, session, StoredSession(draft))):
            replace_session(session.path, draft)
            return replace(drifted, ok=True, reason="", updated=True, child_exit=outcome.child_exit, output="")
    except (RewindError, OSError) as error:
        obstacle = str(error)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return replace(drifted, reason=f"{drifted.reason} Not updated: {obstacle}")


def _record_again(session: StoredSession, draft: Path, check: Check, redact: Sequence[str], say: Say) -> Outcome:
    meta = session.meta
    if address(session) != str(session.path) or meta.origin != "record":
        raise RewindError("only a recording in a store can be made again.")
    program = program_for(session, check.command, trust=check.replay.trust)
    replay, source = plan_source(session, program, say, trust=True)
    config = replay.config
    patterns = len(config.redaction.patterns) + len(redact)
    if any(int(rule[8:]) > patterns for rule in meta.redaction.by_pattern if rule.startswith("pattern:")):
        raise RewindError("it was recorded with --redact, whose patterns are not stored.", "Pass them again.")
    program.environ = environment.applied(program.environ, replay.restored)
    options = RecordOptions(tags=meta.tags, env=list(meta.env), redact=redact, intercept=meta.intercept)
    options.entropy = meta.entropy is not None
    routes = live_routes(source, program.environ, check.replay.upstreams, config)
    plan = replace(plan_record(Store(draft.parent), program, options, say, path=draft), routes=routes)
    return run_quietly(plan, check.time_limit, source.blob(meta.stdin))[0]


def _fault(outcome: Outcome, old: StoredSession, new: StoredSession) -> str:
    if outcome.timed_out:
        return "the live run timed out."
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
