"""What snapshots, scratch copies and the sandbox cost. It fails unless each snapshot saw the edit before it."""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from agentrewind_cli.program.sandbox.probe import why_no_sandbox
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.taking import Snapshotter
from measure import Measure, clean_environment, measure, print_row

AGENTREWIND = [sys.executable, "-m", "agentrewind_cli"]
FILES_IN_A_FOLDER = 20
SHORT_RUN = """\
import agentrewind
agentrewind.tool(lambda: open("notes.txt", "a").write("x"), name="write")()
"""
IDLE_TOOLS = """\
import agentrewind
idle = agentrewind.tool(lambda number: number, name="idle")
for number in range(1000):
    idle(number)
"""


def make_project(folder: Path, count: int, *, is_packed: bool = True) -> Path:
    """Makes a git repository with that many files of made-up text, of 4 KB on average."""
    chance = random.Random(0)
    words = [chance.randbytes(4).hex() for _ in range(2000)]
    project = folder / f"project-{count}"
    for number in range(count):
        group = number // FILES_IN_A_FOLDER
        path = project / f"part{group // 50}" / f"module{group}" / f"file{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(chance.choices(words, k=chance.randrange(900))))
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "Add the files"], *([["gc"]] if is_packed else [])):
        measure(["git", *identity, *arguments], project)
    (project / "short.py").write_text(SHORT_RUN)
    (project / "idle.py").write_text(IDLE_TOOLS)
    return project


def cpu_seconds(work: Callable[[], object]) -> float:
    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    before = used()
    work()
    return used() - before


def one_edit(project: Path, home: Path, runs: int) -> None:
    environ = clean_environment(home)
    os.environ.clear()
    os.environ.update(environ)
    snapshotter = Snapshotter(SnapshotStore(), str(project), [])
    git = ["git", f"--git-dir={home / 'shadow.git'}", f"--work-tree={project}", "-c", "gc.auto=0"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    seen: set[object] = set()

    def ours(*, everywhere: bool = False) -> None:
        with snapshotter.store.writing():
            seen.add(snapshotter.store_changes(snapshotter.look(everywhere=everywhere)))

    def shadow() -> None:
        subprocess.run([*git, "add", "-A"], check=True)
        seen.add(subprocess.check_output([*git, "write-tree"]))

    ways = {"agentrewind": ours, "agentrewind, without a watcher": lambda: ours(everywhere=True), "shadow git": shadow}
    ours()
    shadow()
    time.sleep(2)  # Both read a file again if it was written just before they looked at it.
    taken: dict[str, list[float]] = {name: [] for name in ways}
    for number in range(runs):
        for name, take in ways.items():
            (project / "part0" / "module0" / "file0.txt").write_text(f"{name} {number}")
            taken[name].append(cpu_seconds(take))
    assert len(seen) == 2 + runs * len(ways)
    for name, seconds in taken.items():
        print_row("Snapshot after one edit, 50,000 files", f"{median(seconds) * 1000:.0f} ms of CPU", program=name)


def run(project: Path, *arguments: object) -> Measure:
    return measure([*AGENTREWIND, *arguments], project, HOME=str(project.with_name("home")))


def added(project: Path, runs: int, arguments: list[object], baseline: list[object]) -> tuple[float, float]:
    """Returns the seconds that a command takes longer than its baseline, and its peak memory. Caches are warm."""
    pairs = [(run(project, *baseline), run(project, *arguments)) for _ in range(runs + 1)]
    return median(ours.seconds - bare.seconds for bare, ours in pairs[1:]), max(ours.megabytes for _, ours in pairs)


def record_and_replay(project: Path, label: str, runs: int) -> None:
    command = ["--", sys.executable, "short.py"]
    bare: list[object] = ["record", "--force", "--id", "bare", "--no-workspace", *command]
    seconds, memory = added(project, runs, ["record", "--force", "--id", "short", *command], bare)
    print_row(f"Snapshots of a short run, {label}", f"record {seconds:.2f} s", memory=memory)
    for level in ("copy",) if why_no_sandbox() else ("sandbox", "copy"):
        replay: list[object] = ["replay", "short", "--isolation"]
        seconds, memory = added(project, runs, [*replay, level], [*replay, "none"])
        print_row(f"Isolation `{level}`, {label}", f"replay {seconds:.2f} s", memory=memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        small = make_project(folder, 2_000)
        record_and_replay(small, "2,000 files", runs)
        idle = ["record", "--force", "--id", "idle"]
        command = ["--", sys.executable, "idle.py"]
        seconds, memory = added(small, runs, [*idle, *command], [*idle, "--no-workspace", *command])
        print_row("Snapshots of 1,000 tool calls that change nothing", f"record {seconds:.2f} s", memory=memory)
        large = make_project(folder, 50_000)
        record_and_replay(large, "50,000 files", min(runs, 3))
        one_edit(large, folder / "home", runs)


if __name__ == "__main__":
    main()
