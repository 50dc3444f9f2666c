"""Runs a replay under the debugger. The console runs in the main thread, and the program is run from another."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn

from msgspec.structs import replace

from agentrewind_cli.commands.debugger.console import Console, CtrlC, ForkCommand, Quit
from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.debug.holding import Holder
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.program.child import Streams, stopping_children
from agentrewind_cli.progress import paused
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.views.debugger import StopView
from agentrewind_cli.views.terminal import say

_A_MONTH_S = 30 * 24 * 3600
"""The program gets this time limit only so that it runs in its own process group, which Ctrl-C does not reach."""
_OUTPUT_DELAY_S = 0.05


def debug(plan: Plan, streams: Streams, breaks: Sequence[str], fork: ForkCommand) -> RunOutcome:
    assert plan.source and isinstance(plan.policy, Strict)
    holder = Holder(plan.policy, plan.say)
    try:
        for target in breaks:
            holder.breakpoints.add(target)
    except RewindError:
        plan.files.close()
        if plan.recorder:
            plan.recorder.discard()
        raise
    view = StopView(plan.registry, partial(shown, rules=plan.source.secret_rules()))
    console = Console(holder, view, fork)
    if console.is_interactive:
        say("Type `help` at a stop. Ctrl-C stops the running program at its next call.")
    else:
        streams = replace(streams, stdin=None)  # Standard input holds debugger commands.
    settings = _terminal_settings()
    with paused(), ThreadPoolExecutor(1) as pool:
        try:
            with stopping_children():
                running = pool.submit(ActiveRun(replace(plan, hold=holder)).run_program, streams, _A_MONTH_S)
                running.add_done_callback(lambda _: holder.stops.put(None))
                try:
                    _attend(holder, console, settings)
                finally:
                    holder.is_ending = True
                    drifts = list(plan.policy.drifts)
                    had_ended = running.done()
        except KeyboardInterrupt:
            _set_terminal(settings)  # A killed program cannot restore the terminal's settings.
            raise
        except Quit:
            _set_terminal(settings)
            if not had_ended:  # The calls that the program had no time to make are not drift.
                return replace(running.result(), stopped=True, child_exit=None, stdout_matches=None, drifts=drifts)
    outcome = running.result()
    if missed := [str(target) for target, count in holder.breakpoints.hits.items() if not count]:
        say(f"The program ended without reaching {', '.join(missed)}.")
    return outcome


def _attend(holder: Holder, console: Console, settings: Any) -> None:
    if console.is_interactive:
        signal.signal(signal.SIGINT, _raise_ctrl_c)
    is_stopping = False
    while True:
        try:
            if (stop := holder.stops.get()) is None:
                return
        except CtrlC:
            if is_stopping or not console.has_input:
                raise KeyboardInterrupt from None
            is_stopping, holder.steps_left = True, 1
            say("Stopping at the program's next call. Ctrl-C again ends it.")
            continue
        is_stopping = False
        try:
            with _borrowing_terminal(settings):
                if console.has_input:
                    time.sleep(_OUTPUT_DELAY_S)  # This lets the program's latest output appear first.
                steps = console.attend(stop)
        except CtrlC:
            holder.stops.put(stop)
        else:
            holder.resume(steps)


def _raise_ctrl_c(number: int, frame: object) -> NoReturn:
    raise CtrlC


@contextlib.contextmanager
def _borrowing_terminal(settings: Any) -> Iterator[None]:
    """Restores normal terminal settings for the console. The program may have made it raw or non-blocking."""
    if sys.platform == "win32" or settings is None:
        yield
        return
    programs, was_blocking = _terminal_settings(), os.get_blocking(0)
    _set_terminal(settings)
    yield
    _set_terminal(programs, blocking=was_blocking)


def _terminal_settings() -> Any:
    if sys.platform == "win32" or not os.isatty(0):
        return None
    import termios

    return termios.tcgetattr(0)


def _set_terminal(settings: Any, *, blocking: bool = True) -> None:
    if sys.platform != "win32" and settings is not None:
        import termios

        with contextlib.suppress(termios.error):  # The terminal has hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, settings)
            os.set_blocking(0, blocking)
