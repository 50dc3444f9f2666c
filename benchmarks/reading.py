"""`stats` on large logs, and `list` on a large store."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from installs import AGENTREWIND, NODE_PROGRAMS
from measure import Measure, measure, print_table
from overhead import CLIENT
from provider import Provider
from recorders import agentrewind
from synthetic import claude_log, cursor_database, repeated_claude_log

LogMaker = Callable[[Path, int], Path]
COLUMNS = ["Work", "Program", "Time", "Peak memory", "Target"]


def compare(runs: int, real_logs: Path | None) -> None:
    makers: dict[str, LogMaker] = {"Made-up records": claude_log}
    if real_logs:
        makers["Real records"] = partial(repeated_claude_log, sorted(real_logs.rglob("*.jsonl")))
    print_table("`stats` on a Claude Code log", COLUMNS, _compared(makers, runs))


def _compared(makers: dict[str, LogMaker], runs: int) -> Iterator[list[str]]:
    for title, make in makers.items():
        small = _claude(make, 10, runs)[0]
        ours, theirs = _claude(make, 100, runs)
        is_met = ours.seconds <= 3 * theirs.seconds and ours.megabytes <= small.megabytes + 40
        target = f"{3 * theirs.seconds:.2f} s, {small.megabytes + 40:.0f} MB: {'met' if is_met else 'missed'}"
        yield [f"{title}, 10 MB", "agentrewind", *_cells(small), ""]
        yield [f"{title}, 100 MB", "agentrewind", *_cells(ours), target]
        yield [f"{title}, 100 MB", "ccusage", *_cells(theirs), ""]


def grow(runs: int) -> None:
    print_table("Growth of reading", ["Work", "Size", "Time", "Peak memory"], _grown(runs))


def _grown(runs: int) -> Iterator[list[str]]:
    for title, make in (("Claude Code log", claude_log), ("Cursor database", cursor_database)):
        for megabytes in (100, 1000):
            with tempfile.TemporaryDirectory() as name:
                taken = _repeated([AGENTREWIND, "stats", make(Path(name), megabytes), "--json"], Path(name), runs)
                yield [f"`stats`, {title}", f"{megabytes} MB", *_cells(taken)]
    yield from _listed(runs)


def _listed(runs: int) -> Iterator[list[str]]:
    for sessions in (1000, 10_000):
        with tempfile.TemporaryDirectory() as name:
            _fill_store(Path(name), sessions)
            uncached = ["sh", "-c", 'rm -rf .rewind/.cache; exec "$0" list', AGENTREWIND]
            yield ["`list`, no cache", f"{sessions} sessions", *_cells(_repeated(uncached, Path(name), runs))]
            yield [
                "`list`, cached",
                f"{sessions} sessions",
                *_cells(_repeated([AGENTREWIND, "list"], Path(name), runs)),
            ]


def _claude(make: LogMaker, megabytes: int, runs: int) -> tuple[Measure, Measure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stats = [AGENTREWIND, "stats", make(folder, megabytes), "--json"]
        ccusage = [NODE_PROGRAMS / "ccusage", "claude", "daily", "--json", "--offline"]
        rounds = [(measure(stats, folder), measure(ccusage, folder, CLAUDE_CONFIG_DIR=name)) for _ in range(runs)]
    ours, theirs = (_typical(list(column)) for column in zip(*rounds, strict=True))
    usage, expected = json.loads(ours.output)["usage"], json.loads(theirs.output)["totals"]["totalTokens"]
    if usage["inputTokens"] + usage["outputTokens"] != expected:
        sys.exit(f"stats counts {usage}, but ccusage {expected} tokens.")
    return ours, theirs


def _fill_store(folder: Path, sessions: int) -> None:
    agentrewind("record", [*CLIENT, "short", 3], folder, Provider().url)
    (first,) = (folder / ".rewind").glob("[0-9]*")
    meta = (first / "meta.json").read_text()
    for number in range(1, sessions):
        copy = shutil.copytree(first, first.with_name(f"copy-{number}"))
        # With a hash of its own, it cannot be recognised as a copy of a session that has been read.
        (copy / "meta.json").write_text(re.sub(r'(?<="eventsHash": ")\w+', f"{number:064x}", meta))


def _repeated(command: list[object], folder: Path, runs: int) -> Measure:
    return _typical([measure(command, folder) for _ in range(runs)])


def _typical(taken: list[Measure]) -> Measure:
    return Measure(median(each.seconds for each in taken), max(each.megabytes for each in taken), taken[0].output)


def _cells(taken: Measure) -> list[str]:
    return [f"{taken.seconds:.2f} s", f"{taken.megabytes:.0f} MB"]
