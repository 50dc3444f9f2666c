import click

from agentrewind_cli.analysis.entries import tool_detail
from agentrewind_cli.analysis.steps import choose
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, index_option, json_option, session_choice
from agentrewind_cli.installed import installed
from agentrewind_cli.views.details import print_tool
from agentrewind_cli.views.terminal import print_json


@click.command("tool")
@session_choice
@click.option("--step", type=STEP, help="The tool call at this step.  [default: the first]")
@click.option("--name", metavar="NAME", help="The call of this tool.")
@index_option
@json_option
def command(step: int | None, name: str | None, index: int | None, as_json: bool, which: SessionChoice) -> None:
    """Show one tool call in full: its arguments, and its result or error."""
    rows = timeline(which.open(), installed())
    (print_json if as_json else print_tool)(tool_detail(choose(rows, "tool_call", step=step, name=name, index=index)))
