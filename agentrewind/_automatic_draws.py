"""Captures the clocks, UUIDs and random values of the process that holds a block, as the shim does for a program."""

import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentrewind_cli.program.shims.python import _agentrewind_entropy
from agentrewind_cli.program.shims.python._agentrewind_imports import patch_on_import

if TYPE_CHECKING:
    from agentrewind_cli.engine.drift import Drift

_SHIM: Any = sys.modules.get("_agentrewind_entropy", _agentrewind_entropy)
"""A process that `agentrewind record` has started has the hooks already, under this other name."""


def install_hooks() -> Any:
    late_install = import_module(f"{_SHIM.__name__}.late_install")
    late_install.install_late(patch_on_import)
    return late_install


def capture_draws(folder: str) -> Callable[[], None]:
    """`folder` is the run's folder for draws, or "" if it has none. Returns a function that ends the capture."""
    ending = ExitStack()
    if folder:
        ending.callback(install_hooks().watch_older_generators())
    capture = _SHIM.Capturing

    def switch(folder: str, tape: object, is_block: bool) -> None:
        capture.folder = ""  # No other thread may start a tape in between.
        capture.tape, capture.is_block, capture.folder = tape, is_block, folder

    ending.callback(switch, capture.folder, capture.tape, capture.is_block)
    switch(folder, None, is_block=True)
    return ending.close


def follow_time_zone() -> None:
    """Makes this process use the `TZ` that is now in `os.environ`."""
    if sys.platform != "win32":
        time.tzset()


def set_order_advice(drifts: "Sequence[Drift]", seed: int) -> list[str]:
    """Names the likely cause if a request has the recorded words in another order. A block cannot choose its seed."""
    recorded = re.findall(r"\w+", " ".join(str(each.recorded) for each in drifts[0].differences))
    live = re.findall(r"\w+", " ".join(str(each.live) for each in drifts[0].differences))
    if recorded == live or sorted(recorded) != sorted(live):
        return []
    return [
        "Only the order differs. A set of strings has a new order in each process, unless PYTHONHASHSEED is set. "
        f"Sort the set, or start Python with PYTHONHASHSEED={seed} both to record and to replay."
    ]
