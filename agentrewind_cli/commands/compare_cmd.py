import click

from agentrewind_cli.commands.flags import Number, exploring, gathered, scoring
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, session_choice
from agentrewind_cli.errors import EXIT_CHECK_FAILED
from agentrewind_cli.explore.compare import CompareOptions, Comparing
from agentrewind_cli.progress import working
from agentrewind_cli.views import comparison
from agentrewind_cli.views.terminal import print_json, say


@click.command("compare")
@exploring.model_option
@exploring.system_options
@click.option("--from", "first", type=STEP, metavar="N", help="The first step to send.")
@click.option("--to", "last", type=STEP, metavar="N", help="The last step to send.")
@click.option("--site", metavar="NAME", help="Only the calls with this site.")
@click.option(
    "--min-similarity",
    type=Number(0, 1),
    metavar="X",
    help="Two texts count as the same if they share this fraction of their words.  [default: 1]",
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if any answer differs.")
@scoring.concurrency_option
@exploring.dry_run_options
@exploring.live_options
@session_choice
@json_option
@gathered(options=CompareOptions)
def command(
    options: CompareOptions, exit_code: bool, dry_run: bool, check_provider: bool, which: SessionChoice, as_json: bool
) -> int:
    """Send each recorded request live, and show where answers, tool calls, tokens and latency differ.

    No program runs, and each request keeps its recorded history. Exits with 1 if a live call fails.
    """
    comparing = Comparing(which.open(), options, say)
    if dry_run or check_provider:
        found = comparing.dry_run(check_provider=check_provider)
    else:
        with working("Sending calls", len(comparing.rows)) as work:
            found = comparing.run(lambda call: work.advance())
    print_json(found) if as_json else comparison.print_comparison(found)
    return EXIT_CHECK_FAILED if not found.ok or (exit_code and found.differing) else 0
