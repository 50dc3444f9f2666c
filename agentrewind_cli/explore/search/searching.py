"""The loop of a search. Rollouts run in rounds, so that the result does not depend on which of them ends first."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from agentrewind_cli import clock
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.fork_changes import ChangeReach
from agentrewind_cli.engine.reading import read_prompt
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.explore import Count, shared_fields
from agentrewind_cli.explore.fork.forking import Forking, Runner
from agentrewind_cli.explore.fork.report import no_spend, total_spend
from agentrewind_cli.explore.rollouts.trials import Trial, TrialOptions, Trials
from agentrewind_cli.explore.search import manifest as manifests
from agentrewind_cli.explore.search.actions import Action
from agentrewind_cli.explore.search.manifest import Diagnostics, Limits, Metric, Node, SearchManifest, StoppedReason
from agentrewind_cli.explore.search.report import SearchPlan, SearchReport, best_node, ranked_branches
from agentrewind_cli.explore.search.strategies import Branch, Choice, Sample, StrategySettings, Tree, strategy_for
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import ModelCall
from agentrewind_cli.session.meta import iso_time
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store, new_id

SEARCH_KEY = "search"
"""A rollout's `meta.extra` describes its search under this key."""
_MOST_FAILURES_IN_A_ROW = 5


class SearchLimits(Struct, kw_only=True, frozen=True):
    """These options decide when a search ends, how it draws random choices, and how it ranks branches."""

    max_rollouts: Count | None = None
    max_tokens: Count | None = None
    stop_score: float | None = None
    seed: int | None = None
    best_branch_by: Metric = "mean"


class SearchOptions(TrialOptions, kw_only=True):
    actions: Sequence[Action]
    settings: StrategySettings
    limits: SearchLimits


class _Started(Struct):
    number: int
    choice: Choice
    trial: Trial
    next_step: int | None = None
    node: Node | None = None


class Searching:
    """The constructor checks the options and writes nothing. `run` does the work."""

    def __init__(
        self,
        session: Session,
        store: Store,
        options: SearchOptions,
        say: Say,
        agent: Runner | None = None,
        executor: Executor | None = None,
    ) -> None:
        self._store = store
        self._options = options
        models = [action.overrides.model for action in options.actions]
        first = replace(options.fork, model=models[0] if all(models) else None)
        self.forking = Forking(session, first, say, agent)
        for action in options.actions:
            self.forking.check_edits(replace(self.forking.options, **asdict(action.overrides)))
        self.trials = Trials(self.forking, store, options, executor)
        self._scoring = self.trials.scoring
        self._shown = msgspec.convert(self.trials.redacted(msgspec.to_builtins(options.actions)), list[Action])
        self._seed = int.from_bytes(os.urandom(4)) if options.limits.seed is None else options.limits.seed
        self._tree = Tree([action.prior for action in options.actions], options.settings.max_depth)
        self._strategy = strategy_for(self._tree, options.settings, self._seed)
        self.budget = Limits(
            max_rollouts=options.limits.max_rollouts or options.settings.usual_budget(len(options.actions)),
            max_depth=options.settings.max_depth,
            max_tokens=options.limits.max_tokens,
            stop_score=options.limits.stop_score,
        )
        self._id = new_id()
        self._created_at = iso_time(clock.now() * 1000)
        self._path = store.path / manifests.SEARCHES / f"{self._id}.json"
        self._started: list[_Started] = []
        self._drifts: list[Drift] = []

    def dry_run(self, *, check_provider: bool) -> SearchPlan:
        if check_provider:
            self.trials.check()
        return replace(self._plan(), dry_run=True, provider_checked=check_provider)

    def _plan(self) -> SearchPlan:
        options = self._options
        return SearchPlan(
            **asdict(self.forking.planned()),
            strategy=options.settings.strategy,
            seed=self._seed,
            scoring=self.trials.redacted(self._scoring.description),
            goal_contains=self.trials.redacted(next(iter(options.goals.goal_contains), None)),
            candidates=self._shown,
            budget=self.budget,
            max_calls=self.trials.max_calls,
            best_branch_by=options.limits.best_branch_by,
        )

    def run(self, on_node: Callable[[Node], None] = lambda node: None) -> SearchReport:
        """Ctrl-C ends the search in the same way as a limit does. The manifest is written after each rollout."""
        self.trials.check()
        self._store.prepare()
        self._path.with_suffix("").mkdir(parents=True)
        plan = self._plan()

        def on_end(trial: Trial) -> None:
            started = next(each for each in reversed(self._started) if each.trial is trial)
            started.next_step = _next_decision(trial) if trial.score else None
            started.node = self._node(started)
            trial.rows = []
            self._save(plan, "running")
            on_node(started.node)

        reason: StoppedReason | None = None
        self._save(plan, "running")
        try:
            while (reason := self._limit_reached()) is None and (batch := self._next_round()):
                self.trials.run([started.trial for started in batch], on_end)
                for started in batch:
                    self._learn(started)
        except KeyboardInterrupt:
            reason = "interrupted"
        self.trials.keep_judge_calls(self._path.with_suffix(""), (each.trial.judge_usage for each in self._started))
        is_deep = any(started.choice.branch.depth == self.budget.max_depth for started in self._started)
        manifest = self._save(plan, reason or ("maxDepth" if is_deep else "noActions"))
        verdicts = [each.trial.verdict for each in self._started if each.trial.verdict]
        if verdicts and reason != "interrupted" and all(verdict.error for verdict in verdicts):
            raise RewindError(
                f"{verdicts[0].error.rstrip('.')}.", f"So no rollout of the search {self._id} has a score."
            )
        fields = asdict(replace(plan, ok=manifest.best is not None)) | shared_fields(manifest, SearchReport)
        return SearchReport(
            **fields,
            search_path=str(self._path),
            best=manifest.best,
            drifts=self._drifts,
            blocked=self.trials.blocked,
            workspace=self.trials.workspace,
        )

    def _limit_reached(self) -> StoppedReason | None:
        trials, limits = [started.trial for started in self._started], self.budget
        most_failures = max(_MOST_FAILURES_IN_A_ROW, len(self._shown))
        if self._drifts:
            return "drift"
        scores = (trial.score.value for trial in trials if trial.score and not trial.crash)
        if limits.stop_score is not None and any(score >= limits.stop_score for score in scores):
            return "stopScore"
        if limits.max_tokens is not None and self._charged() >= limits.max_tokens:
            return "maxTokens"
        if len(trials) >= limits.max_rollouts:
            return "maxRollouts"
        if len(trials) >= most_failures and all(trial.error for trial in trials[-most_failures:]):
            return "errors"
        return None if self._affordable() else "maxTokens"

    def _charged(self) -> int:
        return sum(started.trial.charged for started in self._started)

    def _affordable(self) -> int:
        """Returns how many more rollouts the tokens cover, if each costs as much as the most expensive so far."""
        costs = [started.trial.charged for started in self._started]
        if self.budget.max_tokens is None:
            return self.budget.max_rollouts
        return max(0, (self.budget.max_tokens - sum(costs)) // max(costs)) if any(costs) else 1

    def _next_round(self) -> list[_Started]:
        size = min(self._options.pace.concurrency, self.budget.max_rollouts - len(self._started), self._affordable())
        batch: list[_Started] = []
        while len(batch) < size and (choice := self._strategy.choose()):
            self._tree.start(choice.branch)
            number = len(self._started) + 1
            batch.append(_Started(number, choice, self._trial(number, choice.branch)))
            self._started.append(batch[-1])
        if self.budget.max_tokens is not None:
            # Each rollout gets an equal share, so that their speed does not decide which one is stopped.
            for started in batch:
                started.trial.max_tokens = (self.budget.max_tokens - self._charged()) // len(batch)
        return batch

    def _trial(self, number: int, branch: Branch) -> Trial:
        overrides, parent = self._options.actions[branch.sequence[-1]].overrides, self.forking.session
        options = replace(self.forking.options, **asdict(overrides))
        if branch.parent and (origin := branch.parent.origin):
            parent = self._started[origin.number - 1].trial.session or parent
            options = replace(options, step=origin.next_step, site=None, checkpoint=None, index=None)
        sequence = [self._shown[index] for index in branch.sequence]
        facts = {"searchId": self._id, "nodeId": f"n{number}", "actionSequenceKeys": [a.action_key for a in sequence]}
        return Trial(
            parent=parent,
            options=options,
            child=self._path.with_suffix("") / f"{self._id}-n{number}",
            extra={SEARCH_KEY: facts},
            labels={"action": sequence[-1], "action_sequence": sequence, "depth": branch.depth, "rollout": number},
        )

    def _learn(self, started: _Started) -> None:
        trial, branch = started.trial, started.choice.branch
        self._tree.finish(branch, Sample(started.number, trial.score.value if trial.score else None, started.next_step))
        if trial.left_prefix and branch.depth == 1:  # Every other rollout would drift in the same way.
            self._drifts = self._drifts or trial.drifts

    def _node(self, started: _Started) -> Node:
        trial, choice, score = started.trial, started.choice, started.trial.score
        sequence: list[Action] = trial.labels["action_sequence"]
        parent = next((each for each in self._started if each.trial.session is trial.parent), None)
        return Node(
            id=f"n{started.number}",
            parent_id=f"n{parent.number}" if parent else None,
            depth=len(sequence),
            rollout=started.number,
            at_step=(parent.next_step or 0) if parent else self.forking.chosen.event.step,
            action=sequence[-1],
            action_key=sequence[-1].action_key,
            action_sequence=sequence,
            action_sequence_keys=[action.action_key for action in sequence],
            session_id=trial.session.id if trial.session else None,
            session_path=str(trial.child) if trial.session else None,
            score=score.value if score else None,
            reached_goal=bool(score and self._scoring.passes(score)),
            reason=score.reason if score else "",
            score_metadata=score.metadata if score else None,
            tokens_spent=trial.spent,
            judge_usage=trial.judge_usage,
            attempts=trial.attempts,
            child_exit=trial.child_exit,
            diverged_at_step=trial.drifts[0].step if trial.drifts else None,
            error=trial.error,
            prior=sequence[-1].prior,
            selection_reason=choice.reason,
            selection_score=choice.score,
            visits=0,
            value_sum=0,
            mean_score=0,
        )

    def _save(self, plan: SearchPlan, reason: StoppedReason) -> SearchManifest:
        ended = [(started.node, started) for started in self._started if started.node]
        nodes = _with_totals([node for node, _ in ended])
        winners = {node.id for node, each in ended if each.trial.score and self._scoring.may_win(each.trial.score)}
        branches = ranked_branches(nodes, plan.best_branch_by)
        best = best_node(nodes, winners, branches)
        winning = [node.action_sequence_keys for node in nodes if node.id in winners]
        manifest = SearchManifest(
            **shared_fields(plan, SearchManifest),
            schema=manifests.SCHEMA,
            version=manifests.VERSION,
            search_id=self._id,
            created_at=self._created_at,
            parent_session_id=self.forking.session.id,
            parent_session_path=plan.parent,
            rollouts=len(nodes),
            tokens_spent=total_spend(node.tokens_spent for node in nodes),
            judge_usage=total_spend(node.judge_usage or no_spend() for node in nodes),
            stopped_reason=reason,
            best_branch=next((branch for branch in branches if branch.action_keys in winning), None),
            best_node_id=best.id if best else None,
            best_session_id=best.session_id if best else None,
            best_session_path=best.session_path if best else None,
            diagnostics=Diagnostics(strategy=plan.strategy, rollouts=len(nodes), branches=branches),
            nodes=nodes,
        )
        manifests.write_manifest(self._path, manifest)
        return manifest


def _with_totals(nodes: list[Node]) -> list[Node]:
    below: dict[tuple[str, ...], list[float]] = {}
    for node in nodes:
        for depth in range(1, node.depth + 1):
            below.setdefault(tuple(node.action_sequence_keys[:depth]), []).append(node.score or 0)
    totals = ((node, below[tuple(node.action_sequence_keys)]) for node in nodes)
    return [replace(n, visits=len(own), value_sum=sum(own), mean_score=sum(own) / len(own)) for n, own in totals]


def _next_decision(trial: Trial) -> int | None:
    """Finds the first live model call after the forked one. With --only-here, it must be from the same agent."""
    live = [row.event for row in trial.rows if isinstance(row.event, ModelCall) and row.event.provenance == "live"]
    later = [call for call in live if call.began > live[0].ended]
    if trial.options.tool_miss != "live":
        later = [call for call in later if call.parent is None]
    if trial.options.only_here and later:
        asked = {call.began: read_prompt(replace(call, override=None), installed()) for call in live}
        first = asked[live[0].began]
        reach = ChangeReach.of(live[0].site, first) if first else ChangeReach(site=live[0].site)
        later = [call for call in later if (prompt := asked[call.began]) and reach.holds(call.site, prompt)]
    return later[0].step if later else None
