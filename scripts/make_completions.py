"""The completion scripts: templates/SHELL, with each command's flags filled in."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click
from command_tree import commands, options, subcommands

from agentrewind_cli.commands.table import ALIASES, SUMMARIES
from agentrewind_cli.store.schemas import schema_names

TEMPLATES = Path(__file__).with_name("templates")
ASKED = {
    "--site": "sites",
    "--from-site": "sites",
    "--to-site": "sites",
    "--checkpoint": "checkpoints",
    "--break": "breaks",
    "--learn": "sessions",
}
"""What `agentrewind completion SHELL --values` is asked for."""


@dataclass
class Value:
    """What an option's value, or a command's arguments, may be."""

    words: list[str] = field(default_factory=list)
    asked: str = ""
    is_path: bool = False


@dataclass
class Flag:
    names: list[str]
    summary: str
    value: Value | None


@dataclass
class Command:
    paths: list[str]
    """Its words, and its aliases."""
    flags: list[Flag]
    arguments: Value


def script(shell: str) -> str:
    found = [_command(path, command) for path, command in commands().items()]
    nested = [command.paths[0] for command in found if " " in command.paths[0]]
    parts = {"bash": _bash, "zsh": _zsh, "fish": _fish}[shell](found, nested)
    return re.sub(r"@([A-Z]+)@", lambda mark: parts[mark[1]], (TEMPLATES / shell).read_text("utf-8"))


def _command(path: str, command: click.Command) -> Command:
    flags = [
        Flag([*option.opts, *option.secondary_opts], _summary(option), None if option.is_flag else _value(option))
        for option in options(command)
    ]
    values = [_value(parameter) for parameter in command.params if isinstance(parameter, click.Argument)]
    words = [*subcommands(command), *(word for value in values for word in value.words)]
    arguments = Value(
        schema_names() if path == "schema" else words,
        next((value.asked for value in values if value.asked), ""),
        any(value.is_path for value in values),
    )
    aliases = [alias for alias, name in ALIASES.items() if name == path]
    return Command([path, *aliases], [*flags, Flag(["--help"], "Show the help", None)], arguments)


def _value(parameter: click.Parameter) -> Value:
    label = parameter.metavar or (parameter.name or "").upper()
    if isinstance(parameter.type, click.Choice):
        return Value(list(map(str, parameter.type.choices)))
    if asked := ASKED.get(parameter.opts[0], "sessions" if re.search("SESSION|OTHER", label) else ""):
        return Value(asked=asked, is_path=asked == "sessions")
    if "|" in label and (words := [word for word in label.split("|") if word.islower()]):
        return Value(words)
    if label == "A,B" and (listed := re.search(r": ([\w, -]+)\.$", getattr(parameter, "help", ""))):
        return Value(listed[1].split(", "))
    is_path = isinstance(parameter.type, click.Path) or re.search("DIR|FILE|PATH|STORE|SOURCE|PROGRAM|CMD", label)
    return Value(is_path=bool(is_path) and label not in ("JSONPATH", "PATH=VALUE"))


def _summary(option: click.Option) -> str:
    return re.split(r"\.(?:\s|$)|\s*\[default", option.help or "")[0]


def _bash(found: list[Command], nested: list[str]) -> dict[str, str]:
    def offer(value: Value) -> str:
        return f"choices={shlex.quote(' '.join(value.words))} asked={value.asked}"

    def cases(command: Command) -> Iterator[str]:
        yield f"    {'|'.join(map(shlex.quote, command.paths))})"
        yield f"        flags={shlex.quote(' '.join(name for flag in command.flags for name in flag.names))}"
        yield "        case $previous in"
        by_offer: dict[str, list[str]] = {}
        for flag in command.flags:
            if flag.value:
                by_offer.setdefault(offer(flag.value), []).extend(flag.names)
        yield from (f"        {'|'.join(names)}) flags= {offered} ;;" for offered, names in by_offer.items())
        yield f"        *) {offer(command.arguments)} ;;"
        yield "        esac ;;"

    lines = (line for command in found for line in cases(command))
    return {"NAMES": " ".join(SUMMARIES), "NESTED": "|".join(map(shlex.quote, nested)), "CASES": "\n".join(lines)}


def _zsh(found: list[Command], nested: list[str]) -> dict[str, str]:
    def action(value: Value) -> str:
        offers = [f"compadd -- {shlex.join(value.words)}"] if value.words else []
        source = [*[f"_agentrewind_ask {value.asked}"] * bool(value.asked), *["_files"] * value.is_path]
        offers += [" || ".join(source)] if source else []
        return f"{{{'; '.join(offers) or 'false'}}}"  # An empty action would keep a flag from being inserted.

    def specs(command: Command) -> Iterator[str]:
        for flag in command.flags:
            summary = re.sub(r"[\\\[\]:]", r"\\\g<0>", flag.summary)
            for name in flag.names:
                joint = "=" if name.startswith("--") else "+"
                yield f"*{name}{joint}[{summary}]:value:{action(flag.value)}" if flag.value else f"{name}[{summary}]"
        yield f"*:argument:{action(command.arguments)}"

    def case(command: Command) -> str:
        words = [f"    {'|'.join(map(shlex.quote, command.paths))}) _arguments", *map(shlex.quote, specs(command))]
        return " \\\n        ".join(words) + " ;;"

    names = "\n".join(f"        {shlex.quote(f'{name}:{summary}')}" for name, summary in SUMMARIES.items())
    return {"NAMES": names, "NESTED": "|".join(map(shlex.quote, nested)), "CASES": "\n".join(map(case, found))}


def _fish(found: list[Command], nested: list[str]) -> dict[str, str]:
    def quoted(text: str) -> str:
        return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"

    def offer(value: Value) -> str:
        words = [*value.words, *[f"(__agentrewind_ask {value.asked})"] * bool(value.asked)]
        return ("-F" if value.is_path else "-f") + (f" -a {quoted(' '.join(words))}" if words else "")

    def lines(command: Command) -> Iterator[str]:
        start = f'complete -c agentrewind -n "__agentrewind_in {" ".join(map(quoted, command.paths))}"'
        yield f"{start} {offer(command.arguments)}"
        for flag in command.flags:
            names = " ".join(f"-l {name[2:]}" if name.startswith("--") else f"-s {name[1:]}" for name in flag.names)
            yield f"{start} {names}{f' -r {offer(flag.value)}' if flag.value else ''} -d {quoted(flag.summary)}"

    first = "complete -c agentrewind -n __agentrewind_is_first"
    return {
        "NAMES": "\n".join(f"{first} -a {name} -d {quoted(summary)}" for name, summary in SUMMARIES.items()),
        "NESTED": " ".join(map(quoted, nested)),
        "CASES": "\n".join(line for command in found for line in lines(command)),
    }
