"""Runs a plan without the user's terminal, as `verify`, `search` and `bisect` do."""

import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TypeVar

from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.program.child import Streams, stopping_children
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.outcome import RunOutcome

_T = TypeVar("_T")
_TAIL_SIZE = 4000
_SIGNALLED = 128
_STACK_TRACE = lazy_pattern(r'(?m)^\s+File ".*", line \d|^\s+(at|from) .*:\d|^goroutine \d| panicked at ')


def run_quietly(
    plan: Plan,
    time_limit: float,
    stdin: bytes | None = None,
    *,
    keep_stdout: bool = True,
    terminal: tuple[int, int] | None = None,
    was_file: bool = False,
) -> tuple[RunOutcome, str]:
    """Returns the outcome and the last lines of stderr. Ctrl-C kills the program and raises KeyboardInterrupt."""
    streams = Streams(
        stdin=None, stdout=None, given_stdin=stdin, keep_stdout=keep_stdout, terminal=terminal, was_file=was_file
    )
    return interruptible(lambda: _run(plan, time_limit, streams))


def interruptible(run: Callable[[], _T]) -> _T:
    """Calls a function that runs a program, so that Ctrl-C kills the program and raises KeyboardInterrupt."""
    if threading.current_thread() is not threading.main_thread():
        return run()
    # The main thread would only pass Ctrl-C on, and a program that then exits with 0 would look finished.
    with ThreadPoolExecutor(1) as thread, stopping_children():
        return thread.submit(run).result()


def is_crash(status: int | None, stderr: str) -> bool:
    """Whether the program seems to have died, rather than chosen its exit status."""
    return bool(status and (status > _SIGNALLED or _STACK_TRACE.search(stderr)))


def _run(plan: Plan, time_limit: float, streams: Streams) -> tuple[RunOutcome, str]:
    with tempfile.TemporaryFile() as log:
        streams.stderr = log.fileno()
        run = ActiveRun(plan, unattended=True)
        return run.run_program(streams, time_limit, lambda status: is_crash(status, tail_of(log))), tail_of(log)


def tail_of(log: IO[bytes]) -> str:
    start = log.seek(max(0, log.seek(0, 2) - _TAIL_SIZE))
    tail = log.read(_TAIL_SIZE).decode(errors="replace")
    # Half a line could hold half a secret, which no rule would find.
    return tail.partition("\n")[2] if start else tail
