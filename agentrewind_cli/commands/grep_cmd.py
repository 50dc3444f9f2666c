import re
import warnings
from itertools import chain, islice

import click

from agentrewind_cli.analysis.grep import GrepSweep
from agentrewind_cli.analysis.steps import RowFilter
from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.many import SessionsChoice, selected, sessions_choice
from agentrewind_cli.commands.flags.sessions import filter_options, json_option, say_skipped
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.views.grep import print_hits
from agentrewind_cli.views.terminal import count_of, print_json_list, say


def _compile(pattern: str, ignore_case: bool, fixed_strings: bool) -> re.Pattern[str]:
    flags = re.MULTILINE | (re.IGNORECASE if ignore_case else 0)
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(re.escape(pattern) if fixed_strings else pattern, flags)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise RewindError(f"{pattern!r} is not a regular expression: {error}.", "Add -F to find it as it is.") from None


@click.command("grep")
@click.argument("pattern")
@click.option("-i", "--ignore-case", is_flag=True, help="Match upper and lower case alike.")
@click.option("-F", "--fixed-strings", is_flag=True, help="PATTERN is plain text.")
@click.option("-l", "--first", "first_only", is_flag=True, help="Only the first match of each session.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Stop after N matches.")
@filter_options
@sessions_choice
@json_option
@gathered(wanted=RowFilter, pattern=_compile)
def command(
    pattern: re.Pattern[str],
    first_only: bool,
    limit: int | None,
    wanted: RowFilter,
    which: SessionsChoice,
    as_json: bool,
) -> int:
    """Search prompts, answers, tool arguments and results for a regular expression.

    SESSION may also be a store or a folder of logs. With none, the store and every agent's log on this machine
    are searched. Exits with 1 if nothing matches.
    """
    search = GrepSweep(pattern, wanted, which.within, first_only=first_only)
    hits = islice(search.hits(selected(which), say), limit)
    opening = list(islice(hits, 1))
    if opening or as_json:
        (print_json_list if as_json else print_hits)(chain(opening, hits))
    searched = count_of(search.sessions, "session")
    say_skipped(searched, search.skipped)
    if not opening:
        say(f"No match in {searched}.")
    return 0 if opening else EXIT_CHECK_FAILED
