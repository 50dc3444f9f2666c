"""Reads and writes `workspace.jsonl`, the journal of a session's changes to files."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from agentrewind_cli.errors import DamagedSession
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.journal import JournalEntry, is_inside_path
from agentrewind_cli.store.files import lines_of, open_text, replace_file

JOURNAL_FILE = "workspace.jsonl"


def read_journal(session: Path) -> list[JournalEntry]:
    """A session that changed no file has no journal. A last line that a crash tore is left out."""
    path, entries = session / JOURNAL_FILE, []
    if not path.is_file():
        return []
    with open_text(path) as stream:
        for number, line in enumerate(lines_of(stream, path), 1):
            try:
                entries += [_entry(line)] if line.strip() else []
            except (ValueError, msgspec.ValidationError) as error:
                if line.endswith(b"\n"):
                    raise DamagedSession(str(path), number, str(error)) from None
    return entries


def append_to_journal(session: Path, entry: JournalEntry) -> None:
    with (session / JOURNAL_FILE).open("ab") as file:
        file.write(_line(entry))


def write_journal(session: Path, entries: Iterable[JournalEntry]) -> None:
    if lines := b"".join(map(_line, entries)):
        replace_file(session / JOURNAL_FILE, lines)


def _line(entry: JournalEntry) -> bytes:
    return jsonio.dumps(msgspec.to_builtins(entry)) + b"\n"


def _entry(line: bytes) -> JournalEntry:
    entry = msgspec.convert(jsonio.loads(line), JournalEntry)
    outside = (os.path.splitdrive(change.path)[1].removeprefix("~").removeprefix("/") for change in entry.outside)
    for path in (*(change.path for change in entry.changes), *outside):
        if not is_inside_path(path.replace(os.sep, "/")) or os.path.splitdrive(path)[0]:
            raise ValueError(f"{path!r} is not a path that a journal can have")
    return entry
