"""One fork as a job: it can be pickled, holds no key, and runs in a thread, a process or on another machine."""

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
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.installed import installed
from agentrewind_cli.program.command import Program
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.run.unattended import is_crash, run_quietly
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import amend_meta
from agentrewind_cli.store.packed import PackedSession, check_project
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.replacing import drafting


class Rollout(Struct, kw_only=True):
    """Whoever makes one has settled that its command may run."""

    parent: Session | PackedSession
    options: ForkOptions
    folder: Path
    child: Path
    time_limit: float
    budget: Budget
    extra: dict[str, Any] = {}

    def packed(self, hosts: Mapping[str, str]) -> "Rollout":
        """For a worker that shares no disk. It uses its own keys, and `hosts` as the user's upstreams."""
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
    """Which limit on spending stopped it."""
    raised: bool = False
    """Whether the program seems to have died, rather than chosen its exit status."""
    stdout: str = ""
    stderr: str = ""
    """Its end. Both are redacted."""
    said: list[str] = []
    child: PackedSession | None = None
    """If the job travelled."""


def run_rollout(job: Rollout, agent: Runner | None = None) -> RolloutResult:
    """`agent` stands for the command."""
    if not isinstance(job.parent, PackedSession):
        return _run(job, copy.copy(job.parent), agent)
    check_project(job.folder)
    with job.parent.opened(job.folder) as parent:
        child = parent.path.with_name("children") / job.child.name
        ran = _run(replace(job, child=child), parent, None)
        return replace(ran, child=PackedSession.of(StoredSession(child)) if ran.report.child else None)


def store_remote_child(job: Rollout, ran: RolloutResult) -> RolloutResult:
    """Put a child that travelled where `job` would have written it. It is as much the user's own as its parent."""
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

    program = Program() if agent else None
    if not agent and not job.options.no_run:
        program = program_for(parent, job.options.command, trust=True, folder=job.folder)
    forking = Forking(parent, job.options, said.append, program)
    forked = forking.run(job.child, run, job.extra)
    if hosts := ", ".join(forked.outcome.bypassed):
        said.append(
            f"WARNING: calls to {hosts} went round the gateway, so they are not recorded, scored or counted. "
            f"To capture them: record {forked.outcome.intercept_flags}"
        )
    redacted = partial(shown, rules=forking.secret_rules())
    stdout = redacted((forked.outcome.stdout or b"").decode(errors="replace"))
    status = forked.outcome.child_exit or 0
    return RolloutResult(
        report=forked.report,
        timed_out=forked.outcome.timed_out,
        refusal=allowance.refusal,
        raised=(bool(status) and agent is not None) or is_crash(status, stderr),
        stdout=stdout,
        stderr=redacted(stderr),
        said=redacted(said),
    )
