"""The built-in commands, as the generators see them."""

import click

from agentrewind_cli.commands.table import SUMMARIES, load_command


def subcommands(command: click.Command) -> dict[str, click.Command]:
    return dict(getattr(command, "commands", {}))


def commands() -> dict[str, click.Command]:
    """By the words that choose each, such as `search report`."""
    found = {}
    for name in SUMMARIES:
        found[name] = command = load_command(name)
        found |= {f"{name} {word}": inner for word, inner in subcommands(command).items()}
    return found


def options(command: click.Command) -> list[click.Option]:
    return [parameter for parameter in command.params if isinstance(parameter, click.Option) and not parameter.hidden]
