"""What is changed in `datetime`, `uuid` and `random`."""

import gc
import os
import sys

from . import STDLIB, Hook, draw, hooks, now_ns, own_caller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

_UUID_FUNCTIONS = ("uuid1", "uuid4", "uuid6", "uuid7")
_urandom = os.urandom
_replaced_methods: "list[tuple[type, str, object]]" = []


def patch(module: "ModuleType") -> None:
    if str(module.__file__).startswith(STDLIB):
        {"datetime": _patch_datetime, "uuid": _patch_uuid, "random": _RandomPatch}[module.__name__](module)


class _ClassMethod:
    """Replaces a built-in class method. `captured` gets the frame and the class before the arguments."""

    def __init__(self, original: "Any", captured: "Callable[..., Any]") -> None:
        self._original, self._captured = original, captured

    def __get__(self, instance: object, owner: "Any" = None) -> "_BoundMethod":
        return _BoundMethod(self._original.__get__(instance, owner), self._captured)


class _BoundMethod:
    """A real bound method would have cloudpickle send our function's code to machines that cannot run it."""

    def __init__(self, original: "Any", captured: "Callable[..., Any]") -> None:
        self.__wrapped__, self._captured = original, captured

    def __call__(self, /, *args: "Any", **kwargs: "Any") -> "Any":
        frame, original = own_caller(), self.__wrapped__
        if frame is None:
            return original(*args, **kwargs)
        return self._captured(frame, original.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> "Any":
        return self.__wrapped__.__reduce__()

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def _patch_datetime(module: "Any") -> None:
    """The types themselves stay, as a subclass in their place would break pickling and `type(x) is datetime`."""
    utc = module.timezone.utc

    def now(frame: "FrameType", cls: "Any", tz: "Any" = None) -> "Any":
        return cls.fromtimestamp(now_ns(frame, "now") / 10**9, tz)

    def utcnow(frame: "FrameType", cls: "Any") -> "Any":
        return now(frame, cls, utc).replace(tzinfo=None)

    def today(frame: "FrameType", cls: "Any") -> "Any":
        return cls.fromtimestamp(now_ns(frame, "today") / 10**9)

    for owner, captured in ((module.datetime, now), (module.datetime, utcnow), (module.date, today)):
        name = captured.__name__
        _replaced_methods.append((owner, name, owner.__dict__[name]))
        _set_on_builtin(owner, name, _ClassMethod(owner.__dict__[name], captured))


def _set_on_builtin(owner: type, name: str, value: object) -> None:
    gc.get_referents(owner.__dict__)[0][name] = value
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def give_the_clock_back() -> None:
    """time-machine writes into the C structures of the clock's functions, and would crash on a stand-in."""
    __import__("datetime")
    for owner, name, original in reversed(_replaced_methods):
        _set_on_builtin(owner, name, original)
    for hook in hooks:
        if hook.__module__ == "time":
            setattr(sys.modules["time"], hook.__name__, hook.__wrapped__)


def _patch_uuid(module: "Any") -> None:
    def capture(name: str, original: "Callable[..., Any]") -> None:
        def captured(frame: "FrameType", *args: "Any", **kwargs: "Any") -> "Any":
            live = original(*args, **kwargs)
            text = str(live)
            value = draw(frame, "uuid", name, text)
            return live if value is None or value is text else module.UUID(value)

        Hook(module, name, captured)

    for name in _UUID_FUNCTIONS:
        if hasattr(module, name):
            capture(name, getattr(module, name))


class _RandomPatch:
    """Each call gets a generator of its own from one recorded seed, so a shuffle costs as much as a coin toss."""

    def __init__(self, module: "Any") -> None:
        self._class = module.Random
        self._shared = shared = module._inst
        self._is_seeded = False
        self._unseeded_state: object = None
        for name in module.__all__:
            if getattr(getattr(module, name), "__self__", None) is shared and not name.endswith(("seed", "state")):
                Hook(module, name, self._captured(name))
        for name in ("seed", "getstate", "setstate"):
            Hook(module, name, getattr(self, name), for_libraries=True)
        self._patch_constructor()
        if hasattr(os, "register_at_fork"):  # `random` seeds itself anew in a forked child.
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_seeded", False))

    def seed(self, frame: "FrameType | None", /, a: "Any" = None, version: int = 2) -> None:
        self._shared.seed(a, version)
        self._is_seeded = a is not None

    def getstate(self, frame: "FrameType | None") -> "Any":
        if frame is not None and not self._is_seeded:  # The program means to draw from this state again.
            self.seed(frame, _seed(frame, "getstate"))
        state = self._shared.getstate()
        if not self._is_seeded:
            self._unseeded_state = state
        return state

    def setstate(self, frame: "FrameType | None", /, state: "Any") -> None:
        self._shared.setstate(state)
        self._is_seeded = state is not self._unseeded_state

    def _captured(self, name: str) -> "Callable[..., Any]":
        original, generator = getattr(self._shared, name), self._class

        def number(frame: "FrameType") -> "Any":
            live = original()
            value = None if self._is_seeded else draw(frame, "random", name, live)
            return live if value is None else value

        def from_seed(frame: "FrameType", /, *args: "Any", **kwargs: "Any") -> "Any":
            seed = None if self._is_seeded else _seed(frame, name)
            return (original if seed is None else getattr(generator(seed), name))(*args, **kwargs)

        return number if name == "random" else from_seed

    def _patch_constructor(self) -> None:
        original, plain_seed = self._class.__init__, self._class.seed

        def __init__(generator: "Any", x: "Any" = None) -> None:
            # SystemRandom, which `secrets` uses, has a `seed` of its own.
            frame = own_caller() if x is None and type(generator).seed is plain_seed else None
            original(generator, x if frame is None else _seed(frame, "Random"))

        __init__.__doc__ = original.__doc__
        self._class.__init__ = __init__


def _seed(frame: "FrameType", function: str) -> "int | None":
    """A recorded seed. It has 48 bits, which every JSON reader keeps exact."""
    seed: int | None = draw(frame, "random", function, int.from_bytes(_urandom(6), "big"))
    return seed
