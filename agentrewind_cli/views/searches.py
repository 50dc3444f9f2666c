"""A search: its plan, its progress and its result."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentrewind_cli.errors import RewindError
from agentrewind_cli.progress import working
from agentrewind_cli.store.journal import read_journal
from agentrewind_cli.views import forks
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import count_of, one_line, print_fields, print_table, say

if TYPE_CHECKING:
    from agentrewind_cli.explore.search.actions import Action
    from agentrewind_cli.explore.search.manifest import BranchStatistics, Node, SearchManifest
    from agentrewind_cli.explore.search.report import SearchPlan

_BRANCHES_SHOWN = 8
STOPS = {
    "running": "it is still running, or was killed",
    "maxRollouts": "it reached the limit on rollouts",
    "maxDepth": "the maximum depth was searched",
    "maxTokens": "the token budget is too small for another rollout",
    "stopScore": "the stop score was reached",
    "noActions": "no later decision was left to vary",
    "interrupted": "it was interrupted",
    "errors": "one rollout after another failed",
    "drift": "the program drifted before the step",
}


def print_plan(plan: "SearchPlan") -> None:
    limits = plan.budget
    rollouts = f"{count_of(limits.max_rollouts, 'rollout')} of {count_of(plan.max_calls, 'live call')} each"
    budget = [rollouts, limits.max_tokens and count_of(limits.max_tokens, "token")]
    print_fields(
        forks.plan_fields(plan)
        | {
            "candidates": ", ".join(action.label for action in plan.candidates),
            "goal": plan.scoring,
            "strategy": f"{plan.strategy}, to depth {limits.max_depth}",
            "at most": ", ".join(part for part in budget if part),
        }
    )
    say(forks.DRY_RUN)


@contextmanager
def progress(total: int) -> Iterator[Callable[["Node"], None]]:
    """On a terminal, show a bar and print only failures. Elsewhere, print a line for each rollout."""
    scores: list[float] = []

    def on_node(node: "Node") -> None:
        scores.extend([] if node.score is None else [node.score])
        work.advance(f"best {max(scores):g}" if scores else "")
        if node.error or not sys.stderr.isatty():
            result = f"failed: {one_line(node.error, 300)}" if node.score is None else f"scored {node.score:g}"
            if node.score is not None and node.child_exit and not node.reached_goal:
                result += f": {one_line(node.reason, 300)}"
            say(f"Rollout {node.rollout} ({one_line(_labels(node.action_sequence), 80)}) {result}")

    with working("Running rollouts", total) as work:
        yield on_node


def next_commands(search_id: str, best: "Node | None", *flags: str) -> list[str]:
    commands = [["search", "report", search_id]]
    if best and best.session_id:
        patch = [["changes", best.session_id]] if _changed_files(best) else []
        commands += [["inspect", best.session_id], *patch, ["search", "promote", best.session_id]]
    return [suggested(*words, *flags) for words in commands]


def print_manifest(manifest: "SearchManifest", *flags: str) -> None:
    """`flags` select the search's store, if it is not the current one."""
    branches = manifest.diagnostics.branches
    rows = list(map(_row, branches[:_BRANCHES_SHOWN]))
    print_table(["branch", "rollouts", "passed", "mean", "best", "lower bound"], rows)
    print()
    best, failed = manifest.best, [node for node in manifest.nodes if node.error]
    ran = count_of(manifest.rollouts, "rollout") + (f", {len(failed)} failed" if failed else "")
    print_fields(
        {
            "search": f"{manifest.search_id}: {manifest.strategy} from step {manifest.at_step} of "
            f"{manifest.parent_session_id}, seed {manifest.seed}",
            "goal": manifest.scoring,
            "ran": f"{ran}{forks.spending(manifest.tokens_spent)}; {STOPS[manifest.stopped_reason]}",
            "judge": forks.spending(manifest.judge_usage).strip(" ()"),
            "not shown": f"{len(branches) - len(rows)} more branches" if len(branches) > len(rows) else "",
            "winner": f"{_labels(best.action_sequence)}, with {best.score:g}" if best else "none",
            "reason": best and one_line(best.reason, 300),
            "session": best and best.session_id,
            "patch": suggested("changes", best.session_id or "", *flags) if best and _changed_files(best) else "",
            "as a fix": suggested("changes", manifest.parent_session_id, best.session_id or "", *flags)
            + "  (for the files as the recording left them)"
            if best and _changed_files(best)
            else "",
            "next": next_commands(manifest.search_id, best, *flags)[-1] if best else "",
        }
    )
    if stopped := sum(node.diverged_at_step is not None and node.session_id is not None for node in manifest.nodes):
        say(f"{count_of(stopped, 'rollout')} stopped at a call that was not recorded. {forks.TOOL_MISS}")


def _changed_files(node: "Node") -> bool:
    with suppress(RewindError, OSError):
        journal = read_journal(Path(node.session_path)) if node.session_path else []
        return any(entry.changes and not entry.inherited for entry in journal)
    return False


def _row(branch: "BranchStatistics") -> list[object]:
    scores = branch.mean_score, branch.max_score, branch.lower_confidence_bound
    return [_labels(branch.action_sequence), branch.visits, branch.pass_count, *(f"{round(n, 3):g}" for n in scores)]


def _labels(actions: Sequence["Action"]) -> str:
    return " > ".join(one_line(action.label, 60) for action in actions)
