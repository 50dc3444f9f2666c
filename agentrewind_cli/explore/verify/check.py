"""The test of one session, and its result. It needs only its `VerifyJob`, so it can run on another machine."""

from collections.abc import Callable, Sequence
from difflib import unified_diff
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli import clock
from agentrewind_cli.analysis.doctor.problems import problems_of
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.files import WorkspaceReport
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Program
from agentrewind_cli.run.outcome import BlockedAddress, RunOutcome
from agentrewind_cli.run.planning import ReplayOptions, plan_replay
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.run.unattended import run_quietly
from agentrewind_cli.session.meta import Adoption, adoptions_of
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.sources import address


class VerifyResult(Struct, kw_only=True, rename="camel"):
    """`reason` is empty for a session that passed. `output` is the end of a failed program's stderr, redacted."""

    id: str
    ok: bool = False
    reason: str = ""
    path: str
    updated: bool = False
    seconds: float = 0
    child_exit: int | None = None
    drifts: list[Drift] = []
    output: str = ""
    forgiven: dict[str, int] = {}
    placeholders: int = 0
    """Counts the secrets that the program got as placeholders, because the vault was missing."""
    stand_in_uuids: int = 0
    stdout_matches: bool | None = None
    blocked: list[BlockedAddress] = []
    workspace: WorkspaceReport | None = None
    adopt: list[Adoption] = []
    """If a promoted case drifted, this lists what the program must send to pass it."""


class Skipped(Struct, kw_only=True):
    id: str
    reason: str
    path: str


class Verification(Struct, kw_only=True):
    ok: bool
    sessions: list[VerifyResult]
    skipped: list[Skipped]


_DIFF_LINES = 30


class VerifyJob(Struct, kw_only=True):
    replay: ReplayOptions
    command: list[str] = []
    time_limit: float
    update: bool = False
    max_calls: int | None = None
    redact: Sequence[str] = ()
    compares_stdout: bool | None = None
    """If this is None, stdout is compared only if it was recorded."""
    agent: Callable[[Plan], RunOutcome] | None = None
    """This runs in place of the command, in this process."""


def run_check(session: StoredSession, job: VerifyJob, folder: Path | None = None) -> VerifyResult:
    """On a worker, `folder` is where the program runs. The machine that sent the job has chosen it."""
    started = clock.monotonic()
    result = VerifyResult(id=session.id, path=address(session))
    try:
        if job.agent:
            program = Program(folder=folder or Path.cwd())
        else:
            program = program_for(session, job.command, trust=job.replay.trust, folder=folder)
        result = _replayed(session, program, job, result)
    except (RewindError, OSError) as error:
        result.reason = str(error)
    return replace(result, ok=not result.reason, seconds=round(clock.monotonic() - started, 3))


def _replayed(session: StoredSession, program: Program, job: VerifyJob, result: VerifyResult) -> VerifyResult:
    rules = secret_rules(sessions=[session], folder=program.folder, environ=program.environ, for_run=True)
    if problems := problems_of(session, rules, installed()):
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        return replace(result, reason=f"invalid: {problems[0]}{more}")
    said: list[str] = []
    plan = plan_replay(session, Store(session.path.parent), program, job.replay, said.append, is_test=True)
    if job.agent:
        outcome, stderr = job.agent(plan), ""
    else:  # Many programs print other text to a terminal than to a pipe.
        outcome, stderr = run_quietly(plan, job.time_limit, terminal=session.meta.terminal)
    if outcome.timed_out:  # The calls that the program had no time to make are not drift.
        outcome.drifts = [drift for drift in outcome.drifts if drift.kind != "unused"]
    result = replace(
        result,
        child_exit=outcome.child_exit,
        forgiven=outcome.forgiven,
        placeholders=outcome.placeholders,
        stand_in_uuids=outcome.stand_in_uuids,
        stdout_matches=outcome.stdout_matches,
        blocked=outcome.blocked_addresses,
        workspace=outcome.workspace,
    )
    if not (reason := _fault(outcome, job)):
        return result
    lines = [stderr.rstrip(), *(f"agentrewind: {message}" for message in said)]
    if plan.source:
        rules = plan.source.secret_rules()
        if job.compares_stdout is not False and outcome.stdout_matches is False:
            lines += _difference(plan.source.blob(session.meta.stdout) or b"", outcome.stdout or b"")
    output = shown("\n".join(filter(None, lines)), rules)
    adopt = adoptions_of(session.meta) if outcome.drifts else []
    return replace(result, reason=reason, drifts=outcome.drifts, output=output, adopt=adopt)


def _fault(outcome: RunOutcome, job: VerifyJob) -> str:
    if outcome.timed_out:
        return f"timed out after {job.time_limit:g} s"
    if fault := outcome.fault(compares_stdout=job.compares_stdout is not False):
        return fault
    return "stdout was not recorded" if job.compares_stdout and outcome.stdout_matches is None else ""


def _difference(recorded: bytes, live: bytes) -> list[str]:
    old, new = (data.decode(errors="replace").splitlines() for data in (recorded, live))
    lines = list(unified_diff(old, new, "recorded stdout", "stdout now", n=1, lineterm=""))[:_DIFF_LINES]
    return lines or ["Only the line ends differ."]
