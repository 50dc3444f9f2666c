import click

from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, selector_options
from agentrewind_cli.views.files import print_blame, say_missing
from agentrewind_cli.views.terminal import print_json
from agentrewind_cli.workspace.history.blame import blame_file


@click.command("blame")
@click.argument("selector", metavar="SESSION")
@click.argument("file")
@selector_options
@json_option
@gathered(which=SessionChoice)
def command(which: SessionChoice, file: str, as_json: bool) -> int:
    """Show the step that wrote each line of a file, as the run left it.

    FILE is relative to the current folder, or else to the workspace. A line that is older than the first step has no
    step.
    """
    found = blame_file(which.open(), file)
    print_json(found) if as_json else print_blame(found.lines)
    say_missing(found.notes)
    return 0
