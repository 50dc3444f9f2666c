"""Finds the files in a workspace to which the user's shell sends our own output, as in `> log` or `| tee log`."""

import contextlib
import os
import sys
from collections.abc import Collection
from pathlib import Path

_MOST_DESCRIPTORS = 64


def output_files(root: Path, paths: Collection[str]) -> list[str]:
    """Returns those of the `paths`, which are relative to the root, that hold our output."""
    ours = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            ours.add(_identity(os.fstat(descriptor)))
    ours |= _files_behind_pipes() if sys.platform == "linux" else set()
    found = []
    for path in sorted(paths):
        with contextlib.suppress(OSError):
            found += [path] if _identity(os.lstat(root / path)) in ours else []
    return found


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _files_behind_pipes() -> set[tuple[int, int]]:
    """Returns the open files of the programs that read our output, directly or further down a pipeline."""
    pipes = {link for descriptor in ("1", "2") if (link := _link("self", descriptor)).startswith("pipe:")}
    readers = {pid: _link(pid, "0") for pid in os.listdir("/proc") if pid.isdigit()} if pipes else {}
    files = set()
    while found := [pid for pid, source in readers.items() if source in pipes]:
        for pid in found:
            del readers[pid]
            pipes |= {link} if (link := _link(pid, "1")).startswith("pipe:") else set()
            for descriptor in range(1, _MOST_DESCRIPTORS):
                with contextlib.suppress(OSError):
                    files.add(_identity(os.stat(f"/proc/{pid}/fd/{descriptor}")))
    return files


def _link(pid: str, descriptor: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return ""
