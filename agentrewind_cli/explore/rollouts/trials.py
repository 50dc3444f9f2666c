"""Runs rollouts and scores them, with retries and a rate limit. Search and bisect both use this."""

import random
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed, wait
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from agentrewind_cli import clock
from agentrewind_cli.analysis.cost import Spend, is_paid
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.engine.allowance import Budget, usual_max_calls
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.engine.usage import tokens_of
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore import Amount, Count, Positive, shared_fields
from agentrewind_cli.explore.fork.forking import Forking, public_url
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.fork.report import no_spend
from agentrewind_cli.explore.rollouts.job import Rollout, RolloutResult, run_rollout, store_remote_child
from agentrewind_cli.explore.rollouts.outages import AttemptError, outage_in
from agentrewind_cli.explore.scorers.evidence import Evidence, Score, ScoringFailed
from agentrewind_cli.explore.scorers.goal_commands import CommandsVerdict
from agentrewind_cli.explore.scorers.scoring import GoalOptions, Scoring
from agentrewind_cli.gateway.files import WorkspaceReport
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import stopping_children
from agentrewind_cli.run.interactive import check_unattended
from agentrewind_cli.run.outcome import BlockedAddress
from agentrewind_cli.session.events import HttpCall, ModelCall, Reply, Usage
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store, relative_folder
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.writer import SessionWriter

_LONGEST_DELAY_MS = 2000
_STOP_POLL_S = 0.2


class Pace(Struct, kw_only=True, frozen=True):
    concurrency: Count = 1
    retry_attempts: Count = 1
    """This counts the first attempt too."""
    retry_base_delay_ms: Amount = 100
    rate_limit: Positive | None = None
    """At most this many rollouts start each second."""
    timeout: Positive = 600
    max_calls: Count | None = None
    """One rollout may make at most this many live model calls."""


class TrialOptions(Struct, kw_only=True):
    fork: ForkOptions
    goals: GoalOptions
    pace: Pace


class Trial(Struct, kw_only=True):
    """One rollout, from its plan to its score."""

    parent: Session
    options: ForkOptions
    child: Path
    extra: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    """These fields are added to the evidence, to tell the scorer which rollout this is."""
    whole: bool = False
    """If this is True, the prefix counts towards the goal too."""
    max_tokens: int | None = None
    """This limit covers all attempts together."""

    attempts: int = 0
    spent: Spend = field(default_factory=Spend.unknown)
    """This is the total of all attempts."""
    charged: int = 0
    """These tokens count against the budget. They are estimated if the provider reports none."""
    judge_usage: Spend | None = None
    session: StoredSession | None = None
    rows: list[Row] = []
    stdout: str = ""
    child_exit: int | None = None
    drifts: list[Drift] = []
    verdict: CommandsVerdict | None = None
    score: Score | None = None
    error: str = ""
    stopped: bool = False
    """This is True if a spending limit, the time limit or a tool miss ended the rollout early."""
    crash: str = ""
    """This describes the program's crash, if it crashed."""

    @property
    def left_prefix(self) -> bool:
        """This is True if the program drifted before the step, so that nothing went live."""
        return bool(self.drifts) and self.session is None


class Trials:
    """Runs trials. `forking` is the checked plan of the first one."""

    def __init__(self, forking: Forking, store: Store, options: TrialOptions, executor: Executor | None = None) -> None:
        if forking.runs:
            check_unattended(forking.source, "a rollout")
        self.scoring = Scoring(options.goals, forking, store, options.pace.timeout)
        if forking.agent and (options.pace.concurrency > 1 or executor):
            raise RewindError("A callable shares this process's environment.", "Give a command to run several at once.")
        self._forking = forking
        self._pace = options.pace
        self._executor = executor
        self.redacted = partial(shown, rules=forking.secret_rules())
        self._stopped = self.scoring.stopped
        self._lock = threading.Lock()
        self._next_start = 0.0
        self._said: set[str] = set()
        self.workspace: WorkspaceReport | None = None
        """Where the last rollout ran."""
        self._blocked: Counter[str] = Counter()
        self.max_calls = options.pace.max_calls or usual_max_calls(forking.source.events)

    @property
    def blocked(self) -> list[BlockedAddress]:
        """What the guard refused in all rollouts together."""
        return [BlockedAddress(*each) for each in self._blocked.items()]

    def note_run(self, workspace: WorkspaceReport | None, blocked: Iterable[BlockedAddress]) -> None:
        with self._lock:
            self.workspace = workspace or self.workspace
            self._blocked.update({each.address: each.attempts for each in blocked})

    def check(self) -> None:
        if self._executor is None:  # A worker has keys of its own.
            self._forking.check_provider()
            if self.scoring.commands:
                self.scoring.commands.check_programs()
        if self.scoring.judge_target:
            self.scoring.judge_target.check(needs_key=True)

    def run(self, trials: Sequence[Trial], on_end: Callable[[Trial], None]) -> None:
        """Runs the trials concurrently. `on_end` is called in this thread for each that began, even after Ctrl-C."""
        if self._forking.agent:  # An agent function must run in this thread.
            for trial in trials:
                try:
                    self._run_one(trial)
                finally:
                    on_end(trial)
            return
        unreported = {}
        try:
            with ThreadPoolExecutor(self._pace.concurrency) as threads, stopping_children():
                try:
                    unreported = {threads.submit(self._run_one, trial): trial for trial in trials}
                    for future in as_completed(list(unreported)):
                        future.result()
                        on_end(unreported.pop(future))
                except BaseException:
                    self._stopped.set()
                    raise
        finally:
            for trial in unreported.values():
                if trial.attempts:
                    on_end(trial)

    def keep_judge_calls(self, folder: Path, spends: Iterable[Spend | None]) -> None:
        """Stores the judge's usage as a session beside the rollouts, so that the store's totals include it."""
        if not (paid := [spend for spend in spends if spend and (spend.tokens or spend.unmetered_calls)]):
            return
        path = folder / f"{folder.name}-judge"
        folder.mkdir(parents=True, exist_ok=True)
        cwd = relative_folder(self._forking.source.program.folder, path)
        writer = SessionWriter(path, Meta(origin="fork", title="The judge's calls", cwd=cwd))
        for step, spend in enumerate(paid):
            usage = Usage(**shared_fields(spend, Usage))
            reply = Reply(model=self.redacted(self.scoring.judge_model), usage=usage)
            writer.append(ModelCall(step=step, began=2 * step, ended=2 * step + 1, reply=reply))
        writer.finish()
        writer.close()

    def _run_one(self, trial: Trial) -> None:
        trial.error = "interrupted"
        for delay in self._delays():
            if self._stopped.wait(delay) or self._stopped.wait(self._reserve_start()):
                return
            _set_aside(trial)
            error = self._attempt(trial)
            if self._stopped.is_set():
                return
            has_tokens = trial.max_tokens is None or trial.charged < trial.max_tokens
            if not (error and error.is_transient and has_tokens):
                break
        trial.error = self.redacted(error.message if error else self._score(trial))

    def _delays(self) -> Iterator[float]:
        yield 0
        for retry in range(self._pace.retry_attempts - 1):
            delay_ms = min(_LONGEST_DELAY_MS, self._pace.retry_base_delay_ms * 2 ** min(retry, 30))
            yield delay_ms * random.Random().uniform(0.8, 1.2) / 1000

    def _reserve_start(self) -> float:
        """Reserves the next start that the rate limit allows, and returns the seconds until then."""
        with self._lock:
            now = clock.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + (1 / self._pace.rate_limit if self._pace.rate_limit else 0)
        return start - now

    def _attempt(self, trial: Trial) -> AttemptError | None:
        """Runs the rollout once. Returns the error that prevents a score, if there is one."""
        trial.attempts += 1
        trial.session = trial.verdict = None
        trial.rows, trial.drifts = [], []
        trial.stopped = False
        trial.crash = ""
        try:
            ran = self._execute(trial)
        except (RewindError, OSError) as error:
            return AttemptError(str(error))
        except Exception as error:
            if self._executor is None:
                raise
            return AttemptError(f"the worker failed: {type(error).__name__}: {error}", is_transient=True)
        report = ran.report
        trial.child_exit, trial.drifts, trial.stdout = report.child_exit, report.drifts, ran.stdout
        trial.verdict = ran.verdict
        trial.spent.add(report.tokens_spent or no_spend())
        self._say(ran.said)
        self.note_run(report.workspace, report.blocked)
        if report.child:
            trial.session = StoredSession(trial.child)
            trial.rows = list(timeline(trial.session, installed()))
            calls = (row.event for row in trial.rows if isinstance(row.event, HttpCall))
            trial.charged += sum(tokens_of(call, installed()) for call in calls if call.provenance == "live")
        if ran.timed_out or ran.refusal:
            trial.drifts = []  # The calls that the program had no time to make are not drift.
            trial.stopped = True
            problem = ran.refusal or f"timed out after {self._pace.timeout:g} s"
            return AttemptError(problem, is_transient=not ran.refusal)
        last_line = "".join(f" {line}" for line in ran.stderr.strip().splitlines()[-1:])
        if trial.session is None:
            problem = f"drift before the step: {report.drifts[0].message}" if report.drifts else report.error
            return AttemptError(problem + last_line)
        if outage := outage_in(trial.rows, self._forking.source.events, trial.child_exit):
            return outage
        trial.stopped = bool(trial.drifts)
        # Some programs end every run with a status of their own, such as 1 for "findings".
        is_usual = trial.child_exit == self._forking.session.meta.exit_status and not ran.raised
        if trial.child_exit and not (trial.stopped or is_usual):
            trial.crash = f"crashed with exit status {trial.child_exit}.{last_line}"
        return AttemptError(report.error) if report.error else None

    def _execute(self, trial: Trial) -> RolloutResult:
        job = Rollout(
            parent=trial.parent,
            options=trial.options,
            folder=self._forking.source.program.folder,
            child=trial.child,
            time_limit=self._pace.timeout,
            budget=self._budget(trial),
            extra=trial.extra,
            goal_commands=self.scoring.commands,
        )
        if self._executor is None:
            return run_rollout(job, self._forking.agent)
        is_local = isinstance(self._executor, ThreadPoolExecutor)
        future = self._executor.submit(run_rollout, job if is_local else job.packed(self._hosts()))
        while not wait([future], _STOP_POLL_S).done:
            if self._stopped.is_set() and future.cancel():
                raise RewindError("interrupted")
        return store_remote_child(job, future.result())

    def _budget(self, trial: Trial) -> Budget:
        if trial.max_tokens is None:
            return Budget(calls=self.max_calls)
        return Budget(calls=self.max_calls, tokens=trial.max_tokens - trial.charged, usual_tokens=self._usual_tokens)

    @cached_property
    def _usual_tokens(self) -> int:
        calls = [event for event in self._forking.source.events if isinstance(event, ModelCall)]
        return sum(tokens_of(call, installed()) for call in calls) // max(1, len(calls))

    def _hosts(self) -> dict[str, str]:
        """Returns the upstreams that were accepted here. A worker does not trust those in a bundle."""
        accepted = (route for route in self._forking.routes.table.values() if route.name in self._forking.source.routes)
        return {route.name: public_url(route.upstream) for route in accepted if route.upstream}

    def _score(self, trial: Trial) -> str:
        """Sets the trial's score. If it cannot be scored, returns the reason."""
        assert trial.session
        if trial.crash:
            trial.score = Score(value=0, reason=trial.crash, passed=False)
            return ""
        session = trial.session
        evidence = replace(Evidence.of(trial.rows, trial.stdout, trial.spent, whole=trial.whole), **trial.labels)
        evidence.fork = {
            "sessionId": session.id,
            "child": str(session.path),
            "atStep": session.meta.parent and session.meta.parent.step,
            "childExit": trial.child_exit,
            "divergedAtStep": trial.drifts[0].step if trial.drifts else None,
        }
        try:
            # A stopped run counts only if it has already met the goals. A scorer or a command needs the whole run.
            is_cut_short = trial.stopped and self.scoring.needs_whole_run
            score = None if is_cut_short else self.scoring.score(evidence, trial.verdict)
        except ScoringFailed as error:
            trial.judge_usage = error.judge_usage
            return str(error)
        if score is None or (trial.stopped and not score.passed):
            return f"stopped at step {trial.drifts[0].step}: {trial.drifts[0].message}"
        trial.score = replace(score, reason=self.redacted(score.reason), metadata=self.redacted(score.metadata))
        trial.judge_usage = score.judge_usage
        return ""

    def _say(self, messages: Sequence[str]) -> None:
        with self._lock:
            for message in messages:
                if message not in self._said:
                    self._said.add(message)
                    self._forking.source.say(message)


def _set_aside(trial: Trial) -> None:
    """Renames an earlier attempt that cost tokens, so that the store's totals include it. Others are deleted."""
    if any(is_paid(row) and not row.error for row in trial.rows):
        trial.child.rename(trial.child.with_name(f"{trial.child.name}-try{trial.attempts}"))
    shutil.rmtree(trial.child, ignore_errors=True)
