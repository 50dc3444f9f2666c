"""What `bisect --check` adds to the time of its checks. It fails unless each bisection names the right step."""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from agentrewind_cli.program.sandbox.probe import why_no_sandbox
from measure import print_row
from workspaces import FILES_IN_A_FOLDER, make_project, run

FILES, STEPS, BAD_STEP = 5_000, 200, 137
CHECK = "test ! -e broken.txt"
AGENT = f"""\
import pathlib, agentrewind
files = sorted(pathlib.Path().glob("part*/*/*.txt"))[::{FILES_IN_A_FOLDER}]

@agentrewind.tool
def edit(step):
    files[step].write_text(f"Step {{step}}")
    if step == {BAD_STEP}:
        pathlib.Path("broken.txt").touch()

for step in range({STEPS}):
    edit(step)
"""


def added(project: Path, level: str) -> tuple[float, float]:
    """Returns the seconds that the command takes beyond its checks, and its peak memory."""
    taken = run(project, "bisect", "long", "--check", CHECK, "--isolation", level, "--json")
    found = json.loads(taken.output)
    assert found["step"] == BAD_STEP, found
    started = time.perf_counter()
    for _ in found["runs"]:
        subprocess.run(["/bin/sh", "-c", CHECK], cwd=project, check=False)
    return taken.seconds - (time.perf_counter() - started), taken.megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        project = make_project(Path(name).resolve(), FILES, is_packed=False)
        (project / "agent.py").write_text(AGENT)
        run(project, "record", "--id", "long", "--", sys.executable, "agent.py")
        for level in ("copy",) if why_no_sandbox() else ("sandbox", "copy"):
            first, again = [], []
            for _ in range(runs):
                # The old copies are not deleted, because ext4 is slow to create files just after that.
                with contextlib.suppress(FileNotFoundError):
                    (project.with_name("home") / ".cache/agentrewind/copies").rename(tempfile.mkdtemp(dir=name))
                first.append(added(project, level))
                again.append(added(project, level))
            cold, warm = (median(seconds for seconds, _ in each) for each in (first, again))
            work = f"`bisect --check` in a {level}, {STEPS} steps, {FILES:,} files"
            print_row(work, f"adds {cold:.2f} s, or {warm:.2f} s with a kept copy", memory=max(mb for _, mb in first))


if __name__ == "__main__":
    main()
