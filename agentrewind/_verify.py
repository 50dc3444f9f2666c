"""Recordings as regression tests."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor

from agentrewind._agents import Agent, split_agent
from agentrewind._arguments import Location, listed
from agentrewind_cli.config.file import Isolation
from agentrewind_cli.explore.verify.check import Verification, VerifyJob
from agentrewind_cli.explore.verify.selection import select
from agentrewind_cli.explore.verify.suite import run_suite
from agentrewind_cli.run.planning import ReplayOptions
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.questions import confirm_rerun
from agentrewind_cli.views.terminal import say


def verify(
    sessions: Location | Sequence[Location] = (),
    agent: Agent = None,
    *,
    tags: Sequence[str] = (),
    jobs: int | None = None,
    timeout: float = 600,
    stdout: bool | None = None,
    allow_hosts: Sequence[str] = (),
    isolation: Isolation | None = None,
    trust: bool = False,
    yes: bool = False,
    executor: Executor | None = None,
    store: Location | None = None,
) -> Verification:
    """Validates and replays each session. A failure is reported in the result, and is not raised."""
    caller, command = split_agent(agent)
    selectors = [sessions] if isinstance(sessions, str | os.PathLike) else sessions
    names = [os.fspath(each) for each in selectors]
    chosen = select(names, finder(store, say), listed(tags), has_command=agent is not None)
    options = ReplayOptions(allow_hosts=listed(allow_hosts), trust=trust, isolation=isolation)
    if caller is None:
        confirm_rerun(chosen.sessions, command, options, yes=yes, is_remote=executor is not None)
    job = VerifyJob(replay=options, command=command, time_limit=timeout, compares_stdout=stdout, agent=caller)
    return chosen.verification(run_suite(chosen, job, jobs, say, cluster=executor))
