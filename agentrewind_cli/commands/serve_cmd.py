import shlex
import threading
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.commands.flags import gathered, running
from agentrewind_cli.commands.flags.sessions import json_option, open_selected, store_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.environment import Variables
from agentrewind_cli.program.process import ends_a_process, handling_signals
from agentrewind_cli.run.carried_options import carried_options, replaced_by
from agentrewind_cli.run.launch import LOOPBACK, ActiveRun
from agentrewind_cli.run.planning import RecordOptions, ReplayOptions, plan_record, plan_replay
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views.runs import say_recorded, say_replayed
from agentrewind_cli.views.terminal import print_json, say

_SIGNAL_POLL_S = 0.2


class Serving(Struct):
    """A variable that is null must be unset."""

    url: str
    variables: Variables


@click.command("serve")
@click.option("--record", is_flag=True, help="Record a new session.")
@click.option("--replay", "selector", metavar="SESSION", help="Answer from this session.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
@click.option("--host", default=LOOPBACK, metavar="ADDRESS", show_default=True, help="The IPv4 address to listen on.")
@running.recording_options
@running.upstream_option
@running.replaying_options
@running.report_option
@store_option
@json_option
@gathered(recording=RecordOptions, replaying=ReplayOptions)
def command(
    record: bool,
    selector: str | None,
    port: int,
    host: str,
    recording: RecordOptions,
    replaying: ReplayOptions,
    report: Path | None,
    store: str | None,
    as_json: bool,
) -> int:
    """Run the gateway alone, and print the variables that point a program at it.

    Stop it with Ctrl-C or SIGTERM. A replay then exits with 3 if there was drift.
    """
    if record == (selector is not None):
        raise RewindError("serve needs to know what to do.", "Pass either --record or --replay SESSION.")
    if record and (replaying.drift != "strict" or replaying.speed or replaying.allow_hosts):
        raise RewindError("--drift, --speed and --allow-host are for a replay.", "Leave them out with --record.")
    if not record and (recording.id or recording.force or recording.tags or recording.redact or recording.intercept):
        raise RewindError("--id, --force, --tag, --redact and --intercept are for --record.", "Leave them out.")
    running.check_report_path(report)
    if record:
        found = Store.find(store)
        recording = carried_options(recording, replaced_by(recording, found), Path.cwd(), say)
        plan = plan_record(found, Program(), recording, say)
    else:
        replaying = replace(replaying, upstreams=recording.upstreams)
        plan = plan_replay(open_selected(selector, store), Store.find(store), Program(), replaying, say)
    run, stop = ActiveRun(plan, port=port, host=host), threading.Event()
    with handling_signals(lambda number: stop.set() if ends_a_process(number) else None):
        run.start()
        _print_variables(run.url, run.variables, as_json)
        say(f"{'Recording' if record else 'Replaying'} until Ctrl-C or SIGTERM.")
        while not stop.wait(_SIGNAL_POLL_S):
            pass
        outcome = run.stop()
    if outcome.source:
        say_replayed(outcome, running.name_of(outcome.source, selector), in_full=replaying.drift == "warn")
    else:
        say_recorded(outcome)
    running.write_report(report, outcome.recording_document() if record else outcome.replay_document())
    return outcome.exit_code


def _print_variables(url: str, variables: Variables, as_json: bool) -> None:
    if as_json:
        print_json(Serving(url, variables))
    else:
        for name, value in variables.items():
            if name.isidentifier() and name.isascii():
                print(f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}")
    print(end="", flush=True)
