"""Reads JSON of unknown shape: a value of the wrong type counts as absent."""

from collections.abc import Iterable
from typing import Any

from agentrewind.plugin import dumps, try_loads

Json = dict[str, Any]


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    """The objects of a list. A lone object counts as a list of one."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_number(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and 0 <= value < 2**63 else None


def as_count(value: Any) -> int | None:
    number = as_number(value)
    return None if number is None else int(number)


def first_count(*values: Any) -> int:
    """The first count above zero, where hosts have several names for it."""
    return next(filter(None, map(as_count, values)), 0)


def total(*values: Any) -> int | None:
    """The sum of the counts that are present, or None if none is."""
    counts = [count for count in map(as_count, values) if count is not None]
    return sum(counts) if counts else None


def json_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def parse_arguments(arguments: Any) -> Any:
    """A tool call's arguments as JSON, or as the model wrote them where they are malformed or cut short."""
    if isinstance(arguments, str):
        return try_loads(arguments, arguments) if arguments.strip() else {}
    return {} if arguments is None else arguments


def arguments_text(args: Any) -> str:
    return json_text({} if args is None else args)


def arguments_object(args: Any) -> Json:
    """Arguments for a format that takes only an object."""
    parsed = parse_arguments(args)
    return parsed if isinstance(parsed, dict) else {"input": parsed}


def without(document: Json, *keys: str) -> Json:
    return {key: value for key, value in document.items() if key not in keys}


def present(**fields: Any) -> Json:
    """The fields that are not empty."""
    return {key: value for key, value in fields.items() if value}


def lines(pieces: Iterable[str]) -> str:
    return "\n".join(filter(None, pieces))


def first_alternative(alternatives: Any) -> Json:
    """Choice or candidate number 0. In a stream the others arrive in between."""
    for one in as_objects(alternatives):
        if not (index := one.get("index")) or not as_count(index):
            return one
    return {}
