from pathlib import Path

import click

from agentrewind_cli.commands.flags.sessions import json_option
from agentrewind_cli.views.hooks import print_change, print_status
from agentrewind_cli.views.terminal import print_json
from agentrewind_cli.workspace.hooks.installing import install_hooks, uninstall_hooks
from agentrewind_cli.workspace.hooks.status import hooks_status

_user_option = click.option("--user", "for_user", is_flag=True, help="For all your projects, and not only this one.")


@click.group("hooks")
def command() -> None:
    """Take snapshots around each tool call of a coding agent that you use as usual.

    Its logs then work with `changes`, `blame`, `checkout`, `bisect --check` and `resume`, and `rollback` is exact.
    """


@command.command("install")
@click.argument("agent")
@_user_option
@json_option
def install(agent: str, for_user: bool, as_json: bool) -> None:
    """Add the hooks to an agent's settings.

    AGENT is claude, codex, or one that a plugin adds. The project's file is one that git ignores. Every other setting
    stays as it is.
    """
    change = install_hooks(agent, Path.cwd(), for_user=for_user)
    if as_json:
        print_json(change)
    else:
        print_change(change, "Installed the hooks in" if change.changed else "The hooks are already in")


@command.command("status")
@json_option
def status(as_json: bool) -> None:
    """Show where hooks are installed, and which steps lack a snapshot."""
    (print_json if as_json else print_status)(hooks_status(Path.cwd()))


@command.command("uninstall")
@click.argument("agent")
@_user_option
@json_option
def uninstall(agent: str, for_user: bool, as_json: bool) -> None:
    """Remove the hooks from an agent's settings.

    The snapshots stay until the agent's logs are gone and you run `agentrewind gc`.
    """
    change = uninstall_hooks(agent, Path.cwd(), for_user=for_user)
    if as_json:
        print_json(change)
    else:
        print_change(change, "Removed the hooks from" if change.changed else "There are no hooks of agentrewind in")
