"""What the capture of clocks, UUIDs and random values adds, in CPU time, which a busy machine disturbs least."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from measure import measure, print_row

AGENTREWIND = [sys.executable, "-m", "agentrewind_cli"]
RUNS = 5
PYTHON = "import datetime, random, uuid\nfor _ in range(100_000):\n    {}\n"
NODE = "const crypto = require('crypto');\nfor (let i = 0; i < 100_000; i++) {};\n"
WORKS = [
    *((sys.executable, PYTHON, draw) for draw in ("random.choice('ab')", "uuid.uuid4()", "datetime.datetime.now()")),
    *(("node", NODE, draw) for draw in ("Math.random()", "crypto.randomUUID()", "new Date()")),
]


def cpu_seconds(arguments: Sequence[object], folder: Path) -> float:
    before = sum(os.times()[2:4])
    measure([*AGENTREWIND, *arguments], folder)
    return sum(os.times()[2:4]) - before


def added(command: Sequence[object], folder: Path) -> list[float]:
    """To a recording and to its replay, over the same with --no-entropy."""
    rounds = []
    for _ in range(RUNS):
        taken = []
        for flags in ([], ["--no-entropy"]):
            record = ["record", "--id", "draws", "--force", *flags, "--", *command]
            taken += [cpu_seconds(record, folder), cpu_seconds(["replay", "draws"], folder)]
        rounds.append((taken[0] - taken[2], taken[1] - taken[3]))
    return [median(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for program, template, draw in WORKS:
            if shutil.which(program):
                (folder / "work").write_text(template.format(draw))
                record, replay = added([program, "work"], folder)
                print_row(
                    f"100,000 draws of `{draw.partition('(')[0]}`", f"record {record:.1f} s, replay {replay:.1f} s"
                )


if __name__ == "__main__":
    main()
