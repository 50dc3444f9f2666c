from collections.abc import Sequence

import click

from agentrewind_cli.commands.flags.many import session_filter_options
from agentrewind_cli.commands.flags.sessions import json_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import FoundLog
from agentrewind_cli.views.logs import listed, print_logs
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import count_of, print_json, say

_LIMIT = 20

limit_option = click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help=f"List the newest N.  [default: {_LIMIT}]"
)
all_option = click.option("--all", "everything", is_flag=True, help="List them all.")


@click.command("logs")
@click.argument("path", required=False)
@session_filter_options
@limit_option
@all_option
@json_option
def command(path: str | None, within: SessionFilter, limit: int | None, everything: bool, as_json: bool) -> None:
    """List the logs that coding agents have left on this machine, newest first.

    Every reading command accepts a log's id, or --pick with its number. The filters here do not change the numbers.
    With PATH, the sessions in that file or folder are listed instead.
    """
    logs = finder(None, say).logs() if path is None else finder(None, say).logs_in(path)
    show(logs, within, limit, everything, as_json, ["inspect", *([] if path is None else [path])])


def show(
    logs: Sequence[FoundLog], within: SessionFilter, limit: int | None, everything: bool, as_json: bool, use: list[str]
) -> None:
    """Prints the logs. `use` is the suggested command that opens one of them with --pick."""
    if limit is not None and everything:
        raise RewindError("--limit and --all exclude each other.", "Give one of them.")
    found = [listed(log, number) for number, log in enumerate(logs, 1) if within.has_log(log)]
    shown = found if everything else found[: limit or _LIMIT]
    if as_json:
        print_json(shown)
    elif shown:
        print_logs(shown, [log.entry.id for log in logs], suggested(*use, "--pick", "N"))
    if not logs:
        say("No agent's log is in its usual place. Give a path: `agentrewind logs FOLDER` or `agentrewind FILE`.")
    elif not found:
        say(f"None of {count_of(len(logs), 'log')} passes these filters.")
    elif len(shown) < len(found) and limit is None:
        say(f"These are the newest {len(shown)} of {len(found):,}. Add --all to see the rest.")
