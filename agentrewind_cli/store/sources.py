"""Opens a file or a folder as sessions: ours, a bundle, or whatever a loader knows."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from agentrewind_cli.errors import DamagedSession, RewindError, Say, explain
from agentrewind_cli.progress import counted
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.loader import HEAD_SIZE, Loader, LogEntry
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.files import read_head
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.remote import address_of
from agentrewind_cli.store.unrecognised import cause_of


def installed_loaders() -> Mapping[str, Loader]:
    from agentrewind_cli.installed import installed

    return installed().loaders


Loaders = Callable[[], Mapping[str, Loader]]
"""Gives the installed loaders. It is called only when one is needed, so opening a stored session imports none."""

_UNSEARCHED = frozenset({".git", ".venv", "node_modules", "__pycache__"})


class SessionFile(Struct, frozen=True):
    """A file or folder that holds sessions. It can be sent to another process."""

    path: Path
    id: str = ""
    """One of the file's sessions; all of them if empty."""


class FoundLog(Struct, frozen=True):
    source: str
    entry: LogEntry

    @property
    def file(self) -> SessionFile:
        return SessionFile(self.entry.path, self.entry.id)


class Sources:
    def __init__(self, loaders: Loaders = installed_loaders, warn: Say = lambda message: None) -> None:
        self._loaders = loaders
        self.warn = warn

    def open(self, file: SessionFile, *, subagents: bool = True) -> list[Session]:
        """At least one session, or an error that says why there is none."""
        sessions = self._open(file.path, subagents)
        if not sessions:
            raise RewindError(f"{file.path} holds no conversation.", "Run `agentrewind logs` to find one that does.")
        if chosen := [session for session in sessions if file.id in ("", session.id)]:
            return chosen
        if subagents and (chosen := [each for each in self._open(file.path, False) if each.id == file.id]):
            return chosen
        if len(sessions) == 1:
            return sessions
        raise RewindError(f"{file.path} no longer holds {file.id}.", "Run `agentrewind logs` to see what is there.")

    def stored(self, path: Path) -> StoredSession:
        return StoredSession(path)

    def loader_of(self, path: Path) -> Loader | None:
        head = head_of(path)
        for loader in self._loaders().values():
            try:
                if loader.recognises(path, head):
                    return loader
            except Exception as error:
                self.warn(f"The {loader.name} loader failed on {path}: {error!r}")
        return None

    def under(self, folder: Path) -> Iterator[SessionFile]:
        """Every session and every known file at any depth below a folder."""
        for parent, folders, files in os.walk(folder):
            if is_session(here := Path(parent)):
                folders.clear()
                yield SessionFile(here)
                continue
            folders[:] = sorted(set(folders) - _UNSEARCHED)
            for path in (here / name for name in sorted(files)):
                try:
                    if path.is_file() and (self.loader_of(path) or _is_bundle(path)):
                        yield SessionFile(path)
                except (OSError, RewindError) as error:
                    self.warn(f"Skipped a file: {error}")

    def logs(self, only: tuple[str, ...] = (), *, subagents: bool = False) -> list[FoundLog]:
        """The logs that tools have left on this machine, newest first. `only` names loaders."""
        found: list[FoundLog] = []
        for name, loader in self._loaders().items():
            if only and name not in only:
                continue
            try:
                entries = counted(loader.discover(Path.home(), os.environ, sys.platform), f"Finding logs of {name}")
                found.extend(FoundLog(name, entry) for entry in entries if subagents or not entry.is_subagent)
            except Exception as error:
                self.warn(f"The {name} loader could not list all of its logs: {error!r}")
        return sorted(found, key=lambda log: (-log.entry.modified, log.source, log.entry.id))

    def _open(self, path: Path, subagents: bool) -> list[Session]:
        if is_session(path):
            try:
                return [self.stored(path)]
            except DamagedSession:
                # Another recorder's folder can have files of the same names.
                if self.loader_of(path) is None:
                    raise
        elif not path.is_dir() and _is_bundle(path):
            from agentrewind_cli.store.bundle import open_in_place

            return [open_in_place(path)]
        if (loader := self.loader_of(path)) is None:
            if path.is_file() and (cause := cause_of(path, _head(path))):
                raise cause
            fix = f"The formats known are {', '.join(sorted(self._loaders())) or 'none'}."
            raise RewindError(f"{path} is not a session, a bundle or a log in a known format.", fix)
        try:
            return list(loader.load(path, subagents=subagents))
        except (RewindError, OSError):
            raise
        except Exception as error:
            raise unreadable(path, loader.name, error) from error


def loaded_events(session: Session) -> Iterator[Event]:
    """A log's events. Any error of its loader is reported as a fault of the file."""
    try:
        yield from session.events()
    except (RewindError, OSError):
        raise
    except Exception as error:
        raise unreadable(session.path, session.meta.source, error) from error


def unreadable(path: Path, loader: str, error: Exception) -> RewindError:
    if isinstance(error, MemoryError | RecursionError):
        return RewindError(f"Cannot read {path}: {explain(error)}")
    return RewindError(
        f"The {loader} loader cannot read {path}: {error!r}.", "The file may be damaged, or the loader may have a bug."
    )


def head_of(path: Path) -> bytes:
    """The start of a file, by which a loader recognises it."""
    return b"" if path.is_dir() else _head(path)


def _is_bundle(path: Path) -> bool:
    from agentrewind_cli.store.bundle import is_bundle

    return is_bundle(_head(path))


def _head(path: Path) -> bytes:
    if not path.is_file():
        path.stat()
        raise RewindError(f"{path} is a pipe or a device.", "Save its content to a file, and give that.")
    return read_head(path, HEAD_SIZE)


class BundledSession(StoredSession):
    """`path` is a copy of what `bundle` holds, alone in a temporary folder."""

    def __init__(self, path: Path, bundle: Path, id: str, address: str = "") -> None:
        super().__init__(path)
        self.bundle = bundle
        self.id = id
        self.address = address or address_of(bundle)

    def discard(self) -> None:
        """Remove the copy now, and not when the process ends."""
        shutil.rmtree(self.path.parent, ignore_errors=True)


def source_path(session: Session) -> Path:
    """The file or folder from which the session can be opened again."""
    return session.bundle if isinstance(session, BundledSession) else session.path


def address(session: Session) -> str:
    """The path or URL by which the user can name the session again."""
    return session.address if isinstance(session, BundledSession) else address_of(session.path)
