import sys
from typing import Any

import click

from agentrewind_cli.analysis.context import prompt_at
from agentrewind_cli.analysis.diff.prompts import diff_prompts
from agentrewind_cli.analysis.diff.sessions import Gates, Outline, diff_sessions
from agentrewind_cli.analysis.steps import choose, model_call_pair
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.commands.flags.number import Number
from agentrewind_cli.commands.flags.sessions import STEP, json_option, open_selected, session_argument
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.model import Session
from agentrewind_cli.views.diff import print_prompt_diff, print_session_diff
from agentrewind_cli.views.terminal import print_json

_End = tuple[int | None, str | None]
"""A step and a site."""
_NOT_GIVEN: _End = (None, None)


@click.command("diff")
@session_argument
@click.argument("other", required=False)
@click.option("--from", "from_step", type=STEP, help="Compare the prompt of this step...")
@click.option("--to", "to_step", type=STEP, help="...with the prompt of this one (in OTHER, if given).")
@click.option("--from-site", metavar="NAME", help="As --from, by site.")
@click.option("--to-site", metavar="NAME", help="As --to, by site.")
@click.option("--exit-code", is_flag=True, help="Fail on any difference.")
@click.option("--fail-on-tool-change", is_flag=True, help="Fail if the sequence of tools changed.")
@click.option("--fail-on-more-errors", is_flag=True, help="Fail if OTHER has more errors.")
@click.option("--max-token-growth", type=Number(min=0), metavar="PERCENT", help="Fail if tokens grew more.")
@click.option("--min-similarity", type=Number(0, 1), metavar="X", help="Fail if any answer is less alike.")
@json_option
def command(other: str | None, as_json: bool, **options: Any) -> int:
    """Compare two sessions, or the prompts of two steps.

    With OTHER, the steps of the two sessions are paired by content. Without it, two model calls of SESSION are
    compared: by default the first two, and with one end given, that one and its neighbour. In a pipe that
    comparison is always JSON. A failed gate is exit 1.
    """
    gates = Gates(
        any_change=options.pop("exit_code"),
        tool_change=options.pop("fail_on_tool_change"),
        more_errors=options.pop("fail_on_more_errors"),
        max_token_growth=options.pop("max_token_growth"),
        min_similarity=options.pop("min_similarity"),
    )
    start, end = ((options.pop(f"{side}_step"), options.pop(f"{side}_site")) for side in ("from", "to"))
    a = open_selected(**options)
    b = a if other is None else open_selected(other, options["store"])
    if other is not None and start == end == _NOT_GIVEN:
        return _sessions(a, b, gates, as_json)
    if gates != Gates(any_change=gates.any_change):
        raise RewindError("These gates compare two whole sessions.", "Name both, and leave out --from and --to.")
    first, second = _steps(a, start, b, end)
    diff = diff_prompts(first, prompt_at(a, first, installed()), second, prompt_at(b, second, installed()))
    (print_json if as_json or not sys.stdout.isatty() else print_prompt_diff)(diff)
    return EXIT_CHECK_FAILED if gates.any_change and diff.differs else 0


def _sessions(a: Session, b: Session, gates: Gates, as_json: bool) -> int:
    diff = diff_sessions(Outline(a, installed()), Outline(b, installed()), gates)
    (print_json if as_json else print_session_diff)(diff)
    return 0 if diff.ok else EXIT_CHECK_FAILED


def _steps(a: Session, start: _End, b: Session, end: _End) -> tuple[Row, Row]:
    if a is not b:
        return _call(a, end if start == _NOT_GIVEN else start), _call(b, start if end == _NOT_GIVEN else end)
    first, second = (None if place == _NOT_GIVEN else _call(a, place) for place in (start, end))
    return model_call_pair(timeline(a, installed()), first, second)


def _call(session: Session, place: _End) -> Row:
    return choose(timeline(session, installed()), "model_call", step=place[0], name=place[1])
