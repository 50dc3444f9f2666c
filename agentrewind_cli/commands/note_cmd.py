import click

from agentrewind_cli.commands.flags.inside import lane_headers, lane_option, parse_json
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.client.connection import ask
from agentrewind_cli.program.discovery import find_run


@click.command("note")
@click.argument("words", metavar="TEXT", nargs=-1)
@click.option("--data", metavar="JSON", help="A value to store with the note.")
@lane_option
def command(words: tuple[str, ...], data: str | None, lane: str) -> None:
    """Add a note to the recording. It takes no step and is never compared. Outside a run it does nothing."""
    if not words and data is None:
        raise RewindError("The note is empty.", 'Give its text: agentrewind note "routed to billing"')
    note = {"text": " ".join(words), "data": None if data is None else parse_json(data, "--data")}
    if url := find_run():
        ask(url, "note", note, lane_headers(lane))
