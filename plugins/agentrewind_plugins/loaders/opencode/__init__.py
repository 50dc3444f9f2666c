"""OpenCode sessions."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, as_object, as_objects, as_text
from agentrewind_plugins.loaders.database import MAGIC, has_tables, is_database
from agentrewind_plugins.loaders.opencode import storage
from agentrewind_plugins.loaders.opencode.reader import events
from agentrewind_plugins.loaders.records import opening
from agentrewind_plugins.loaders.sessions import Synopsis, descendants, described, entries, families, log_files
from agentrewind_plugins.loaders.subagents import Subagent, with_subagents
from agentrewind_plugins.values import Json


class OpenCodeLoader(Loader):
    name = "opencode"

    def recognises(self, path: Path, head: bytes) -> bool:
        if head.startswith(MAGIC):
            return has_tables(path, head, "session", "message", "part")
        return any(map(_is_session, opening(head)[:1]))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        if not is_database(path):
            synopsis = storage.file_session(path)
            return [synopsis.session(self.name, path, partial(_read_files, path, synopsis, subagents))]
        return [
            synopsis.session(self.name, path, partial(_read_database, path, synopsis, children))
            for synopsis, children in families(storage.database_sessions(path), subagents)
            if children or not synopsis.is_empty
        ]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        folder = Path(environ.get("XDG_DATA_HOME") or home / ".local" / "share") / "opencode"
        chosen = environ.get("OPENCODE_DB")
        found = entries([folder / chosen] if chosen else sorted(folder.glob("opencode*.db")), storage.database_sessions)
        migrated = {entry.id for entry in found}
        older = entries(log_files(folder / "storage" / "session", "*/ses_*.json"), _file_sessions)
        return found + [entry for entry in older if entry.id not in migrated]


def _is_session(document: Json) -> bool:
    if as_object(document, "info") and any("info" in message for message in as_objects(document, "messages")):
        return True
    info = as_object(document, "info") or document
    return as_text(info, "id").startswith("ses_") and ("messages" in document or "time" in info)


def _file_sessions(path: Path) -> list[Synopsis]:
    return [storage.file_session(path)]


def _read_database(path: Path, synopsis: Synopsis, children: list[Synopsis], skipped: Counter[str]) -> Iterable[Event]:
    def read(session: Synopsis) -> Iterable[Event]:
        return events(storage.database_messages(path, session.id, skipped), session.project, path.parent, skipped)

    return with_subagents(
        read(synopsis), [Subagent(child.id, partial(read, child), child.started) for child in children]
    )


def _read_files(path: Path, synopsis: Synopsis, subagents: bool, skipped: Counter[str]) -> Iterable[Event]:
    def read(file: Path) -> Iterable[Event]:
        return events(storage.file_messages(file, skipped), synopsis.project, path.parent, skipped)

    beside = list(described(log_files(path.parent, "ses_*.json"), _file_sessions)) if subagents else []
    files = {other.id: file for file, other in beside}
    children = descendants(synopsis.id, (other for _, other in beside))
    return with_subagents(read(path), [Subagent(x.id, partial(read, files[x.id]), x.started) for x in children])
