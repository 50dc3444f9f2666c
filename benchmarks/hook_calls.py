"""How long a coding agent waits for one hook call, start-up included. It fails unless each call saw the edit."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from measure import clean_environment, print_row
from workspaces import cpu_seconds, make_project, run

FILES = 5_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--loose", action="store_true", help="leave git's objects unpacked, as one more file each")
    options = parser.parse_args()
    runs = options.runs
    with tempfile.TemporaryDirectory() as name:
        project = make_project(Path(name).resolve(), FILES, is_packed=not options.loose)
        home = project.with_name("home")
        run(project, "hooks", "install", "claude")
        hooks = json.loads((project / ".claude" / "settings.local.json").read_text())["hooks"]

        def call(event: str, id: str = "") -> float:
            payload = json.dumps({"session_id": "benchmark", "cwd": str(project), "tool_use_id": id}).encode()
            command, started = hooks[event][0]["hooks"][0]["command"], time.perf_counter()
            subprocess.run(command, shell=True, input=payload, cwd=project, env=clean_environment(home), check=True)
            return (time.perf_counter() - started) * 1000

        first, times = call("UserPromptSubmit"), []

        def work() -> None:
            for number in range(runs):
                times.append(call("PreToolUse", str(number)))
                (project / "part0" / "module0" / "file0.txt").write_text(f"Step {number}")
                times.append(call("PostToolUse", str(number)))

        cpu = cpu_seconds(work) * 1000 / len(times)
        (marks,) = home.rglob("log-*.jsonl")
        assert marks.read_text().count("module0/file0.txt") == runs
        result = f"{median(times):.0f} ms, at best {min(times):.0f} ms, {cpu:.0f} ms of CPU; the first {first:.0f} ms"
        print_row(f"One hook call, {FILES:,} files", result)


if __name__ == "__main__":
    main()
