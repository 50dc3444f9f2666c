"""Questions that a command asks the user before it goes on."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from agentrewind_cli.errors import RewindError
from agentrewind_cli.progress import paused
from agentrewind_cli.session.model import Session
from agentrewind_cli.views.terminal import one_line, say, some_of

if TYPE_CHECKING:
    from agentrewind_cli.explore.fork.forking import Forking
    from agentrewind_cli.explore.fork.options import ForkOptions
    from agentrewind_cli.run.planning import ReplayOptions


def agrees(question: str) -> bool:
    """Asks on stderr, and reads one line from stdin, which may be a pipe. Only `y` or `yes` agrees."""
    say(f"{question} [y/N]")
    with paused():
        answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        raise RewindError("Nobody answered, so nothing was changed.", "Add --yes to continue without being asked.")
    return answer.strip().lower() in ("y", "yes")


def confirm_fork(forking: "Forking", *, yes: bool, is_remote: bool = False) -> None:
    """Tells the user what a fork, a search or a bisection will change. If it runs a command, that is confirmed too."""
    from agentrewind_cli.views.forks import say_changes

    say_changes(forking)
    if forking.runs and not forking.agent:
        options = forking.options
        confirm_rerun([forking.session], options.command, options, yes=yes, is_remote=is_remote)


def confirm_rerun(
    sessions: Iterable[Session],
    command: Sequence[str],
    options: "ReplayOptions | ForkOptions",
    *,
    yes: bool,
    is_remote: bool = False,
) -> None:
    """Asks once if tools will destroy something again that the isolation does not protect."""
    from agentrewind_cli.run.consent import risks_of

    risks = [
        (session, risks_of(session, command, options.isolation, trust=options.trust, is_remote=is_remote))
        for session in sessions
    ]
    if names := list(dict.fromkeys(name for _, tools in risks for name in tools.names)):
        say(f"These tools are not wrapped, so they will run again in the real folder: {some_of(names)}.")
    destructive = [
        f"{one_line(call.command or call.name, 80)} ({session.id}, step {call.step})"
        for session, tools in risks
        for call in tools.destructive
    ]
    if destructive and not yes:
        problem = f"The program will repeat what changed or destroyed something real: {some_of(destructive)}."
        if not (sys.stdin.isatty() and sys.stderr.isatty()):  # Input from a pipe is meant for the program.
            raise RewindError(problem, "Pass --yes to allow that.")
        say(problem)
        if not agrees("Run it again?"):
            raise RewindError("Nothing was run.")
