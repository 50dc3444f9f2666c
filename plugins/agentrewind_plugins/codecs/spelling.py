"""Helpers with which a codec gives equal requests one spelling. A value of an unexpected type stays as it is."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import Any

from agentrewind.plugin import as_list, as_object, dumps

Place = tuple[list[Any], int]
"""A list, and an index in it."""


def stated(fields: Any, defaults: Mapping[str, Any] = {}, /, **respell: Callable[[Any], Any]) -> Any:
    """Returns an object without its nulls and defaults. Each keyword names a field and the function that respells it.

    It looks no deeper, because a null in a schema or in a tool's input is something that the model sees.
    """
    if not isinstance(fields, dict):
        return fields
    given = {key: respell[key](value) if key in respell else value for key, value in fields.items()}
    # Python holds True equal to 1, so the values are compared as JSON.
    return {
        key: value
        for key, value in given.items()
        if value is not None and not (key in defaults and dumps(value) == dumps(defaults[key]))
    }


def each(respell: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda items: list(map(respell, items)) if isinstance(items, list) else items


def plain_text(content: Any, kind: str = "text") -> Any:
    """Returns the text of a list whose only part is text. Two parts stay two, since hosts join them differently."""
    part = as_object(content[0]) if isinstance(content, list) and len(content) == 1 else {}
    is_text = part.keys() == {"type", "text"} and part["type"] == kind and isinstance(part["text"], str)
    return part["text"] if is_text else content


def json_arguments(text: Any) -> Any:
    """Returns a tool call's arguments with fixed spacing, escapes and key order."""
    if not isinstance(text, str):
        return text
    try:
        value = json.loads(text, parse_float=_number, object_pairs_hook=_object)
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    except (ValueError, RecursionError):
        return text


def places(items: list[Any]) -> list[Place]:
    return [(items, index) for index in range(len(items))]


def places_in_turns(turns: list[Any], field: str) -> list[Place]:
    """Returns the places of all blocks. A turn that has none, or that changes the speaker, also counts as one."""
    found: list[Place] = []
    for index, turn in enumerate(turns):
        blocks = as_list(turn, field)
        if not blocks or as_object(turn).get("role") != as_object(turns[index - 1]).get("role"):
            found.append(([None], 0))
        found += places(blocks)
    return found


def sort_results(slots: Iterable[Place], calls: Iterable[str], call_of: Callable[[Any], str]) -> list[int]:
    """Sorts each unbroken run of results into the order of `calls`, and returns the index that each result had.

    `call_of` gives the call that a result answers, and "" for anything else. Results for one call keep their order.
    Ids may be new in every run, so they decide the order only where the request lacks the calls.
    """
    ranks = {call: rank for rank, call in enumerate(calls)}
    moves: list[int] = []
    for are_results, group in groupby(slots, lambda slot: bool(call_of(slot[0][slot[1]]))):
        if are_results:
            run = list(group)
            results = [items[index] for items, index in run]
            order = sorted((ranks.get(call, len(ranks)), call, at) for at, call in enumerate(map(call_of, results)))
            for (items, index), (_, _, at) in zip(run, order, strict=True):
                items[index] = results[at]
                moves.append(at)
    return moves


def _number(text: str) -> float:
    number = float(text)
    if repr(number) != text and (len(text) > sys.float_info.dig or not 1e-300 < abs(number or 1) < 1e300):
        raise ValueError("A float may not hold this number exactly.")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated.")
    return fields
