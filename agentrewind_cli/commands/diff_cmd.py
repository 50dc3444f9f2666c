import sys
from typing import NamedTuple

import click

from agentrewind_cli.analysis.changed_files import PatchedFile
from agentrewind_cli.analysis.context import prompt_at
from agentrewind_cli.analysis.diff.prompts import diff_prompts
from agentrewind_cli.analysis.diff.sessions import Gates, Outline, diff_sessions
from agentrewind_cli.analysis.steps import choose, model_call_pair
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.commands.flags import Number, gathered
from agentrewind_cli.commands.flags.running import name_of
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, open_selected, session_choice
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.model import Session
from agentrewind_cli.views.diff import print_prompt_diff, print_session_diff
from agentrewind_cli.views.files import say_missing
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import print_json, say


class _End(NamedTuple):
    """One of the two model calls to compare, as --from or --to names it."""

    step: int | None = None
    site: str | None = None


_NOT_GIVEN = _End()


@click.command("diff")
@session_choice
@click.argument("other", required=False)
@click.option("--from", "from_step", type=STEP, help="Compare the prompt of this step...")
@click.option("--to", "to_step", type=STEP, help="...with the prompt of this one (in OTHER, if given).")
@click.option("--from-site", metavar="NAME", help="Like --from, but by site.")
@click.option("--to-site", metavar="NAME", help="Like --to, but by site.")
@click.option("--exit-code", "any_change", is_flag=True, help="Fail on any difference.")
@click.option("--fail-on-tool-change", "tool_change", is_flag=True, help="Fail if the sequence of tools changed.")
@click.option("--fail-on-more-errors", "more_errors", is_flag=True, help="Fail if OTHER has more errors.")
@click.option("--max-token-growth", type=Number(min=0), metavar="PERCENT", help="Fail if tokens grew by more.")
@click.option("--min-similarity", type=Number(0, 1), metavar="X", help="Fail if any answer is less similar.")
@json_option
@gathered(
    start=lambda from_step=None, from_site=None: _End(from_step, from_site),
    end=lambda to_step=None, to_site=None: _End(to_step, to_site),
    gates=Gates,
)
def command(which: SessionChoice, other: str | None, start: _End, end: _End, gates: Gates, as_json: bool) -> int:
    """Compare two sessions, or the prompts of two steps.

    With OTHER, the steps of the two sessions are paired by content, and the files that they changed are compared.
    Without it, two model calls of SESSION are compared. The default is the first two. If you name only one call, the
    other is its neighbour. In a pipe that comparison is always JSON. Exits with 1 if a condition that you set fails.
    """
    a = which.open()
    b = a if other is None else open_selected(other, which.store)
    if other is not None and start == end == _NOT_GIVEN:
        whole = diff_sessions(Outline(a, installed()), Outline(b, installed()), gates, _files(a, b))
        (print_json if as_json else print_session_diff)(whole)
        if whole.files and not as_json:
            say(f"`{suggested('changes', name_of(a, which.selector), name_of(b, other))}` shows the files' lines.")
        return 0 if whole.ok else EXIT_CHECK_FAILED
    if gates != Gates(any_change=gates.any_change):
        raise RewindError("These gates compare two whole sessions.", "Name both, and leave out --from and --to.")
    first, second = _steps(a, start, b, end)
    diff = diff_prompts(first, prompt_at(a, first, installed()), second, prompt_at(b, second, installed()))
    (print_json if as_json or not sys.stdout.isatty() else print_prompt_diff)(diff)
    return EXIT_CHECK_FAILED if gates.any_change and diff.differs else 0


def _files(a: Session, b: Session) -> list[PatchedFile] | None:
    """The steps can be compared without the snapshots, as they must be in a clone."""
    if not (a.meta.workspace and b.meta.workspace):
        return None
    from agentrewind_cli.workspace.history.changes import differences_in_work

    try:
        found = differences_in_work(a, b)
    except RewindError as error:
        say(f"The files are not compared. {error.message}")
        return None
    say_missing(found.notes, found.left_out, "The comparison")
    return found.files


def _steps(a: Session, start: _End, b: Session, end: _End) -> tuple[Row, Row]:
    if a is not b:
        return _call(a, end if start == _NOT_GIVEN else start), _call(b, start if end == _NOT_GIVEN else end)
    first, second = (None if each == _NOT_GIVEN else _call(a, each) for each in (start, end))
    return model_call_pair(timeline(a, installed()), first, second)


def _call(session: Session, end: _End) -> Row:
    return choose(timeline(session, installed()), "model_call", step=end.step, name=end.site)
