from pathlib import Path

import click
import msgspec

from agentrewind_cli.commands.flags import exploring, gathered, running
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, session_choice
from agentrewind_cli.errors import EXIT_CHECK_FAILED
from agentrewind_cli.explore.fork.forking import Forking
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.program.child import Streams
from agentrewind_cli.session.events import Reply
from agentrewind_cli.store.folder import Store, check_id
from agentrewind_cli.views import forks
from agentrewind_cli.views.questions import confirm_fork
from agentrewind_cli.views.runs import say_bypassed
from agentrewind_cli.views.terminal import print_json, say


@click.command("fork", cls=running.RunsProgram)
@exploring.point_options
@exploring.system_options
@exploring.edit_options
@exploring.model_option
@exploring.only_here_option
@click.option("--reply", metavar="TEXT", help="Answer the step with this text.")
@click.option("--tool-result", metavar="JSON", help="Give the step's tool call this result.")
@click.option("--inject", type=click.Choice(["429", "500", "disconnect"]), help="Make the step fail in this way.")
@exploring.tool_miss_option
@exploring.no_run_option
@exploring.dry_run_options
@exploring.live_options
@click.option("--id", "child_id", metavar="ID", help="The child's name.  [default: the time]")
@click.option("--force", is_flag=True, help="Replace an earlier fork of that name.")
@running.report_option
@running.allow_host_option
@running.rerun_options
@session_choice
@json_option
@gathered(reply=lambda reply=None: None if reply is None else Reply(text=reply))
@exploring.as_fork_options
def command(
    fork: ForkOptions,
    dry_run: bool,
    check_provider: bool,
    child_id: str | None,
    force: bool,
    report: Path | None,
    yes: bool,
    which: SessionChoice,
    as_json: bool,
) -> int:
    """Run a session's command again: from the recording up to a step, and live from there, with a change.

    The result is a new session. Exits with 3 on drift, and otherwise with the command's own status.
    """
    running.check_report_path(report)
    if child_id is not None:
        check_id(child_id)
    session = which.open()
    forking = Forking(session, fork, say)
    if dry_run or check_provider:
        forks.say_changes(forking)
        plan = forking.dry_run(check_provider=check_provider)
        running.write_report(report, msgspec.to_builtins(plan))
        print_json(plan) if as_json else forks.print_plan(plan)
        return 0
    confirm_fork(forking, yes=yes)
    forked = forking.run_in(Store.find(which.store), child_id, Streams(stdout=2 if as_json else 1), force=force)
    parent = running.name_of(session, which.selector)
    forked.report.next_commands = forks.next_commands(forked, parent)
    say_bypassed(forked.outcome)
    forks.say_forked(forked, parent, with_answer=not as_json)
    running.write_report(report, msgspec.to_builtins(forked.report))
    if as_json:
        print_json(forked.report)
    return forked.outcome.own_ending or (0 if forked.report.ok else EXIT_CHECK_FAILED)
