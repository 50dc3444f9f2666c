"""Looks for secrets in the files that a project had before a run. The run cannot have made those."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from agentrewind_cli.engine.redaction.texts import as_bytes

_MOST_FILES = 2000
_LARGEST_FILE = 1 << 20
_MOST_BYTES = 32 << 20
_SHORTEST_NUMBER = 10
"""A shorter number may be in a file by chance."""
_NOT_SOURCE = ("node_modules", "site-packages", "__pycache__")


def are_in_project(secrets: Iterable[str], folder: str, env_files: Iterable[Path], began: float) -> bool:
    """Whether each secret is in a file that has not changed since `began`. The search gives up in a large project."""
    missing, size = set(map(as_bytes, secrets)), 0
    if any(secret.isdigit() and len(secret) < _SHORTEST_NUMBER for secret in missing):
        return False
    for path in islice(chain(env_files, _files_in(folder)), _MOST_FILES):
        text = _old_content(path, began)
        missing = {secret for secret in missing if not _has_word(text, secret)}
        size += len(text)
        if not missing or size > _MOST_BYTES:
            break
    return not missing


def _files_in(folder: str) -> Iterator[Path]:
    """Leaves out .env files, because a recording in this process would take them as loaded by the program."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_SOURCE)
        yield from (Path(parent, name) for name in names if {"env", "envrc"}.isdisjoint(name.split(".")))


def _old_content(path: Path, began: float) -> bytes:
    with suppress(OSError):
        status = path.lstat()
        rounding = 0.02 if status.st_mtime % 1 else 2  # A file's time can be earlier than the write that set it.
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE and status.st_mtime + rounding < began:
            return path.read_bytes()
    return b""


def _has_word(text: bytes, word: bytes) -> bool:
    return word in text and re.search(rb"(?<![A-Za-z0-9])%b(?![A-Za-z0-9])" % re.escape(word), text) is not None
