import shlex
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import asdict

from agentrewind_cli.commands.flags import Number, exploring, gathered, running, scoring
from agentrewind_cli.commands.flags.scoring import COUNT, Named
from agentrewind_cli.commands.flags.sessions import (
    SessionChoice,
    cluster_named,
    executor_option,
    json_option,
    session_choice,
    store_option,
)
from agentrewind_cli.errors import EXIT_CHECK_FAILED, EXIT_DRIFT, RewindError
from agentrewind_cli.explore.search.actions import Action, actions_of, edit_candidates, parse_candidate, read_candidates
from agentrewind_cli.explore.search.manifest import Found, Metric, find_manifest, read_manifest
from agentrewind_cli.explore.search.promote import promote
from agentrewind_cli.explore.search.report import METRIC_ALIASES
from agentrewind_cli.explore.search.searching import Searching, SearchLimits, SearchOptions
from agentrewind_cli.explore.search.strategies import ALIASES, STRATEGIES, StrategySettings
from agentrewind_cli.session import jsonio
from agentrewind_cli.store.files import read_text
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.selectors import LATEST
from agentrewind_cli.views import forks, searches
from agentrewind_cli.views.questions import confirm_fork
from agentrewind_cli.views.runs import how_to_adopt, say_blocked
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import print_json, say
from agentrewind_cli.views.workspace import say_where_rollouts_ran

_EXIT_INTERRUPTED = 130


@click.command("report")
@click.argument("selector", metavar="[ID|PATH]", default=LATEST)
@store_option
@json_option
def report_command(selector: str, store: str | None, as_json: bool) -> None:
    """Show a search again, by default the latest: its best branches and its winner."""
    home = Store.find(store)
    manifest = read_manifest(path := find_manifest(selector, home))
    if as_json:
        print_json(Found(**asdict(manifest), ok=True, path=str(path)))
    else:
        its_store = path.resolve().parent.parent
        searches.print_manifest(manifest, *(() if its_store == home.path.resolve() else ("--store", str(its_store))))


@click.command("promote")
@click.argument("selector", metavar="[ROLLOUT|SEARCH]", default=LATEST)
@click.option("--id", "case_id", metavar="ID", help="The case's name.  [default: the parent's and the candidates']")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write it here, not into the store.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A label for the case.")
@click.option("--force", is_flag=True, help="Replace a case of that name.")
@store_option
@json_option
def promote_command(selector: str, store: str | None, as_json: bool, **options: Any) -> None:
    """Keep a rollout as a regression case that `verify` runs. If you name a search, its winner is kept."""
    case = promote(selector, Store.find(store), **options)
    for name in ("inspect_command", "context_command", "verify_command"):
        setattr(case.replay, name, suggested(*shlex.split(getattr(case.replay, name))[1:]))
    if as_json:
        print_json(case)
    else:
        print(case.fixture_path)
        say(f"Promoted {case.child_session_id} as {case.id}. Commit it, and run: {case.replay.verify_command}")
        for advice in how_to_adopt(case.adopt):
            say(advice)


class _Search(running.RunsProgram):
    """The first argument is a session, or the subcommand `report` or `promote`. No session may have those names."""

    commands = {"report": report_command, "promote": promote_command}

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        at = 0  # Skip --store and --json, which may come before the subcommand.
        while at < len(args) and args[at].partition("=")[0] in ("--store", "--json"):
            at += 2 if args[at] == "--store" else 1
        if at < len(args) and (word := args[at]) in self.commands:
            return self.commands[word].make_context(f"{info_name} {word}", args[:at] + args[at + 1 :], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


def _actions(
    candidates: tuple[str, ...],
    models: tuple[str, ...],
    appended: tuple[str, ...],
    replaced: tuple[tuple[str, str], ...],
    said: tuple[str, ...],
    actions: Path | None = None,
) -> list[Action]:
    given = [*map(parse_candidate, candidates), *edit_candidates(appended, replaced, said)]
    if actions:
        try:
            given += read_candidates(jsonio.loads(read_text(actions)), str(actions))
        except ValueError as error:
            raise RewindError(f"{actions} is not JSON: {error}.", "Give a list of candidates.") from None
    return actions_of(given, models)


@click.command("search", cls=_Search)
@exploring.point_options
@click.option("--candidate", "candidates", metavar="LABEL::SYSTEM", multiple=True, help="A system prompt to try.")
@click.option("--append-system", "appended", metavar="TEXT", multiple=True, help="Try this after the system prompt.")
@click.option("--replace", "replaced", nargs=2, metavar="OLD NEW", multiple=True, help="Try replacing this text.")
@click.option("--say", "said", metavar="TEXT", multiple=True, help="Try adding this user message at the step.")
@click.option("--actions", type=click.Path(path_type=Path), metavar="FILE", help="Candidates as a JSON list.")
@click.option("--model", "models", metavar="MODEL", multiple=True, help="Ask this model. Repeat it to try several.")
@exploring.only_here_option
@scoring.goal_options
@click.option("--strategy", type=Named(tuple(STRATEGIES), ALIASES), help="How to choose rollouts.  [default: beam]")
@click.option("--max-depth", type=click.IntRange(1, 100), metavar="N", help="How many decisions in a row to vary.")
@click.option("--beam-width", type=COUNT, metavar="N", help="Branches kept per depth.  [default: 3]")
@click.option("--exploration-weight", type=Number(min=0), metavar="C", help="How much ucb and mcts explore.")
@click.option("--puct-exploration", type=Number(min=0), metavar="C", help="How much alpha-zero explores.")
@click.option("--max-rollouts", type=COUNT, metavar="N", help="[default: 10, or what a beam needs]")
@click.option("--max-tokens", type=COUNT, metavar="N", help="Send no more calls once the rollouts have used N tokens.")
@click.option("--stop-score", type=Number(), metavar="X", help="Stop at the first score of X or more.")
@click.option("--seed", type=int, metavar="N", help="The seed for monte-carlo's choices.  [default: a random one]")
@click.option("--best-branch-by", type=Named(get_args(Metric), METRIC_ALIASES), help="[default: mean]")
@scoring.pace_options
@executor_option
@exploring.tool_miss_option
@exploring.no_run_option
@exploring.dry_run_options
@exploring.live_options
@running.allow_host_option
@running.rerun_options
@session_choice
@json_option
@exploring.as_fork_options
@gathered(actions=_actions, settings=StrategySettings, limits=SearchLimits, options=SearchOptions)
def command(
    options: SearchOptions,
    executor: str | None,
    dry_run: bool,
    check_provider: bool,
    yes: bool,
    which: SessionChoice,
    as_json: bool,
) -> int:
    """Fork a step once for each candidate, or many times, and find the run that scores best.

    Exits with 1 if there is no winner, and with 3 if the program drifts before the step.

    \b
    search report [ID]        Show a search again.
    search promote [ROLLOUT]  Keep a rollout as a regression case.
    """
    session = which.open()
    searching = Searching(session, Store.find(which.store), options, say, executor=cluster_named(executor))
    if dry_run or check_provider:
        forks.say_changes(searching.forking)
        plan = searching.dry_run(check_provider=check_provider)
        print_json(plan) if as_json else searches.print_plan(plan)
        return 0
    confirm_fork(searching.forking, yes=yes, is_remote=executor is not None)
    with searches.progress(searching.budget.max_rollouts) as on_node:
        report = searching.run(on_node)
    report.next_commands = searches.next_commands(report.search_id, report.best)
    say_where_rollouts_ran(report.workspace, has_failed=bool(report.drifts))
    say_blocked(report.blocked)
    if report.drifts:
        forks.say_prefix_drift(report.drifts, running.name_of(session, which.selector), report.at_step)
    if as_json:
        print_json(report)
    elif not report.drifts:
        searches.print_manifest(read_manifest(Path(report.search_path)))
    if report.stopped_reason == "interrupted":
        return _EXIT_INTERRUPTED
    if report.drifts:
        return EXIT_DRIFT
    return 0 if report.ok else EXIT_CHECK_FAILED
