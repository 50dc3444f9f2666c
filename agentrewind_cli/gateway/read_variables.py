"""Which of the user's secret variables a program reads. A session names only those, and a replay gives them dummies."""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

NAMES_VARIABLE = "AGENTREWIND_VARIABLES"
"""Tells the shims which names to watch. They report a name that was read, or the path of a file that may read some."""
_LARGEST_SOURCE = 1 << 20


def in_command(names: Collection[str], command: list[str], folder: Path) -> Iterator[str]:
    """For languages that have no shim: the names that stand in the command, in its script or in its executable."""
    if names and command:
        yield from _mentioned(names, os.fsencode(" ".join(command)))
        program = shutil.which(command[0]) if os.path.basename(command[0]) == command[0] else folder / command[0]
        scripts = [folder / word for each in command[1:] for word in each.split()[:50] if len(word) < 500]
        has_shim = re.fullmatch(r"(python|node)[\d.]*", os.path.basename(command[0]))
        for path in scripts if has_shim or not program else [program, *scripts]:
            yield from _in_file(names, path)


def in_reports(names: Collection[str], reports: Iterable[str]) -> Iterator[str]:
    for report in reports:
        yield from [report] if report in names else _in_file(names, report) if os.path.isabs(report) else ()


def _in_file(names: Collection[str], path: Path | str) -> list[str]:
    if names and os.path.isfile(path) and "env" not in os.path.basename(path).split("."):
        import mmap

        with (
            contextlib.suppress(OSError, ValueError),
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if len(content) <= _LARGEST_SOURCE:
                return _mentioned(names, content[:])
            return [name for name in names if content.find(os.fsencode(name)) >= 0]
    return []


def _mentioned(names: Collection[str], source: bytes) -> list[str]:
    """A class of settings has the name in lower case, and may have its first words apart as a quoted prefix."""
    lowered = source.lower()

    def has(pattern: bytes, text: bytes) -> bool:
        return text in lowered and re.search(pattern % re.escape(text), lowered) is not None

    def is_there(name: bytes) -> bool:
        cuts = (found.end() for found in re.finditer(b"_", name))
        return has(rb"\b%b\b", name) or any(
            has(rb"['\"]%b['\"]", name[:at]) and has(rb"\b%b\b", name[at:]) for at in cuts
        )

    return [name for name in names if is_there(os.fsencode(name).lower())]
