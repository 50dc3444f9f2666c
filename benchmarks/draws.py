"""What the capture of clocks, UUIDs and random values adds, in CPU time, which a busy machine disturbs least."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from installs import langchain_python
from measure import measure, megabytes_in, print_row
from provider import Provider

AGENTREWIND = [sys.executable, "-m", "agentrewind_cli"]
RUNS = 5
PYTHON = "import datetime, random, uuid\nfor _ in range(100_000):\n    {}\n"
NODE = "const crypto = require('crypto');\nfor (let i = 0; i < 100_000; i++) {};\n"
WORKS = [
    *((sys.executable, PYTHON, draw) for draw in ("random.choice('ab')", "uuid.uuid4()", "datetime.datetime.now()")),
    *(("node", NODE, draw) for draw in ("Math.random()", "crypto.randomUUID()", "new Date()")),
]
LANGCHAIN = """
import sys
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), checkpointer=InMemorySaver())
for number in range(int(sys.argv[1])):
    agent.invoke({"messages": [("user", f"Question {number}.")]}, {"configurable": {"thread_id": "1"}})
"""


def cpu_seconds(arguments: Sequence[object], folder: Path, **variables: str) -> float:
    before = sum(os.times()[2:4])
    measure([*AGENTREWIND, *arguments], folder, **variables)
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


def langchain(folder: Path) -> None:
    """Its draws are all made by libraries."""
    provider, python = Provider(), langchain_python()
    (folder / "agent.py").write_text(LANGCHAIN)

    def record(calls: int, flag: str) -> tuple[float, float]:
        arguments = ["record", "--id", f"{calls}{flag}", "--force", flag, "--", python, "agent.py", calls]
        seconds = cpu_seconds(arguments, folder, OPENAI_BASE_URL=f"{provider.url}/v1", OPENAI_API_KEY="dummy")
        return seconds, megabytes_in(folder / ".rewind" / f"{calls}{flag}") * 1000

    ratio = median(record(1, "--entropy")[0] / record(1, "--no-entropy")[0] for _ in range(3 * RUNS))
    size = record(10, "--entropy")[1] - record(10, "--no-entropy")[1]
    provider.shutdown()
    print_row("Draws of a LangChain agent", f"{ratio - 1:.0%} of a run with one call, {size:.1f} kB for ten calls")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        langchain(folder)
        for program, template, draw in WORKS:
            if shutil.which(program):
                (folder / "work").write_text(template.format(draw))
                record, replay = added([program, "work"], folder)
                print_row(
                    f"100,000 draws of `{draw.partition('(')[0]}`", f"record {record:.1f} s, replay {replay:.1f} s"
                )


if __name__ == "__main__":
    main()
