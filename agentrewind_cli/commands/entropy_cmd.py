import sys

import click

from agentrewind_cli.analysis.entries import draw_detail
from agentrewind_cli.analysis.steps import choose
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, index_option, json_option, session_choice
from agentrewind_cli.installed import installed
from agentrewind_cli.session.draw_batches import LIBRARIES
from agentrewind_cli.views.details import print_draw
from agentrewind_cli.views.terminal import print_json


@click.command("entropy")
@session_choice
@click.option("--step", type=STEP, help="The draw at this step.  [default: the first]")
@click.option("--source", metavar="NAME", help="The draw from clock, random, uuid or env.")
@index_option
@json_option
def command(step: int | None, source: str | None, index: int | None, as_json: bool, which: SessionChoice) -> None:
    """Show one clock, UUID, random or environment draw. In a pipe the output is always JSON."""
    # The program's own draws come first.
    rows = sorted(timeline(which.open(), installed()), key=lambda row: getattr(row.event, "key", "") == LIBRARIES)
    draw = draw_detail(choose(rows, "entropy", step=step, name=source, index=index))
    (print_json if as_json or not sys.stdout.isatty() else print_draw)(draw)
