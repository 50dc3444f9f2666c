"""OpenCode sessions."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, as_object, as_objects, as_text
from agentrewind_plugins.loaders.database import MAGIC, is_database
from agentrewind_plugins.loaders.opencode import storage, tables
from agentrewind_plugins.loaders.opencode.reader import events
from agentrewind_plugins.loaders.records import opening
from agentrewind_plugins.loaders.sessions import Synopsis, descendants, described, entries, families, log_files
from agentrewind_plugins.loaders.subagents import with_subagents
from agentrewind_plugins.values import Json


class OpenCodeLoader(Loader):
    name = "opencode"

    def recognises(self, path: Path, head: bytes) -> bool:
        if head.startswith(MAGIC):
            return tables.is_theirs(path, head)
        return any(map(_is_session, opening(head)[:1]))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        if not is_database(path):
            synopsis = storage.file_session(path)
            return [synopsis.session(self.name, partial(_read_files, synopsis, subagents))]
        return [
            synopsis.session(self.name, partial(_read_database, synopsis, children))
            for synopsis, children in families(tables.sessions(path), subagents)
            if children or not synopsis.is_empty
        ]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        folder = Path(environ.get("XDG_DATA_HOME") or home / ".local" / "share") / "opencode"
        chosen = environ.get("OPENCODE_DB")
        found = entries([folder / chosen] if chosen else log_files(folder, "opencode*.db"), tables.sessions)
        older = entries(log_files(folder / "storage" / "session", "*/ses_*.json"), storage.file_session)
        # OpenCode copies the sessions of its older files, and those of its preview's database, into its own.
        ranked = sorted(found, key=lambda entry: (entry.modified, entry.path.name == "opencode.db"))
        return list({entry.id: entry for entry in older + ranked}.values())


def _is_session(document: Json) -> bool:
    if as_object(document, "info") and any("info" in message for message in as_objects(document, "messages")):
        return True
    info = as_object(document, "info") or document
    return as_text(info, "id").startswith("ses_") and ("messages" in document or "time" in info)


def _read_database(synopsis: Synopsis, children: list[Synopsis], skipped: Counter[str]) -> Iterable[Event]:
    def read(agent: Synopsis) -> Iterable[Event]:
        messages = tables.messages(agent.path, agent.id, skipped)
        return events(messages, agent.project, agent.path.parent, skipped)

    return with_subagents(synopsis, children, read)


def _read_files(synopsis: Synopsis, subagents: bool, skipped: Counter[str]) -> Iterable[Event]:
    def read(agent: Synopsis) -> Iterable[Event]:
        return events(storage.file_messages(agent.path, skipped), synopsis.project, agent.path.parent, skipped)

    beside = described(log_files(synopsis.path.parent, "ses_*.json") if subagents else [], storage.file_session)
    return with_subagents(synopsis, descendants(synopsis.id, beside), read)
