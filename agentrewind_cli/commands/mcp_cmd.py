import click

from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.client.exec import become
from agentrewind_cli.program.discovery import find_run


@click.command("mcp", context_settings={"allow_interspersed_args": False})
@click.option("--name", metavar="NAME", help="The server's name in the recording.  [default: from its command]")
@click.argument("server", metavar="-- SERVER...", nargs=-1)
def command(server: tuple[str, ...], name: str | None) -> int:
    """Wrap an MCP server that uses stdio, and record each request as a tool call.

    Give this to the MCP client as the server's command. A replay answers without starting the server. Outside a run
    the server simply runs.
    """
    if not server or not server[0]:
        raise RewindError("There is no server to run.", "Give it after `--`: agentrewind mcp -- python server.py")
    if not (url := find_run()):
        return become(list(server))

    import asyncio

    from agentrewind_cli.program.client.mcp.wrapper import serve

    return asyncio.run(serve(url, name, list(server)))
