import os
import sys

import click

from agentrewind_cli.commands.flags.inside import lane_headers, lane_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.client.exec import become, run_as_tool
from agentrewind_cli.program.discovery import find_run


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("--name", metavar="NAME", help="The tool's name.  [default: the program's]")
@click.option("--stdin", is_flag=True, help="Read all of standard input first, and match by all of it.")
@lane_option
@click.argument("program", metavar="-- CMD...", nargs=-1)
def command(program: tuple[str, ...], name: str | None, stdin: bool, lane: str) -> int:
    """Run a command as a recorded tool. A replay gives its output and exit status without running it.

    Outside a run, the command simply runs.
    """
    if not program or not program[0]:
        raise RewindError("There is no command to run.", "Give it after `--`: agentrewind exec -- git push")
    if not (url := find_run()):
        return become(list(program))
    given = sys.stdin.buffer.read() if stdin else None
    name = name or os.path.basename(program[0]) or "exec"
    return run_as_tool(url, name, list(program), given, lane_headers(lane))
