"""Times one command, apart from this machine's keys, proxies and logs."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Measure(NamedTuple):
    seconds: float
    megabytes: float
    """Peak resident memory of its largest process."""
    output: str = ""


def clean_environment(home: Path, **variables: str) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **variables}


def measure(command: Sequence[object], folder: Path, **variables: str) -> Measure:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=clean_environment(folder, **variables),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
        )
        megabytes = reap(process)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} exited with {process.returncode}:\n{errors.read().decode()[-2000:]}")
        return Measure(seconds, megabytes, output.read(1 << 20).decode(errors="replace"))


def reap(process: "subprocess.Popen[bytes]") -> float:
    """Waits for it, and gives its peak memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def megabytes_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def print_header() -> None:
    print("| Work | Program | Result | On disk | Peak memory |\n|---|---|---|---|---|", flush=True)


def print_row(
    work: str, result: str, *, program: str = "agentrewind", disk: float | None = None, memory: float | None = None
) -> None:
    """One row of the table in docs/reference/performance.md. The sizes are in MB."""
    sizes = ["" if disk is None else f"{disk:.2f} MB", "" if memory is None else f"{memory:.0f} MB"]
    print("|" + "".join(f" {cell} |" if cell else " |" for cell in (work, program, result, *sizes)), flush=True)
