import click

from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, open_selected, session_choice
from agentrewind_cli.views.files import print_patch, print_stat, say_missing
from agentrewind_cli.views.terminal import print_json, say
from agentrewind_cli.workspace.history.changes import changes_of


@click.command("changes")
@session_choice
@click.argument("other", required=False)
@click.option("--from", "first", type=STEP, help="Begin with the files as this step of SESSION found them.")
@click.option("--to", "last", type=STEP, help="End with the files as this step left them (in OTHER, if given).")
@click.option("--stat", is_flag=True, help="List the files, with their counts of lines and their steps.")
@json_option
def command(
    which: SessionChoice, other: str | None, first: int | None, last: int | None, stat: bool, as_json: bool
) -> int:
    """Print what a run changed in files, as a patch that `git apply` takes.

    With OTHER, the patch leads from the files that SESSION left to those that OTHER left. Git's own state and the
    files that git ignores are left out.
    """
    session = which.open()
    found, patch = changes_of(session, None if other is None else open_selected(other, which.store), first, last)
    if as_json:
        print_json(found)
    elif not found.files:
        say("No file changed." if other is None else "The files are the same.")
    else:
        print_stat(found.files) if stat else print_patch(patch)
    say_missing(found.notes, found.left_out, "The patch")
    return 0
