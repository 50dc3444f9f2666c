import click

from agentrewind_cli.commands.flags.running import recording_options, upstream_option
from agentrewind_cli.commands.flags.sessions import json_option, store_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.routes import parse_upstreams
from agentrewind_cli.program.child import Streams
from agentrewind_cli.program.command import Program
from agentrewind_cli.run.carried_options import carried_options, kept_streams, replaced_by
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.planning import RecordOptions, plan_record
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views.runs import say_recorded
from agentrewind_cli.views.terminal import print_json, say


@click.command("record", context_settings={"allow_interspersed_args": False})
@recording_options
@click.option("--env", metavar="NAME", multiple=True, help="Record this variable, and set it again on replay.")
@click.option("--stdin/--no-stdin", default=None, help="Record standard input, and give it again on replay.")
@click.option("--stdout/--no-stdout", default=None, help="Record standard output (the default), or leave it alone.")
@click.option(
    "--entropy/--no-entropy",
    default=None,
    help="Record the clocks, UUIDs and random values of Python and Node (the default), or leave them alone.",
)
@upstream_option
@store_option
@json_option
@click.argument("program", metavar="-- CMD...", nargs=-1)
def command(
    program: tuple[str, ...],
    new_id: str | None,
    force: bool,
    tags: tuple[str, ...],
    redact: tuple[str, ...],
    intercept: tuple[str, ...],
    env: tuple[str, ...],
    stdin: bool | None,
    stdout: bool | None,
    entropy: bool | None,
    upstreams: tuple[str, ...],
    store: str | None,
    as_json: bool,
) -> int:
    """Run a command and record its model calls, with no change to its code.

    The command's exit status becomes this one's. With --force, the old session's tags, annotations and options carry
    over, and it stays if the new run fails.
    """
    if not program:
        raise RewindError("There is no command to record.", "Give it after `--`: agentrewind record -- python agent.py")
    options = RecordOptions(
        id=new_id,
        force=force,
        tags=tags,
        env=env,
        redact=redact,
        intercept=intercept,
        upstreams=parse_upstreams(upstreams),
    )
    found, chosen = Store.find(store), Program(command=list(program))
    old = replaced_by(options, found)
    stdin, stdout, options.entropy = (
        usual if given is None else given
        for given, usual in zip((stdin, stdout, entropy), kept_streams(old), strict=True)
    )
    plan = plan_record(found, chosen, carried_options(options, old, chosen.folder, say), say)
    streams = Streams(stdout=2 if as_json else 1, keep_stdin=stdin, keep_stdout=stdout)
    outcome = ActiveRun(plan).run_program(streams)
    say_recorded(outcome)
    if as_json:
        print_json(outcome.recording_document())
    return outcome.exit_code
