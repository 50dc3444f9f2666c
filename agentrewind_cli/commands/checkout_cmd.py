from pathlib import Path

import click

from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, selector_options
from agentrewind_cli.views.files import say_missing
from agentrewind_cli.views.terminal import count_of, print_json, print_styled
from agentrewind_cli.workspace.history.checkout import check_out


@click.command("checkout")
@click.argument("selector", metavar="SESSION")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--step", type=STEP, metavar="N", help="The files as this step found them.  [default: the end]")
@selector_options
@json_option
@gathered(which=SessionChoice)
def command(which: SessionChoice, folder: Path, step: int | None, as_json: bool) -> int:
    """Write the files of one moment of a run into a new or empty folder.

    The folder gets the files' modes and times, the links, and a git repository of its own. Your project stays as it is.
    """
    session = which.open()
    done = check_out(session, folder, step)
    if as_json:
        print_json(done)
    else:
        moment = f"{session.id} left them" if step is None else f"step {step} of {session.id} found them"
        print_styled(f"Wrote {count_of(done.files, 'file')} to {folder}, as {moment}.")
    say_missing(done.notes, done.left_out, "The checkout")
    return 0
