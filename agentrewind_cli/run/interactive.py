"""Decides who types in the re-run of a recording at which its user typed: we, the user, or nobody."""

import os
import stat
import sys

from agentrewind_cli.engine.fork import Fork
from agentrewind_cli.engine.turns import Turns, turns_of
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Streams
from agentrewind_cli.run.agents import own_files

_RECORD_AGAIN = "record it with its input in a file or a flag, or with --stdin"


def check_unattended(source: Source, what: str) -> None:
    """Raises if the program needs a user. `what` names the run that has no terminal for it."""
    if not source.program.command:
        return
    if _turns(source) or source.session.meta.typed_before is not None:
        problem = f"You typed at the terminal when {source.session.id} was recorded, and {what} has no terminal."
        raise RewindError(problem, f"Use `fork` or `replay` at a terminal, or {_RECORD_AGAIN}.")


def turns_to_type(plan: Plan, streams: Streams) -> Turns | None:
    """Returns the turns that we type in this run. Raises if neither we nor the user can repeat them."""
    if (source := plan.source) is None:
        return None
    step = plan.policy.step if isinstance(plan.policy, Fork) else None
    if (turns := _turns(source)) is None:
        _check_own_input(plan, source, streams, step)
        return None
    name = source.session.id
    if plan.hold:
        problem = f"{name} is an interactive recording, and the debugger cannot share the terminal with its program."
        raise RewindError(problem, "Leave out --break, or use `fork --step N`.")
    if sys.platform == "win32" or not all(map(_is_terminal, (streams.stdin, streams.stdout))):
        problem = f"{name} is an interactive recording, so it runs again only at a terminal, and not on Windows."
        raise RewindError(
            problem, "Use `replay` or `fork` with no pipe, or record the task without the agent's screen."
        )
    if not source.is_trusted:
        problem = f"{name} came from elsewhere. A re-run would type its prompts, and allow its tools in your name."
        raise RewindError(problem, "Pass --trust to allow that.")
    if turns.has_history and own_files(turns.preset, plan.program).continued is None:
        problem = f"{name} continues a conversation that its command does not name, so a re-run cannot find it."
        raise RewindError(problem, "Record it with the conversation's id in the command, or use `fork --no-run`.")
    last = turns.moves[-1].call.step if turns.moves else None
    if turns.obstacle and (step is None or last is None or step > last):
        when = "Before the first answer" if last is None else f"After step {last}"
        fix = "" if last is None else f"Fork at step {last} or earlier, and go on by hand. "
        problem = f"{when} of {name}, you {turns.obstacle}. A re-run cannot repeat that."
        raise RewindError(problem, f"{fix}`fork --no-run` asks the model again at any step.")
    return turns


def _turns(source: Source) -> Turns | None:
    meta = source.session.meta
    if meta.stdin is not None or (meta.terminal is None and meta.stdout is not None):
        return None
    return next(filter(None, (turns_of(source.events, preset, installed()) for preset in source.recognised)), None)


def _check_own_input(plan: Plan, source: Source, streams: Streams, step: int | None) -> None:
    """We cannot type for any other program, because the recording does not hold what it read."""
    first, name = source.session.meta.typed_before, source.session.id
    if first is None or (step is not None and step < first) or _is_given(streams.stdin) or plan.hold:
        return
    problem = f"You typed at the terminal before step {first} of {name}, and a recording does not keep keystrokes."
    if step is not None or not _is_terminal(streams.stdin):
        raise RewindError(problem, f"Give the same input through a pipe, or {_RECORD_AGAIN}.")
    plan.say(f"{problem} Type the same again.")


def _is_terminal(descriptor: int | None) -> bool:
    return descriptor is not None and os.isatty(descriptor)


def _is_given(stdin: int | None) -> bool:
    """Whether the input is a pipe or a file, and not a terminal or the null device."""
    return stdin is not None and not stat.S_ISCHR(os.fstat(stdin).st_mode)
