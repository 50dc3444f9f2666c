"""Finds the last model call from which going live still reaches the goal: the one whose recorded answer lost it."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.fork import Point
from agentrewind_cli.engine.registry import installed
from agentrewind_cli.errors import EXIT_DRIFT, RewindError
from agentrewind_cli.explore.bounds import Count
from agentrewind_cli.explore.fork.forking import Forking, Runner
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.fork.report import no_spend, total_spend
from agentrewind_cli.explore.quiet import run_quietly
from agentrewind_cli.explore.scorers.evidence import Evidence
from agentrewind_cli.explore.scorers.score import Score, ScoringFailed
from agentrewind_cli.explore.scorers.scoring import GoalOptions, Scoring
from agentrewind_cli.explore.search.manifest import SEARCHES
from agentrewind_cli.explore.trials import Pace, Trial, Trials
from agentrewind_cli.gateway.plan import Program, ReplayOptions, Say, plan_replay
from agentrewind_cli.session.bundled import address
from agentrewind_cli.session.events import ModelCall, Record
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.store import Store, new_id


class BisectOptions(Struct, kw_only=True):
    fork: ForkOptions
    goals: GoalOptions
    pace: Pace = field(default_factory=Pace)
    repeats: Count = 1


class Probe(Record, kw_only=True):
    step: int
    reached_goal: bool
    """In most of its runs."""
    passes: int
    runs: int
    diverged: int
    """Runs that stopped at a wrapped tool call that the recording lacks."""
    sessions: list[str]


class Bisection(Record, kw_only=True):
    ok: bool
    verdict: Literal["step", "not-reproduced", "always-fails"]
    step: int | None
    site: str = ""
    parent: str
    scoring: str
    probes: int
    """How many steps were tried."""
    rollouts: int
    noisy: bool
    """Whether the runs of any one step disagreed."""
    history: list[Probe]
    tokens_spent: Spend
    judge_usage: Spend
    next_commands: list[str] = []


class Drifted(RewindError):
    """The program does not follow the recording, so no fork of it would mean anything."""

    exit_code = EXIT_DRIFT

    def __init__(self, session: Session, drifts: list[Drift]) -> None:
        super().__init__(f"The program no longer follows {session.id}: {drifts[0].message}", "Record it again.")
        self.drifts = drifts


class Bisecting:
    """Making one checks the options and writes nothing."""

    def __init__(self, session: Session, store: Store, options: BisectOptions, say: Say, agent: Runner | None = None):
        events = list(session.events())
        calls = [event for event in events if isinstance(event, ModelCall)]
        self._calls = [call for call in calls if call.parent is None or not Point(call).enclosing(events)]
        if options.fork.tool_miss == "live":
            self._calls = calls
        if not self._calls:
            fix = "Those inside wrapped tools need --tool-miss live." if calls else "Choose another session."
            raise RewindError(f"{session.id} has no model call to go live from.", fix)
        first = replace(options.fork, step=self._calls[0].step)
        self.forking = Forking(session, first, say, Program() if agent else None)
        if not self.forking.runs:
            raise RewindError(f"{session.id} stores no command to run again.", "Give yours after `--`.")
        self._store = store
        self._options = options
        self._agent = agent
        self._scoring = Scoring(options.goals, self.forking, store, options.pace.timeout)
        self._trials = Trials(self.forking, self._scoring, options.pace, agent)
        self._id = new_id()
        self._done: list[Trial] = []

    def run(self, on_probe: Callable[[Probe], None] = lambda probe: None) -> Bisection:
        self._trials.check()
        recorded = self._score_recording()
        history: list[Probe] = []
        # Going live at `good` reaches the goal and at `bad` does not. The recording itself is the first `bad`.
        good, bad = -1, len(self._calls)
        while bad - good > 1 and not self._scoring.passes(recorded):
            middle = (good + bad) // 2
            history.append(probe := self._probe(self._calls[middle].step))
            on_probe(probe)
            good, bad = (middle, bad) if probe.reached_goal else (good, middle)
        culprit = self._calls[good] if good >= 0 else None
        judged = [recorded.judge_usage, *(trial.judge_usage for trial in self._done)]
        return Bisection(
            ok=culprit is not None,
            verdict="step" if culprit else "always-fails" if history else "not-reproduced",
            step=culprit.step if culprit else None,
            site=culprit.site if culprit else "",
            parent=address(self.forking.session),
            scoring=self._trials.redacted(self._scoring.description),
            probes=len(history),
            rollouts=len(self._done),
            noisy=any(0 < probe.passes < probe.runs for probe in history),
            history=history,
            tokens_spent=total_spend(trial.spent for trial in self._done),
            judge_usage=total_spend(filter(None, judged)),
        )

    def _score_recording(self) -> Score:
        """By a replay, which is free, finds drift early, and shows the scorer what the program does today."""
        forking, session = self.forking, self.forking.session
        options = ReplayOptions(trust=forking.options.trust)
        plan = plan_replay(session, self._store, forking.plan.program, options, lambda message: None)
        outcome = self._agent(plan) if self._agent else run_quietly(plan, self._options.pace.timeout)[0]
        if outcome.drifts and (session.meta.finished or outcome.drifts[0].kind not in ("extra", "overrun")):
            raise Drifted(session, outcome.drifts)
        output = self._trials.redacted((outcome.stdout or b"").decode(errors="replace"))
        evidence = Evidence.of(list(timeline(session, installed())), output, no_spend(), whole=True)
        evidence.fork = {"sessionId": session.id, "child": str(session.path), "childExit": outcome.child_exit}
        evidence.fork |= {"atStep": None, "divergedAtStep": None}
        try:
            return self._scoring.score(evidence)
        except ScoringFailed as error:
            raise RewindError(self._trials.redacted(str(error)), "Fix the scorer; no fork has run.") from None

    def _probe(self, step: int) -> Probe:
        """Stops as soon as the remaining runs could not change the majority."""
        repeats, runs, passes = self._options.repeats, list[Trial](), 0
        needed = repeats // 2 + 1
        while count := min(needed - passes, repeats - needed + 1 - (len(runs) - passes)):
            batch = [self._trial(step, len(runs) + number + 1) for number in range(count)]
            self._store.prepare()
            self._trials.run(batch, self._done.append)
            for trial in batch:
                if trial.left_prefix:
                    raise Drifted(self.forking.session, trial.drifts)
                if trial.score is None:  # A fork that failed says nothing about the step.
                    problem = f"The fork at step {step} has no verdict: {trial.error.rstrip('.')}."
                    raise RewindError(problem, "If that may pass, raise --retry-attempts.")
                passes += self._scoring.passes(trial.score)
                trial.rows = []
            runs += batch
        return Probe(
            step=step,
            reached_goal=passes >= needed,
            passes=passes,
            runs=len(runs),
            diverged=sum(bool(trial.drifts) for trial in runs),
            sessions=[str(trial.child) for trial in runs],
        )

    def _trial(self, step: int, number: int) -> Trial:
        child = self._store.path / SEARCHES / self._id / f"{self._id}-s{step}-{number}"
        options = replace(self.forking.options, step=step)
        return Trial(parent=self.forking.session, options=options, child=child, whole=True)
