from pathlib import Path
from typing import Any

import click
import msgspec

from agentrewind_cli.commands.flags import exploring, running
from agentrewind_cli.commands.flags.sessions import json_option, open_selected, session_argument
from agentrewind_cli.explore.fork.forking import Forking, exit_code
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.program.child import Streams
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.session.events import Reply
from agentrewind_cli.store.folder import Store, check_id, new_id
from agentrewind_cli.views import forks
from agentrewind_cli.views.questions import confirm_rerun
from agentrewind_cli.views.runs import say_bypassed
from agentrewind_cli.views.terminal import print_json, say


@click.command("fork", cls=running.RunsProgram)
@exploring.point_options
@exploring.system_options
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
@running.consent_options
@session_argument
@json_option
def command(
    selector: str | None,
    program: list[str],
    reply: str | None,
    dry_run: bool,
    check_provider: bool,
    child_id: str | None,
    force: bool,
    report: Path | None,
    yes: bool,
    store: str | None,
    session_id: str | None,
    pick: int | None,
    as_json: bool,
    **choices: Any,
) -> int:
    """Run a session's command again: from the recording up to a step, and live from there, with a change.

    The result is a new session. Exits with 3 on drift, and otherwise as the command does.
    """
    running.check_report_path(report)
    session = open_selected(selector, store, session_id, pick)
    options = ForkOptions(command=program, reply=None if reply is None else Reply(text=reply), **choices)
    forking, home = Forking(session, options, say), Store.find(store)
    path = home.path / (new_id() if child_id is None else check_id(child_id))
    forks.say_changes(forking)
    if dry_run or check_provider:
        if check_provider:
            forking.check_provider()
        plan = forking.report(checked=check_provider)
        plan.dry_run = True
        running.write_report(report, msgspec.to_builtins(plan))
        print_json(plan) if as_json else forks.print_plan(plan)
        return 0
    if forking.runs:
        confirm_rerun([session], yes=yes)
    home.prepare()
    streams = Streams(stdout=2 if as_json else 1)
    forked = forking.run(path, lambda plan: ActiveRun(plan).run_program(streams), force=force)
    parent = running.name_of(session, selector)
    forked.report.next_commands = forks.next_commands(forked, parent)
    say_bypassed(forked.outcome)
    forks.say_forked(forked, parent, with_answer=not as_json)
    running.write_report(report, msgspec.to_builtins(forked.report))
    if as_json:
        print_json(forked.report)
    return exit_code(forked)
