"""Decides where a bisection forks next, and when it stops."""

from collections import Counter
from typing import Literal

from agentrewind_cli.explore.bisect.posterior import Outcomes, Posterior

ProbeResult = Literal["pass", "miss", "stopped", "failed"]
"""`stopped`: agentrewind ended the fork. `failed`: the provider or the scorer failed. Neither is evidence."""

_FORKS_PER_HALVING = 16
_ROUNDS_PER_CONTROL = 5
"""Every fifth round forks before the culprit. That tells a lucky fork from a model that seldom passes."""
_SURELY_BEFORE = 0.97
_STOPS_TO_GIVE_UP = 3
_FAILURES_TO_GIVE_UP = 5


class Probing:
    """A step first gets `repeats` forks. Each round has at least `at_once` forks, until `max_forks` is reached."""

    def __init__(
        self, calls: int, confidence: float, max_forks: int | None = None, repeats: int = 1, at_once: int = 1
    ) -> None:
        self.max_forks = max_forks or max(3, calls.bit_length()) * max(_FORKS_PER_HALVING, 3 * repeats, 3 * at_once)
        self.outcomes = [Outcomes() for _ in range(calls)]
        self._confidence = confidence
        self._repeats = repeats
        self._at_once = at_once
        self._forks: Counter[int] = Counter()
        self._rounds = 0
        self._failures_in_a_row = 0

    @property
    def judged(self) -> int:
        return sum(each.passes + each.misses for each in self.outcomes)

    @property
    def _has_passed(self) -> bool:
        return any(each.passes for each in self.outcomes)

    def see(self, call: int, ending: ProbeResult) -> None:
        outcomes = self.outcomes[call]
        outcomes.passes += ending == "pass"
        outcomes.misses += ending == "miss"
        outcomes.stopped += ending == "stopped"
        self._forks[call] += 1
        self._failures_in_a_row = self._failures_in_a_row + 1 if ending == "failed" else 0

    def next(self) -> tuple[int, int] | None:
        """Returns a call, usually the median one, and the number of forks to run there. None means stop."""
        posterior, left = Posterior(self.outcomes), self.max_forks - self._forks.total()
        # Allow more failures in a row if the provider has answered before.
        if self.is_sure(posterior) or not left or self._failures_in_a_row >= _FAILURES_TO_GIVE_UP + self.judged:
            return None
        calls = list(filter(self._is_informative, range(len(self.outcomes)) if left >= self._repeats else self._forks))
        call = min(calls, key=lambda call: abs(posterior.from_call[call] - 0.5), default=None)
        # If forks at the useful calls are always stopped, the remaining calls may teach us almost nothing.
        if call is None or 0.5 - abs(posterior.from_call[call] - 0.5) < (1 - self._confidence) / 3:
            return None
        self._rounds += 1
        if self._rounds % _ROUNDS_PER_CONTROL == 0:
            call = min(calls, key=lambda call: abs(posterior.from_call[call] - _SURELY_BEFORE))
        return call, min(left, max(self._at_once, self._repeats - self._forks[call]))

    def is_sure(self, posterior: Posterior) -> bool:
        """A verdict needs at least one scored fork. A call is blamed only if some fork has reached the goal."""
        is_shown = self.judged if posterior.of_none == posterior.confidence else self._has_passed
        return bool(is_shown) and posterior.confidence >= self._confidence

    def _is_informative(self, call: int) -> bool:
        outcomes = self.outcomes[call]
        # Until a fork passes, more misses prove nothing, because the stopped forks may be the ones that would pass.
        if outcomes.stopped >= 2 * _STOPS_TO_GIVE_UP and not self._has_passed:
            return False
        return outcomes.stopped < _STOPS_TO_GIVE_UP + outcomes.passes + outcomes.misses
