"""Reads JSON whose shape is not known. A value of the wrong type counts as missing, so nothing here raises.

Each function first follows `keys` into nested objects: `as_text(body, "error", "message")`.
"""

from typing import Any

from agentrewind_cli.session.meta import unix_ms

_LARGEST_NUMBER = 2**63
_LONGEST_COUNT = 19
_LATEST_TIME = 1e14


def as_text(value: Any, *keys: str) -> str:
    found = _follow(value, keys)
    return found if isinstance(found, str) else ""


def as_list(value: Any, *keys: str) -> list[Any]:
    found = _follow(value, keys)
    return found if isinstance(found, list) else []


def as_object(value: Any, *keys: str) -> dict[str, Any]:
    found = _follow(value, keys)
    return found if isinstance(found, dict) else {}


def as_objects(value: Any, *keys: str) -> list[dict[str, Any]]:
    """Returns the objects in a list. A single object counts as a list of one."""
    found = _follow(value, keys)
    if isinstance(found, list):
        return [item for item in found if isinstance(item, dict)]
    return [found] if isinstance(found, dict) else []


def as_number(value: Any, *keys: str) -> float | None:
    """Returns a number that is not negative, such as a cost or a duration."""
    found = _follow(value, keys)
    is_number = isinstance(found, int | float) and not isinstance(found, bool)
    return found if is_number and 0 <= found < _LARGEST_NUMBER else None


def as_count(value: Any, *keys: str) -> int | None:
    """Returns a whole number that is not negative. It may be given as a string of digits, as protobuf writes it."""
    found = _follow(value, keys)
    if isinstance(found, str) and found.isdecimal() and len(found) <= _LONGEST_COUNT:
        found = int(found)
    return None if found is None or as_number(found) is None else int(found)


def as_time(value: Any, *keys: str) -> float | None:
    """Returns Unix milliseconds, from such a number or from an ISO 8601 time. A time without a zone is UTC."""
    found = _follow(value, keys)
    if isinstance(found, str):
        return unix_ms(found)
    return found if 0 < (as_number(found) or 0) < _LATEST_TIME else None


def _follow(value: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
