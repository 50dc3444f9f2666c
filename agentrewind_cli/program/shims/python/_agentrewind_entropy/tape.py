"""Serves recorded draws and reports new ones, through the files that program/draw_folder.py describes.

There are no locks, so a signal handler, a finalizer or a forked child can draw at any moment.
"""

import marshal
import os
import sys
from time import monotonic

from .places import former_key, key_of
from .strands import Strands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

# Limits on the draws of one process at one place. Past each, a busy loop is recorded with less detail.
MOST_TOLD_APART = 10_000
MOST_DRAWS = 200_000

_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
_open, _write, _fstat = os.open, os.write, os.fstat


class _Spot:
    """One instruction, reached from one caller. It holds their code, so that no other can take those ids."""

    def __init__(self, frame: "FrameType", function: str) -> None:
        self.code = frame.f_code, frame.f_back and frame.f_back.f_code
        self.key = key_of(frame, function)
        self.count = 0


class Tape:
    def __init__(self, folder: str) -> None:
        self._strands = Strands(folder)
        self._log = _Log(f"{folder}/drawn") if os.path.exists(f"{folder}/drawn") else None
        self._recording = Recording(folder) if os.path.exists(f"{folder}/taken") else None
        self._was_started_by_tool = "~" in os.environ.get("AGENTREWIND_URL", "")
        self._spots: dict[object, _Spot] = {}

    def draw(self, frame: "FrameType", source: str, function: str, live: "Any") -> "Any":
        if self._was_started_by_tool or _sdk_is_inside_tool():
            return None
        caller, recording = frame.f_back or frame, self._recording
        address = (function, id(frame.f_code), frame.f_lasti, id(caller.f_code), caller.f_lasti)
        spot = self._spots.get(address) or self._spots.setdefault(address, _Spot(frame, function))
        spot.count += 1
        if spot.count > MOST_DRAWS:
            if self._log and spot.count == MOST_DRAWS + 1:
                self._log.add(f"{source}\t{spot.key}\t\tspent\tnull\n")
            return recording.clock_going_on() if recording and source == "clock" else None
        strand = self._strands.of(frame) if spot.count <= MOST_TOLD_APART else self._strands.of_process
        value, provenance = recording.take(source, spot.key, strand, frame) if recording else (None, "live")
        if type(value) is not type(live):
            value, provenance = live, "live"
        if self._log:
            text = f'"{value}"' if source == "uuid" else value
            self._log.add(f"{source}\t{spot.key}\t{strand}\t{provenance}\t{text}\n")
        return value


class _Log:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = _open(path, _APPEND)
        self._inode = _fstat(self._descriptor).st_ino

    def add(self, line: str) -> None:
        """Appends a line, after checking that the program has not closed our descriptor and reused its number."""
        try:
            is_ours = _fstat(self._descriptor).st_ino == self._inode
        except OSError:
            is_ours = False
        if not is_ours:
            self._descriptor = _open(self._path, _APPEND)
        _write(self._descriptor, line.encode("utf-8", "replace"))


class Recording:
    def __init__(self, folder: str) -> None:
        import mmap

        with open(f"{folder}/recorded.marshal", "rb") as index, open(f"{folder}/taken", "r+b") as taken:
            self._index: dict[str, tuple[int, list[Any], dict[str, list[int]]]] = marshal.loads(index.read())
            self._taken = mmap.mmap(taken.fileno(), 0)
        self._recorded_as: dict[str, str | None] = {}
        self._cursors: dict[tuple[str, str], Iterator[int]] = {}
        self._last_reading: tuple[float, float] | None = None

    def take(self, source: str, key: str, strand: str, frame: "FrameType") -> "tuple[Any, str]":
        """The value, if there is one, and its provenance."""
        recorded = self._find(key, frame)
        if recorded is None:
            return None, "live"
        first, values, queues = self._index[recorded]
        while True:
            if not strand or strand in queues:
                cursor = self._cursors.get((recorded, strand))
                if cursor is None:
                    order = iter(queues[strand] if strand else range(len(values)))
                    cursor = self._cursors.setdefault((recorded, strand), order)
                for position in cursor:
                    if not self._taken[first + position]:
                        self._taken[first + position] = 1
                        if source == "clock":
                            self._read_clock(values[position])
                        return values[position], "recorded"
            if not strand:
                break
            strand = strand.rpartition(".")[0]
        if source != "clock":
            return None, "live"
        self._read_clock(values[-1])
        return self.clock_going_on(), "live"

    def clock_going_on(self) -> "float | None":
        if self._last_reading is None:
            return None
        milliseconds, moment = self._last_reading
        return round(milliseconds + (monotonic() - moment) * 1000, 3)

    def _read_clock(self, milliseconds: float) -> None:
        if self._last_reading is None or milliseconds > self._last_reading[0]:
            self._last_reading = (milliseconds, monotonic())

    def _find(self, key: str, frame: "FrameType") -> "str | None":
        if key in self._index:
            return key
        if key not in self._recorded_as:
            claimed = set(self._recorded_as.values())
            self._recorded_as[key] = former_key(key, frame, (old for old in self._index if old not in claimed))
        return self._recorded_as[key]


def _sdk_is_inside_tool() -> bool:
    """A replay does not run a wrapped tool, so its draws would be left over for others to take."""
    current = getattr(sys.modules.get("agentrewind._scope"), "current", None)
    return current is not None and current.get().parent is not None
