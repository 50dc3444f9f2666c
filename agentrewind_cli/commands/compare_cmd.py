from typing import Any

import click

from agentrewind_cli.commands.flags import exploring, scoring
from agentrewind_cli.commands.flags.number import Number
from agentrewind_cli.commands.flags.sessions import STEP, json_option, open_selected, session_argument
from agentrewind_cli.errors import EXIT_CHECK_FAILED
from agentrewind_cli.explore.compare import CompareOptions, Comparing
from agentrewind_cli.views import comparison
from agentrewind_cli.views.progress import progress_bar
from agentrewind_cli.views.terminal import print_json, say


@click.command("compare")
@exploring.model_option
@exploring.system_options
@click.option("--from", "first", type=STEP, metavar="N", help="The first step to send.")
@click.option("--to", "last", type=STEP, metavar="N", help="The last one.")
@click.option("--site", metavar="NAME", help="Only the calls with this site.")
@click.option(
    "--min-similarity",
    type=Number(0, 1),
    default=1,
    metavar="X",
    help="Texts that share this part of their words count as the same.  [default: 1]",
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if any answer differs.")
@scoring.concurrency_option
@exploring.dry_run_options
@exploring.live_options
@session_argument
@json_option
def command(
    selector: str | None,
    exit_code: bool,
    dry_run: bool,
    check_provider: bool,
    store: str | None,
    session_id: str | None,
    pick: int | None,
    as_json: bool,
    **choices: Any,
) -> int:
    """Send each recorded request live, and show where answers, tool calls, tokens and latency differ.

    No program runs, and each request keeps its recorded history. Exits with 1 if a live call fails.
    """
    comparing = Comparing(open_selected(selector, store, session_id, pick), CompareOptions(**choices), say)
    if dry_run or check_provider:
        if check_provider:
            comparing.check_provider()
        found = comparing.planned()
    else:
        with progress_bar("calls", len(comparing.rows)) as advance:
            found = comparing.run(lambda call: advance(""))
    print_json(found) if as_json else comparison.print_comparison(found)
    return EXIT_CHECK_FAILED if not found.ok or (exit_code and found.differing) else 0
