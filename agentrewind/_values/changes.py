"""Describes the changes to an object's fields as data, and repeats them in place.

Each change is to the container at the path `at`. `drop` lists the keys to remove, and `put` has the new parts.
`moved` has the old paths of the parts that only moved. They are reused, because the program may still refer to them.
"""

import dataclasses
from collections import deque
from collections.abc import Mapping
from operator import is_
from types import SimpleNamespace
from typing import Any, NamedTuple

from agentrewind._values import classes
from agentrewind._values.encoding import outline
from agentrewind._values.forms import form_of

ValueChange = dict[str, Any]
CONTAINERS = (list, deque, dict, set)
_SCALARS = frozenset((str, int, float, bool, bytes, type(None)))


class _Node(NamedTuple):
    container: Any
    path: list[Any]
    parts: dict[Any, Any]
    sealed: dict[Any, Any]
    """These are the outlines of the parts that can only be replaced as a whole, such as a tuple or an array."""


class Snapshot:
    """Remembers which parts each container in the fields held at one moment."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._root = _Node(fields, [], fields, {})
        self._nodes: dict[int, _Node] = {}
        waiting = [self._root]
        for node in waiting:
            for key, part in node.parts.items():
                if type(part) in _SCALARS or id(part) in self._nodes:
                    continue
                if (parts := _parts(part)) is None:
                    node.sealed[key] = outlined(part)
                else:
                    self._nodes[id(part)] = _Node(part, [*node.path, key], parts, {})
                    waiting.append(self._nodes[id(part)])

    def holds(self, value: object) -> bool:
        return id(value) in self._nodes

    def changes_to(self, later: "Snapshot") -> list[ValueChange]:
        kept = ((node, later._nodes[key]) for key, node in self._nodes.items() if key in later._nodes)
        return [self._change(old, new) for old, new in ((self._root, later._root), *kept) if not _is_same(old, new)]

    def _change(self, old: _Node, new: _Node) -> ValueChange:
        gone = [key for key in old.parts if key not in new.parts]
        if old is not self._root and isinstance(old.container, dict):  # The order of a dict's keys matters.
            order = list(new.parts)
            left = [key for key in old.parts if key in new.parts]
            gone += left[next((at for at, key in enumerate(left) if key != order[at]), len(left)) :]
        staying = old.parts.keys() - gone
        put = {
            key: part
            for key, part in new.parts.items()
            if key not in staying or part is not old.parts[key] or old.sealed.get(key) != new.sealed.get(key)
        }
        moved = {key: self._nodes[id(part)].path for key, part in put.items() if self.holds(part)}
        change = {"drop": gone, "put": put | dict.fromkeys(moved), "moved": moved}
        return {"at": old.path} | {name: value for name, value in change.items() if value}


def apply(changes: list[ValueChange], owner: object, fields: dict[str, Any]) -> None:
    """Raises LookupError if the fields lack a container that was changed."""
    # Paths are as they were before any of these changes.
    containers = [_find(fields, change["at"]) for change in changes]
    if wrong := [change["at"] for change, found in zip(changes, containers, strict=True) if _parts(found) is None]:
        raise LookupError(wrong[0])
    moved = [{key: _find(fields, path) for key, path in change.get("moved", {}).items()} for change in changes]
    for change, container, parts in zip(changes, containers, moved, strict=True):
        edit = _edit if change["at"] else _edit_attributes
        edit(container if change["at"] else owner, change.get("drop", []), change.get("put", {}) | parts)


def outlined(value: object) -> Any:
    return outline(value, "a tool's object", lambda part: part)


def _parts(value: Any) -> dict[Any, Any] | None:
    if (form := form_of(type(value))) and form.name.startswith("custom:"):
        return None
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | deque):
        return dict(enumerate(list(value)))
    if isinstance(value, set):
        return dict.fromkeys(value)
    if (kind := classes.kind_of(type(value))) == "dataclass":
        names = (field.name for field in dataclasses.fields(value) if field.compare)
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return dict(vars(value)) if kind == "model" or isinstance(value, SimpleNamespace) else None


def _is_same(old: _Node, new: _Node) -> bool:
    has_same_parts = list(old.parts) == list(new.parts) and all(map(is_, old.parts.values(), new.parts.values()))
    return has_same_parts and old.sealed == new.sealed


def _find(value: Any, path: list[Any]) -> Any:
    for key in path:
        value = (_parts(value) or {})[key]
    return value


def _edit(container: Any, drop: list[Any], put: Mapping[Any, Any]) -> None:
    if isinstance(container, dict):
        for key in drop:
            container.pop(key, None)
        for key, part in put.items():
            container[key] = part
    elif isinstance(container, list | deque):
        while drop and len(container) > drop[0]:
            container.pop()
        for index, part in put.items():
            if index < len(container):
                container[index] = part
            else:
                container.append(part)
    elif isinstance(container, set):
        container.difference_update(drop)
        container.update(put)
    else:
        _edit_attributes(container, drop, put)


def _edit_attributes(owner: object, drop: list[str], put: Mapping[str, Any]) -> None:
    """This bypasses validators and `frozen`, because they already ran during the recording."""
    if special := [name for name in (*drop, *put) if name.startswith("__")]:  # The session may be untrusted.
        raise LookupError(special[0])
    for name in drop:
        if hasattr(owner, name):
            object.__delattr__(owner, name)
    for name, part in put.items():
        object.__setattr__(owner, name, part)
    if (assigned := getattr(owner, "__pydantic_fields_set__", None)) is not None:
        assigned.update(put)
