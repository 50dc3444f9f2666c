"""Which rollout to run next. Ties go to the earlier candidate."""

import math
import random
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.bounds import Amount, Count
from agentrewind_cli.explore.search.tree import Branch, Tree

StrategyName = Literal["beam", "monte-carlo", "ucb", "mcts", "alpha-zero"]
ALIASES = {"montecarlo": "monte-carlo", "alphazero": "alpha-zero", "puct": "alpha-zero"}

_USUAL_ROLLOUTS = 10


class StrategySettings(Struct, kw_only=True, frozen=True):
    strategy: StrategyName = "beam"
    max_depth: Count = 1
    beam_width: Count = 3
    exploration_weight: Amount = math.sqrt(2)
    puct_exploration: Amount = 1.5

    def usual_budget(self, actions: int) -> int:
        """What a beam needs to get to the greatest depth; the other strategies get at least ten."""
        total, frontier = 0, 1
        for _ in range(self.max_depth):
            total += frontier * actions
            frontier = min(self.beam_width, frontier * actions)
        return total if self.strategy == "beam" else max(_USUAL_ROLLOUTS, total)


class Choice(NamedTuple):
    branch: Branch
    reason: str = "unvisited"
    score: float | None = None


class Strategy(ABC):
    def __init__(self, tree: Tree, tuning: StrategySettings, seed: int) -> None:
        self.tree = tree
        self.tuning = tuning
        self.random = random.Random(seed)

    @abstractmethod
    def choose(self) -> Choice | None:
        """None if the running rollouts must finish first, or, with none running, if the search is over."""


class Beam(Strategy):
    """Every candidate at each decision, from the best few of the decision before."""

    def __init__(self, tree: Tree, tuning: StrategySettings, seed: int) -> None:
        super().__init__(tree, tuning, seed)
        self._level = tree.options(tree.root)

    def choose(self) -> Choice | None:
        tree = self.tree
        if all(branch.tries for branch in self._level) and not tree.root.running:
            ranked = sorted(filter(tree.options, self._level), key=lambda branch: -tree.mean(branch))
            self._level = [option for kept in ranked[: self.tuning.beam_width] for option in tree.options(kept)]
        return next((Choice(branch) for branch in self._level if not branch.tries), None)


class MonteCarlo(Strategy):
    """A random depth, and at each level a random one of the least tried candidates, so that none is passed over."""

    def choose(self) -> Choice | None:
        branch = self.tree.root
        for _ in range(self.random.randint(1, self.tree.max_depth)):
            if not (options := self.tree.options(branch)):
                break
            fewest = min(option.tries for option in options)
            branch = self.random.choice([option for option in options if option.tries == fewest])
        return Choice(branch, "random")


class Mcts(Strategy):
    """Goes down by the upper confidence bound until it meets an untried candidate or a leaf. At depth 1 it is UCB1."""

    reason = "ucb"

    def choose(self) -> Choice | None:
        choice = Choice(self.tree.root)
        while options := self.tree.options(choice.branch):
            if untried := [option for option in options if not option.tries]:
                return Choice(self.first(untried))
            bounds = (Choice(each, self.reason, self.bound(each, choice.branch)) for each in options if each.visits)
            if (best := max(bounds, key=lambda each: each.score or 0, default=None)) is None:
                return None
            choice = best
        return choice

    def first(self, untried: list[Branch]) -> Branch:
        return untried[0]

    def bound(self, branch: Branch, parent: Branch) -> float:
        doubt = math.sqrt(math.log(max(2, parent.tries)) / branch.tries)
        return self.tree.mean(branch) + self.tuning.exploration_weight * doubt


class AlphaZero(Mcts):
    """As MCTS, with the candidates' priors guiding it."""

    reason = "puct"

    def first(self, untried: list[Branch]) -> Branch:
        return max(untried, key=self._prior)

    def bound(self, branch: Branch, parent: Branch) -> float:
        doubt = self._prior(branch) * math.sqrt(max(1, parent.tries)) / (1 + branch.tries)
        return self.tree.mean(branch) + self.tuning.puct_exploration * doubt

    def _prior(self, branch: Branch) -> float:
        return self.tree.priors[branch.sequence[-1]]


STRATEGIES: dict[str, type[Strategy]] = {
    "beam": Beam,
    "monte-carlo": MonteCarlo,
    "ucb": Mcts,
    "mcts": Mcts,
    "alpha-zero": AlphaZero,
}


def strategy_for(tree: Tree, tuning: StrategySettings, seed: int) -> Strategy:
    if tuning.strategy == "ucb" and tuning.max_depth > 1:
        raise RewindError("ucb compares candidates at one decision.", "Use --strategy mcts to go deeper.")
    return STRATEGIES[tuning.strategy](tree, tuning, seed)
