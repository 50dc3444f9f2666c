"""docs/reference/commands.md: each command's --help, in Markdown."""

import inspect
import re

import click
from command_tree import commands, options

from agentrewind_cli.commands import shorthand
from agentrewind_cli.commands.table import ALIASES, SECTIONS
from agentrewind_cli.views.markdown import code, prose

OPENING = """\
<!-- Written by scripts/generate.py. -->
# Command reference

`arw` is short for `agentrewind`. [SESSION](../guide/reading.md#naming-a-session) is an id, the start of an id, `latest`
(the default), or the path of a session, a bundle or a log. For Tab completion, see [`completion`](#completion).

[Configuration](configuration.md) lists the exit codes and the environment variables. The [glossary](../glossary.md)
explains the words that are used here.
"""
_RANGE = r"\s*\[[\d.<=]*x[\d.<>=]+\]|; [\d.<=]*x[\d.<>=]+(?=\])"
"""Such as click's `[x>=1]`."""
SHARED = ("--store", "--session", "--pick", "--json")


def page() -> str:
    found = commands()
    index = [
        f"| {title} | {', '.join(f'[`{name}`](#{name})' for name in names)} |" for title, names in SECTIONS.items()
    ]
    blocks = [OPENING.rstrip(), "\n".join(["| Section | Commands |", "|---|---|", *index])]
    blocks += ["These options mean the same wherever a command takes them:", _table(_shared(found["inspect"]))]
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for path in (path for path in found if path.split()[0] in names):
            blocks += [f"### {path}", *_described(path, found[path], _shared(found["inspect"]))]
    blocks += ["## With no command", *_described("", shorthand.command, _rows(found["inspect"]))]
    return "\n\n".join(blocks) + "\n"


def _described(path: str, command: click.Command, known: list[tuple[str, str]]) -> list[str]:
    usage = ["agentrewind", path, *command.collect_usage_pieces(click.Context(command))]
    blocks = [f"```\n{' '.join(filter(None, usage))}\n```"]
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        is_verbatim = paragraph.startswith("\b")
        blocks.append(f"```{paragraph[1:]}\n```" if is_verbatim else _text(paragraph))
    blocks += [f"Also called `{alias}`." for alias, name in ALIASES.items() if name == path]
    rows = _rows(command)
    if own := [row for row in rows if row not in known]:
        blocks.append(_table(own))
    if shared := [code(flag.split()[0].rstrip(",")) for flag, text in rows if (flag, text) in known]:
        blocks.append(f"{'Also takes' if own else 'Takes'} {', '.join(shared)}.")
    return blocks


def _rows(command: click.Command) -> list[tuple[str, str]]:
    records = filter(None, (option.get_help_record(click.Context(command)) for option in options(command)))
    return [(flag, re.sub(_RANGE, "", text)) for flag, text in records]


def _shared(command: click.Command) -> list[tuple[str, str]]:
    return [row for row in _rows(command) if row[0].split()[0] in SHARED]


def _table(rows: list[tuple[str, str]]) -> str:
    cells = ([cell.replace("|", "\\|") for cell in (code(flag), _text(text))] for flag, text in rows)
    return "\n".join(["| Option | Meaning |", "|---|---|", *(f"| {flag} | {text} |" for flag, text in cells)])


def _text(text: str) -> str:
    """What is between backticks is code already."""
    parts = " ".join(text.split()).split("`")
    return "`".join(part if index % 2 else prose(part) for index, part in enumerate(parts))
