"""Estimates which call made a run fail, and decides where a bisection forks next and when it stops."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

from msgspec import Struct

_NO_CULPRIT = 0.25
"""This is the prior probability that no fork can reach the goal."""
_PASS_RATES = {0.1: 4, 0.2: 4, 0.3: 2, 0.45: 2, 0.6: 1, 0.8: 1, 0.98: 2}
"""Maps pass rates to prior weights. Low rates weigh most, so that bad luck is not mistaken for proof."""
_RECOVERIES = {0: 5, 0.08: 2, 0.22: 3}
"""Maps the pass rate after the culprit, as a share of the rate before it, to its prior weight."""
_MODELS = [
    (rate, rate * share, math.log(weight * other / sum(_PASS_RATES.values()) / sum(_RECOVERIES.values())))
    for rate, weight in _PASS_RATES.items()
    for share, other in _RECOVERIES.items()
]


class Outcomes(Struct):
    """Counts how the forks at one call ended."""

    passes: int = 0
    misses: int = 0
    stopped: int = 0
    """agentrewind stopped these forks before they ended."""

    def log_likelihood(self, rate: float) -> float:
        """Stopped forks are often those that would have passed, because they called a new tool.

        So the chance of a pass is computed as if all stopped forks had missed, and the reverse for a miss.
        """
        total, judged = 0.0, self.passes + self.misses
        for count, chance in ((self.passes, rate), (self.misses, 1 - rate)):
            if count:
                total += count * math.log(min(1, chance * (1 + self.stopped / judged))) if chance else -math.inf
        return total


class Posterior:
    def __init__(self, outcomes: Sequence[Outcomes]) -> None:
        """`outcomes` has an entry for every call."""
        prior = math.log((1 - _NO_CULPRIT) / len(outcomes))
        table = [_by_culprit(outcomes, rate, recovery, prior + weight) for rate, recovery, weight in _MODELS]
        none = math.log(_NO_CULPRIT) + sum(each.log_likelihood(0) for each in outcomes)
        top = max(none, *map(max, table))
        weights = [sum(math.exp(value - top) for value in column) for column in zip(*table, strict=True)]
        total = sum(weights) + math.exp(none - top)
        self.of_call = [weight / total for weight in weights]
        self.of_none = math.exp(none - top) / total
        self.from_call = list(accumulate(reversed(self.of_call)))[::-1]
        """For each call, this is the probability that it or a later call is the culprit."""

    @property
    def confidence(self) -> float:
        """This is the probability of the most likely answer."""
        return max(self.of_none, *self.of_call)


def _by_culprit(outcomes: Sequence[Outcomes], rate: float, recovery: float, prior: float) -> list[float]:
    up_to = accumulate(each.log_likelihood(rate) for each in outcomes)
    after = list(accumulate((each.log_likelihood(recovery) for each in outcomes[:0:-1]), initial=prior))
    return [early + late for early, late in zip(up_to, reversed(after), strict=True)]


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
