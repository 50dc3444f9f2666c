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
        if hasattr(os, "register_at_fork"):  # `random` seeds itself anew in a forked child.
            os.register_at_fork(after_in_child=lambda: setattr(self, "_seeded_in", None))

    @property
    def _is_captured(self) -> bool:
        return Capturing.folder not in ("", self._seeded_in)

    def seed(self, frame: "FrameType", /, a: "Any" = None, version: int = 2) -> None:
        self._shared.seed(a, version)
        self._seeded_in = None if a is None else Capturing.folder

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
        self._seeded_in = None if state is self._unseeded_state else Capturing.folder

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
        original, plain_seed = self._class.__init__, self._class.seed

        def __init__(generator: "Any", x: "Any" = None) -> None:
            # SystemRandom, which `secrets` uses, has a `seed` of its own.
            is_unseeded = x is None and type(generator).seed is plain_seed
            original(generator, _new_seed(sys._getframe().f_back, "Random") if is_unseeded else x)

        __init__.__doc__ = original.__doc__
        self._class.__init__ = __init__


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
            live, bits = shared.getrandbits(k), 0
            for shift in range(0, k, _BITS):
                bits |= _drawn(self._frame, f"{self._function}.bits", (live >> shift) % 2**_BITS) << shift
            return bits & (1 << k) - 1

    return Watched


def _drawn(frame: "FrameType", function: str, live: "Any") -> "Any":
    value = draw(frame, "random", function, live)
    return live if value is None else value


def _new_seed(frame: "FrameType | None", function: str) -> "int | None":
    seed: int | None = draw(frame, "random", function, int.from_bytes(_urandom(_BITS // 8), "big"))
    return seed
