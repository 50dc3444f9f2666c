import sys

import click

from agentrewind_cli.commands.flags.inside import lane_headers, lane_option, parse_json
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.client.connection import ask
from agentrewind_cli.program.discovery import find_run


@click.command("checkpoint")
@click.argument("name")
@lane_option
def command(name: str, lane: str) -> None:
    """Record the JSON on standard input as the program's state, and as a point to fork from.

    A different state in a replay is drift. With no input, only the point is recorded. Outside a run it does nothing.
    """
    if not name:
        raise RewindError("The checkpoint has no name.", "For example: agentrewind checkpoint planned < plan.json")
    given = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()
    state = parse_json(given, "Standard input") if given.strip() else None
    if url := find_run():
        ask(url, "checkpoint", {"name": name, "state": state}, lane_headers(lane))
