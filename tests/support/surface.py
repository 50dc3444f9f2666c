"""Everything that programs may rely on, one name a line. Run this file to write the snapshot again."""

import importlib
import inspect
import json
import re
import typing
from pathlib import Path

import click
import msgspec

import agentrewind
from agentrewind_cli.commands.table import ALIASES, SUMMARIES, load_command
from agentrewind_cli.engine.registry import Hooks

ROOT = Path(__file__).parents[2]
SNAPSHOT = ROOT / "tests" / "release" / "surface.txt"
MODULES = ["agentrewind", *(f"agentrewind.{path.stem}" for path in sorted(ROOT.glob("agentrewind/[a-z]*.py")))]
INTERNAL = {"Body.of_split", "Body.split", "Body.newest", "Meta.seal", "Meta.events_hash"}
NEED_A_FRAMEWORK = ("autogen", "langchain", "langgraph")
FOUND_IN_SOURCE = [
    ("route", "agentrewind_cli/gateway/protocol/endpoints.py", r'"((?:GET|POST) v\d[\w/]*)"'),
    ("javascript", "agentrewind_cli/commands/starters/agentrewind.d.cts", r"(?m)^export \w+ (\w+)"),
    ("pytest", "agentrewind/_pytest/plugin.py", r'add(?:option|ini)\("([\w-]+)"'),
    *(
        (f"python agentrewind.{name}", f"agentrewind/{name}.py", r"(?m)^(?:class|def) ([A-Za-z]\w+)")
        for name in NEED_A_FRAMEWORK
    ),
]


def current():
    lines = [f"command {alias} is {name}" for alias, name in ALIASES.items()]
    for name in SUMMARIES:
        lines += grouped(command_parts(f"command {name}", load_command(name)))
    lines += grouped(command_parts("shorthand", importlib.import_module("agentrewind_cli.commands.shorthand").command))
    for path in ROOT.glob("schemas/v1/*.json"):
        lines += grouped(schema_parts(f"json {path.stem}", json.loads(path.read_text())))
    for module in (importlib.import_module(name) for name in MODULES if not name.endswith(NEED_A_FRAMEWORK)):
        for name in module.__all__:
            lines += grouped(python_parts(f"python {module.__name__}.{name}", getattr(module, name)))
    lines += grouped(("hook", name) for name in vars(Hooks) if name.startswith(agentrewind.__name__))
    for kind, file, pattern in FOUND_IN_SOURCE:
        lines += grouped((kind, name.replace(" ", ":")) for name in re.findall(pattern, (ROOT / file).read_text()))
    return sorted(lines)


def grouped(parts):
    owners = {}
    for owner, name in parts:
        owners.setdefault(owner, set()).update(name.split())
    return [f"{owner}: {' '.join(sorted(names))}".rstrip() for owner, names in owners.items()]


def promises(lines):
    """Each owner, alone and with each of its names."""
    split = (line.partition(": ") if ": " in line else (line.rstrip(":"), "", "") for line in lines)
    return {(owner, name) for owner, _, names in split for name in ("", *names.split())}


def command_parts(owner, command):
    yield owner, ""
    for option in (each for each in command.params if isinstance(each, click.Option)):
        for flag in option.opts + option.secondary_opts:
            yield owner, flag + "=" * (not option.is_flag)
    for parameter in command.params:
        yield from ((f"{owner} {parameter.opts[0]}", str(choice)) for choice in getattr(parameter.type, "choices", ()))
    for name, below in getattr(command, "commands", {}).items():
        yield from command_parts(f"{owner} {name}", below)


def schema_parts(owner, schema):
    """Keys by the key that holds them, since the names of definitions are not kept for good."""
    seen = set()

    def walk(node, holder):
        if isinstance(node, list):
            for each in node:
                yield from walk(each, holder)
        elif isinstance(node, dict) and (id(node), holder) not in seen:
            seen.add((id(node), holder))
            if "$ref" in node:
                yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], holder)
            for key, value in node.get("properties", {}).items():
                yield f"{owner} {holder}", key
                yield from walk(value, key)
            for word in ("anyOf", "oneOf", "allOf", "then", "items", "additionalProperties"):
                yield from walk(node.get(word), holder)

    yield from walk(
        schema if set(schema) - {"$schema", "title", "description", "$defs"} else [*schema["$defs"].values()], "$"
    )


def python_parts(owner, value):
    yield owner, ""
    if inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("agentrewind")]
        members = {name for base in ours for name in (*vars(base), *vars(base).get("__annotations__", ()))}
        for name in (name for name in members if name[0] != "_" and f"{value.__name__}.{name}" not in INTERNAL):
            yield owner, name
            yield from ((f"{owner}.{name}", each) for each in parameters(getattr(value, name, None)))
        if not issubclass(value, msgspec.Struct) and ".plugin." in owner:
            yield from ((f"{owner}()", each) for each in parameters(value.__init__))
    yield from ((owner, each) for each in parameters(value))


def parameters(function):
    """A positional parameter keeps its place too."""
    if not inspect.isfunction(function):
        return
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            yield from typing.get_args(parameter.annotation)[0].__annotations__
        elif name != "self":
            yield name if parameter.kind is parameter.KEYWORD_ONLY else f"{place}.{name}"


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(current()) + "\n")
