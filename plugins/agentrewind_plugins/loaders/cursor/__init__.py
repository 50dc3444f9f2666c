"""Cursor's chats, in its `state.vscdb`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, RewindError
from agentrewind_plugins.loaders.cursor import storage
from agentrewind_plugins.loaders.cursor.reader import Reader
from agentrewind_plugins.loaders.database import has_tables, open_database
from agentrewind_plugins.loaders.sessions import About, entries, families
from agentrewind_plugins.loaders.subagents import Subagent, rolled_in


class CursorLoader(Loader):
    name = "cursor"

    def recognises(self, path: Path, head: bytes) -> bool:
        return has_tables(path, head, storage.TABLE)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        if not (chats := storage.chats(path)):
            fix = "Cursor keeps the chats of all projects in User/globalStorage/state.vscdb; give that file."
            raise RewindError(f"{path} is a Cursor database, but no chat in it has a message.", fix)
        return [
            about.session(self.name, path, partial(_read, path, about, children))
            for about, children in families(chats, subagents)
        ]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        return entries([storage.usual_place(home, environ, platform)], storage.chats)


def _read(path: Path, about: About, children: list[About], skipped: Counter[str]) -> Iterator[Event]:
    with open_database(path) as database:

        def read(id: str) -> Iterator[Event]:
            return Reader(storage.Chat(database, id, skipped), about.project, skipped).events()

        yield from rolled_in(read(about.id), [Subagent(x.id, partial(read, x.id), x.started) for x in children])
