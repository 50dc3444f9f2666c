"""What is changed in `datetime`, and how the clock is shared with time-machine."""

import gc
import sys
import time

from . import Capturing, Lookalike, hooks, now_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any


class ClassMethod:
    """Replaces a built-in class method. `captured` gets the frame and the class before the arguments."""

    def __init__(self, owner: type, captured: "Callable[..., Any]") -> None:
        self.owner, self.name, self._captured = owner, captured.__name__, captured
        self.original = owner.__dict__[self.name]
        self.put(self)
        class_methods.append(self)

    def __get__(self, instance: object, owner: "Any" = None) -> "Any":
        original = self.original.__get__(instance, owner)

        def captured(frame: "FrameType", /, *args: "Any", **kwargs: "Any") -> "Any":
            if Capturing.folder and Capturing.has_clock:
                return self._captured(frame, original.__self__, *args, **kwargs)
            return original(*args, **kwargs)

        return Lookalike(original, captured)

    def put(self, value: object) -> None:
        gc.get_referents(self.owner.__dict__)[0][self.name] = value
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


class_methods: "list[ClassMethod]" = []


def patch_datetime(module: "Any") -> None:
    """The types themselves stay, as a subclass in their place would break pickling and `type(x) is datetime`."""
    utc, from_timestamp = module.timezone.utc, module.datetime.__dict__["fromtimestamp"]

    def now(frame: "FrameType", cls: "Any", tz: "Any" = None) -> "Any":
        return from_timestamp(cls, now_ns(frame, "now") / 10**9, tz)

    def utcnow(frame: "FrameType", cls: "Any") -> "Any":
        return now(frame, cls, utc).replace(tzinfo=None)

    def today(frame: "FrameType", cls: "Any") -> "Any":
        # The original asks `time.time`, so a test that mocks that function changes the date too.
        return cls.fromtimestamp(now_ns(frame, "today") / 10**9 if isinstance(time.time, Lookalike) else time.time())

    for owner, captured in ((module.datetime, now), (module.datetime, utcnow), (module.date, today)):
        ClassMethod(owner, captured)


def patch_time_machine(module: "Any") -> None:
    """It has the clock from the start of a journey to its end. An old version has no `unpatch`, and keeps it."""
    start, stop = module.patch, module.unpatch

    def patch() -> None:
        give_the_clock_back()
        start()

    def unpatch() -> None:
        stop()
        _set_clock(is_ours=True)

    module.patch, module.unpatch = patch, unpatch
    _set_clock(is_ours=True)


def give_the_clock_back() -> None:
    """time-machine writes into the C structures of the clock's functions, and would crash on a stand-in."""
    __import__("datetime")
    _set_clock(is_ours=False)


def _set_clock(*, is_ours: bool) -> None:
    Capturing.has_clock = is_ours
    for method in class_methods:
        method.put(method if is_ours else method.original)
    for hook in hooks:
        if hook.__module__ == "time" and getattr(time, hook.__name__) == hook:  # A test's own mock stays.
            setattr(time, hook.__name__, hook if is_ours else hook.__wrapped__)
