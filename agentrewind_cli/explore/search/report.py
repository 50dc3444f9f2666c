"""The JSON output of `search`."""

import msgspec
from msgspec.structs import asdict

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.explore.fork.report import Planned
from agentrewind_cli.explore.search.actions import Action
from agentrewind_cli.explore.search.manifest import (
    BranchStatistics,
    Diagnostics,
    Limits,
    Metric,
    Node,
    SearchManifest,
    StoppedReason,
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
    next_commands: list[str] = []

    @staticmethod
    def of(plan: SearchPlan, manifest: SearchManifest, path: str, drifts: list[Drift]) -> "SearchReport":
        names = {field.name for field in msgspec.structs.fields(SearchReport)}
        shared = {name: value for name, value in asdict(manifest).items() if name in names}
        shared["ok"] = manifest.best is not None
        return SearchReport(**asdict(plan) | shared, search_path=path, best=manifest.best, drifts=drifts)
