"""What recording and replaying add to a client that talks straight to the provider."""

import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from installs import AGENTREWIND
from measure import Measure, megabytes_in, print_row
from provider import Provider
from recorders import Recorder, agentrewind, aimock, direct, timefork, vcrpy

CLIENT = [AGENTREWIND.with_name("python"), Path(__file__).resolve().with_name("client.py")]
MODES = ("record", "replay")
TITLES = {"short": "Short run", "long": "Long conversation", "many": "Streams in a row", "wide": "Streams at once"}
COMPARED = (("short", 3), ("long", 200), ("many", 300))
GROWN = (("long", 2000), ("many", 1000), ("many", 10_000), ("wide", 32), ("wide", 256))


class Overhead(NamedTuple):
    seconds: list[float]
    """On record and on replay."""
    disk: float
    memory: float


def compare(runs: int, *, with_vcrpy: bool) -> None:
    for work, count in COMPARED:
        _print_rows([agentrewind, timefork, aimock], work, count, runs)
        if work == "long" and with_vcrpy:
            _print_rows([vcrpy], work, count, 1)


def grow(runs: int) -> None:
    for work, count in GROWN:
        _print_rows([agentrewind], work, count, runs)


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


def _print_rows(recorders: Sequence[Recorder], work: str, count: int, runs: int) -> None:
    for recorder, added in zip(recorders, overheads(recorders, work, count, runs), strict=True):
        record, replay = (f"{seconds:.3f} s" if seconds > 0 else "no added time" for seconds in added.seconds)
        title, result = f"{TITLES[work]}, {count:,} calls", f"record {record}, replay {replay}"
        print_row(title, result, program=recorder.__name__, disk=added.disk, memory=added.memory)
