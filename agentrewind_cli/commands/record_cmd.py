import contextlib
import os
import stat

import click

from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.running import recording_options, upstream_option
from agentrewind_cli.commands.flags.sessions import json_option, store_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.child import Program, Streams
from agentrewind_cli.run.carried_options import carried_options, kept_streams, replaced_by
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.planning import RecordOptions, plan_record
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views.runs import say_recorded
from agentrewind_cli.views.terminal import print_json, say


def _workspace(no_workspace: bool, workspace: str | None = None) -> str | bool | None:
    if no_workspace and workspace is not None:
        raise RewindError("--workspace and --no-workspace exclude each other.", "Give one of them.")
    return False if no_workspace else workspace


@click.command("record", context_settings={"allow_interspersed_args": False})
@recording_options
@click.option("--env", metavar="NAME", multiple=True, help="Record this variable, and set it again on replay.")
@click.option("--stdin/--no-stdin", default=None, help="Record standard input, and give it again on replay.")
@click.option("--stdout/--no-stdout", default=None, help="Record standard output (the default), or do not.")
@click.option(
    "--entropy/--no-entropy",
    default=None,
    help="Record the clocks, UUIDs and random values of Python and Node (the default), or do not.",
)
@click.option(
    "--workspace", metavar="DIR", help="Take snapshots of this folder.  [default: the repository, or this folder]"
)
@click.option("--no-workspace", is_flag=True, help="Take no snapshots.")
@upstream_option
@store_option
@json_option
@click.argument("program", metavar="-- CMD...", nargs=-1)
@gathered(workspace=_workspace, options=RecordOptions, chosen=lambda program: Program(command=list(program)))
def command(
    options: RecordOptions, chosen: Program, stdin: bool | None, stdout: bool | None, store: str | None, as_json: bool
) -> int:
    """Run a command and record its model calls, with no change to its code.

    Exits with the command's status. With --force, the new session takes over the tags, annotations and options of the
    old one. The old one is kept if the new run fails.
    """
    if not chosen.command:
        raise RewindError("There is no command to record.", "Give it after `--`: agentrewind record -- python agent.py")
    found = Store.find(store)
    old = replaced_by(options, found)
    kept = kept_streams(old)
    plan = plan_record(found, chosen, carried_options(options, old, chosen.folder, say), say)
    if stdin is None:  # What is piped to a coding agent is its prompt, which the recording holds anyway.
        stdin = kept.stdin or (plan.preset is not None and _has_piped_input())
    streams = Streams(
        stdout=2 if as_json else 1,
        keep_stdin=stdin,
        keep_stdout=kept.stdout if stdout is None else stdout,
    )
    outcome = ActiveRun(plan).run_program(streams)
    say_recorded(outcome)
    if as_json:
        print_json(outcome.recording_document())
    return outcome.own_ending


def _has_piped_input() -> bool:
    with contextlib.suppress(OSError):
        return stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFREG)
    return False
