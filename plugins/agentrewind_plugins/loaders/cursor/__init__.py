"""Cursor's chats, in its `state.vscdb` and in its agent transcripts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, RewindError
from agentrewind_plugins.loaders.cursor import storage, transcripts
from agentrewind_plugins.loaders.cursor.reader import CursorReader
from agentrewind_plugins.loaders.database import has_tables, open_database
from agentrewind_plugins.loaders.sessions import Synopsis, entries, families, log_files, stem
from agentrewind_plugins.loaders.subagents import with_subagents


class CursorLoader(Loader):
    name = "cursor"

    def recognises(self, path: Path, head: bytes) -> bool:
        return has_tables(path, head, storage.TABLE)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        if not (chats := storage.chats(path)):
            fix = "Cursor keeps the chats of all projects in User/globalStorage/state.vscdb; give that file."
            raise RewindError(f"{path} is a Cursor database, but no chat in it has a message.", fix)
        return [
            synopsis.session(self.name, partial(_read, synopsis, children))
            for synopsis, children in families(chats, subagents)
        ]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        return entries([storage.usual_path(home, environ, platform)], storage.chats)


class CursorTranscriptLoader(Loader):
    name = "cursor-transcript"

    def recognises(self, path: Path, head: bytes) -> bool:
        return transcripts.is_transcript(head)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        synopsis = transcripts.describe(path)
        return [synopsis.session(self.name, partial(transcripts.read, synopsis, subagents))]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        """A chat that is also in the database is listed from there, where it has its results."""
        patterns = (f"*/{transcripts.FOLDER}/{name}" for name in ("*/*.jsonl", "*.jsonl", "*.txt"))
        paths = {stem(path): path for path in reversed(log_files(home / ".cursor" / "projects", *patterns))}
        stored = _stored_ids(storage.usual_path(home, environ, platform)) if paths else set()
        return entries([path for id, path in paths.items() if id not in stored], transcripts.describe)


def _stored_ids(path: Path) -> set[str]:
    try:
        with open_database(path) as database:
            return storage.ids_with_rows(database)
    except (OSError, RewindError):
        return set()


def _read(synopsis: Synopsis, children: list[Synopsis], skipped: Counter[str]) -> Iterator[Event]:
    with open_database(synopsis.path) as database:

        def read(chat: Synopsis) -> Iterator[Event]:
            return CursorReader(storage.Chat(database, chat.id, skipped), synopsis.project, skipped).events()

        yield from with_subagents(synopsis, children, read)
