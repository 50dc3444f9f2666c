"""Runs a Python function in place of a session's command."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from agentrewind._errors import RewindError
from agentrewind._runs import Run
from agentrewind_cli.explore.fork.live import awaited
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.session import jsonio

Agent = Callable[[], Any] | Sequence[str] | None
"""A function of no arguments, plain or async; a command as a list; or None for the stored command."""


class Caller:
    """Calls the function once for each plan. Its result counts as the output, and an exception as exit 1."""

    def __init__(self, function: Callable[[], Any], *, says_errors: bool) -> None:
        self._function = function
        self._says_errors = says_errors
        self.value: Any = None
        self.error: Exception | None = None

    def __call__(self, plan: Plan) -> RunOutcome:
        self.value = self.error = None
        with _Block(lambda: plan) as block:
            try:
                value = self._function()
                self.value = awaited(value) if inspect.iscoroutine(value) else value
            except Exception as error:
                self.error = error
        outcome = block.outcome
        outcome.child_exit, outcome.stdout = int(self.error is not None), _as_output(self.value)
        if self.error and self._says_errors and not (outcome.drifts and isinstance(self.error, RewindError)):
            plan.say(f"The agent raised {type(self.error).__name__}: {self.error}")
        return outcome


class _Block(Run):
    """A run that keeps its outcome for the caller, and raises no error for drift."""

    outcome: RunOutcome

    def _conclude(self, outcome: RunOutcome, error: BaseException | None) -> None:
        self.outcome = outcome


def split_agent(agent: Agent, *, says_errors: bool = True) -> tuple[Caller | None, list[str]]:
    if callable(agent):
        return Caller(agent, says_errors=says_errors), []
    if isinstance(agent, str):
        raise RewindError("A command is a list of words.", 'Write it like ["python", "agent.py"].')
    return None, list(map(str, agent or ()))


def _as_output(value: Any) -> bytes:
    if value is None:
        return b""
    if isinstance(value, str):
        return value.encode(errors="replace")
    try:
        return jsonio.dumps(value)
    except (TypeError, ValueError):
        return str(value).encode(errors="replace")
