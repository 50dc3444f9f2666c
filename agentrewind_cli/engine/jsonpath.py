"""The part of JSONPath that names fields: `$.a.b`, `[0]`, `[*]`, `.*`, `['key']` and `..key`."""

import re
from typing import Any

from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio

_JSON_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_STEP = lazy_pattern(rf"(\.\.(?=\[)|\.\.?)?(?:([^.\[\]\s]+)|\[(?:(\d{{1,18}}|\*)|'([^']*)'|({_JSON_STRING}))\])")

PathPart = tuple[bool, str | int | None]
"""One part of a path: whether it may skip levels, and the key or index. None stands for any key."""
JsonPath = tuple[PathPart, ...]
JsonPaths = frozenset[JsonPath]


def parse(text: str) -> JsonPath:
    source = text.removeprefix("$") if text.startswith(("$", ".", "[")) else f".{text}"
    steps: list[PathPart] = []
    position = 0
    while (found := _STEP.match(source, position)) and (found[1] or not found[2]):
        dots, name, index, single, double = found.groups()
        key: str | int | None = jsonio.loads(double) if double else name or single
        if "*" in (name, index):
            key = None
        elif index:
            key = int(index)
        steps.append((dots == "..", key))
        position = found.end()
    if position < len(source) or not steps:
        fix = "Write it like $.metadata.id, $.messages[*].name or $..timestamp."
        raise RewindError(f"{text!r} is not a JSON path to a field.", fix)
    return tuple(steps)


def child(path: str, key: str | int) -> str:
    """The text of the path one level down."""
    if isinstance(key, int):
        return f"{path}[{key}]"
    return f"{path}.{key}" if re.fullmatch(r"[A-Za-z_][\w-]*", key) else f"{path}[{jsonio.dumps(key).decode()}]"


def descend(paths: JsonPaths, key: str | int) -> JsonPaths:
    """What is left of the paths below `key`. An empty path among them means that `key` itself is named."""
    if not paths:
        return paths
    rest = {path[1:] for path in paths if path and path[0][1] in (None, key)}
    return frozenset(rest | {path for path in paths if path and path[0][0]})


def prune(value: Any, paths: JsonPaths) -> Any:
    """A copy without what the paths name. A list item becomes null, so that the others keep their places."""
    if not paths:
        return value
    if isinstance(value, dict):
        fields = ((key, item, descend(paths, key)) for key, item in value.items())
        return {key: prune(item, below) for key, item, below in fields if () not in below}
    if isinstance(value, list):
        items = ((item, descend(paths, index)) for index, item in enumerate(value))
        return [None if () in below else prune(item, below) for item, below in items]
    return value


def select(value: Any, paths: JsonPaths) -> list[Any]:
    """The values that the paths name."""
    found = [value] if () in paths else []
    if not isinstance(value, dict | list):
        return found
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if below := descend(paths, key):
            found += select(item, below)
    return found
