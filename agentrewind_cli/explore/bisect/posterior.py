"""Which call cost a run its goal, as probabilities. Calls are counted from 0, and nothing here runs one.

A fork at the culprit or before it reaches the goal at one unknown rate, and a later fork at a far lower one.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

_NO_CULPRIT = 0.25
"""The prior that no fork can reach the goal."""
_PASS_RATES = {0.1: 4, 0.2: 4, 0.3: 2, 0.45: 2, 0.6: 1, 0.8: 1, 0.98: 2}
"""With their prior weights. Low rates get most, since to overrate the model is to take bad luck for proof."""
_RECOVERIES = {0: 5, 0.08: 2, 0.22: 3}
"""How often a fork after the culprit reaches the goal all the same, as a share of the pass rate."""
_MODELS = [
    (rate, rate * share, math.log(weight * other / sum(_PASS_RATES.values()) / sum(_RECOVERIES.values())))
    for rate, weight in _PASS_RATES.items()
    for share, other in _RECOVERIES.items()
]


class Outcomes(Struct):
    """Of the forks at one call."""

    passes: int = 0
    misses: int = 0
    stopped: int = 0
    """Cut short by us."""

    def log_likelihood(self, rate: float) -> float:
        """Often the very forks that would pass are stopped, as they call a new tool, and only misses are left.

        So each outcome is taken to be as likely as it would be if all the stopped forks had had the other.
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
        """That the culprit is this call or a later one, so that a fork here can reach the goal."""

    @property
    def confidence(self) -> float:
        """In the likeliest answer."""
        return max(self.of_none, *self.of_call)


def _by_culprit(outcomes: Sequence[Outcomes], rate: float, recovery: float, prior: float) -> list[float]:
    up_to = accumulate(each.log_likelihood(rate) for each in outcomes)
    after = list(accumulate((each.log_likelihood(recovery) for each in outcomes[:0:-1]), initial=prior))
    return [early + late for early, late in zip(up_to, reversed(after), strict=True)]
