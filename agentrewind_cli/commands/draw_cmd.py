import os
import sys

import click

from agentrewind_cli.commands.flags.inside import lane_headers, lane_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.client.connection import draw
from agentrewind_cli.program.discovery import find_run
from agentrewind_cli.views.terminal import print_json


@click.command("draw")
@click.argument("source", type=click.Choice(["uuid", "clock", "random", "env"]))
@click.argument("key", default="")
@lane_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(source: str, key: str, lane: str, as_json: bool) -> None:
    """Print a value that a replay will print again.

    The value is a UUID, the time in Unix milliseconds, a number from 0 up to 1, or the environment variable KEY. For
    the first three, KEY is an optional name that distinguishes this draw from others of its kind.
    """
    if source == "env" and not key:
        raise RewindError("draw env needs a variable's name.", "For example: agentrewind draw env REGION")
    value = draw(find_run(), source, key, lane_headers(lane))
    if as_json:
        print_json({"source": source, "key": key, "value": value})
    else:
        text = "" if value is None else str(value)
        if isinstance(value, float) and "e" in text:  # Shell tools cannot read an exponent.
            text = f"{value:.17f}"
        sys.stdout.buffer.write(os.fsencode(f"{text}\n"))
