"""Finds the sessions that the user means by the SESSION argument."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.progress import counted
from agentrewind_cli.session.loader import LoadedSession, LogEntry
from agentrewind_cli.session.meta import Meta, unix_ms
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store, is_session
from agentrewind_cli.store.own_folders import STORE_NAME
from agentrewind_cli.store.ownership import opened_as_user
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE, StoredSession, peek_meta
from agentrewind_cli.store.remote import fetch, is_url
from agentrewind_cli.store.session_filter import project_of, source_of
from agentrewind_cli.store.sources import FoundLog, Loaders, SessionFile, Sources, installed_loaders, source_path

LATEST = "latest"
_LISTED = 20
_T = TypeVar("_T")


def finder(store: str | os.PathLike[str] | None, say: Say) -> "SessionFinder":
    """For the store in that folder or the nearest one, with every installed loader."""
    return SessionFinder(Store.find(store), installed_loaders, say)


def is_fork(meta: Meta) -> bool:
    return meta.parent is not None or meta.origin in ("fork", "promoted")


def store_at(path: Path) -> Store | None:
    """The store that a folder is, or that a project's folder has."""
    if is_session(path) or not os.path.isdir(path):
        return None
    if (store := Store(path)).path.name == STORE_NAME or _has_session(path):
        return store
    return Store(path / STORE_NAME) if os.path.isdir(path / STORE_NAME) else None


def _has_session(folder: Path) -> bool:
    return any(not name.startswith(".") and is_session(folder / name) for name in os.listdir(folder))


class SessionFinder(Sources):
    def __init__(self, store: Store, loaders: Loaders = dict, warn: Say = lambda message: None) -> None:
        super().__init__(loaders, warn)
        self.store = store

    def stored(self, path: Path) -> StoredSession:
        return opened_as_user(path, self.store)

    def one(
        self, selector: str | None, *, session_id: str | None = None, pick: int | None = None, subagents: bool = True
    ) -> Session:
        """With no selector, `pick` counts the rows of `agentrewind logs` from 1, and the default is `latest`."""
        sessions = self.all(selector, session_id=session_id, pick=pick, subagents=subagents)
        if len(sessions) > 1:
            labels = [f"{number}. {_label(session)}" for number, session in enumerate(sessions, 1)]
            raise _choose(f"{selector} holds {len(sessions)} sessions.", "Add --session ID or --pick N:", labels)
        return sessions[0]

    def all(
        self,
        selector: str | None,
        *,
        session_id: str | None = None,
        pick: int | None = None,
        subagents: bool = True,
        orphans: bool = False,
    ) -> list[Session]:
        """Every session of a file, a store or a folder of logs, newest first. Damaged ones among several are named.

        Sub-agents are left out. With `orphans`, those whose parent is missing are kept.
        """
        if selector is None:
            if pick is not None:
                return self.open(nth(self.logs(), pick, "`agentrewind logs` lists").file, subagents=subagents)
            selector, session_id = session_id or LATEST, None
        files = self.locate(selector)
        sessions = list(self.each(files, subagents)) if len(files) > 1 else self.open(files[0], subagents=subagents)
        if not sessions:
            raise RewindError(f"No session in {selector} can be read.", "Run `agentrewind doctor` on it.")
        sessions.sort(key=lambda session: session.meta.created_at, reverse=True)
        if len(files) > 1:  # Several files can lead to one session, as those of a reverted thread do.
            sessions = list({(session.id, session.path): session for session in sessions}.values())
        if session_id is None and subagents:
            sessions = _without_subagents(sessions, orphans and pick is None)
        elif session_id is not None:
            if subagents and not any(session.id.startswith(session_id) for session in sessions):
                # A database lists its sub-agents as sessions only if they are not merged into their parents.
                sessions = list(self.each(files, subagents=False))
            sessions = [_with_id(sessions, session_id, selector)]
        return sessions if pick is None else [nth(sessions, pick, f"{selector} holds")]

    def logs_in(self, selector: str) -> list[FoundLog]:
        """The selector's sessions in the order in which `pick` counts them. Only the start of each is read."""
        return [FoundLog(source_of(session), _entry(session)) for session in self.all(selector)]

    def each(self, files: Sequence[SessionFile], subagents: bool = True) -> Iterator[Session]:
        """Opens the sessions in these files. Those that cannot be opened are reported through `warn`."""
        for file in counted(files, "Opening sessions"):
            try:
                yield from self.open(file, subagents=subagents)
            except (RewindError, OSError) as error:
                self.warn(f"Skipped {file.path.name}: {error}")

    def in_store(self, store: Store | None = None) -> list[Session]:
        """Its readable sessions, newest first. Rollouts under `searches/` are left out."""
        sessions = self.each([SessionFile(path) for path in (store or self.store).session_paths()])
        return sorted(sessions, key=lambda session: (session.meta.created_at, session.id), reverse=True)

    def store_named(self, selector: str | None) -> Store | None:
        """The whole store that a selector means, if it does; with none, the current one."""
        if selector is None:
            return self.store
        if is_url(selector):
            return store_at(fetch(selector))
        is_id = Path(selector).name == selector and (selector == LATEST or is_session(self.store.path / selector))
        return None if is_id or not selector else store_at(Path(selector).expanduser())

    def locate(self, selector: str) -> list[SessionFile]:
        """Where the selector's sessions are, without reading them; at least one place."""
        if not selector:
            raise RewindError("The session's name is empty.", "Give an id, a path or `latest`.")
        if selector == LATEST:
            return [SessionFile(self._latest())]
        path = fetch(selector) if is_url(selector) else Path(os.path.abspath(os.path.expanduser(selector)))
        is_name = os.path.basename(selector) == selector and not selector.startswith((".", "~"))
        if is_name and not is_session(path) and is_session(self.store.path / selector):
            return [SessionFile(self.store.path / selector)]
        if files := self._at(path) or (self._named(selector) if is_name else []):
            return files
        if os.path.isdir(path):
            raise RewindError(f"{selector} holds no session and no known log.", "Give a session, a store or a log.")
        if not is_name:
            raise RewindError(f"{selector} does not exist.", "Check the path.")
        names = [path.name for path in self.store.session_paths()]
        problem = f"No file, log or session in {self.store.path} is called {selector!r}."
        raise _choose(problem, "The store has:", names) if names else RewindError(problem, _RECORD_ONE)

    def _at(self, path: Path) -> list[SessionFile]:
        if not os.path.exists(path):
            return []
        if path.name in (META_FILE, EVENTS_FILE) and os.path.isfile(path.with_name(META_FILE)):
            return [SessionFile(path.parent)]
        if is_session(path) or not path.is_dir():
            return [SessionFile(path)]
        if store := store_at(path):
            return [SessionFile(folder) for folder in store.session_paths()]
        return [SessionFile(path)] if self.loader_of(path) else list(self.under(path))

    def _named(self, name: str) -> list[SessionFile]:
        rollouts = self.store.rollout_paths()
        for paths, matches in (
            (rollouts, name.__eq__),
            (self.store.session_paths(), lambda other: other.startswith(name)),
            (rollouts, lambda other: other.startswith(name)),
        ):
            if found := [path for path in paths if matches(path.name)]:
                labels = [path.name if path.parent == self.store.path else str(path) for path in found]
                return [SessionFile(_only(found, labels, name))]
        logs = [log for log in self.logs(subagents=True) if log.entry.id.startswith(name)]
        logs = [log for log in logs if log.entry.id == name] or logs
        return [_only(logs, list(map(_log_label, logs)), name).file] if logs else []

    def _latest(self) -> Path:
        if recordings := [(meta.created_at, name) for name, meta in self._metas() if not is_fork(meta)]:
            return self.store.path / max(recordings)[1]
        raise RewindError(f"There is no recording in {self.store.path}.", _RECORD_ONE)

    def _metas(self) -> Iterator[tuple[str, Meta]]:
        """The metadata of the store's readable sessions, by folder name."""
        for name in self.store.names():
            if meta := peek_meta(f"{self.store.path}/{name}"):
                yield name, meta
            elif is_session(path := self.store.path / name):
                yield from ((name, session.meta) for session in self.each([SessionFile(path)]))


_RECORD_ONE = "Make one with `agentrewind record -- CMD`, name another --store, or see `agentrewind logs`."


def _without_subagents(sessions: list[Session], orphans: bool) -> list[Session]:
    ids = {session.id for session in sessions}
    subagents = [each for each in sessions if isinstance(each, LoadedSession) and each.is_subagent]
    if orphans or len(subagents) == len(sessions):
        subagents = [each for each in subagents if each.started_by in ids]
    left_out = set(map(id, subagents))
    return [session for session in sessions if id(session) not in left_out] or sessions


def _entry(session: Session) -> LogEntry:
    began, title = unix_ms(session.meta.created_at) or 0, session.meta.title
    return LogEntry(id=session.id, path=source_path(session), modified=began, title=title, project=project_of(session))


def _with_id(sessions: list[Session], wanted: str, selector: str) -> Session:
    found = [session for session in sessions if session.id == wanted]
    if found := found or [session for session in sessions if session.id.startswith(wanted)]:
        return _only(found, list(map(_label, found)), wanted)
    raise _choose(f"{selector} has no session {wanted!r}.", "It has:", list(map(_label, sessions)))


def _only(found: Sequence[_T], labels: list[str], name: str) -> _T:
    if len(found) > 1:
        raise _choose(f"{name!r} matches {len(found)} sessions.", "Name one of them:", labels)
    return found[0]


def nth(choices: Sequence[_T], pick: int, where: str) -> _T:
    if not 1 <= pick <= len(choices):
        fix = f"Pick from 1 to {len(choices)}." if choices else "Give the path of a log instead."
        raise RewindError(f"Cannot pick number {pick}: {where} {len(choices)}.", fix)
    return choices[pick - 1]


def _choose(problem: str, fix: str, labels: list[str]) -> RewindError:
    more = [f"and {len(labels) - _LISTED} more"] if len(labels) > _LISTED else []
    return RewindError(problem, "\n  ".join([fix, *labels[:_LISTED], *more]))


def _label(session: Session) -> str:
    return f"{session.id}  {' '.join(session.meta.title[:60].split())}".rstrip()


def _log_label(log: FoundLog) -> str:
    return f"{log.entry.id}  {log.entry.path}"
