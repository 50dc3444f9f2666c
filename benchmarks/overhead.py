"""What recording and replaying add to a client that talks straight to the provider."""

import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from installs import AGENTREWIND
from measure import Measure, megabytes_in, print_table
from provider import Provider
from recorders import Recorder, agentrewind, aimock, direct, timefork, vcrpy

CLIENT = [AGENTREWIND.with_name("python"), Path(__file__).resolve().with_name("client.py")]
MODES = ("record", "replay")
WORKS = {"short": (3, 2), "long": (200, 4), "many": (300, 4)}
"""The number of calls, and how many times less than timefork we may add."""
GROWN = (("long", 200), ("long", 2000), ("many", 1000), ("many", 10_000), ("wide", 32), ("wide", 256))


class Overhead(NamedTuple):
    seconds: list[float]
    """On record and on replay."""
    disk: float
    memory: float

    def cells(self) -> list[str]:
        return [*(f"{each:.3f} s" for each in self.seconds), f"{self.disk:.2f} MB", f"{self.memory:.0f} MB"]


def compare(runs: int, *, with_vcrpy: bool) -> None:
    columns = ["Work", "Recorder", "Record", "Replay", "On disk", "Peak memory", "Target"]
    print_table("Overhead", columns, _compared(runs, with_vcrpy))


def grow(runs: int) -> None:
    rows = ([work, count, *overheads([agentrewind], work, count, runs)[0].cells()] for work, count in GROWN)
    print_table("Growth of recordings", ["Work", "Calls", "Record", "Replay", "On disk", "Peak memory"], rows)


def overheads(recorders: Sequence[Recorder], work: str, count: int, runs: int) -> list[Overhead]:
    """Medians over rounds in which every recorder takes its turn, so that a busy moment hits all alike."""
    provider, client = Provider(), [*CLIENT, work, count]
    provider.gather = threading.Barrier(count) if work == "wide" else None
    taken: defaultdict[tuple[Recorder, str], list[Measure]] = defaultdict(list)
    disk: dict[Recorder, float] = {}
    for _ in range(runs):
        for recorder in (direct, *recorders):
            with tempfile.TemporaryDirectory() as folder:
                for mode in MODES:
                    before = provider.calls
                    taken[recorder, mode].append(recorder(mode, client, Path(folder), provider.url))
                    if provider.calls - before != count * (mode == "record" or recorder is direct):
                        sys.exit(f"{recorder.__name__} made {provider.calls - before} live calls on {mode}.")
                    disk.setdefault(recorder, megabytes_in(Path(folder)))
    provider.shutdown()
    base = median(each.seconds for mode in MODES for each in taken[direct, mode])
    return [
        Overhead(
            [median(each.seconds for each in taken[recorder, mode]) - base for mode in MODES],
            disk[recorder],
            max(each.megabytes for mode in MODES for each in taken[recorder, mode]),
        )
        for recorder in recorders
    ]


def _compared(runs: int, with_vcrpy: bool) -> Iterator[list[str]]:
    for work, (count, factor) in WORKS.items():
        ours, slower, faster = overheads([agentrewind, timefork, aimock], work, count, runs)
        limits = [each / factor for each in slower.seconds]
        if work != "short":
            limits = list(map(min, limits, faster.seconds))
        is_met = all(each <= limit for each, limit in zip(ours.seconds, limits, strict=True))
        is_met &= work != "long" or (ours.disk <= 0.8 and ours.memory <= 90)
        target = f"{limits[0]:.3f} / {limits[1]:.3f} s: {'met' if is_met else 'missed'}"
        yield [work, "agentrewind", *ours.cells(), target]
        yield [work, "timefork", *slower.cells(), ""]
        yield [work, "aimock", *faster.cells(), ""]
        if work == "long" and with_vcrpy:
            yield [work, "vcrpy", *overheads([vcrpy], work, count, 1)[0].cells(), ""]
