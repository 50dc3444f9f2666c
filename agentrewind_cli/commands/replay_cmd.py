from pathlib import Path

import click

from agentrewind_cli.commands.flags import gathered, running
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, session_choice
from agentrewind_cli.program.child import Streams
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.planning import ReplayOptions, plan_replay
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views.questions import confirm_rerun
from agentrewind_cli.views.runs import say_replayed
from agentrewind_cli.views.terminal import print_json, say


@click.command("replay", cls=running.RunsProgram)
@running.replaying_options
@click.option(
    "--break",
    "breaks",
    metavar="STEP|SITE",
    multiple=True,
    help="Hold the program at this step, site, tool or checkpoint, and take debugger commands.",
)
@running.report_option
@running.upstream_option
@running.rerun_options
@session_choice
@json_option
@gathered(options=ReplayOptions)
def command(
    which: SessionChoice,
    program: list[str],
    options: ReplayOptions,
    breaks: tuple[str, ...],
    report: Path | None,
    yes: bool,
    as_json: bool,
) -> int:
    """Run a session's command again, or CMD, with every answer taken from the recording.

    Exits with 3 on drift, and otherwise with the command's own status.
    """
    running.check_report_path(report)
    session = which.open()
    chosen = program_for(session, program, trust=options.trust)
    confirm_rerun([session], program, options, yes=yes)
    plan = plan_replay(session, Store.find(which.store), chosen, options, say)
    streams = Streams(stdout=2 if as_json else 1, keep_stdout=session.meta.stdout is not None)
    if as_json:  # The verdict is what counts then, and it must be that of `verify`.
        streams.terminal = session.meta.terminal
    name = running.name_of(session, which.selector)
    if breaks:
        from agentrewind_cli.commands.debugger.console import ForkCommand
        from agentrewind_cli.commands.debugger.controller import debug

        selection = which if name == which.selector else SessionChoice(name, which.store)
        flags = [f"--upstream={route}={url}" for route, url in options.upstreams.items()]
        flags += ["--trust"] if options.trust else []
        flags += [f"--isolation={options.isolation}"] if options.isolation else []
        flags += [f"--allow-host={host}" for host in options.allow_hosts]
        outcome = debug(plan, streams, breaks, ForkCommand([*selection.words(), *flags], program))
    else:
        outcome = ActiveRun(plan).run_program(streams)
    say_replayed(outcome, name, in_full=options.drift == "warn")
    running.write_report(report, outcome.replay_document())
    if as_json:
        print_json(outcome.replay_document())
    return outcome.own_ending
