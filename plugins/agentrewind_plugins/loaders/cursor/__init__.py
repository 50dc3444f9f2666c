"""Cursor's chats, in its `state.vscdb`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, RewindError
from agentrewind_plugins.loaders.cursor import storage
from agentrewind_plugins.loaders.cursor.reader import CursorReader
from agentrewind_plugins.loaders.database import has_tables, open_database
from agentrewind_plugins.loaders.sessions import Synopsis, entries, families
from agentrewind_plugins.loaders.subagents import Subagent, with_subagents


class CursorLoader(Loader):
    name = "cursor"

    def recognises(self, path: Path, head: bytes) -> bool:
        return has_tables(path, head, storage.TABLE)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        if not (chats := storage.chats(path)):
            fix = "Cursor keeps the chats of all projects in User/globalStorage/state.vscdb; give that file."
            raise RewindError(f"{path} is a Cursor database, but no chat in it has a message.", fix)
        return [
            synopsis.session(self.name, path, partial(_read, path, synopsis, children))
            for synopsis, children in families(chats, subagents)
        ]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        return entries([storage.usual_path(home, environ, platform)], storage.chats)


def _read(path: Path, synopsis: Synopsis, children: list[Synopsis], skipped: Counter[str]) -> Iterator[Event]:
    with open_database(path) as database:

        def read(id: str) -> Iterator[Event]:
            return CursorReader(storage.Chat(database, id, skipped), synopsis.project, skipped).events()

        yield from with_subagents(read(synopsis.id), [Subagent(x.id, partial(read, x.id), x.started) for x in children])
