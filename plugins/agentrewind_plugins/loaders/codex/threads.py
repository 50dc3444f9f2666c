"""Finds what belongs to one Codex thread outside its rollout: its other rollouts, and the name that it was given."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from agentrewind.plugin import RewindError, as_text, read_json_lines
from agentrewind_plugins.loaders.sessions import log_files, stem

FOLDERS = ("sessions", "archived_sessions")
_NAME = re.compile(r"rollout-[\dT-]{19}-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?")
_DATE_LEVELS = 3


def home_of(path: Path) -> Path | None:
    return next((folder.parent for folder in path.absolute().parents[:4] if folder.name in FOLDERS), None)


def rollouts_in(home: Path) -> list[Path]:
    return [path for folder in FOLDERS for path in log_files(home / folder, "**/rollout-*.jsonl")]


def rollouts_near(path: Path) -> list[Path]:
    return rollouts_in(home) if (home := home_of(path)) else log_files(path.parent, "rollout-*.jsonl")


def ids_of(path: Path) -> tuple[str, str]:
    """Returns the thread that a file's name states, and the file's own id if a revert started it."""
    found = _NAME.fullmatch(stem(path))
    return (found[1], found[2] or "") if found else ("", "")


def pages_of(path: Path) -> list[Path]:
    """Returns the thread's rollouts, oldest first. Each revert starts a new one, and copies nothing into it."""
    thread, page = ids_of(path)
    home = home_of(path)
    folders = [home / name for name in FOLDERS] if home else [path.parent]
    levels = _DATE_LEVELS if home else 0
    if not thread or not (page or any(thread in each for folder in folders for each in _reverted(str(folder), levels))):
        return [path]
    pages = {ids_of(file)[1]: file for file in rollouts_near(path) if ids_of(file)[0] == thread} | {page: path}
    return [pages[id] for id in sorted(pages)]  # A UUIDv7 begins with its time.


def _reverted(folder: str, levels: int) -> Iterator[frozenset[str]]:
    """Yields the reverted threads of each folder. Every session asks, so an unchanged folder is not listed again."""
    try:
        threads, below = _listing(folder, os.stat(folder).st_mtime_ns)
    except OSError:
        return
    yield threads
    for each in below if levels else ():
        yield from _reverted(each, levels - 1)


@lru_cache(maxsize=4096)
def _listing(folder: str, modified: int) -> tuple[frozenset[str], list[str]]:
    found = list(os.scandir(folder))
    threads = frozenset(ids_of(Path(each.name))[0] for each in found if "_" in each.name)
    return threads, [each.path for each in found if each.is_dir()]


def given_name(path: Path, thread: str) -> str:
    index = (home_of(path) or path.parent) / "session_index.jsonl"
    try:
        status = index.stat()
        return _names(index, status.st_mtime_ns, status.st_size).get(thread, "")
    except (OSError, RewindError):
        return ""


@lru_cache(maxsize=4)
def _names(index: Path, modified: int, size: int) -> dict[str, str]:
    """Each renaming adds a line, so the last one counts."""
    return {as_text(line, "id"): as_text(line, "thread_name") for line in read_json_lines(index, Counter())}
