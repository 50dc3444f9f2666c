"""Records and replays a program's clock, UUID and random draws. See docs/guide/draws.md.

It runs in the program's interpreter: CPython 3.9 or later, without agentrewind. Every process pays for this file
alone. The others are imported when the program imports a module that needs patching, and at its first draw.
"""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

    from .tape import Tape

STDLIB = os.path.dirname(os.__file__) + os.sep
UUID_MODULES = ("uuid", "uuid_utils", "uuid_utils.compat", "fastuuid")

_PATCHED_ON_IMPORT = ("datetime", "random", "numpy.random.bit_generator", "_time_machine", *UUID_MODULES)

real_time_ns = time.time_ns
_getframe = sys._getframe


class Capturing:
    """What this process is doing at present."""

    folder = os.environ.get("AGENTREWIND_ENTROPY", "") if __name__ == "_agentrewind_entropy" else ""
    """The folder that program/draw_folder.py describes. While it is empty, every hook only calls the original."""
    is_block = False
    tape: "Tape | None" = None
    has_clock = True
    """This is False while time-machine has the clock."""


class Lookalike:
    """Passes for a built-in function or a bound method. A real function would bind when it is kept on a class."""

    def __init__(self, original: "Any", captured: "Callable[..., Any]") -> None:
        """`captured` gets the caller's frame before the arguments."""
        self.__wrapped__, self._captured = original, captured
        self.__module__, self.__doc__ = original.__module__, original.__doc__

    def __call__(self, /, *args: "Any", **kwargs: "Any") -> "Any":
        return self._captured(_getframe().f_back, *args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> "Any":
        return self.__wrapped__.__reduce__()

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if isinstance(other, Lookalike) else other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class Hook(Lookalike):
    """Takes the place of a function in its module."""

    def __init__(self, module: "ModuleType", name: str, captured: "Callable[..., Any]") -> None:
        super().__init__(getattr(module, name), captured)
        self.__module__, self._name = module.__name__, name
        setattr(module, name, self)
        hooks.append(self)

    def __reduce__(self) -> str:
        return self._name


hooks: "list[Hook]" = []


def draw(frame: "FrameType | None", source: str, function: str, live: "Any") -> "Any":
    """The value to use in place of `live`, or None if this draw is not captured."""
    if not Capturing.folder or frame is None:
        return None
    try:
        tape = Capturing.tape
        if tape is None:
            from .tape import Tape

            tape = Capturing.tape = Capturing.tape or Tape(Capturing.folder)
        return tape.draw(frame, source, function, live)
    except Exception:  # Such as at shutdown, or after the run. The program goes on with live values.
        return None


def now_ns(frame: "FrameType | None", function: str) -> int:
    live = real_time_ns()
    milliseconds = draw(frame, "clock", function, live // 1000 / 1000) if Capturing.has_clock else None
    return live if milliseconds is None else round(milliseconds * 1000) * 1000


def install(patch_on_import: "Callable[..., None]") -> None:
    def with_time(name: str, position: int, convert: "Callable[[float], Any]") -> None:
        """For a function whose argument at `position` defaults to the present."""
        original = getattr(time, name)

        def captured(frame: "FrameType", *args: "Any") -> "Any":
            if len(args) == position or (position == 0 and args == (None,)):
                return original(*args[:position], convert(now_ns(frame, name) / 10**9))
            return original(*args)

        Hook(time, name, captured)

    Hook(time, "time", lambda frame: now_ns(frame, "time") / 10**9)
    Hook(time, "time_ns", lambda frame: now_ns(frame, "time_ns"))
    with_time("strftime", 1, time.localtime)
    with_time("asctime", 0, time.localtime)
    for name in ("localtime", "gmtime", "ctime"):
        with_time(name, 0, float)
    patch_on_import(_PATCHED_ON_IMPORT, _patch, before={"_time_machine": _give_the_clock_back})


def _patch(module: "ModuleType") -> None:
    try:
        from .patches import patch

        patch(module)
    except Exception:  # The module then works as it always does.
        return


def _give_the_clock_back() -> None:
    from .clock_patches import give_the_clock_back

    give_the_clock_back()
