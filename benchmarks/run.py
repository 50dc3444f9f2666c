"""Installs agentrewind and its peers, measures them in turns, and prints the table of docs/reference/performance.md."""

import argparse
import os
import platform
import subprocess
from pathlib import Path

import overhead
import reading
from installs import AGENTREWIND, install
from measure import print_header

PARTS = (
    "overhead",
    "long-runs",
    "workspaces",
    "hooks",
    "bisect",
    "stats",
    "large-logs",
    "draws",
    "redaction",
    "browsing",
)


def run_script(name: str, *arguments: object) -> None:
    """These scripts import agentrewind, so they run in the Python that it was installed into."""
    command = [AGENTREWIND.with_name("python"), Path(__file__).with_name(f"{name}.py"), *arguments]
    subprocess.run(list(map(str, command)), check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="measure just this part")
    parser.add_argument("--runs", type=int, default=7, help="rounds, of which the median counts (default: 7)")
    parser.add_argument("--vcrpy", action="store_true", help="also measure vcrpy, which takes minutes")
    parser.add_argument("--claude-logs", type=Path, metavar="DIR", help="also measure `stats` on these, repeated")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="also measure the search for secrets on these")
    options = parser.parse_args()
    parts, few = options.only or PARTS, min(options.runs, 3)
    install()
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}\n")
    print_header()
    if "overhead" in parts:
        overhead.compare(options.runs, with_vcrpy=options.vcrpy)
    if "long-runs" in parts:
        overhead.grow(few)
    if "workspaces" in parts:
        run_script("workspaces", "--runs", options.runs)
    if "hooks" in parts:
        run_script("hook_calls")
    if "bisect" in parts:
        run_script("bisect_check", "--runs", few)
    if "stats" in parts:
        reading.compare(options.runs, options.claude_logs)
    if "large-logs" in parts:
        reading.grow(few)
    if "draws" in parts:
        run_script("draws")
    if "redaction" in parts:
        run_script("redaction", "--runs", options.runs, *(["--logs", options.logs] if options.logs else []))
    if "browsing" in parts:
        run_script("browsing")


if __name__ == "__main__":
    main()
