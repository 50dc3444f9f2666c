"""The limits on what one run may spend. The policy checks them before each live call."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.engine.usage import request_tokens, tokens_of, uses_model
from agentrewind_cli.session.events import Event, HttpCall

_MOST_REFUSALS = 3


class Budget(Struct, kw_only=True, frozen=True):
    calls: int
    tokens: int | None = None
    usual_tokens: int = 0
    """What a call is expected to cost while its answer is still to come."""


def usual_max_calls(recorded: Iterable[Event]) -> int:
    """The default limit of live calls. It leaves room for a longer run, even if the recording is very short."""
    return 3 * sum(map(uses_model, recorded)) + 10


class Allowance:
    def __init__(self, budget: Budget, registry: Registry) -> None:
        self.refusal = ""
        """Says which limit stopped the run, if one did. After that, nothing goes live."""
        self.end_program: Callable[[], None] = lambda: None
        """Ends a program that ignores the refusals, and would otherwise keep asking until its time limit."""
        self._budget = budget
        self._registry = registry
        self._calls = self._tokens = self._refusals = 0
        self._highest_cost = budget.usual_tokens
        self._under_way: list[HttpCall] = []

    def grants(self, ask: Event) -> bool:
        """Whether the call may go live. The gateway later adds the response to `ask`, which gives its cost."""
        self._count_ended()
        if not self.refusal:
            if not (isinstance(ask, HttpCall) and uses_model(ask)):
                return True
            self.refusal = self._limit_reached()
            if not self.refusal:
                self._calls += 1
                self._under_way.append(ask)
                return True
        self._refusals += 1
        if self._refusals > _MOST_REFUSALS and not self._under_way:
            self.end_program()
        return False

    def _count_ended(self) -> None:
        ended = [call for call in self._under_way if call.ended >= 0]
        self._under_way = [call for call in self._under_way if call.ended < 0]
        if self._budget.tokens is not None:
            costs = [tokens_of(call, self._registry) for call in ended]
            self._tokens += sum(costs)
            self._highest_cost = max([self._highest_cost, *costs])

    def _limit_reached(self) -> str:
        budget = self._budget
        if self._calls >= budget.calls:
            return f"stopped at its limit of live model calls (--max-calls {budget.calls})"
        if budget.tokens is not None:
            expected = sum(max(self._highest_cost, request_tokens(call)) for call in self._under_way)
            if self._tokens + expected >= budget.tokens:
                return "stopped at the limit of tokens (--max-tokens)"
        return ""
