"""Puts a program's stdout and stderr back in the order in which it wrote them.

One pipe for both would keep the order by itself. But it would mix stderr into the output that a replay compares.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from agentrewind_cli.program import write_reports
from agentrewind_cli.program.output_stream import OutputStream

assert sys.platform == "linux"

_PAUSE_S = 0.001
_BURST_S = 0.05
"""Writes are put in order when they pause, or after this long."""
_REPORT_S = 0.01
"""A write is reported a moment after it can be read. Some are never reported, as when `cat` splices a file."""
_FULL = 32 << 10
_LONG_BURST = 16
"""After this many writes of one line each, one more line is likelier a new write than a part of an old one."""


class WriteOrder:
    """Use it from one thread, and make it before the program starts."""

    def __init__(self, streams: Sequence[OutputStream]) -> None:
        self._reports = _reports_of(streams)
        self._writes: list[int] = []
        self._late: list[int] = []
        """These were reported after the last read, so their bytes may not be here yet."""

    @property
    def is_waiting(self) -> bool:
        return bool(self._writes or self._late)

    def read(self, streams: Sequence[OutputStream]) -> None:
        """Reads until the program pauses. Only then is it sure that the reports and the bytes belong together."""
        began = time.monotonic()
        self._late += self._reports.take()
        while True:
            self._writes += self._late
            size = sum([each.read() for each in streams])
            if not any(each.pending for each in streams):
                self._writes, self._late = [], []
                return
            if size < _FULL:
                time.sleep(_PAUSE_S)
            self._late, waited = self._reports.take(), time.monotonic() - began
            is_reported = all(each.source in self._writes for each in streams if each.pending)
            if not self._late and (is_reported or waited > _REPORT_S):
                return
            if waited > _BURST_S or any(len(each.pending) >= each.capacity for each in streams):
                return

    def take(self, streams: Sequence[OutputStream], *, may_keep: bool) -> list[tuple[OutputStream, bytes]]:
        """Takes what the streams have read, in order. In a burst, the last lines wait for the next call."""
        # Much output on one stream alone needs no order, and is not worth splitting.
        is_bulk = len({*self._writes, *self._late, *(each.source for each in streams if each.pending)}) == 1
        lines = {
            each.source: [each.pending] if is_bulk and len(each.pending) > _FULL else _lines(each.pending)
            for each in streams
        }
        sure, late = Counter(self._writes), Counter(self._late)
        is_by_line = all(sure[source] <= len(each) <= sure[source] + late[source] + 1 for source, each in lines.items())
        # A writer to a file often loses the processor between a write and its report. Its last line then waits too.
        is_cut_off = (
            isinstance(self._reports, write_reports.FileWrites)
            and len(self._writes) > _LONG_BURST
            and sum(map(len, lines.values())) == len(self._writes) + 1
        )
        keeps = may_keep and (bool(late) or is_cut_off) and is_by_line and all(each.is_open for each in streams)
        writes = self._writes if keeps else self._writes + self._late
        self._writes, self._late = [], self._late if keeps else []
        for stream in streams:
            count = sure[stream.source] if keeps else len(lines[stream.source])
            stream.pending = b"".join(lines[stream.source][count:])
            del lines[stream.source][count:]
            if self._reports.reports_end and not stream.is_open and stream.source in writes:
                del writes[-1 - writes[::-1].index(stream.source)]
        by_source = {each.source: each for each in streams}
        return [(by_source[source], data) for source, data in interleaved(writes, lines)]

    def close(self) -> None:
        self._reports.close()


def _reports_of(
    streams: Sequence[OutputStream],
) -> write_reports.TerminalWrites | write_reports.FileWrites | write_reports.PipeWrites:
    if streams[0].terminal:
        return write_reports.TerminalWrites({each.source: each.child_end for each in streams})
    if files := {each.folder: each.source for each in streams if each.folder is not None}:
        return write_reports.FileWrites(files)
    return write_reports.PipeWrites([each.source for each in streams])


def interleaved(writes: Sequence[int], lines: Mapping[int, Sequence[bytes]]) -> Iterator[tuple[int, bytes]]:
    """Each stream's lines are shared evenly among its writes. No line is cut, because that could cut a character."""
    totals, done = Counter(writes), Counter[int]()

    def position(source: int) -> int:
        return -(-len(lines[source]) * done[source] // totals[source])

    for source, run in groupby(each for each in writes if each in lines):
        start = position(source)
        done[source] += len(list(run))
        yield source, b"".join(lines[source][start : position(source)])
    yield from ((source, b"".join(each)) for source, each in lines.items() if source not in totals)


def _lines(data: bytes) -> list[bytes]:
    *whole, rest = data.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])
