"""The real clock. A run inside the user's process shares the module `time` with tests that freeze or mock it."""

import sys
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec, spec_from_loader
from typing import Any


def _own_time_module() -> Any:
    """A second instance of `time`. It is not in `sys.modules` and has its own functions, so no patch finds it."""
    spec = spec_from_loader("time", BuiltinImporter())
    assert spec
    return module_from_spec(spec)


_time = _own_time_module()


def now() -> float:
    """Seconds since 1970."""
    return now_ns() / 10**9


def now_ns() -> int:
    try:
        # time-machine changes the C code behind every instance of `time`, and keeps the original while it does so.
        return int(sys.modules["time_machine"].escape_hatch.time.time_ns())
    except (KeyError, AttributeError, ValueError):
        return int(_time.time_ns())


def monotonic() -> float:
    """Seconds since some moment, for measuring durations."""
    return float(_time.perf_counter())  # Some releases of time-machine change `monotonic` too.
