"""Computes, for each call, the probability that it made the run fail. That call is the culprit.

A fork at or before the culprit reaches the goal at one unknown rate. A later fork reaches it at a much lower rate.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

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
