"""Runs a plan apart from the user's terminal."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

from agentrewind_cli.gateway.child import Streams, stopping_children
from agentrewind_cli.gateway.launch import ActiveRun
from agentrewind_cli.gateway.outcome import Outcome
from agentrewind_cli.gateway.plan import Plan

_TAIL_SIZE = 4000


def run_quietly(
    plan: Plan,
    time_limit: float,
    stdin: bytes | None = None,
    *,
    keep_stdout: bool = True,
    terminal: tuple[int, int] | None = None,
) -> tuple[Outcome, str]:
    """Also gives the last whole lines of the program's stderr. Ctrl-C kills the program, and is raised."""
    streams = Streams(stdin=None, stdout=None, given_stdin=stdin, keep_stdout=keep_stdout, terminal=terminal)
    if threading.current_thread() is not threading.main_thread():
        return _run(plan, time_limit, streams)
    # In this thread the signal would only be passed on, and a program that ends well on it would look finished.
    with ThreadPoolExecutor(1) as thread, stopping_children():
        return thread.submit(_run, plan, time_limit, streams).result()


def _run(plan: Plan, time_limit: float, streams: Streams) -> tuple[Outcome, str]:
    with tempfile.TemporaryFile() as log:
        streams.stderr = log.fileno()
        outcome = ActiveRun(plan, unattended=True).run_program(streams, time_limit)
        start = log.seek(max(0, log.seek(0, 2) - _TAIL_SIZE))
        tail = log.read(_TAIL_SIZE).decode(errors="replace")
    # Half a line could hold half a secret, which no rule would find.
    return outcome, tail.partition("\n")[2] if start else tail
