"""Questions that a command asks the user before it goes on."""

import sys
from collections.abc import Iterable

import click

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.model import Session
from agentrewind_cli.views.terminal import one_line, say

_NAMED = 5


def confirm_rerun(sessions: Iterable[Session], *, yes: bool) -> None:
    """Says which tools will run again, and asks once if any of them destroyed something."""
    from agentrewind_cli.run.rerun import unwrapped_tools

    found = [(session, unwrapped_tools(session)) for session in sessions]
    if names := list(dict.fromkeys(name for _, tools in found for name in tools.names)):
        say(f"These tools are not wrapped, so they will run again: {_some(names)}.")
    destructive = [
        f"{one_line(call.command or call.name, 80)} ({session.id}, step {call.step})"
        for session, tools in found
        for call in tools.destructive
    ]
    if destructive and not yes:
        problem = f"The program will repeat what destroyed or overwrote files: {_some(destructive)}."
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise RewindError(problem, "Pass --yes to allow that.")
        say(problem)
        if not click.confirm("Run it again?", err=True):
            raise RewindError("Nothing was run.")


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
