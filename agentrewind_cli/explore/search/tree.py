"""The sequences of candidates that a search has tried, with their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field


@dataclass
class Sample:
    """One finished rollout."""

    number: int
    score: float | None
    """None if it failed."""
    next_step: int | None = None
    """The decision that follows in its child, if there is one."""


@dataclass(eq=False)
class Branch:
    """One candidate for each decision so far, by their positions. The root has none."""

    sequence: tuple[int, ...] = ()
    parent: "Branch | None" = None
    children: dict[int, "Branch"] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    """Of exactly this sequence. The counts below include longer ones."""
    visits: int = 0
    failures: int = 0
    value_sum: float = 0
    running: int = 0

    @property
    def depth(self) -> int:
        return len(self.sequence)

    @property
    def tries(self) -> int:
        """A rollout counts as soon as it starts, so that those started together spread out."""
        return self.visits + self.running

    @property
    def origin(self) -> Sample | None:
        """The sample whose child the next decision is forked from: the best one that has such a decision."""
        usable = [sample for sample in self.samples if sample.score is not None and sample.next_step is not None]
        return max(usable, key=lambda sample: (sample.score, -sample.number), default=None)

    def child(self, action: int) -> "Branch":
        if action not in self.children:
            self.children[action] = Branch((*self.sequence, action), self)
        return self.children[action]

    def lineage(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent

    def descendants(self) -> Iterator["Branch"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()


class Tree:
    def __init__(self, priors: Sequence[float], max_depth: int) -> None:
        self.priors = priors
        self.max_depth = max_depth
        self.root = Branch()
        self._lowest = 0.0

    def options(self, branch: Branch) -> list[Branch]:
        """The branches that can be run below this one. None until a rollout of it has shown a later decision."""
        if branch.parent and (branch.depth >= self.max_depth or branch.origin is None):
            return []
        return [branch.child(action) for action in range(len(self.priors))]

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
