"""One session's test. It needs nothing but its `Check`, so it can run in a thread or on another machine."""

import time
from collections.abc import Callable
from difflib import unified_diff
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.analysis.health import problems_of
from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.engine.registry import installed
from agentrewind_cli.engine.secret_rules import secret_rules
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.quiet import run_quietly
from agentrewind_cli.explore.rerun import program_for
from agentrewind_cli.explore.verify.results import Result
from agentrewind_cli.gateway.outcome import Outcome
from agentrewind_cli.gateway.plan import Plan, Program, ReplayOptions, plan_replay
from agentrewind_cli.session.bundled import address
from agentrewind_cli.session.reader import StoredSession
from agentrewind_cli.session.store import Store

_DIFF_LINES = 30


class Check(Struct, kw_only=True):
    replay: ReplayOptions
    command: list[str] = []
    time_limit: float
    max_calls: int | None = None
    compares_stdout: bool = False
    agent: Callable[[Plan], Outcome] | None = None
    """Stands for the command, and runs in this process."""


def run_check(session: StoredSession, check: Check, folder: Path | None = None) -> Result:
    """`folder` is where the program runs, if another machine has settled that and whether it may."""
    started = time.monotonic()
    result = Result(id=session.id, path=address(session))
    try:
        if check.agent:
            program = Program(folder=folder or Path.cwd())
        else:
            program = program_for(session, check.command, trust=check.replay.trust, folder=folder)
        result = _examined(session, program, check, result)
    except (RewindError, OSError) as error:
        result.reason = str(error)
    return replace(result, ok=not result.reason, seconds=round(time.monotonic() - started, 3))


def _examined(session: StoredSession, program: Program, check: Check, result: Result) -> Result:
    rules = secret_rules(sessions=[session], folder=program.folder, environ=program.environ, for_run=True)
    if problems := problems_of(session, rules, installed()):
        more = f" (and {len(problems) - 1} more)" * (len(problems) > 1)
        return replace(result, reason=f"invalid: {problems[0]}{more}")
    said: list[str] = []
    plan = plan_replay(session, Store(session.path.parent), program, check.replay, said.append)
    outcome, stderr = (check.agent(plan), "") if check.agent else run_quietly(plan, check.time_limit)
    if outcome.timed_out:  # The calls that it never got to are no drift, and no cause for an update.
        outcome.drifts = [drift for drift in outcome.drifts if drift.kind != "unused"]
    if not (reason := _fault(outcome, session, check)):
        return replace(result, child_exit=outcome.child_exit)
    lines = [stderr.rstrip(), *(f"agentrewind: {message}" for message in said)]
    if plan.source:
        rules = plan.source.secret_rules()
        if check.compares_stdout and outcome.stdout_matches is False:
            lines += _difference(plan.source.blob(session.meta.stdout) or b"", outcome.stdout or b"")
    output = Redactor(rules).text("\n".join(filter(None, lines)))
    return replace(result, reason=reason, child_exit=outcome.child_exit, drifts=outcome.drifts, output=output)


def _fault(outcome: Outcome, session: StoredSession, check: Check) -> str:
    if outcome.timed_out:
        return f"timed out after {check.time_limit:g} s"
    if outcome.drifts:
        first = outcome.drifts[0]
        return f"drift{'' if first.step is None else f' at step {first.step}'}: {first.message}"
    if outcome.failure:
        return outcome.failure
    if (recorded := session.meta.exit_status or 0) != outcome.child_exit:
        return f"exit status {outcome.child_exit}, but {recorded} when recorded"
    if check.compares_stdout and not outcome.stdout_matches:
        return "stdout was not recorded" if outcome.stdout_matches is None else "stdout differs from the recording"
    return ""


def _difference(recorded: bytes, live: bytes) -> list[str]:
    old, new = (data.decode(errors="replace").splitlines() for data in (recorded, live))
    return list(unified_diff(old, new, "recorded stdout", "stdout now", n=1, lineterm=""))[:_DIFF_LINES]
