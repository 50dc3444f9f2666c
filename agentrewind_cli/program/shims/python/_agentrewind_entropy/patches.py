"""Chooses the patch for a module, and changes those that make UUIDs."""

import sys

from . import STDLIB, UUID_MODULES, Hook, draw
from .clock_patches import give_the_clock_back, patch_datetime, patch_time_machine
from .random_patches import RandomPatch, patch_numpy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

_UUID_FUNCTIONS = ("uuid1", "uuid4", "uuid6", "uuid7")


def patch(module: "ModuleType") -> None:
    name = module.__name__
    if name in UUID_MODULES:
        _patch_uuid(module)
    elif name == "_time_machine":
        give_the_clock_back()
        patch_time_machine(module)
    elif name.startswith("numpy."):
        patch_numpy(module)
    elif str(module.__file__).startswith(STDLIB):
        {"datetime": patch_datetime, "random": RandomPatch}[name](module)


def _patch_uuid(module: "Any") -> None:
    def capture(name: str, function: "Any") -> None:
        def captured(frame: "FrameType", /, *args: "Any", **kwargs: "Any") -> "Any":
            live = original(*args, **kwargs)
            text = str(live)
            value = draw(frame, "uuid", name, text)
            return live if value is None or value is text else type(live)(value)

        is_python = type(function) is type(capture) and function.__closure__ is None
        original = _divert(function, captured) if is_python else Hook(module, name, captured).__wrapped__

    for name in _UUID_FUNCTIONS:
        function = getattr(module, name, None)
        if function is not None and not hasattr(function, "__wrapped__"):
            capture(name, function)


def _divert(function: "Any", captured: "Callable[..., Any]") -> "Any":
    """Changes the function itself, so that it stays one and every reference to it is captured. Returns a copy."""
    code, entry = function.__code__, f"_agentrewind_{function.__name__}"
    original = type(function)(code, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__, original.__annotations__ = function.__kwdefaults__, function.__annotations__
    # The new code runs in the function's own module, where it finds its way here under the name `entry`.
    function.__globals__[entry] = lambda args, kwargs: captured(sys._getframe(1).f_back, *args, **kwargs)
    function.__code__ = _diverted.__code__.replace(co_name=code.co_name, co_names=(entry,))
    function.__wrapped__ = original
    return original


def _diverted(*args: "Any", **kwargs: "Any") -> "Any":
    return draw(args, kwargs)  # type: ignore[call-arg, arg-type]
