"""Forking, searching, bisecting and comparing. Each result has the keys of the command's JSON, in snake_case."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from agentrewind._agents import Agent, split_agent
from agentrewind._arguments import Location, listed
from agentrewind._errors import DriftError, RewindError
from agentrewind._files import bisect_with_check
from agentrewind._sessions import Session, open_session, opened
from agentrewind_cli.config.file import Isolation
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.fork import ToolMiss
from agentrewind_cli.explore.bisect.bisecting import Bisecting, Bisection, BisectOptions, Drifted
from agentrewind_cli.explore.bisect.by_check import CheckBisection
from agentrewind_cli.explore.compare import CompareOptions, Comparing, ModelComparison
from agentrewind_cli.explore.fork.forking import Forking
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.fork.report import ForkReport
from agentrewind_cli.explore.scorers.programs import ScoreFunction
from agentrewind_cli.explore.search import promote as promotion
from agentrewind_cli.explore.search.actions import actions_of, edit_candidates, pairs_in, read_candidates
from agentrewind_cli.explore.search.manifest import Metric, Node
from agentrewind_cli.explore.search.report import SearchReport
from agentrewind_cli.explore.search.searching import Searching, SearchOptions
from agentrewind_cli.explore.search.strategies import StrategyName
from agentrewind_cli.program.child import Streams
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Reply
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views.drift import drift_lines
from agentrewind_cli.views.forks import TOOL_MISS
from agentrewind_cli.views.questions import confirm_fork
from agentrewind_cli.views.terminal import say

_S = TypeVar("_S", bound=Struct)


class _Live(TypedDict, total=False):
    provider: str
    base_url: str
    api_key_env: str
    app_url: str
    app_title: str
    app_categories: str
    upstreams: Mapping[str, str]


class _Overrides(TypedDict, total=False):
    system: str
    model: str


class _Rerun(_Live, total=False):
    tool_miss: ToolMiss
    isolation: Isolation
    allow_hosts: str | Sequence[str]
    trust: bool
    yes: bool


class _Point(TypedDict, total=False):
    step: int
    site: str
    checkpoint: str
    index: int
    only_here: bool
    no_run: bool


class _Scored(TypedDict, total=False):
    goal_contains: str | Sequence[str]
    goal_regex: str | Sequence[str]
    goal_regex_flags: str
    goal_json: str | Sequence[str]
    goal_tool: str | Sequence[str]
    goal_command: str | Sequence[str]
    scorer: str | ScoreFunction
    judge: str
    judge_model: str
    judge_provider: str
    pass_score: float
    concurrency: int
    retry_attempts: int
    retry_base_delay_ms: float
    rate_limit: float
    timeout: float
    max_calls: int


_Replacements = tuple[str, str] | Sequence[tuple[str, str]] | Mapping[str, str]


class ForkArguments(_Rerun, _Point, _Overrides, total=False):
    append_system: str
    replace: _Replacements
    say: str
    reply: str | Reply
    tool_result: Any
    inject: Literal[429, 500, "429", "500", "disconnect"]


class SearchArguments(_Rerun, _Point, _Scored, total=False):
    model: str | Sequence[str]
    append_system: str | Sequence[str]
    replace: _Replacements
    say: str | Sequence[str]
    strategy: StrategyName
    max_depth: int
    beam_width: int
    exploration_weight: float
    puct_exploration: float
    max_rollouts: int
    max_tokens: int
    stop_score: float
    seed: int
    best_branch_by: Metric


class BisectArguments(_Rerun, _Overrides, _Scored, total=False):
    confidence: float
    max_forks: int
    repeats: int


class CompareArguments(_Live, _Overrides, total=False):
    first: int
    last: int
    site: str
    min_similarity: float
    concurrency: int


def options_of(kind: type[_S], given: Mapping[str, Any], **ready: Any) -> _S:
    """Fills a struct of options, and the structs inside it, with the arguments that have the names of their fields.

    The values in `given` are checked against the types of the fields. The values in `ready` are used as they are.
    """
    values = {}
    for field in msgspec.structs.fields(kind):
        if field.name in ready:
            values[field.name] = ready[field.name]
        elif isinstance(field.type, type) and issubclass(field.type, Struct):
            values[field.name] = options_of(field.type, given, **ready)
        elif (value := given.get(field.name)) is not None:
            try:
                is_list = field.type == Sequence[str]
                values[field.name] = msgspec.convert(listed(value) if is_list else value, field.type)
            except (msgspec.ValidationError, TypeError) as error:
                raise RewindError(f"{field.name} is not valid: {error}.", "See the flag of that name.") from None
    return kind(**values)


class ForkResult(ForkReport, kw_only=True):
    value: Any = None
    """This is the value that the agent function returned."""

    @property
    def session(self) -> Session:
        return open_session(self.child or "")


def fork(
    session: Location = "latest",
    agent: Agent = None,
    *,
    id: str | None = None,
    force: bool = False,
    store: Location | None = None,
    **options: Unpack[ForkArguments],
) -> ForkResult:
    """Replays up to a step, changes something and goes on live. Raises DriftError, or whatever the callable raised."""
    _check_names("fork", options, ForkArguments)
    caller, command = split_agent(agent, says_errors=False)
    reply, inject = options.get("reply"), options.get("inject")
    chosen = options_of(
        ForkOptions,
        {**options, "inject": inject and str(inject), "replace": pairs_in(options.get("replace"))},
        command=command,
        reply=Reply(text=reply) if isinstance(reply, str) else reply,
        tool_result=jsonio.dumps(options["tool_result"]).decode() if "tool_result" in options else None,
    )
    forking = Forking(opened(session, store), chosen, say, caller)
    confirm_fork(forking, yes=options.get("yes", False))
    report = forking.run_in(Store.find(store), id, Streams(), force=force).report
    error = caller.error if caller else None
    # A program that raised an error leaves recorded calls unused. Report its error, and not that drift.
    if report.drifts and not (error and report.drifts[0].kind == "unused"):
        raise _drift_error(report.drifts, went_live=report.child is not None) from error
    if error or report.error:
        raise error or RewindError(report.error)
    return ForkResult(**asdict(report), value=caller.value if caller else None)


def search(
    session: Location = "latest",
    agent: Agent = None,
    *,
    candidates: Mapping[str, str | None] | Sequence[Mapping[str, Any]] = (),
    executor: Executor | None = None,
    on_rollout: Callable[[Node], None] = lambda node: None,
    store: Location | None = None,
    **options: Unpack[SearchArguments],
) -> SearchReport:
    """Forks a step with each candidate: system prompts by label, or the objects of an actions file.

    The result's `best` is None if there is no winner. Rollouts run on `executor`, if one is given.
    """
    _check_names("search", options, SearchArguments)
    caller, command = split_agent(agent)
    if isinstance(candidates, Mapping):
        candidates = [{"label": label, "system": system} for label, system in candidates.items()]
    appended, said = listed(options.pop("append_system", ()) or ()), listed(options.pop("say", ()) or ())
    replaced = options_of(ForkOptions, {"replace": pairs_in(options.pop("replace", None))}).replace
    tried = [*read_candidates(candidates, "`candidates`"), *edit_candidates(appended, replaced, said)]
    actions = actions_of(tried, listed(options.pop("model", ()) or ()))
    chosen = options_of(SearchOptions, options, actions=actions, command=command, scorer=options.get("scorer"))
    searching = Searching(opened(session, store), Store.find(store), chosen, say, caller, executor)
    confirm_fork(searching.forking, yes=options.get("yes", False), is_remote=executor is not None)
    report = searching.run(on_rollout)
    if report.stopped_reason == "interrupted":
        raise KeyboardInterrupt(f"The search so far is in {report.search_path}.")
    if report.drifts:
        raise _drift_error(report.drifts)
    return report


def promote(
    rollout: Location = "latest",
    *,
    id: str | None = None,
    tags: Sequence[str] = (),
    force: bool = False,
    store: Location | None = None,
) -> Session:
    """Keeps a rollout, or a search's winner, as a regression case."""
    case = promotion.promote(os.fspath(rollout), Store.find(store), case_id=id, tags=listed(tags), force=force)
    return open_session(case.fixture_path)


@overload
def bisect(
    session: Location = ..., *, check: str, store: Location | None = ..., **options: Unpack[BisectArguments]
) -> CheckBisection: ...
@overload
def bisect(
    session: Location = ..., agent: Agent = ..., *, store: Location | None = ..., **options: Unpack[BisectArguments]
) -> Bisection: ...
def bisect(
    session: Location = "latest",
    agent: Agent = None,
    *,
    check: str | None = None,
    store: Location | None = None,
    **options: Unpack[BisectArguments],
) -> Bisection | CheckBisection:
    """Finds the last model call from which going live still reaches the goal, or the step after which `check` fails."""
    _check_names("bisect", options, BisectArguments)
    if check is not None:
        return bisect_with_check(session, store, {**options, "check": check, "agent": agent})
    caller, command = split_agent(agent)
    chosen = options_of(BisectOptions, options, command=command, scorer=options.get("scorer"))
    bisecting = Bisecting(opened(session, store), Store.find(store), chosen, say, caller)
    confirm_fork(bisecting.forking, yes=options.get("yes", False))
    try:
        return bisecting.run()
    except Drifted as error:
        raise _drift_error(error.drifts) from None


def compare(
    session: Location = "latest", *, store: Location | None = None, **options: Unpack[CompareArguments]
) -> ModelComparison:
    """Sends each recorded request live, and compares the new answers with the recorded ones."""
    _check_names("compare", options, CompareArguments)
    return Comparing(opened(session, store), options_of(CompareOptions, options), say).run()


def _check_names(function: str, given: Mapping[str, Any], known: type) -> None:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")


def _drift_error(drifts: list[Drift], *, went_live: bool = False) -> DriftError:
    lines = drift_lines(drifts[0])
    if went_live and drifts[0].kind in ("mismatch", "extra"):
        lines.append(TOOL_MISS)
    return DriftError("\n".join(lines))
