"""Which branch and which rollout did best, and the JSON output of `search`."""

import math
from collections.abc import Collection, Sequence
from statistics import fmean, pvariance

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.explore.fork.report import Planned
from agentrewind_cli.explore.search.actions import Action
from agentrewind_cli.explore.search.manifest import BranchStatistics, Diagnostics, Limits, Metric, Node, StoppedReason
from agentrewind_cli.gateway.files import WorkspaceReport
from agentrewind_cli.run.outcome import BlockedAddress

METRIC_ALIASES = {"lcb": "lower-confidence-bound", "pass": "pass-rate"}
_Z = 1.96


def ranked_branches(nodes: Sequence[Node], metric: Metric) -> list[BranchStatistics]:
    """Sorts the branches by the metric, then by visits, then by mean score, then by the order of trying."""
    groups: dict[str, list[Node]] = {}
    for node in nodes:
        if node.score is not None:
            groups.setdefault(branch_key(node), []).append(node)
    scores = [node.score for node in nodes if node.score is not None]
    span = max(1, max(scores, default=0) - min(scores, default=0))

    def rank(branch: BranchStatistics) -> tuple[float, int, float]:
        by = {"mean": branch.mean_score, "lower-confidence-bound": branch.lower_confidence_bound}
        return -by.get(metric, branch.pass_rate), -branch.visits, -branch.mean_score

    return sorted((_statistics(group, span) for group in groups.values()), key=rank)


def best_node(nodes: Sequence[Node], winners: Collection[str], branches: Sequence[BranchStatistics]) -> Node | None:
    """Picks the winner with the highest score. `rank` lists what decides a tie, in order."""
    ranks = {branch.key: position for position, branch in enumerate(branches)}

    def rank(node: Node) -> tuple[float, bool, bool, int, int]:
        is_cut = node.diverged_at_step is not None
        return -(node.score or 0), is_cut, bool(node.child_exit), ranks[branch_key(node)], node.rollout

    return min((node for node in nodes if node.id in winners), key=rank, default=None)


def branch_key(node: Node) -> str:
    return " > ".join(node.action_sequence_keys)


def _statistics(nodes: Sequence[Node], span: float) -> BranchStatistics:
    scores = [node.score or 0 for node in nodes]
    count, mean, variance = len(scores), fmean(scores), pvariance(scores)
    # Add one imaginary sample with the widest spread. Otherwise a single lucky rollout would look certain.
    cautious = (count * variance + span**2 / 4) / (count + 1)
    passes = sum(node.reached_goal for node in nodes)
    return BranchStatistics(
        key=branch_key(nodes[0]),
        action_sequence=nodes[0].action_sequence,
        action_keys=nodes[0].action_sequence_keys,
        depth=nodes[0].depth,
        visits=count,
        value_sum=sum(scores),
        mean_score=mean,
        min_score=min(scores),
        max_score=max(scores),
        variance=variance,
        lower_confidence_bound=mean - _Z * math.sqrt(cautious / count),
        pass_count=passes,
        pass_rate=passes / count,
    )


class SearchPlan(Planned, kw_only=True):
    strategy: str
    seed: int
    scoring: str
    goal_contains: str | None = None
    candidates: list[Action]
    budget: Limits
    max_calls: int
    """One rollout may make at most this many live model calls."""
    best_branch_by: Metric


class SearchReport(SearchPlan, kw_only=True):
    """`ok` is true if there is a winner."""

    search_id: str
    search_path: str
    rollouts: int
    tokens_spent: Spend
    judge_usage: Spend
    stopped_reason: StoppedReason
    best: Node | None = None
    best_branch: BranchStatistics | None = None
    nodes: list[Node]
    diagnostics: Diagnostics
    drifts: list[Drift] = []
    blocked: list[BlockedAddress] = []
    workspace: WorkspaceReport | None = None
    """Where the last rollout ran."""
    next_commands: list[str] = []
