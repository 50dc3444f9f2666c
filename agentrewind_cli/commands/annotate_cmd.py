import os
import re
from collections.abc import Sequence
from typing import Any

import click

from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.commands.flags.sessions import STEP, json_option, open_selected, session_argument
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import ESCAPED_OPENING, OPENING, PLACEHOLDER
from agentrewind_cli.store.annotations import Annotation, add_annotation, read_annotations, remove_annotation
from agentrewind_cli.views.suggestions import completed
from agentrewind_cli.views.terminal import print_json, print_table, say

_HOW = 'Run `agentrewind annotate SESSION --step N "TEXT"`.'
_COLUMNS = ("id", "step", "severity", "author", "tags", "text")


@click.command("annotate")
@session_argument
@click.argument("text", required=False)
@click.option("--step", type=STEP, help="The step to comment on.")
@click.option("--author", default="", metavar="NAME", help="Who says so.")
@click.option("--severity", type=click.Choice(["info", "warning", "error"]), help="How much it matters.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="A label; repeatable.")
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
    **which: Any,
) -> int:
    """Attach TEXT to a step as a comment. With no TEXT, list the session's comments.

    They are kept beside the session, which does not change. `inspect` shows them and `pack` takes them along.
    """
    if text is None and step is not None and (which["pick"] or which["session_id"]):
        text = _take_text(which)
    is_adding = text is not None or step is not None or bool(author or severity or tags)
    if is_adding and remove is not None:
        raise RewindError("--remove takes only a session and a comment's id.", "Add the new comment separately.")
    if is_adding and (step is None or not (text or "").strip()):
        raise RewindError("A comment needs a session, a step and some text.", _HOW)
    session = open_selected(**which)
    if step is not None and text is not None:
        _check_step(session, step)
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
    return 0


def _take_text(which: dict[str, Any]) -> str | None:
    """Where an option names the session, a lone argument is the text, unless it is the file to choose from."""
    if which["selector"] is None or os.path.exists(which["selector"]):
        return None
    text: str = which["selector"]
    which["selector"] = None
    return text


def _check_step(session: Session, step: int) -> None:
    last = -1
    for row in timeline(session, installed()):
        if (last := row.event.step) == step:
            return
    raise RewindError(f"{session.id} has no step {step}.", f"Its last is {last}." if last >= 0 else "It has none.")


def redacted(texts: Sequence[str], session: Session) -> list[str]:
    """Without numbers, which would stand for other secrets in the session's vault."""
    redactor = Redactor(secret_rules(sessions=[session]))
    return [PLACEHOLDER.sub(_unnumbered, redactor.value(text)) for text in texts]


def _unnumbered(found: re.Match[str]) -> str:
    return OPENING if found.group() == ESCAPED_OPENING else "[redacted]"


def _print(annotations: list[Annotation], session: Session) -> None:
    if not annotations:
        say(f"{session.id} has no comments. {completed(_HOW)}")
        return
    rows = [[each.id, each.step, each.severity, each.author, ",".join(each.tags), each.text] for each in annotations]
    print_table(_COLUMNS, rows)
