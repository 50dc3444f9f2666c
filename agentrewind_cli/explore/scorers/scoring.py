"""Combines the user's goals and scorers into one score."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec, Overrides
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork import live
from agentrewind_cli.explore.fork.forking import Forking
from agentrewind_cli.explore.scorers import goals
from agentrewind_cli.explore.scorers.evidence import Evidence, Score, ScoringFailed
from agentrewind_cli.explore.scorers.goal_commands import CommandsVerdict, GoalCommands
from agentrewind_cli.explore.scorers.judge import Grader, Judge, Rubric
from agentrewind_cli.explore.scorers.programs import ScoreFunction, scorer_for
from agentrewind_cli.session.events import Prompt, Request
from agentrewind_cli.store.folder import Store


class GoalOptions(Struct, kw_only=True, frozen=True):
    goal_contains: Sequence[str] = ()
    goal_regex: Sequence[str] = ()
    goal_regex_flags: str = ""
    goal_json: Sequence[str] = ()
    goal_tool: Sequence[str] = ()
    goal_command: Sequence[str] = ()
    scorer: str | ScoreFunction | None = None
    judge: str | None = None
    judge_model: str | None = None
    judge_provider: str | None = None
    pass_score: float | None = None


class Scoring:
    """A run that misses a goal scores 0. Any other scores the mean of the scorer and the judge, or 1 without them."""

    def __init__(self, options: GoalOptions, forking: Forking, store: Store, time_limit: float) -> None:
        self.stopped = threading.Event()
        """Setting this event ends the wait for the judge."""
        self._pass_score = options.pass_score
        self._goals = [
            *map(goals.contains, options.goal_contains),
            *(goals.regex(source, options.goal_regex_flags) for source in options.goal_regex),
            *map(goals.json_value, options.goal_json),
            *map(goals.tool, options.goal_tool),
        ]
        self._scorers: list[Callable[[Evidence], Score]] = []
        self.commands = GoalCommands.of(options.goal_command, forking, time_limit) if options.goal_command else None
        names = [*(goal.text for goal in self._goals), *(f"`{each}` passes" for each in options.goal_command)]
        self._all_goals = ", ".join(names)
        if options.scorer is not None:
            self._scorers.append(scorer_for(options.scorer, time_limit))
            names.append(f"scorer {getattr(options.scorer, '__name__', options.scorer)}")
        self.judge_target: live.Target | None = None
        self.judge_model = ""
        if options.judge is not None:
            self._scorers.append(self._judge(Rubric.of(options.judge), options, forking, store.path / ".cache/judge"))
            names.append("judge")
        if not names:
            fix = "Give --goal-contains, --goal-regex, --goal-json, --goal-tool, --goal-command, --scorer or --judge."
            raise RewindError("There is no goal, so a run cannot be scored.", fix)
        self.description = ", ".join(names)
        self.needs_whole_run = bool(self._scorers or self.commands)

    def score(self, run: Evidence, verdict: CommandsVerdict | None) -> Score:
        """`verdict` is what `commands` said of the run's files."""
        missed = [goal.text for goal in self._goals if not goal.is_met(run)]
        if self.commands:
            assert verdict
            if verdict.error:
                raise ScoringFailed(verdict.error)
            missed += [verdict.missed] if verdict.missed else []
        if missed:
            return Score(value=0, reason=f"missed: {', '.join(missed)}", passed=False)
        if not self._scorers:
            return Score(value=1, reason=self._all_goals, passed=True)
        first, *_ = scores = [scorer(run) for scorer in self._scorers]
        reason = "; ".join(score.reason for score in scores if score.reason)
        return replace(scores[-1], value=fmean(score.value for score in scores), reason=reason, metadata=first.metadata)

    def passes(self, score: Score) -> bool:
        if score.passed is False or self._pass_score is None:
            return score.value >= 1 if score.passed is None else score.passed
        return score.value >= self._pass_score

    def may_win(self, score: Score) -> bool:
        """A winner must pass. If no pass score is set, any score above zero is enough."""
        return self.passes(score) if score.passed is not None or self._pass_score is not None else score.value > 0

    def _judge(self, rubric: Rubric, options: GoalOptions, forking: Forking, cache: Path) -> Judge:
        """By default the judge is the step's own model, at the provider that the rollouts use."""
        request, chosen = forking.request, forking.options.live
        if request is None:
            raise RewindError("No model call follows the step, so there is nothing to judge.", "Choose an earlier one.")
        codec = live.codec_for(request)
        prompt = codec.read_request(request)
        if options.judge_provider:
            chosen = live.LiveOptions(provider=options.judge_provider, upstreams=chosen.upstreams)
        routes = chosen.routes_for(forking.source, request, is_only=True)
        target = self.judge_target = live.Target(chosen, request, routes, forking.source)
        destination = target.destination(brings_key=False)
        model = options.judge_model or (forking.options.model if target.changes_provider else prompt.model)
        if not model or (options.judge_provider and target.changes_provider and not options.judge_model):
            raise RewindError(f"No model of {target.route.name} is chosen as the judge.", "Give --judge-model.")
        if target.changes_provider or type(codec).write_request is Codec.write_request:
            codec = live.codec_of_provider(target.route.provider)
            path = codec.write_request(Prompt(model=model)).path
        else:
            path = _plain_path(request, codec, model)
        self.judge_model = model
        grader = Grader(model=model, codec=codec, path=path, destination=destination, stopped=self.stopped)
        task = "\n\n".join(message.content for message in prompt.messages if message.role == "user")
        return Judge(rubric, task, grader, forking.secret_rules(), cache)


def _plain_path(request: Request, codec: Codec, model: str) -> str:
    """Adapts the recorded path to this model, without streaming. That keeps the host's prefix and version."""
    path = codec.override(request, Overrides(model=model)).path
    plain, streamed = (codec.write_request(Prompt(model=model, stream=stream)).path for stream in (False, True))
    if plain == streamed or not codec.read_request(request).stream:
        return path
    shared = next((at for at, letter in enumerate(plain) if streamed[at : at + 1] != letter), len(plain))
    start, found, _ = path.rpartition(streamed[shared:].partition("?")[0])
    return start + plain[shared:] if found else plain
