import click

from agentrewind_cli.commands.flags import Number, exploring, gathered, running, scoring
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, session_choice
from agentrewind_cli.errors import EXIT_CHECK_FAILED, EXIT_DRIFT, RewindError
from agentrewind_cli.explore.bisect.bisecting import CONFIDENCE, Bisecting, BisectOptions, Drifted
from agentrewind_cli.explore.bisect.by_check import CheckOptions, bisect_by_check
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views import bisection, checks, forks
from agentrewind_cli.views.questions import confirm_fork
from agentrewind_cli.views.runs import say_blocked
from agentrewind_cli.views.suggestions import typed_flags
from agentrewind_cli.views.terminal import print_json, say
from agentrewind_cli.views.workspace import say_where, say_where_rollouts_ran

_GO_WITH_CHECK = (
    *("--check", "--isolation", "--timeout", "--allow-host", "--trust", "--yes"),
    *("--store", "--session", "--pick", "--json"),
)


@click.command("bisect", cls=running.RunsProgram)
@click.option("--check", metavar="CMD", help="Ask no model, and find the step after which this shell command fails.")
@scoring.goal_options
@click.option(
    "--confidence",
    type=Number(0, 1, min_open=True, max_open=True),
    metavar="P",
    help=f"Stop once a verdict has this probability.  [default: {CONFIDENCE}]",
)
@click.option(
    "--max-forks", type=scoring.COUNT, metavar="N", help="Stop after N forks.  [default: 48; more for long runs]"
)
@click.option("--repeats", type=scoring.COUNT, metavar="N", help="The least number of forks at a step.")
@exploring.system_options
@exploring.model_option
@exploring.tool_miss_option
@scoring.pace_options
@exploring.live_options
@running.allow_host_option
@running.rerun_options
@session_choice
@json_option
@exploring.as_fork_options
@gathered(options=BisectOptions)
def command(options: BisectOptions, check: str | None, yes: bool, which: SessionChoice, as_json: bool) -> int:
    """Find the model call that made a run fail: the last one at which asking the model again still reaches the goal.

    Exits with 1 if the result is unsure, if the recording meets the goal, or if no fork does. Exits with 3 on drift.

    With --check, find the step after which a command fails. The command runs in copies of the session's snapshots.
    Exits with 1 if it passes at the end, or at no step.
    """
    if check is not None:
        return _by_check(check, options, which, as_json)
    session = which.open()
    name = running.name_of(session, which.selector)
    bisecting = Bisecting(session, Store.find(which.store), options, say)
    confirm_fork(bisecting.forking, yes=yes)
    try:
        found = bisecting.run(bisection.say_probe)
    except Drifted as error:
        say_where(error.workspace, has_failed=True)
        say_blocked(error.blocked)
        forks.say_prefix_drift(error.drifts, name, None)
        return EXIT_DRIFT
    say_where_rollouts_ran(found.workspace, has_failed=False)
    say_blocked(found.blocked)
    found.next_commands = bisection.next_commands(found, name)
    print_json(found) if as_json else bisection.print_verdict(found)
    return 0 if found.ok else EXIT_CHECK_FAILED


def _by_check(check: str, options: BisectOptions, which: SessionChoice, as_json: bool) -> int:
    if others := [flag for flag in typed_flags() if flag not in _GO_WITH_CHECK]:
        raise RewindError(f"{others[0]} has no effect with --check, which makes no fork.", "Leave it out.")
    if options.fork.command:
        raise RewindError("--check does not run the agent.", "Leave out the command after `--`.")
    session = which.open()
    wanted = CheckOptions(
        check=check,
        isolation=options.fork.isolation,
        timeout=options.pace.timeout,
        allow_hosts=options.fork.allow_hosts,
        trust=options.fork.trust,
    )
    found = bisect_by_check(session, wanted, checks.say_run)
    found.next_commands = checks.next_commands(found, running.name_of(session, which.selector))
    print_json(found) if as_json else checks.print_verdict(found)
    return 0 if found.ok else EXIT_CHECK_FAILED
