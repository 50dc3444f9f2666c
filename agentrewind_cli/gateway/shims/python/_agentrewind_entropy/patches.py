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


def _patch_datetime(module: "Any") -> None:
    """The types themselves stay, as a subclass in their place would break pickling and `type(x) is datetime`."""
    real_now, real_utcnow = (module.datetime.__dict__[name] for name in ("now", "utcnow"))
    real_today = module.date.__dict__["today"]
    utc = module.timezone.utc

    def now(cls: "Any", tz: "Any" = None) -> "Any":
        frame = own_caller()
        if frame is None:
            return real_now.__get__(None, cls)(tz)
        return cls.fromtimestamp(now_ns(frame, "now") / 10**9, tz)

    def utcnow(cls: "Any") -> "Any":
        frame = own_caller()
        if frame is None:
            return real_utcnow.__get__(None, cls)()
        return cls.fromtimestamp(now_ns(frame, "now") / 10**9, utc).replace(tzinfo=None)

    def today(cls: "Any") -> "Any":
        frame = own_caller()
        if frame is None:
            return real_today.__get__(None, cls)()
        return cls.fromtimestamp(now_ns(frame, "today") / 10**9)

    for owner, method in ((module.datetime, now), (module.datetime, utcnow), (module.date, today)):
        name = method.__name__
        method.__doc__, method.__qualname__ = getattr(owner, name).__doc__, f"{owner.__name__}.{name}"
        _replaced_methods.append((owner, name, owner.__dict__[name]))
        _set_on_builtin(owner, name, classmethod(method))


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
            setattr(module, name, getattr(self, name))
        self._patch_constructor()
        if hasattr(os, "register_at_fork"):  # `random` seeds itself anew in a forked child.
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_seeded", False))

    def __reduce__(self) -> "tuple[Any, ...]":
        """So that `random.seed` can still be sent to a worker process."""
        return __import__, ("random",)

    def seed(self, a: "Any" = None, version: int = 2) -> None:
        self._shared.seed(a, version)
        self._is_seeded = a is not None

    def getstate(self) -> "Any":
        frame = None if self._is_seeded else own_caller()
        if frame is not None:  # The program means to draw from this state again.
            self.seed(_seed(frame, "getstate"))
        state = self._shared.getstate()
        if not self._is_seeded:
            self._unseeded_state = state
        return state

    def setstate(self, state: "Any") -> None:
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
    """Of 48 bits, which every JSON reader keeps exact."""
    seed: int | None = draw(frame, "random", function, int.from_bytes(_urandom(6), "big"))
    return seed
