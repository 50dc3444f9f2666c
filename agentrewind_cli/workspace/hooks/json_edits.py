"""Adds and removes one item of a JSON text, and leaves every other character as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Place = Sequence[str | int]
"""The keys and the indexes that lead to a value."""
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Item(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def with_item(text: str, place: Place, key: str | None, value: Any) -> str:
    """Appends a member to the object at `place` or, with no key, an item to the list there."""
    opening = _find(text, place)
    items, closing = _items(text, opening)
    newline = "\r\n" if "\r\n" in text else "\n"
    unit = found[1] if (found := re.search(r"\n([ \t]+)\S", text)) else "  "
    label = "" if key is None else f"{json.dumps(key)}: "
    if items and "\n" not in text[opening : items[0].start]:
        return f"{text[: items[-1].end]}, {label}{json.dumps(value)}{text[items[-1].end :]}"
    outer = _margin(text, opening)
    margin = newline + (_margin(text, items[0].start) if items else outer + unit)
    added = margin + label + json.dumps(value, indent=unit).replace("\n", margin)
    if items:
        return f"{text[: items[-1].end]},{added}{text[items[-1].end :]}"
    return f"{text[: opening + 1]}{added}{newline}{outer}{text[closing:]}"


def without_item(text: str, place: Place) -> str:
    opening = _find(text, place[:-1])
    items, closing = _items(text, opening)
    index = max(index for index, item in enumerate(items) if item.key == place[-1])
    if len(items) == 1:
        return text[: opening + 1] + text[closing:]
    if index == 0:
        return text[: items[0].start] + text[items[1].start :]
    return text[: items[index - 1].end] + text[items[index].end :]


def _find(text: str, place: Place) -> int:
    at = _skip(text, 0)
    for key in place:  # Of two members with one name, the last counts.
        at = [item.value for item in _items(text, at)[0] if item.key == key][-1]
    return at


def _items(text: str, opening: int) -> tuple[list[_Item], int]:
    """Returns the items of the object or the list that begins here, and the place of its closing bracket."""
    items: list[_Item] = []
    at = _skip(text, opening + 1)
    while text[at] not in "]}":
        key, value = len(items), at
        if text[opening] == "{":
            key, after_key = _decode(text, at)
            value = _skip(text, after_key)
        items.append(_Item(key, at, value, _decode(text, value)[1]))
        at = _skip(text, items[-1].end)
    return items, at


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]
