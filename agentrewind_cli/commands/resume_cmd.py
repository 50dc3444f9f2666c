import os
import shlex
import sys
from pathlib import Path

import click

from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, selector_options
from agentrewind_cli.run.resumed_agent import run_agent
from agentrewind_cli.views.files import say_missing
from agentrewind_cli.views.terminal import print_json, print_styled, say
from agentrewind_cli.workspace.hooks.resuming import resume_log


@click.command("resume")
@click.argument("selector", metavar="[SESSION]", required=False)
@click.argument("arguments", metavar="[-- ARGS...]", nargs=-1)
@click.option("--step", type=STEP, required=True, metavar="N", help="The first step that is left out.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder for the files.  [default: a new one beside the project]",
)
@click.option("--no-run", is_flag=True, help="Only write the log and the files, and print the agent's command.")
@selector_options
@json_option
@gathered(which=SessionChoice)
def command(
    which: SessionChoice, arguments: tuple[str, ...], step: int, folder: Path | None, no_run: bool, as_json: bool
) -> int:
    """Start a coding agent again before a step of its log, in a new folder with the files of that moment.

    The log needs the snapshots of `agentrewind hooks`. The agent gets a new log, and ARGS. The old log and your project
    stay as they are. The exit status is the agent's. With --json, the agent's output goes to stderr.
    """
    if which.pick and which.selector is not None and not os.path.exists(which.selector):
        # With --pick, SESSION is a file or is left out. So this is the first of the agent's arguments.
        arguments = (which.selector, *arguments)
        which = which._replace(selector=None)
    resumed = resume_log(which.open(), step, folder, arguments, will_run=not no_run)
    say(f"The new session {resumed.session_id} ends before step {step}, and its files are in {resumed.dir}.")
    say_missing(resumed.notes, resumed.left_out, "That folder")
    if as_json:
        print_json(resumed)
        sys.stdout.flush()
    elif no_run:
        print_styled(f"cd {shlex.quote(resumed.cwd)} && {shlex.join(resumed.command)}")
    return 0 if no_run else run_agent(resumed, sys.stderr if as_json else None)
