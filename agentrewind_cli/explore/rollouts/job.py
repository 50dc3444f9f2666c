"""One fork as a job. It can be pickled and holds no key, so it can run in another process or on another machine."""

import copy
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.allowance import Allowance, Budget
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork.forking import Forking, Runner
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.fork.report import ForkReport
from agentrewind_cli.explore.scorers.goal_commands import CommandsVerdict, GoalCommands
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.installed import installed
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.run.unattended import is_crash, run_quietly
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.bundle import PackedSession, check_project
from agentrewind_cli.store.folder import amend_meta
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.replacing import drafting


class Rollout(Struct, kw_only=True):
    """The caller must already have checked that the command is trusted."""

    parent: Session | PackedSession
    options: ForkOptions
    folder: Path
    child: Path
    time_limit: float
    budget: Budget
    extra: dict[str, Any] = {}
    goal_commands: GoalCommands | None = None

    def packed(self, hosts: Mapping[str, str]) -> "Rollout":
        """Packs the job for a worker that shares no disk. The worker uses its own keys, and `hosts` as upstreams."""
        parent = self.parent
        if not isinstance(parent, StoredSession):
            raise RewindError("Only a stored session can be sent to a worker.", "Run `agentrewind import` on it first.")
        live = replace(self.options.live, upstreams={**hosts, **self.options.live.upstreams})
        options = replace(self.options, live=live, trust=self.options.trust or not parent.meta.foreign)
        return replace(self, parent=PackedSession.of(parent), options=options)


class RolloutResult(Struct, kw_only=True):
    report: ForkReport
    timed_out: bool = False
    refusal: str = ""
    """This names the spending limit that stopped the rollout, if one did."""
    raised: bool = False
    """This is True if the program seems to have crashed, and did not choose its exit status."""
    stdout: str = ""
    stderr: str = ""
    """This holds only the end of stderr. Both streams are redacted."""
    said: list[str] = []
    verdict: CommandsVerdict | None = None
    """The goal commands run only after a rollout that came to its end."""
    child: PackedSession | None = None
    """This is set if the job ran on a worker."""


def run_rollout(job: Rollout, agent: Runner | None = None) -> RolloutResult:
    """`agent` runs in place of the command."""
    if not isinstance(job.parent, PackedSession):
        return _run(job, copy.copy(job.parent), agent)
    check_project(job.folder)
    with job.parent.opened(job.folder) as parent:
        child = parent.path.with_name("children") / job.child.name
        ran = _run(replace(job, child=child), parent, None)
        return replace(ran, child=PackedSession.of(StoredSession(child)) if ran.report.child else None)


def store_remote_child(job: Rollout, ran: RolloutResult) -> RolloutResult:
    """Stores a child that a worker sent back. It is trusted only if its parent is."""
    if ran.child is None:
        return ran
    with drafting(job.child.parent) as draft:
        ran.child.extract(draft, job.folder)
        amend_meta(draft, foreign=isinstance(job.parent, PackedSession) or job.parent.meta.foreign)
        draft.rename(job.child)
    return replace(ran, child=None, report=replace(ran.report, child=str(job.child)))


def _run(job: Rollout, parent: Session, agent: Runner | None) -> RolloutResult:
    said: list[str] = []
    stderr = ""
    allowance = Allowance(job.budget, installed())

    def run(plan: Plan) -> RunOutcome:
        nonlocal stderr
        plan.policy.allowance = allowance
        if agent:
            return agent(plan)
        outcome, stderr = run_quietly(plan, job.time_limit)
        return outcome

    program = None
    if not agent and not job.options.no_run:
        program = program_for(parent, job.options.command, trust=True, folder=job.folder)
    forking = Forking(parent, job.options, said.append, agent, program)
    forked = forking.run(job.child, run, job.extra)
    if hosts := ", ".join(forked.outcome.bypassed):
        said.append(
            f"WARNING: calls to {hosts} bypassed the gateway, so they are not recorded, scored or counted. "
            f"To capture them: record {forked.outcome.intercept_flags}"
        )
    redacted = partial(shown, rules=forking.secret_rules())
    stdout = redacted((forked.outcome.stdout or b"").decode(errors="replace"))
    status = forked.outcome.child_exit or 0
    verdict = None
    is_whole = forked.report.ok and not (forked.outcome.timed_out or allowance.refusal)
    if job.goal_commands and forked.outcome.written and is_whole:
        found = job.goal_commands.run_in(StoredSession(forked.outcome.written))
        verdict = CommandsVerdict(missed=redacted(found.missed), error=redacted(found.error))
        said += found.notes
    return RolloutResult(
        report=forked.report,
        timed_out=forked.outcome.timed_out,
        refusal=allowance.refusal,
        raised=(bool(status) and agent is not None) or is_crash(status, stderr),
        stdout=stdout,
        stderr=redacted(stderr),
        said=redacted(said),
        verdict=verdict,
    )
