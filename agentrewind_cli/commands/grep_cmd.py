import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import click

from agentrewind_cli.analysis.grep import Grep, GrepHit
from agentrewind_cli.analysis.steps import RowFilter
from agentrewind_cli.analysis.sweep import opened, rows_in
from agentrewind_cli.commands.flags.many import selected, sessions_argument
from agentrewind_cli.commands.flags.sessions import filter_options, json_option, say_skipped
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import SessionFile
from agentrewind_cli.views.grep import print_hits
from agentrewind_cli.views.terminal import count_of, print_json_list, say


@click.command("grep")
@click.argument("pattern")
@click.option("-i", "--ignore-case", is_flag=True, help="Match upper and lower case alike.")
@click.option("-F", "--fixed-strings", is_flag=True, help="PATTERN is plain text.")
@click.option("-l", "--first", is_flag=True, help="Only the first match of each session.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Stop after N matches.")
@filter_options
@sessions_argument
@json_option
def command(
    pattern: str, ignore_case: bool, fixed_strings: bool, first: bool, limit: int | None, as_json: bool, **which: Any
) -> int:
    """Search prompts, answers, tool arguments and results for a regular expression.

    SESSION may also be a store or a folder of logs. With none, the store and every agent's log on this machine
    are searched. No match is exit 1.
    """
    wanted = RowFilter(**{name: which.pop(name) for name in ("kinds", "categories", "thinking")})
    grep = Grep(_compile(re.escape(pattern) if fixed_strings else pattern, ignore_case), thinking=wanted.thinking)
    search = _Search(grep, wanted, first)
    hits = islice(search.hits(*selected(**which)), limit)
    opening = list(islice(hits, 1))
    if opening or as_json:
        (print_json_list if as_json else print_hits)(chain(opening, hits))
    searched = count_of(search.sessions, "session")
    say_skipped(searched, search.skipped)
    if not opening:
        say(f"No match in {searched}.")
    return 0 if opening else EXIT_CHECK_FAILED


def _compile(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(pattern, re.MULTILINE | (re.IGNORECASE if ignore_case else 0))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise RewindError(f"{pattern!r} is not a regular expression: {error}.", "Add -F to find it as it is.") from None


class _Search:
    def __init__(self, grep: Grep, wanted: RowFilter, first_only: bool) -> None:
        self._grep, self._wanted, self._first_only = grep, wanted, first_only
        self.sessions = 0
        self.skipped: Counter[str] = Counter()

    def hits(self, places: Mapping[SessionFile, bool], scope: SessionFilter) -> Iterator[GrepHit]:
        for place, is_named in places.items():
            try:
                yield from self._hits_at(place, scope)
            except (RewindError, OSError) as error:
                if is_named:
                    raise
                say(f"Skipped {place.path.name}: {error}")

    def _hits_at(self, place: SessionFile, scope: SessionFilter) -> Iterator[GrepHit]:
        with opened(place, scope, say) as sessions:
            for session in sessions:
                self.sessions += 1
                hits = self._grep.hits(session, self._wanted.apply(rows_in(session, scope)))
                yield from islice(hits, 1 if self._first_only else None)
                self.skipped.update(session.skipped)
