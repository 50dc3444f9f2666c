"""Tracks who changed a wrapped method's object: the program, or a wrapped method.

The difference matters because a replay runs the program again, but does not run the method.
"""

import contextlib
import dataclasses
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from agentrewind._values.changes import CONTAINERS, Snapshot, ValueChange, outlined

_histories: "dict[int, ObjectHistory]" = {}
_run_url = ""
_ABSENT = object()


class ObjectHistory:
    """Follows one object through one run. `actual`, `replayed` and `given` are three outlines of its fields."""

    def __init__(self, receiver: object) -> None:
        self.snapshot = Snapshot(fields_of(receiver))
        self.actual = outlines_of(receiver)
        self.replayed = self.actual
        """This leaves out the changes that a replay cannot repeat."""
        self.given = self.actual
        """This leaves out all changes by wrapped methods, so it does not depend on the order in which they ran."""
        self.overwritten: Counter[str] = Counter()
        """Counts how often the program overwrote a method's change to each field. `given` does not show that."""
        self.running = 0
        self.edits = 0
        self.early: dict[int, list[ValueChange]] = {}
        """These recorded edits wait until the edits before them have been repeated."""
        self.tools: set[str] = set()
        self.is_shared = False
        self.kept_alive: object = None
        self._thread = weakref.ref(threading.current_thread())
        self._task: Callable[[], Any] = lambda: None
        self._loop: Callable[[], Any] = lambda: None

    def note_caller(self) -> None:
        """Notes if several threads or tasks use the object. Their calls may come in another order in a replay."""
        self.is_shared |= self._thread() is not threading.current_thread()
        if (task := _current_task()) is not None and task is not self._task():
            self.is_shared |= task.get_loop() is self._loop()
            self._task, self._loop = weakref.ref(task), weakref.ref(task.get_loop())

    def compared(self) -> dict[str, Any]:
        """Returns the fields that a replay compares. `$given` replaces them if the calls had no fixed order."""
        given = dict.fromkeys(self.replayed) | self.given
        given = {name: value for name, value in given.items() if (name, value) not in self.replayed.items()}
        given |= {"$overwritten": dict(self.overwritten)} if self.overwritten else {}
        return self.replayed | {"$given": given} if given else self.replayed

    def look(self, receiver: object) -> list[ValueChange]:
        """Returns what has changed since this was last called."""
        earlier, self.snapshot = self.snapshot, Snapshot(fields_of(receiver))
        return earlier.changes_to(self.snapshot)

    def count_as_the_programs(self, receiver: object) -> None:
        if self.running or not self.look(receiver):
            return
        before = self.replayed
        self.count_as_a_methods(receiver, set())
        for name, value in before.items():
            if value != self.given.get(name) and not _extends(self.replayed.get(name), value):
                self.overwritten[name] += 1
        self.given = _edited(self.given, before, self.replayed)

    def count_as_a_methods(self, receiver: object, unrepeatable: set[str]) -> None:
        before, self.actual = self.actual, outlines_of(receiver)
        kept = {name: value for name, value in self.actual.items() if name not in unrepeatable}
        kept |= {name: value for name, value in before.items() if name in unrepeatable}
        self.replayed = _edited(self.replayed, before, kept)


def is_watched(receiver: object) -> bool:
    """Returns True if a running method already records the changes to this object."""
    running = ((key, history) for key, history in _histories.copy().items() if history.running)
    return any(key == id(receiver) or history.snapshot.holds(receiver) for key, history in running)


def history_of(url: str, receiver: object) -> ObjectHistory:
    global _run_url
    if url != _run_url:
        _run_url = url
        _histories.clear()
    if (history := _histories.get(id(receiver))) is None:
        history = _histories[id(receiver)] = ObjectHistory(receiver)
        try:
            weakref.finalize(receiver, _histories.pop, id(receiver), None)
        except TypeError:  # It allows no weak reference. Keep it alive, so that no other object gets its id.
            history.kept_alive = receiver
    return history


def fields_of(receiver: Any) -> dict[str, Any]:
    """Returns the public fields. Those of a library's base class are left out, because its releases differ."""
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
    fields = {name: getattr(receiver, name) for name in own}
    return fields | {"$items": receiver} if isinstance(receiver, CONTAINERS) else fields


def outlines_of(receiver: object) -> dict[str, Any]:
    return {name: outlined(value) for name, value in fields_of(receiver).items()}


def _is_library(cls: type) -> bool:
    return "-packages" in (getattr(sys.modules.get(cls.__module__), "__file__", None) or "")


def _current_task() -> Any:
    with contextlib.suppress(KeyError, RuntimeError):
        return sys.modules["asyncio"].current_task()
    return None


def _edited(view: Any, before: Any, after: Any) -> Any:
    """Returns `view` with the same edit that turned `before` into `after`."""
    if before == after:
        return view
    if view == before:
        return after
    if all(isinstance(each, list) for each in (view, before, after)) and after[: len(before)] == before:
        return view + after[len(before) :]
    if all(isinstance(each, dict) for each in (view, before, after)):
        edited = {key: part for key, part in view.items() if key in after or key not in before}
        changed = (key for key in after if (key, after[key]) not in before.items())
        return edited | {key: _edited(view.get(key), before.get(key, _ABSENT), after[key]) for key in changed}
    return after


def _extends(after: Any, before: Any) -> bool:
    if isinstance(before, list) and isinstance(after, list):
        return after[: len(before)] == before
    if isinstance(before, dict) and isinstance(after, dict):
        return all(key in after and _extends(after[key], part) for key, part in before.items())
    return bool(after == before)
