"""Installs the hooks in a process that is already running, where modules hold the functions that they replace."""

import gc
import sys
import time
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType

from . import hooks, install
from .clock_patches import class_methods
from .random_patches import patches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_originals: "list[Any]" = []
"""These must stay alive, because the interpreter's caches still point to those that a class held."""


def install_late(patch_on_import: "Callable[..., None]") -> None:
    """The hooks then stay, as other modules take references to them. Outside a block they change no value."""
    # A clock that is frozen at this moment hides the real functions. The next block tries again.
    if hooks or type(time.time) is not BuiltinFunctionType or __import__("datetime").date.__module__ != "datetime":
        return
    earlier = gc.get_objects()  # The hooks are not among these, so they keep the originals.
    install(patch_on_import)
    stand_ins = {id(hook.__wrapped__): hook for hook in hooks}
    _originals.extend(hook.__wrapped__ for hook in hooks)
    names, owners = {each.name for each in class_methods}, {id(each.owner) for each in class_methods}
    for each in earlier:  # Each `datetime.now` that was kept, as a dataclass's default is, is an object of its own.
        if type(each) is BuiltinFunctionType and id(each.__self__) in owners and each.__name__ in names:
            stand_ins[id(each)] = getattr(each.__self__, each.__name__)
            _originals.append(each)
    holders = {id(each) for each in gc.get_referrers(*_originals)}
    for holder in earlier:
        if id(holder) in holders:
            _rebind(holder, stand_ins)
        elif type(holder) is FunctionType and id(holder.__defaults__) in holders:
            holder.__defaults__ = tuple(stand_ins.get(id(each), each) for each in holder.__defaults__ or ())
    _tell_freezegun()


def watch_older_generators() -> "Callable[[], None]":
    """Returns a function that stops it."""
    return patches[-1].watch_older_generators() if patches else lambda: None


def _rebind(holder: "Any", stand_ins: "dict[int, Any]") -> None:
    if type(holder) is CellType:
        holder.cell_contents = stand_ins[id(holder.cell_contents)]
    elif type(holder) is partial:
        function = stand_ins.get(id(holder.func), holder.func)
        holder.__setstate__((function, holder.args, holder.keywords, vars(holder)))  # type: ignore[attr-defined]
    elif type(holder).__dictoffset__ and not issubclass(type(holder), (type, dict)):
        _rebind(object.__getattribute__(holder, "__dict__"), stand_ins)
    elif type(holder) is dict and not _is_off_limits(holder):
        for name, value in list(holder.items()):
            if id(value) in stand_ins:
                holder[name] = stand_ins[id(value)]


def _is_off_limits(namespace: "dict[Any, Any]") -> bool:
    """Our modules need the real clock. So do `time` itself and the copy of it that the interpreter keeps."""
    name = namespace.get("__name__")
    return type(name) is str and (name == "time" or "agentrewind" in name.partition(".")[0])


def _tell_freezegun() -> None:
    """It knows the clock's functions by their ids, and remembers which modules held them."""
    api = vars(sys.modules["freezegun.api"]) if "freezegun.api" in sys.modules else {}
    api.get("_real_time_object_ids", set()).update(id(hook) for hook in hooks if hook.__module__ == "time")
    api.get("_GLOBAL_MODULES_CACHE", {}).clear()
