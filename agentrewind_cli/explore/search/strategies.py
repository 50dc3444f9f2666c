"""The tree of candidates that a search has tried, and the strategies that choose the next rollout from it."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore import Amount, Count


@dataclass
class Sample:
    """One finished rollout."""

    number: int
    score: float | None
    """This is None if the rollout failed."""
    next_step: int | None = None
    """This is the step of the next decision in the rollout, if there is one."""


@dataclass(eq=False)
class Branch:
    """`sequence` has the index of one candidate for each decision so far. It is empty at the root."""

    sequence: tuple[int, ...] = ()
    parent: "Branch | None" = None
    children: list["Branch"] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    """These rollouts tried exactly this sequence. The counts below also include longer sequences."""
    visits: int = 0
    failures: int = 0
    value_sum: float = 0
    running: int = 0

    @property
    def depth(self) -> int:
        return len(self.sequence)

    @property
    def tries(self) -> int:
        """A rollout counts as soon as it starts, so that rollouts that start together choose different branches."""
        return self.visits + self.running

    @property
    def origin(self) -> Sample | None:
        """The next decision is forked from this rollout. It is the best one that has a next decision."""
        usable = [sample for sample in self.samples if sample.score is not None and sample.next_step is not None]
        return max(usable, key=lambda sample: (sample.score, -sample.number), default=None)

    def lineage(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent


class Tree:
    def __init__(self, priors: Sequence[float], max_depth: int) -> None:
        self.priors = priors
        self.max_depth = max_depth
        self.root = Branch()
        self._lowest = 0.0

    def options(self, branch: Branch) -> list[Branch]:
        """Returns the branches below this one. There are none until one of its rollouts has shown a next decision."""
        if branch.parent and (branch.depth >= self.max_depth or branch.origin is None):
            return []
        if not branch.children:
            branch.children = [Branch((*branch.sequence, action), branch) for action in range(len(self.priors))]
        return branch.children

    def mean(self, branch: Branch) -> float:
        """A failed rollout counts as 0, or as the lowest score if there are negative ones."""
        return (branch.value_sum + branch.failures * self._lowest) / branch.visits if branch.visits else 0

    def start(self, branch: Branch) -> None:
        for each in branch.lineage():
            each.running += 1

    def finish(self, branch: Branch, sample: Sample) -> None:
        branch.samples.append(sample)
        self._lowest = min(self._lowest, sample.score or 0)
        for each in branch.lineage():
            each.running -= 1
            each.visits += 1
            each.failures += sample.score is None
            each.value_sum += sample.score or 0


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
        """Returns the rollouts that a beam needs to reach the full depth. Other strategies get at least ten."""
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
    def __init__(self, tree: Tree, settings: StrategySettings, seed: int) -> None:
        self.tree = tree
        self.settings = settings
        self.random = random.Random(seed)

    @abstractmethod
    def choose(self) -> Choice | None:
        """Returns None if the running rollouts must finish first. If none is running, None ends the search."""


class Beam(Strategy):
    """Tries every candidate at each decision, starting from the best few branches of the decision before."""

    def __init__(self, tree: Tree, settings: StrategySettings, seed: int) -> None:
        super().__init__(tree, settings, seed)
        self._level = tree.options(tree.root)

    def choose(self) -> Choice | None:
        tree = self.tree
        if all(branch.tries for branch in self._level) and not tree.root.running:
            ranked = sorted(filter(tree.options, self._level), key=lambda branch: -tree.mean(branch))
            self._level = [option for kept in ranked[: self.settings.beam_width] for option in tree.options(kept)]
        return next((Choice(branch) for branch in self._level if not branch.tries), None)


class MonteCarlo(Strategy):
    """Picks a random depth. At each level it picks one of the least tried candidates, so that none is skipped."""

    def choose(self) -> Choice | None:
        branch = self.tree.root
        for _ in range(self.random.randint(1, self.tree.max_depth)):
            if not (options := self.tree.options(branch)):
                break
            fewest = min(option.tries for option in options)
            branch = self.random.choice([option for option in options if option.tries == fewest])
        return Choice(branch, "random")


class Mcts(Strategy):
    """Follows the highest upper confidence bound down to an untried candidate or a leaf. At depth 1 it is UCB1."""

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
        exploration = math.sqrt(math.log(max(2, parent.tries)) / branch.tries)
        return self.tree.mean(branch) + self.settings.exploration_weight * exploration


class AlphaZero(Mcts):
    """Works like MCTS, but the candidates' priors guide it."""

    reason = "puct"

    def first(self, untried: list[Branch]) -> Branch:
        return max(untried, key=self._prior)

    def bound(self, branch: Branch, parent: Branch) -> float:
        exploration = self._prior(branch) * math.sqrt(max(1, parent.tries)) / (1 + branch.tries)
        return self.tree.mean(branch) + self.settings.puct_exploration * exploration

    def _prior(self, branch: Branch) -> float:
        return self.tree.priors[branch.sequence[-1]]


STRATEGIES: dict[str, type[Strategy]] = {
    "beam": Beam,
    "monte-carlo": MonteCarlo,
    "ucb": Mcts,
    "mcts": Mcts,
    "alpha-zero": AlphaZero,
}


def strategy_for(tree: Tree, settings: StrategySettings, seed: int) -> Strategy:
    if settings.strategy == "ucb" and settings.max_depth > 1:
        raise RewindError("ucb compares candidates at one decision.", "Use --strategy mcts to go deeper.")
    return STRATEGIES[settings.strategy](tree, settings, seed)
