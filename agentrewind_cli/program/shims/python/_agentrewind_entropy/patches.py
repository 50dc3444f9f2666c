"""What is changed in the modules that make UUIDs and random values."""

import os
import sys

from . import STDLIB, UUID_MODULES, Capture, Hook, draw
from .clock_patches import give_the_clock_back, patch_datetime, patch_time_machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

_UUID_FUNCTIONS = ("uuid1", "uuid4", "uuid6", "uuid7")
_SEED_BITS = 48
"""Every JSON reader keeps a number of this size exact."""
_urandom = os.urandom


def patch(module: "ModuleType") -> None:
    name = module.__name__
    if name in UUID_MODULES:
        _patch_uuid(module)
    elif name == "_time_machine":
        give_the_clock_back()
        patch_time_machine(module)
    elif name.startswith("numpy."):
        _patch_numpy(module)
    elif str(module.__file__).startswith(STDLIB):
        {"datetime": patch_datetime, "random": _RandomPatch}[name](module)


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


def _patch_numpy(module: "Any") -> None:
    """NumPy calls `randbits` for the seed of a generator that was given none."""
    original = module.randbits

    def captured(frame: "FrameType", bits: int) -> "Any":
        seed = _new_seed(frame, "numpy")
        return original(bits) if seed is None else seed

    Hook(module, "randbits", captured)


class _RandomPatch:
    """Each call gets a generator of its own from one recorded seed, so a shuffle costs as much as a coin toss."""

    def __init__(self, module: "Any") -> None:
        self._class = module.Random
        self._shared = shared = module._inst
        self._is_seeded = False
        self._unseeded_state: object = None
        for name in module.__all__:
            if getattr(getattr(module, name), "__self__", None) is shared:
                Hook(module, name, getattr(self, name, None) or self._captured(name))
        self._patch_constructor()
        if hasattr(os, "register_at_fork"):  # `random` seeds itself anew in a forked child.
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_seeded", False))

    def seed(self, frame: "FrameType", /, a: "Any" = None, version: int = 2) -> None:
        self._shared.seed(a, version)
        self._is_seeded = a is not None

    def getstate(self, frame: "FrameType") -> "Any":
        from .callers import OWN, kind_of

        # The program means to draw from this state again. A library only puts it back.
        if not self._is_seeded and kind_of(frame) == OWN and (seed := _new_seed(frame, "getstate")) is not None:
            self.seed(frame, seed)
        state = self._shared.getstate()
        if not self._is_seeded:
            self._unseeded_state = state
        return state

    def setstate(self, frame: "FrameType", /, state: "Any") -> None:
        self._shared.setstate(state)
        self._is_seeded = state is not self._unseeded_state

    def _captured(self, name: str) -> "Callable[..., Any]":
        original, generator, bits = getattr(self._shared, name), self._class, self._shared.getrandbits

        def number(frame: "FrameType") -> "Any":
            live = original()
            value = None if self._is_seeded else draw(frame, "random", name, live)
            return live if value is None else value

        def from_seed(frame: "FrameType", /, *args: "Any", **kwargs: "Any") -> "Any":
            # The seed comes from the shared generator, so a state that is put back gives the same values again.
            seed = draw(frame, "random", name, bits(_SEED_BITS)) if Capture.folder and not self._is_seeded else None
            return (original if seed is None else getattr(generator(seed), name))(*args, **kwargs)

        return number if name == "random" else from_seed

    def _patch_constructor(self) -> None:
        original, plain_seed = self._class.__init__, self._class.seed

        def __init__(generator: "Any", x: "Any" = None) -> None:
            # SystemRandom, which `secrets` uses, has a `seed` of its own.
            is_unseeded = x is None and type(generator).seed is plain_seed
            original(generator, _new_seed(sys._getframe().f_back, "Random") if is_unseeded else x)

        __init__.__doc__ = original.__doc__
        self._class.__init__ = __init__


def _new_seed(frame: "FrameType | None", function: str) -> "int | None":
    seed: int | None = draw(frame, "random", function, int.from_bytes(_urandom(_SEED_BITS // 8), "big"))
    return seed
