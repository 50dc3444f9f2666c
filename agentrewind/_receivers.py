"""A wrapped method's object is one of its arguments if it is a value: if its class says when two of them are equal."""

import contextlib
import dataclasses
import enum
import sys
import weakref
from collections.abc import Callable
from typing import Any

from agentrewind._values.encoding import outline

_seen: "dict[int, _Seen]" = {}


class _Seen:
    """A replay does not run the method, so what the method itself does to its object must not count."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.compared = fields
        self.left_as = fields
        self.running = 0


def described(receiver: object) -> tuple[Any, Callable[[], None]]:
    """What is compared, or None; and what to call once the method has ended."""
    cls = type(receiver)
    if isinstance(receiver, enum.Enum | tuple | str | int):
        return _outlined(receiver), lambda: None
    if isinstance(receiver, type) or cls.__eq__ is object.__eq__ or not (fields := _fields(receiver)):
        return None, lambda: None
    if (seen := _seen.get(id(receiver))) is None:
        seen = _Seen(fields)
        with contextlib.suppress(TypeError):  # It has slots.
            weakref.finalize(receiver, _seen.pop, id(receiver), None)
            _seen[id(receiver)] = seen
    if not seen.running:
        changed = {name: value for name, value in fields.items() if (name, value) not in seen.left_as.items()}
        seen.compared = seen.compared | changed
    seen.running += 1

    def ended() -> None:
        seen.running -= 1
        seen.left_as = _fields(receiver)

    return seen.compared, ended


def _fields(receiver: Any) -> dict[str, Any]:
    """The public ones, less those of a library's base class, which change with its releases."""
    classes = type(receiver).__mro__
    if dataclasses.is_dataclass(receiver):
        names = [field.name for field in dataclasses.fields(receiver) if field.compare]
    else:
        names = [
            *getattr(receiver, "__dict__", ()),
            *(name for cls in classes for name in vars(cls).get("__slots__", ())),
        ]
    inherited = {name for cls in classes[1:] if _is_library(cls) for name in getattr(cls, "__annotations__", ())}
    own = (name for name in names if not name.startswith("_") and name not in inherited and hasattr(receiver, name))
    return {name: _outlined(getattr(receiver, name)) for name in own}


def _is_library(cls: type) -> bool:
    return "-packages" in (getattr(sys.modules.get(cls.__module__), "__file__", None) or "")


def _outlined(value: object) -> Any:
    return outline(value, "a tool's object", lambda part: part)
