"""Records and repeats the changes that a wrapped method makes to its object, which is called the receiver.

The receiver counts as an argument if its class defines equality. A replay does not run the method, so it repeats the
recorded changes.
"""

import contextlib
import enum
import threading
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from agentrewind._errors import SerializationError
from agentrewind._object_history import ObjectHistory, fields_of, history_of, is_watched, outlines_of
from agentrewind._scope import current
from agentrewind._values.changes import ValueChange, apply, outlined
from agentrewind._values.encoding import encode
from agentrewind._values.forms import TYPE

_UNCHANGING = (enum.Enum, tuple, frozenset, str, bytes, int, float, PurePath)

_lock = threading.RLock()


class Receiver:
    """This base class is for a receiver that needs no tracking: it does not define equality, or cannot change."""

    def __init__(self, compared: Any = None) -> None:
        self.compared = compared

    @contextlib.contextmanager
    def watched(self, item: int) -> Iterator[None]:
        """The method's code runs inside this context. `item` is the number of items that it has yielded so far."""
        yield

    def gave(self, result: object) -> None:
        """Notes a value that the method returned or yielded."""

    def effects(self) -> dict[str, Any] | None:
        return None

    def repeat(self, edit: dict[str, Any], result: object = None) -> None:
        """Repeats one recorded edit, which is already decoded."""


class _Changeable(Receiver):
    def __init__(self, receiver: object, history: ObjectHistory, arguments: Mapping[str, Any]) -> None:
        self._receiver, self._history, self._arguments = receiver, history, arguments
        self._is_nested = current.get().parent is not None
        self._edits: list[dict[str, Any]] = []
        self._last: list[ValueChange] = []
        history.count_as_the_programs(receiver)
        history.note_caller()
        super().__init__({TYPE: type(receiver).__name__, **history.compared()})

    @contextlib.contextmanager
    def watched(self, item: int) -> Iterator[None]:
        with _lock:
            self._history.count_as_the_programs(self._receiver)
            self._history.running += 1
        is_answered = True  # A replay does not answer a cancelled call, so it cannot repeat its changes.
        try:
            yield
        except BaseException as error:
            is_answered = type(error).__name__ not in ("CancelledError", "Cancelled", "KeyboardInterrupt")
            raise
        finally:
            with _lock:
                self._history.running -= 1
                self._keep_changes(item, is_answered)

    def gave(self, result: object) -> None:
        if self._last and (places := _places_of(result, self._last)):
            self._edits[-1]["result"] = encode(places, "a tool's object")

    def effects(self) -> dict[str, Any] | None:
        history = self._history
        shared = {"sharedBy": sorted(history.tools)} if history.is_shared and history.edits else {}
        edits = {"edits": self._edits} if self._edits else {}
        return (edits | shared) or None

    def repeat(self, edit: dict[str, Any], result: object = None) -> None:
        history, changes = self._history, edit["changes"]
        # Store the program's own objects and not copies, because the program may change them later.
        held = [(self._arguments.get(name), places) for name, places in edit.get("arguments", {}).items()]
        for value, places in (*held, (result, edit.get("result", ()))):
            for index, key in places:
                if outlined(changes[index]["put"][key]) == outlined(value):
                    changes[index]["put"][key] = value
        with _lock:
            history.count_as_the_programs(self._receiver)
            history.early[max(history.edits, edit.get("after", 0))] = changes
            while history.edits in history.early:
                self._apply(history.early.pop(history.edits))
                history.edits += 1
            history.look(self._receiver)
            history.count_as_a_methods(self._receiver, set())

    def _apply(self, changes: list[ValueChange]) -> None:
        try:
            apply(changes, self._receiver, fields_of(self._receiver))
        except LookupError as error:
            problem = f"Cannot repeat what a tool did to its {type(self._receiver).__name__}: it has no part {error}."
            raise SerializationError(problem, "Record the session again.") from None

    def _keep_changes(self, item: int, is_answered: bool) -> None:
        history, self._last = self._history, []
        if not (changes := history.look(self._receiver)):
            return
        changes = [each for change in changes for each in _by_field(change)]
        unrepeatable = {_field_of(change) for change in changes if not is_answered or _encoded(change) is None}
        if kept := [change for change in changes if _field_of(change) not in unrepeatable]:
            places = {name: found for name, value in self._arguments.items() if (found := _places_of(value, kept))}
            edit = {"changes": kept, "item": item, "arguments": places, "after": history.is_shared and history.edits}
            self._edits.append(_encoded({name: value for name, value in edit.items() if value}))
            self._last = kept
        if self._is_nested:  # A replay skips the enclosing tool, and so it skips this call too.
            unrepeatable = set(map(_field_of, changes))
        elif kept:
            history.edits += 1
        history.count_as_a_methods(self._receiver, unrepeatable)


def receiver_of(url: str, tool: str, receiver: object, arguments: Mapping[str, Any]) -> Receiver:
    cls = type(receiver)
    if isinstance(receiver, _UNCHANGING):
        value = outlined(receiver)
        is_named = isinstance(value, dict) and TYPE in value
        return Receiver(value if is_named else {TYPE: cls.__name__, "value": value})
    if receiver is None or isinstance(receiver, type) or cls.__eq__ is object.__eq__:
        return Receiver()
    with _lock:
        if current.get().parent is not None and is_watched(receiver):
            return Receiver({TYPE: cls.__name__, **outlines_of(receiver)})
        history = history_of(url, receiver)
        history.tools.add(tool)
        return _Changeable(receiver, history, arguments)


def _by_field(change: ValueChange) -> list[ValueChange]:
    """Splits a change into one for each field, so that a field that cannot be recorded does not affect the others."""
    if change["at"]:
        return [change]
    moved = change.get("moved", {})
    return [
        *({"at": [], "drop": [name]} for name in change.get("drop", ())),
        *(
            {"at": [], "put": {name: part}} | ({"moved": {name: moved[name]}} if name in moved else {})
            for name, part in change.get("put", {}).items()
        ),
    ]


def _field_of(change: ValueChange) -> str:
    return str(next(iter(change["at"] or change.get("drop") or change["put"])))


def _places_of(value: object, changes: list[ValueChange]) -> list[list[Any]]:
    """Returns the places at which the changes store this same object. An immutable value has none."""
    if value is None or isinstance(value, _UNCHANGING):
        return []
    puts = enumerate(change.get("put", {}) for change in changes)
    return [[index, key] for index, put in puts for key, part in put.items() if part is value]


def _encoded(value: object) -> Any:
    with contextlib.suppress(SerializationError):
        return encode(value, "a tool's object")
    return None
