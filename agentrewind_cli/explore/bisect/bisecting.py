"""Finds the model call that made a run fail: the last one at which asking the model again reaches the goal."""

import math
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.fork import ForkPoint
from agentrewind_cli.errors import EXIT_DRIFT, RewindError, Say
from agentrewind_cli.explore import Count, Probability
from agentrewind_cli.explore.bisect.posterior import Posterior, ProbeResult, Probing
from agentrewind_cli.explore.fork.forking import Forking, Runner
from agentrewind_cli.explore.fork.report import no_spend, total_spend
from agentrewind_cli.explore.rollouts.trials import Trial, TrialOptions, Trials
from agentrewind_cli.explore.scorers.evidence import Evidence, Score, ScoringFailed
from agentrewind_cli.explore.scorers.goal_commands import CommandsVerdict
from agentrewind_cli.explore.search.manifest import SEARCHES
from agentrewind_cli.gateway.files import WorkspaceReport
from agentrewind_cli.installed import installed
from agentrewind_cli.progress import working
from agentrewind_cli.run.outcome import BlockedAddress
from agentrewind_cli.run.planning import ReplayOptions, plan_replay
from agentrewind_cli.run.unattended import run_quietly
from agentrewind_cli.session.events import JsonStruct, ModelCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store, new_id
from agentrewind_cli.store.sources import address

CONFIDENCE = 0.9
_PRECISION = 10**6


class BisectOptions(TrialOptions, kw_only=True):
    confidence: Probability = CONFIDENCE
    max_forks: Count | None = None
    repeats: Count = 1
    """A step that is probed gets at least this many forks."""


class Probe(JsonStruct, kw_only=True):
    step: int
    reached_goal: bool
    """This is True if any run at this step reached the goal."""
    passes: int
    runs: int
    no_evidence: int
    """Counts the runs that were stopped, or whose provider or scorer failed."""
    crashes: int
    """Counts the runs that missed the goal because the program crashed."""
    diverged: int
    """Counts the runs that stopped at a tool miss."""
    sessions: list[str]


class Suspect(JsonStruct, kw_only=True):
    step: int
    probability: float


class Bisection(JsonStruct, kw_only=True):
    ok: bool
    verdict: Literal["step", "unsure", "not-reproduced", "always-fails"]
    step: int | None
    """This is the most likely step, even if the verdict is `unsure`."""
    site: str = ""
    confidence: float
    """This is the probability of `step`, or of the verdict if there is no step."""
    candidates: list[Suspect]
    """The most likely comes first. The remaining probability is that the run always fails."""
    parent: str
    scoring: str
    probes: int
    """Counts the steps that were tried."""
    rollouts: int
    max_forks: int
    noisy: bool
    """This is True if some step had both runs that passed and runs that missed."""
    history: list[Probe]
    problems: list[str]
    """Lists once each reason why a fork gave no evidence."""
    tokens_spent: Spend
    judge_usage: Spend
    blocked: list[BlockedAddress] = []
    workspace: WorkspaceReport | None = None
    """Where the last fork ran."""
    next_commands: list[str] = []


class Drifted(RewindError):
    """The program does not follow the recording, so its forks cannot be trusted."""

    exit_code = EXIT_DRIFT

    def __init__(self, session: Session, drifts: list[Drift], trials: Trials) -> None:
        super().__init__(f"The program no longer follows {session.id}: {drifts[0].message}", "Record it again.")
        self.drifts, self.workspace, self.blocked = drifts, trials.workspace, trials.blocked


class Bisecting:
    """The constructor checks the options and writes nothing. `run` does the work."""

    def __init__(self, session: Session, store: Store, options: BisectOptions, say: Say, agent: Runner | None = None):
        if options.max_forks and options.max_forks < options.repeats:
            raise RewindError("--max-forks is less than --repeats.", "Raise --max-forks.")
        events = list(session.events())
        calls = [event for event in events if isinstance(event, ModelCall)]
        self._calls = [call for call in calls if call.parent is None or not ForkPoint(call).enclosing(events)]
        if options.fork.tool_miss == "live":
            self._calls = calls
        if not self._calls:
            fix = "Those inside wrapped tools need --tool-miss live." if calls else "Choose another session."
            raise RewindError(f"{session.id} has no model call to go live from.", fix)
        self.forking = Forking(session, replace(options.fork, step=self._calls[0].step), say, agent)
        if not self.forking.runs:
            raise RewindError(f"{session.id} stores no command to run again.", "Give yours after `--`.")
        self._store = store
        self._options = options
        self._trials = Trials(self.forking, store, options)
        self._folder = store.path / SEARCHES / new_id()
        self._done: list[Trial] = []
        self._probing = Probing(
            len(self._calls), options.confidence, options.max_forks, options.repeats, options.pace.concurrency
        )

    def run(self, on_probe: Callable[[Probe], None] = lambda probe: None) -> Bisection:
        """After each round of forks, `on_probe` gets the totals for that step."""
        self._trials.check()
        recorded = self._score_recording()
        try:
            if self._trials.scoring.passes(recorded):
                return self._report(recorded)
            with working("Running forks", self._probing.max_forks) as work:
                while choice := self._probing.next():
                    self._fork(*choice)
                    work.done = len(self._done)
                    on_probe(self._probe(self._calls[choice[0]].step))
        finally:
            self._trials.keep_judge_calls(self._folder, self._judge_usage(recorded))
        if not any(trial.score or trial.stopped for trial in self._done):
            last = self._done[-1]
            problem = f"The fork at step {last.options.step} has no verdict: {last.error.rstrip('.')}."
            raise RewindError(problem, "No other fork has one either. Fix that, or try again later.")
        return self._with_verdict(self._report(recorded))

    def _report(self, recorded: Score) -> Bisection:
        """Builds the report for a recording that meets the goal. `_with_verdict` adds any other verdict."""
        steps = dict.fromkeys(trial.options.step or 0 for trial in self._done)
        history = list(map(self._probe, steps))
        return Bisection(
            ok=False,
            verdict="not-reproduced",
            step=None,
            confidence=1,
            candidates=[],
            parent=address(self.forking.session),
            scoring=self._trials.redacted(self._trials.scoring.description),
            probes=len(history),
            rollouts=len(self._done),
            max_forks=self._probing.max_forks,
            noisy=any(each.passes and each.misses for each in self._probing.outcomes),
            history=history,
            problems=list(dict.fromkeys(trial.error for trial in self._done if trial.error)),
            tokens_spent=total_spend(trial.spent for trial in self._done),
            judge_usage=total_spend(self._judge_usage(recorded)),
            blocked=self._trials.blocked,
            workspace=self._trials.workspace,
        )

    def _judge_usage(self, recorded: Score) -> list[Spend]:
        return list(filter(None, [recorded.judge_usage, *(trial.judge_usage for trial in self._done)]))

    def _with_verdict(self, found: Bisection) -> Bisection:
        posterior = Posterior(self._probing.outcomes)
        ranked = sorted(zip(self._calls, posterior.of_call, strict=True), key=lambda pair: -pair[1])
        found.candidates = [Suspect(step=call.step, probability=_rounded_down(chance)) for call, chance in ranked]
        is_sure = self._probing.is_sure(posterior)
        culprit, chance = ranked[0]
        if is_sure and posterior.of_none > chance:
            return replace(found, verdict="always-fails", confidence=_rounded_down(posterior.of_none))
        found = replace(found, ok=is_sure, verdict="step" if is_sure else "unsure")
        return replace(found, step=culprit.step, site=culprit.site, confidence=_rounded_down(chance))

    def _score_recording(self) -> Score:
        """Scores a replay of the recording. A replay costs nothing, and finds drift before any fork is paid for."""
        forking, session = self.forking, self.forking.session
        options = ReplayOptions(
            trust=forking.options.trust, isolation=forking.options.isolation, allow_hosts=forking.options.allow_hosts
        )
        plan = plan_replay(session, self._store, forking.source.program, options, lambda message: None)
        outcome = forking.agent(plan) if forking.agent else run_quietly(plan, self._options.pace.timeout)[0]
        self._trials.note_run(outcome.workspace, outcome.blocked_addresses)
        if outcome.drifts and (session.meta.finished or outcome.drifts[0].kind not in ("extra", "overrun")):
            raise Drifted(session, outcome.drifts, self._trials)
        output = self._trials.redacted((outcome.stdout or b"").decode(errors="replace"))
        evidence = Evidence.of(list(timeline(session, installed())), output, no_spend(), whole=True)
        evidence.fork = {"sessionId": session.id, "child": str(session.path), "childExit": outcome.child_exit}
        evidence.fork |= {"atStep": None, "divergedAtStep": None}
        try:
            return self._trials.scoring.score(evidence, self._recordings_verdict())
        except ScoringFailed as error:
            raise RewindError(
                self._trials.redacted(str(error)), "Fix the goal or the scorer; no fork has run."
            ) from None

    def _recordings_verdict(self) -> CommandsVerdict | None:
        """The goal commands see the recording's last snapshot."""
        if (commands := self._trials.scoring.commands) is None:
            return None
        if not self.forking.source.is_trusted:
            problem = f"{self.forking.session.id} came from elsewhere, and --goal-command would run its files."
            raise RewindError(problem, "Pass --trust to allow that.")
        with working("Running the goal command"):
            return commands.run_in(self.forking.session)

    def _fork(self, call: int, count: int) -> None:
        step = self._calls[call].step
        earlier = self._probe(step).runs
        options = replace(self.forking.options, step=step)
        children = (self._folder / f"{self._folder.name}-s{step}-{earlier + number + 1}" for number in range(count))
        batch = [Trial(parent=self.forking.session, options=options, child=child, whole=True) for child in children]
        self._store.prepare()
        self._trials.run(batch, self._done.append)
        for trial in batch:
            if trial.left_prefix:
                raise Drifted(self.forking.session, trial.drifts, self._trials)
            self._probing.see(call, self._ending(trial))
            trial.rows = []

    def _ending(self, trial: Trial) -> ProbeResult:
        if trial.score is None:
            return "stopped" if trial.stopped else "failed"
        return "pass" if self._trials.scoring.passes(trial.score) else "miss"

    def _probe(self, step: int) -> Probe:
        runs = [trial for trial in self._done if trial.options.step == step]
        passes = sum(self._ending(trial) == "pass" for trial in runs)
        return Probe(
            step=step,
            reached_goal=passes > 0,
            passes=passes,
            runs=len(runs),
            no_evidence=sum(trial.score is None for trial in runs),
            crashes=sum(bool(trial.crash) for trial in runs),
            diverged=sum(bool(trial.drifts) for trial in runs),
            sessions=[str(trial.child) for trial in runs if trial.session],
        )


def _rounded_down(probability: float) -> float:
    return math.floor(probability * _PRECISION) / _PRECISION
