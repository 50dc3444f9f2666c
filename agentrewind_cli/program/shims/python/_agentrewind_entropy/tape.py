"""Serves recorded draws and reports new ones, through the files that program/draw_folder.py describes.

There are no locks, so a signal handler, a finalizer or a forked child can draw at any moment.
"""

import os
import sys

from . import Capturing
from .callers import LIBRARY, OWN, SCHEDULER, STANDARD, TRANSPORT, drawer, kind_of, origin
from .places import key_of
from .strands import Strands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .recording import Recording

# Limits on the draws of one process at one place. Past each, a busy loop is recorded with less detail.
MOST_TOLD_APART = 10_000
MOST_DRAWS = 200_000
MOST_POLLS = 1_000

_STOPWATCHES = ("time", "time_ns")
"""A library calls these mostly to wait for something or to measure it."""
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
_open, _write, _fstat, _close = os.open, os.write, os.fstat, os.close


class _Spot:
    """One instruction, reached from one caller. It holds their code, so that no other can take those ids."""

    def __init__(self, frame: "FrameType") -> None:
        self.code = frame.f_code, frame.f_back and frame.f_back.f_code
        self.count = 0
        self._keys: dict[tuple[int, int], tuple[str, object]] = {}

    def key(self, function: str, frame: "FrameType", origin: "FrameType") -> str:
        address = id(origin.f_code), origin.f_lasti
        if address not in self._keys:
            self._keys[address] = key_of(function, frame, origin), origin.f_code
        return self._keys[address][0]


class Tape:
    def __init__(self, folder: str) -> None:
        # The arguments of a process that holds a block, such as pytest's, say nothing about the block's work.
        self._strands = Strands(folder, [] if Capturing.is_block else sys.argv[1:])
        self._log = _Log(f"{folder}/drawn") if os.path.exists(f"{folder}/drawn") else None
        self._recording: Recording | None = None
        if os.path.exists(f"{folder}/clock"):
            from . import recording

            self._recording = recording.Recording(folder)
        self._was_started_by_tool = "~" in os.environ.get("AGENTREWIND_URL", "")
        self._spots: dict[object, _Spot] = {}

    def draw(self, called_from: "FrameType", source: str, function: str, live: "Any") -> "Any":
        if self._was_started_by_tool or _sdk_is_inside_tool():
            return None
        frame, kind = drawer(called_from)
        clock = self._recording.clock if self._recording and source == "clock" else None
        if kind not in (OWN, LIBRARY):
            is_in_the_past = clock and clock.is_offline and kind in (TRANSPORT, SCHEDULER) and origin(frame)
            return clock.now() if clock and is_in_the_past else None
        may_poll = kind == LIBRARY and function in _STOPWATCHES
        if kind_of(called_from) == STANDARD:  # A log record's time must not take the values of the line that logs.
            function = f"{called_from.f_globals.get('__name__')}.{function}"
        caller = frame.f_back or frame
        address = (function, id(frame.f_code), frame.f_lasti, id(caller.f_code), caller.f_lasti)
        spot = self._spots.get(address) or self._spots.setdefault(address, _Spot(frame))
        if spot.count >= (MOST_POLLS if may_poll else MOST_DRAWS):
            return clock.read() if clock else None
        served = frame if kind == OWN else origin(frame)
        if served is None:
            return None
        spot.count += 1
        key = spot.key(function, frame, served)
        strand = self._strands.of(served) if spot.count <= MOST_TOLD_APART else self._strands.of_process
        value = self._recording.take(source, key, strand, frame, may_poll=may_poll) if self._recording else None
        provenance = "recorded"
        if source == "seed":  # Only a program's first run makes new ones. See RandomPatch.
            if value is None and (Capturing.is_block or self._recording):
                return None
            source = "random"
        if type(value) is not type(live):
            value, provenance = clock.read() if clock else live, "live"
        if self._log:
            text = f'"{value}"' if source == "uuid" else value
            whose = "library-" if kind == LIBRARY else ""
            self._log.add(f"{whose}{source}\t{key}\t{strand}\t{provenance}\t{text}\n")
            if spot.count == MOST_DRAWS:
                self._log.add(f"{source}\t{key}\t\tspent\tnull\n")
        return value


class _Log:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = self._inode = -1

    def add(self, line: str) -> None:
        if not self._is_open():
            self._descriptor = _open(self._path, _APPEND)
            self._inode = _fstat(self._descriptor).st_ino
        _write(self._descriptor, line.encode("utf-8", "replace"))

    def __del__(self) -> None:
        if self._is_open():
            _close(self._descriptor)

    def _is_open(self) -> bool:
        """The program may have closed our descriptor, and reused its number."""
        try:
            return _fstat(self._descriptor).st_ino == self._inode
        except (OSError, TypeError):  # At shutdown, `_fstat` may be gone.
            return False


def _sdk_is_inside_tool() -> bool:
    """A replay does not run a wrapped tool, so its draws would be left over for others to take."""
    current = getattr(sys.modules.get("agentrewind._scope"), "current", None)
    return current is not None and current.get().parent is not None
