"""Detects a fork that failed because of its provider, and not because of the model or the program."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine import outages
from agentrewind_cli.explore.fork.forking import last_model_call
from agentrewind_cli.session.events import Event, HttpCall, ModelCall


class AttemptError(NamedTuple):
    message: str
    is_transient: bool = False


def outage_in(rows: Sequence[Row], recorded: Sequence[Event], exit_status: int | None) -> AttemptError | None:
    """Finds a failed call that spoiled the run. The program may have ignored the error and continued."""
    last = last_model_call(list(rows))
    # A service that was down in the recording too is part of the run.
    down = {_address(event) for event in recorded if type(event) is HttpCall and not 0 < outages.status_of(event) < 400}
    for row, call in _unanswered(rows, gave_up=bool(exit_status)):
        status = outages.status_of(call)
        is_transient = outages.is_transient(call) or status < 400
        if isinstance(call, ModelCall):
            # Any other error is about the request, and how the program deals with it is for the goal to judge.
            counts = is_transient or status in outages.KEY_REFUSED or row is last
        else:
            counts = is_transient and _address(call) not in down
        if counts:
            how = f" with {status}" if status >= 400 else ""
            problem = f"the call at step {call.step} failed{how}: {row.error or 'no response came'}"
            return AttemptError(problem, is_transient)
    return None


def _unanswered(rows: Sequence[Row], *, gave_up: bool) -> Iterator[tuple[Row, HttpCall]]:
    """Yields the live calls that failed, last first, except those that the program retried with success."""
    answered: list[HttpCall] = []
    for row in reversed(rows):
        if not isinstance(call := row.event, HttpCall) or call.provenance != "live":
            continue
        if not (row.error or call.response is None):
            answered.append(call)
        elif (row.error or gave_up) and not any(outages.is_retry(later, call) for later in answered):
            yield row, call


def _address(call: HttpCall) -> tuple[str, str] | None:
    return (call.request.route, call.request.endpoint) if call.request else None
