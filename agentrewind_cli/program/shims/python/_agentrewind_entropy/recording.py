"""A re-run's side of the tape: which recorded value a draw gets, and what time it is when there is none."""

import marshal
import os
from time import monotonic

from . import real_time_ns
from .places import former_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_LEEWAY_MS = 1000
"""A library's reading that is out of order by less than this is served anyway. No timeout is that short."""


class Clock:
    """The time in the recorded run: the latest reading that was served, and what has passed since then."""

    def __init__(self, folder: str) -> None:
        with open(f"{folder}/clock", "rb") as file:
            recorded_start, real_start, self.is_offline = map(float, file.read().split())
        self._forked = f"{folder}/forked"
        self._latest = self._latest_unrecorded = 0.0
        self._offset = recorded_start + real_time_ns() / 10**6 - real_start - monotonic() * 1000

    def now(self) -> float:
        return round(self._offset + monotonic() * 1000, 3)

    def read(self) -> float:
        """The time for a reading that the program will compare with its recorded ones."""
        self._latest_unrecorded = now = max(self.now(), self._latest_unrecorded if self._has_forked() else 0)
        return now

    def is_past(self, milliseconds: float) -> bool:
        """Whether a fork has gone beyond this recorded time. Up to the fork's step, it must be served anyway."""
        return milliseconds < self._latest_unrecorded and self._has_forked()

    def _has_forked(self) -> bool:
        return not self.is_offline and os.path.exists(self._forked)

    def advance(self, milliseconds: float) -> None:
        if milliseconds > self._latest:
            self._latest, self._offset = milliseconds, milliseconds - monotonic() * 1000


class _Queue:
    """The values of one key for one strand. Other queues and other processes take from the same values."""

    def __init__(self, positions: "Any", first: int, values: "list[Any]", taken: "Any") -> None:
        self._positions, self._first, self._values, self._taken = positions, first, values, taken
        self._next = 0
        self.was_used = False

    def peek(self) -> "Any":
        position = self._position()
        return None if position is None else self._values[position]

    def take(self) -> "Any":
        while (position := self._position()) is not None:
            if not self._taken[self._first + position]:  # Another thread may have been quicker.
                self._taken[self._first + position] = self.was_used = True
                return self._values[position]
        return None

    def _position(self) -> "int | None":
        while (at := self._next) < len(self._positions):
            position: int = self._positions[at]
            if not self._taken[self._first + position]:
                return position
            self._next = at + 1
        return None


class Recording:
    def __init__(self, folder: str) -> None:
        self.clock = Clock(folder)
        self._index: dict[str, tuple[int, list[Any], dict[str, list[int]]]] = {}
        if os.path.exists(f"{folder}/taken"):
            import mmap

            with open(f"{folder}/recorded.marshal", "rb") as index, open(f"{folder}/taken", "r+b") as taken:
                self._index = marshal.loads(index.read())
                self._taken = mmap.mmap(taken.fileno(), 0)
        self._recorded_as: dict[str, str | None] = {}
        self._queues: dict[tuple[str, str], _Queue] = {}
        self._readings: dict[str, tuple[float, _Queue, _Queue | None]] = {}
        """For each strand: its latest reading, the queue of that, and the other queue that it read before."""

    def take(self, source: str, key: str, strand: str, frame: "FrameType", *, may_poll: bool) -> "Any":
        """The recorded value, or None. With `may_poll`, the number of readings can depend on the machine's speed."""
        recorded = self._find(key, frame)
        if recorded is None:
            return None
        queue = self._queue(recorded, strand)
        if source != "clock":
            return queue.take()
        latest, last_queue, before = self._readings.get(strand) or (0.0, queue, None)
        if may_poll and queue.was_used and not _is_due(queue, latest, before if last_queue is queue else None):
            return None
        value = queue.take()
        if self.clock.is_past(self._index[recorded][1][-1] if value is None else value):
            return None
        self.clock.advance(self._index[recorded][1][-1] if value is None else value)
        if value is not None:
            self._readings[strand] = value, queue, before if last_queue is queue else last_queue
        return value

    def _queue(self, recorded: str, strand: str) -> _Queue:
        """The queue of the whole strand, or else of its longest beginning that has a value left."""
        first, values, by_strand = self._index[recorded]
        while True:
            if not strand or strand in by_strand:
                queue = self._queues.get((recorded, strand))
                if queue is None:
                    queue = _Queue(by_strand[strand] if strand else range(len(values)), first, values, self._taken)
                    queue = self._queues.setdefault((recorded, strand), queue)
                if not strand or queue.peek() is not None:
                    return queue
            strand = strand.rpartition(".")[0]

    def _find(self, key: str, frame: "FrameType") -> "str | None":
        if key in self._index:
            return key
        if key not in self._recorded_as:
            claimed = set(self._recorded_as.values())
            self._recorded_as[key] = former_key(key, frame, (old for old in self._index if old not in claimed))
        return self._recorded_as[key]


def _is_due(queue: _Queue, latest: float, before: "_Queue | None") -> bool:
    """Keeps a loop that polls the clock to the readings of its own wait, however often it turns.

    Readings left from an earlier wait are dropped. One that the recording made only after it had been `before` the
    loop again belongs to a later wait, and would end this one with a timeout.
    """
    while (value := queue.peek()) is not None and value < latest - _LEEWAY_MS:
        queue.take()
    if value is None:
        return False
    next_wait = before.peek() if before else None
    return value < latest + _LEEWAY_MS or next_wait is None or not latest <= next_wait <= value
