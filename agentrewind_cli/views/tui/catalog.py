"""The sessions that the browser offers. Only their metadata is read, so a long one does not hold up the list."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.meta import iso_time
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.selectors import SessionFinder
from agentrewind_cli.store.sources import FoundLog, SessionFile, source_path
from agentrewind_cli.store.writer import is_being_written
from agentrewind_cli.views.quantities import local_time

_DEEPEST = 4
_WHEN = "%m-%d %H:%M"


class Item(NamedTuple):
    """A line of the list. A heading has no file."""

    name: str
    file: SessionFile | None = None
    about: str = ""
    branch: str = ""
    """The lines that tie a fork to its parent."""
    forked_at: int | None = None
    state: str = ""


def file_of(session: Session) -> SessionFile:
    return SessionFile(source_path(session), session.id)


class Catalog:
    def __init__(self, finder: SessionFinder, first: Session, selector: str | None = None) -> None:
        self.first = first
        self.warnings: dict[str, None] = {}
        self._finder = finder
        self._selector = selector
        self._logs: list[FoundLog] = []
        # Warnings are collected, because a line on stderr would damage the screen.
        finder.warn = self.warnings.setdefault

    def open(self, file: SessionFile) -> Session:
        return self._finder.open(file)[0]

    def opening_items(self) -> list[Item]:
        return list(_family_tree([self.first]))

    def find_logs(self) -> None:
        self._logs = self._finder.logs()

    def items(self) -> list[Item]:
        """What the user named, then the store, then this machine's logs. Each session is listed once."""
        stored = self._stored()
        seen = set(map(file_of, stored))
        named = {file_of(each): each for each in [*self._others_named, self.first] if file_of(each) not in seen}
        logs = [log for log in self._logs if log.file not in named]
        groups = {
            "Opened": list(_family_tree(named.values())),
            "Recordings": list(_family_tree(stored)),
            "Logs": list(map(_log_item, logs)),
        }
        return [item for heading, items in groups.items() if items for item in (Item(heading), *items)]

    def _stored(self) -> list[Session]:
        """If the user named a session by its path, list that session's store, because its forks are there."""
        own = self._finder.store_named(str(self.first.path.parent)) if type(self.first) is StoredSession else None
        return self._finder.in_store(own)

    @cached_property
    def _others_named(self) -> list[Session]:
        try:
            return [] if self._selector is None else self._finder.all(self._selector)
        except (RewindError, OSError) as error:
            self.warnings[str(error)] = None
            return []


def _family_tree(sessions: Iterable[Session]) -> Iterator[Item]:
    """In the order given, with the forks of each under it, oldest first."""
    waiting = dict.fromkeys(sessions)
    uids = {session.meta.uid for session in waiting}
    forks: dict[str, list[Session]] = {}
    for session in waiting:
        if session.meta.parent:
            forks.setdefault(session.meta.parent.uid, []).append(session)
    roots = [each for each in waiting if not (each.meta.parent and each.meta.parent.uid in uids)]
    # `waiting` follows the roots, to include sessions whose parents form a cycle.
    stack = [(session, "", "") for session in reversed([*roots, *waiting])]
    while stack:
        session, branch, trunk = stack.pop()
        if session in waiting:
            del waiting[session]
            yield _item(session, branch[-2 * _DEEPEST :])
            for number, fork in enumerate(forks.pop(session.meta.uid, ())):
                stack.append((fork, trunk + ("├ " if number else "└ "), trunk + ("│ " if number else "  ")))


def _item(session: Session, branch: str) -> Item:
    meta = session.meta
    name = meta.title if meta.origin == "log" and meta.title else session.id
    about = f"{local_time(meta.created_at, _WHEN)} {meta.source}"
    return Item(name, file_of(session), about, branch, meta.parent.step if meta.parent else None, _state(session))


def _state(session: Session) -> str:
    if session.meta.finished:
        return "failed" if session.meta.exit_status else ""
    return "recording" if is_being_written(session.path) else "unfinished"


def _log_item(log: FoundLog) -> Item:
    entry = log.entry
    return Item(entry.title or entry.id, log.file, f"{local_time(iso_time(entry.modified), _WHEN)} {log.source}")
