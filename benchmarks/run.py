"""Installs agentrewind and its peers, measures them interleaved, and prints the tables of docs/reference/performance.md."""

import argparse
import os
import platform
from pathlib import Path

import overhead
import reading
from installs import install

PARTS = ("overhead", "stats", "long-runs", "large-logs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="measure just this part")
    parser.add_argument("--runs", type=int, default=7, help="rounds, of which the median counts (default: 7)")
    parser.add_argument("--vcrpy", action="store_true", help="also measure vcrpy, which takes minutes")
    parser.add_argument("--claude-logs", type=Path, metavar="DIR", help="also measure `stats` on these, repeated")
    options = parser.parse_args()
    parts, few = options.only or PARTS, min(options.runs, 3)
    install()
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}")
    if "overhead" in parts:
        overhead.compare(options.runs, with_vcrpy=options.vcrpy)
    if "stats" in parts:
        reading.compare(options.runs, options.claude_logs)
    if "long-runs" in parts:
        overhead.grow(few)
    if "large-logs" in parts:
        reading.grow(few)


if __name__ == "__main__":
    main()
