import os

import click

from agentrewind_cli.analysis.annotating import check_step, redacted
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, session_choice
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.annotations import Annotation, add_annotation, read_annotations, remove_annotation
from agentrewind_cli.views.suggestions import completed
from agentrewind_cli.views.terminal import print_json, print_table, say

_HOW = 'Run `agentrewind annotate SESSION --step N "TEXT"`.'
_COLUMNS = ("id", "step", "severity", "author", "tags", "text")


@click.command("annotate")
@session_choice
@click.argument("text", required=False)
@click.option("--step", type=STEP, help="The step to comment on.")
@click.option("--author", default="", metavar="NAME", help="Who wrote the comment.")
@click.option("--severity", type=click.Choice(["info", "warning", "error"]), help="How much it matters.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="A label for the comment. Repeatable.")
@click.option("--remove", metavar="ID", help="Remove this comment.")
@json_option
def command(
    text: str | None,
    step: int | None,
    author: str,
    severity: str | None,
    tags: tuple[str, ...],
    remove: str | None,
    as_json: bool,
    which: SessionChoice,
) -> None:
    """Attach TEXT to a step as a comment. With no TEXT, list the session's comments.

    Comments are stored beside the session, which does not change. `inspect` shows them, and `pack` includes them.
    """
    # If an option names the session, a single argument is the text, unless it is the file that holds the session.
    may_be_text = text is None and step is not None and (which.pick or which.session_id)
    if may_be_text and which.selector is not None and not os.path.exists(which.selector):
        text, which = which.selector, which._replace(selector=None)
    is_adding = text is not None or step is not None or bool(author or severity or tags)
    if is_adding and remove is not None:
        raise RewindError("--remove takes only a session and a comment's id.", "Add the new comment separately.")
    if is_adding and (step is None or not (text or "").strip()):
        raise RewindError("A comment needs a session, a step and some text.", _HOW)
    session = which.open()
    if step is not None and text is not None:
        check_step(session, step)
        text, author, *labels = redacted([text, author, *tags], session)
        added = add_annotation(session, step, text, author=author, severity=severity or "", tags=labels)
        say(f"Added the comment {added.id} to step {step} of {session.id}.")
    elif remove is not None:
        remove_annotation(session, remove)
        say(f"Removed the comment {remove} from {session.id}.")
    if as_json:
        print_json(read_annotations(session))
    elif not is_adding and remove is None:
        _print(read_annotations(session), session)


def _print(annotations: list[Annotation], session: Session) -> None:
    if not annotations:
        say(f"{session.id} has no comments. {completed(_HOW)}")
        return
    rows = [[each.id, each.step, each.severity, each.author, ",".join(each.tags), each.text] for each in annotations]
    print_table(_COLUMNS, rows)
