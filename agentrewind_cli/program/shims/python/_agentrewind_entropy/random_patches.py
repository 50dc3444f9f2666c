"""What is changed in `random` and in NumPy."""

import os
import sys

from . import Capturing, Hook, draw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_BITS = 48
"""Every JSON reader keeps a number of this size exact."""
_urandom = os.urandom


def patch_numpy(module: "Any") -> None:
    """NumPy calls `randbits` for the seed of a generator that was given none."""
    original = module.randbits

    def captured(frame: "FrameType", bits: int) -> "Any":
        seed = _new_seed(frame, "numpy")
        return original(bits) if seed is None else seed

    Hook(module, "randbits", captured)


class RandomPatch:
    """Each call gets a generator of its own from one recorded seed, so a shuffle costs as much as a coin toss.

    A block cannot know whether `random` was seeded before it, and must not change the values if it was. So there the
    call uses the shared generator, and each number that it takes from that is recorded.
    """

    def __init__(self, module: "Any") -> None:
        self._class = module.Random
        self._shared = shared = module._inst
        self._watched = _watched_generator(self._class, shared)
        self._seeded_in: str | None = None
        """The folder of the run in which the generator was given a seed."""
        self._unseeded_state: object = None
        for name in module.__all__:
            if getattr(getattr(module, name), "__self__", None) is shared:
                Hook(module, name, getattr(self, name, None) or self._captured(name))
        self._patch_constructor()
        patches.append(self)
        if hasattr(os, "register_at_fork"):  # `random` seeds itself anew in a forked child.
            os.register_at_fork(after_in_child=lambda: setattr(self, "_seeded_in", None))

    @property
    def _is_captured(self) -> bool:
        return Capturing.folder not in ("", self._seeded_in)

    def seed(self, frame: "FrameType", /, a: "Any" = None, version: int = 2) -> None:
        self._shared.seed(a, version)
        self._seeded_in = Capturing.folder if a is not None and _is_the_programs_choice(frame) else None

    def getstate(self, frame: "FrameType") -> "Any":
        from .callers import OWN, kind_of

        # The program means to draw from this state again. A library only puts it back.
        if self._is_captured and not Capturing.is_block and kind_of(frame) == OWN:
            self.seed(frame, _new_seed(frame, "getstate"))
        state = self._shared.getstate()
        if self._is_captured:
            self._unseeded_state = state
        return state

    def setstate(self, frame: "FrameType", /, state: "Any") -> None:
        self._shared.setstate(state)
        is_chosen = state is not self._unseeded_state and _is_the_programs_choice(frame)
        self._seeded_in = Capturing.folder if is_chosen else None

    def watch_older_generators(self) -> "Callable[[], None]":
        """Captures what a block takes from the generators that were made before it. Returns a function to stop."""
        from weakref import WeakValueDictionary

        owner, shared, plain_seed = self._class, self._shared, self._class.seed
        base = owner.__mro__[1]
        seeded: WeakValueDictionary[int, Any] = WeakValueDictionary({id(shared): shared})

        def seed(generator: "Any", /, a: "Any" = None, version: int = 2) -> None:
            plain_seed(generator, a, version)
            if a is not None and _is_the_programs_choice(sys._getframe().f_back):
                seeded[id(generator)] = generator
            elif generator is not shared:
                seeded.pop(id(generator), None)

        def random(generator: "Any") -> "Any":
            live = base.random(generator)
            return live if id(generator) in seeded else _drawn(sys._getframe().f_back, "Random.random", live)

        def getrandbits(generator: "Any", k: int, /) -> "Any":
            live = base.getrandbits(generator, k)
            return live if id(generator) in seeded else _drawn_bits(sys._getframe().f_back, "Random.bits", live, k)

        def stop() -> None:
            owner.seed = plain_seed
            del owner.random, owner.getrandbits

        owner.seed, owner.random, owner.getrandbits = seed, random, getrandbits
        return stop

    def _captured(self, name: str) -> "Callable[..., Any]":
        original, generator, bits = getattr(self._shared, name), self._class, self._shared.getrandbits

        def number(frame: "FrameType") -> "Any":
            return _drawn(frame, name, original()) if self._is_captured else original()

        def from_seed(frame: "FrameType", /, *args: "Any", **kwargs: "Any") -> "Any":
            if not self._is_captured:
                return original(*args, **kwargs)
            # The seed comes from the shared generator, so a state that is put back gives the same values again.
            seed = draw(frame, "seed", name, 0 if Capturing.is_block else bits(_BITS))
            return getattr(self._watched(frame, name) if seed is None else generator(seed), name)(*args, **kwargs)

        return number if name == "random" else from_seed

    def _patch_constructor(self) -> None:
        owner, original = self._class, self._class.__init__

        def __init__(generator: "Any", x: "Any" = None) -> None:
            # SystemRandom, which `secrets` uses, has a `seed` of its own.
            is_unseeded = x is None and type(generator).seed is owner.seed
            original(generator, _new_seed(sys._getframe().f_back, "Random") if is_unseeded else x)

        __init__.__doc__ = original.__doc__
        self._class.__init__ = __init__


patches: "list[RandomPatch]" = []


def _watched_generator(base: "Any", shared: "Any") -> "Any":
    class Watched(base):  # type: ignore[misc]
        gauss_next = property(lambda _: shared.gauss_next, lambda _, value: setattr(shared, "gauss_next", value))

        def __new__(cls, *place: "Any") -> "Any":
            return super().__new__(cls, 0)

        def __init__(self, frame: "FrameType", function: str) -> None:
            self._frame, self._function = frame, function

        def random(self) -> "Any":
            return _drawn(self._frame, f"{self._function}.random", shared.random())

        def getrandbits(self, k: int) -> int:
            return _drawn_bits(self._frame, f"{self._function}.bits", shared.getrandbits(k), k)

    return Watched


def _is_the_programs_choice(frame: "FrameType | None") -> bool:
    """A seed that pytest's plugin gives to a test may be another one in each run."""
    if not Capturing.is_block or frame is None:
        return True
    from .callers import BYSTANDER, drawer

    caller, kind = drawer(frame)
    return kind != BYSTANDER or "_agentrewind_" in caller.f_globals["__name__"]


def _drawn_bits(frame: "FrameType | None", function: str, live: int, count: int) -> int:
    bits = 0
    for shift in range(0, count, _BITS):
        bits |= _drawn(frame, function, (live >> shift) % 2**_BITS) << shift
    return bits & (1 << count) - 1


def _drawn(frame: "FrameType | None", function: str, live: "Any") -> "Any":
    value = draw(frame, "random", function, live)
    return live if value is None else value


def _new_seed(frame: "FrameType | None", function: str) -> "int | None":
    seed: int | None = draw(frame, "random", function, int.from_bytes(_urandom(_BITS // 8), "big"))
    return seed
