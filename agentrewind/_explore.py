"""Forking, searching, bisecting and comparing. Each result has the keys of the command's JSON, in snake_case."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Unpack

from msgspec.structs import asdict

from agentrewind._agents import Agent, Caller, split_agent
from agentrewind._errors import DriftError
from agentrewind._explore_options import (
    BisectArguments,
    CompareArguments,
    ForkArguments,
    KeywordArguments,
    SearchArguments,
)
from agentrewind._sessions import Location, Session, open_session
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.bisect.bisecting import Bisecting, Bisection, BisectOptions, Drifted
from agentrewind_cli.explore.compare import CompareOptions, Comparing, ModelComparison
from agentrewind_cli.explore.fork.forking import Forking
from agentrewind_cli.explore.fork.live import LiveOptions
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.fork.report import ForkReport
from agentrewind_cli.explore.rollouts.trials import Pace
from agentrewind_cli.explore.scorers.scoring import GoalOptions
from agentrewind_cli.explore.search import promote as promotion
from agentrewind_cli.explore.search.actions import actions_of, read_candidates
from agentrewind_cli.explore.search.manifest import Node
from agentrewind_cli.explore.search.report import SearchReport
from agentrewind_cli.explore.search.searching import Searching, SearchLimits, SearchOptions
from agentrewind_cli.explore.search.strategies import StrategySettings
from agentrewind_cli.program.child import Streams
from agentrewind_cli.program.command import Program
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.session import jsonio, model
from agentrewind_cli.session.events import Reply
from agentrewind_cli.store.folder import Store, check_id, new_id
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.drift import drift_lines
from agentrewind_cli.views.forks import TOOL_MISS, say_changes
from agentrewind_cli.views.questions import confirm_rerun
from agentrewind_cli.views.terminal import say


class ForkResult(ForkReport, kw_only=True):
    value: Any = None
    """What the callable returned."""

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
    arguments, (caller, command) = (
        KeywordArguments("fork", options, ForkArguments),
        split_agent(agent, says_errors=False),
    )
    reply = options.get("reply")
    arguments.given["inject"] = options.get("inject") and str(options["inject"])
    chosen = _fork_options(
        arguments,
        command,
        reply=Reply(text=reply) if isinstance(reply, str) else reply,
        tool_result=jsonio.dumps(options["tool_result"]).decode() if "tool_result" in options else None,
    )
    forking, home = Forking(_opened(session, store), chosen, say, Program() if caller else None), Store.find(store)
    path = home.path / (new_id() if id is None else check_id(id))
    _announce(forking, caller, arguments)
    home.prepare()
    report = forking.run(path, caller or (lambda plan: ActiveRun(plan).run_program(Streams())), force=force).report
    error = caller.error if caller else None
    # Calls that are left over after the program's own error are no news, and must not hide it.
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
    arguments, (caller, command) = KeywordArguments("search", options, SearchArguments), split_agent(agent)
    if isinstance(candidates, Mapping):
        candidates = [{"label": label, "system": system} for label, system in candidates.items()]
    chosen = SearchOptions(
        actions=actions_of(read_candidates(candidates, "`candidates`"), arguments.listed("model")),
        fork=_fork_options(arguments, command),
        goals=_goal_options(arguments),
        tuning=arguments.into(StrategySettings),
        course=arguments.into(SearchLimits),
        pace=arguments.into(Pace),
    )
    searching = Searching(_opened(session, store), Store.find(store), chosen, say, caller, executor)
    _announce(searching.forking, caller, arguments)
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
    labels = [tags] if isinstance(tags, str) else tags
    case = promotion.promote(os.fspath(rollout), Store.find(store), case_id=id, tags=labels, force=force)
    return open_session(case.fixture_path)


def bisect(
    session: Location = "latest",
    agent: Agent = None,
    *,
    store: Location | None = None,
    **options: Unpack[BisectArguments],
) -> Bisection:
    """Finds the last model call from which going live still reaches the goal."""
    arguments, (caller, command) = KeywordArguments("bisect", options, BisectArguments), split_agent(agent)
    chosen = arguments.into(
        BisectOptions, fork=_fork_options(arguments, command), goals=_goal_options(arguments), pace=arguments.into(Pace)
    )
    bisecting = Bisecting(_opened(session, store), Store.find(store), chosen, say, caller)
    _announce(bisecting.forking, caller, arguments)
    try:
        return bisecting.run()
    except Drifted as error:
        raise _drift_error(error.drifts) from None


def compare(
    session: Location = "latest", *, store: Location | None = None, **options: Unpack[CompareArguments]
) -> ModelComparison:
    """Sends each recorded request live, and sets the new answers beside the recorded ones."""
    arguments = KeywordArguments("compare", options, CompareArguments)
    chosen = arguments.into(CompareOptions, live=arguments.into(LiveOptions))
    return Comparing(_opened(session, store), chosen, say).run()


def _opened(session: Location, store: Location | None) -> model.Session:
    """A Session is used as it is, since its path may hold others too."""
    return session._session if isinstance(session, Session) else finder(store, say).one(os.fspath(session))


def _fork_options(arguments: KeywordArguments, command: list[str], **edits: Any) -> ForkOptions:
    return arguments.into(ForkOptions, live=arguments.into(LiveOptions), command=command, **edits)


def _goal_options(arguments: KeywordArguments) -> GoalOptions:
    goals = {name: arguments.listed(name) for name in ("goal_contains", "goal_regex", "goal_json", "goal_tool")}
    return arguments.into(GoalOptions, scorer=arguments.given.get("scorer"), **goals)


def _announce(forking: Forking, caller: Caller | None, arguments: KeywordArguments) -> None:
    say_changes(forking)
    if forking.runs and caller is None:
        confirm_rerun([forking.session], yes=bool(arguments.given.get("yes")))


def _drift_error(drifts: list[Drift], *, went_live: bool = False) -> DriftError:
    is_tool_miss = went_live and drifts[0].kind in ("mismatch", "extra")
    return DriftError("\n".join([*drift_lines(drifts[0]), *[TOOL_MISS] * is_tool_miss]))
