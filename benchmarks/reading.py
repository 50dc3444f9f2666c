"""`stats` on large logs, and `list` on a large store."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from installs import AGENTREWIND, NODE_PROGRAMS
from measure import Measure, measure, print_row
from overhead import CLIENT
from provider import Provider
from recorders import agentrewind
from synthetic import claude_log, cursor_database, repeated_claude_log

LogMaker = Callable[[Path, int], Path]


def compare(runs: int, real_logs: Path | None) -> None:
    makers: dict[str, LogMaker] = {"made-up": claude_log}
    if real_logs:
        makers["real"] = partial(repeated_claude_log, sorted(real_logs.rglob("*.jsonl")))
    for kind, make in makers.items():
        _print(f"`stats`, {kind} Claude Code log, 10 MB", _claude(make, 10, runs)[0])
        for program, taken in zip(("agentrewind", "ccusage"), _claude(make, 100, runs), strict=True):
            _print(f"`stats`, {kind} Claude Code log, 100 MB", taken, program)


def grow(runs: int) -> None:
    for title, make, sizes in (
        ("Claude Code log", claude_log, [1000]),
        ("Cursor database", cursor_database, [100, 1000]),
    ):
        for megabytes in sizes:
            with tempfile.TemporaryDirectory() as name:
                taken = _repeated([AGENTREWIND, "stats", make(Path(name), megabytes), "--json"], Path(name), runs)
                _print(f"`stats`, made-up {title}, {megabytes:,} MB", taken)
    for sessions in (1000, 10_000):
        with tempfile.TemporaryDirectory() as name:
            _fill_store(Path(name), sessions)
            uncached = ["sh", "-c", 'rm -rf .rewind/.cache; exec "$0" list', AGENTREWIND]
            _print(f"`list`, {sessions:,} sessions, first time", _repeated(uncached, Path(name), runs))
            _print(f"`list`, {sessions:,} sessions, again", _repeated([AGENTREWIND, "list"], Path(name), runs))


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


def _print(work: str, taken: Measure, program: str = "agentrewind") -> None:
    print_row(work, f"{taken.seconds:.2f} s", program=program, memory=taken.megabytes)
