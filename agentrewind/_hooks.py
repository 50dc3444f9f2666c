"""Hooks for coding agents, and `resume`. Each result has the keys of the command's JSON, in snake_case."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict

from agentrewind._arguments import Location
from agentrewind._errors import RewindError
from agentrewind._sessions import opened
from agentrewind_cli.run.resumed_agent import run_agent
from agentrewind_cli.views.files import say_missing
from agentrewind_cli.workspace.hooks import installing, status
from agentrewind_cli.workspace.hooks.resuming import Resumed, resume_log


class ResumeResult(Resumed, kw_only=True):
    exit_status: int | None
    """That of the agent, or None if it was not started."""


def install_hooks(agent: str, *, user: bool = False, project: Location = ".") -> installing.HooksChange:
    """Adds the hooks to the agent's settings for the project or, with `user`, for all projects."""
    return installing.install_hooks(agent, Path(project), for_user=user)


def uninstall_hooks(agent: str, *, user: bool = False, project: Location = ".") -> installing.HooksChange:
    """Removes the hooks from the agent's settings. The snapshots stay."""
    return installing.uninstall_hooks(agent, Path(project), for_user=user)


def hooks_status(project: Location = ".") -> status.HooksStatus:
    """Returns where hooks are installed, and which steps of the project's newest logs lack a snapshot."""
    return status.hooks_status(Path(project))


def resume(
    session: Location,
    *,
    step: int,
    dir: Location | None = None,
    run: bool = True,
    args: Sequence[str] = (),
    store: Location | None = None,
) -> ResumeResult:
    """Cuts a coding agent's log before the step, checks out the files of that moment, and runs the agent there."""
    if isinstance(args, str):
        raise RewindError("args is one string.", "Give a list of the agent's arguments.")
    resumed = resume_log(opened(session, store), step, None if dir is None else Path(dir), args, will_run=run)
    say_missing(resumed.notes, resumed.left_out, "The new folder")
    return ResumeResult(**asdict(resumed), exit_status=run_agent(resumed) if run else None)
