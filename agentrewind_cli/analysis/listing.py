"""Lists a store's sessions with their numbers. These are cached, so that a listing need not read every event."""

import contextlib
import os
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentrewind_cli import __version__
from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.price_table import library_version
from agentrewind_cli.analysis.summary import Counts, Summary, summarise
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.engine.registry import OWN_DISTRIBUTION
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.executors import local_executor
from agentrewind_cli.installed import installed, plugin_points
from agentrewind_cli.progress import counted
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.store.folder import Store, is_session
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE, StoredSession
from agentrewind_cli.store.selectors import SessionFinder
from agentrewind_cli.store.sources import SessionFile, address

_SESSIONS_A_WORKER = 400
_COUNTING = (
    *("agentrewind_cli.analysis", "agentrewind_cli.engine", "agentrewind_cli.session"),
    *("agentrewind_plugins", "agentrewind_plugins.bedrock", "agentrewind_plugins.codecs"),
)
"""The modules directly in these packages decide the numbers. The cache is dropped when one of them changes."""


class Overview(JsonStruct, kw_only=True):
    id: str
    path: str
    provider: str
    created_at: str
    origin: str
    parent: str | None = None
    forked_at_step: int | None = None
    title: str = ""
    tags: list[str]
    finished: bool
    exit_status: int | None
    counts: Counts
    usage: Spend


def overview(session: Session, summary: Summary) -> Overview:
    meta = session.meta
    return Overview(
        id=session.id,
        path=address(session),
        provider=summary.provider or meta.source,
        created_at=meta.created_at,
        origin=meta.origin,
        parent=meta.parent.id if meta.parent else None,
        forked_at_step=meta.parent.step if meta.parent else None,
        title=meta.title,
        tags=meta.tags,
        finished=meta.finished,
        exit_status=meta.exit_status,
        counts=summary.counts,
        usage=summary.usage,
    )


def overviews(sessions: Iterable[Session], warn: Say) -> Iterator[Overview]:
    """A session whose events are damaged is skipped, and `warn` is told about it."""
    for session in counted(sessions, "Reading sessions"):
        if isinstance(summary := _summary_or_problem(session), str):
            warn(f"Skipped {session.id}: {summary}")
        else:
            yield overview(session, summary)


def store_overviews(finder: SessionFinder, store: Store) -> list[Overview]:
    """Returns the newest first. A session is not opened if its files have not changed since the last listing."""
    known = _read_cache(store)
    kept = {}
    stale = {}
    for name in store.names():
        folder = f"{store.path}{os.sep}{name}"  # Making a `Path` would take longer than `stat`.
        stamp = _status(f"{folder}/{META_FILE}"), _status(f"{folder}/{EVENTS_FILE}")
        if (row := known.get(name)) and row.stamp == stamp:
            row.overview.path = folder
            kept[name] = row
        else:
            stale[name] = stamp
    opened = {name: session for name in stale if (session := _open(store.path / name, finder))}
    rows = _read_anew(list(opened.values()), known.values(), finder.warn)
    fresh = {name: replace(row, stamp=stale[name]) for name, row in zip(opened, rows, strict=True) if row}
    if fresh or len(kept) != len(known):
        _write_cache(store, kept | fresh)
    found = (row.overview for row in (kept | fresh).values())
    return sorted(found, key=lambda each: (each.created_at, each.id), reverse=True)


_Stamp = tuple[tuple[int, ...], tuple[int, ...]]
"""The inode, time and size of a session's two files. A missing file has an empty tuple."""


class _Row(JsonStruct, array_like=True):
    overview: Overview
    content: str
    """This is equal for sessions with the same events, so that a copy or a checkout need not be read again."""
    stamp: _Stamp | None = None


class _Cache(JsonStruct):
    software: str
    rows: dict[str, _Row]


def _status(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _open(folder: Path, finder: SessionFinder) -> Session | None:
    try:
        return StoredSession(folder)
    except (RewindError, OSError):  # It may be another recorder's session, or none. The finder decides.
        return next(finder.each([SessionFile(folder)]), None) if is_session(folder) else None


def _read_anew(sessions: list[Session], known: Iterable[_Row], warn: Say) -> Iterator[_Row | None]:
    if not sessions:
        return
    summaries: dict[str, Summary | str] = {
        row.content: Summary(provider=row.overview.provider, counts=row.overview.counts, usage=row.overview.usage)
        for row in known
        if row.content
    }
    contents = list(map(_content, sessions))
    keys = [content or str(session.path) for content, session in zip(contents, sessions, strict=True)]
    unread = {key: session for key, session in zip(keys, sessions, strict=True) if key not in summaries}
    is_portable = all(isinstance(session, StoredSession) for session in unread.values())
    with local_executor(len(unread) // _SESSIONS_A_WORKER if is_portable else 0) as executor:
        read = executor.map(_summary_or_problem, unread.values(), chunksize=100)
        summaries.update(zip(unread, counted(read, "Reading sessions", len(unread)), strict=True))
    for session, key, content in zip(sessions, keys, contents, strict=True):
        if isinstance(summary := summaries[key], str) and unread[key] is not session:
            summary = _summary_or_problem(session)
        if isinstance(summary, str):
            warn(f"Skipped {session.id}: {summary}")
        yield None if isinstance(summary, str) else _Row(overview(session, summary), content)


def _summary_or_problem(session: Session) -> Summary | str:
    try:
        return summarise(timeline(session, installed()))
    except (RewindError, OSError) as error:
        return str(error)


def _content(session: Session) -> str:
    try:
        size = os.stat(f"{session.path}/{EVENTS_FILE}").st_size
    except OSError:
        return ""
    return f"{session.meta.events_hash}:{size}" if session.meta.events_hash else ""


@cache
def _software() -> str:
    """Returns a text that names all that the numbers depend on: our own code, each plugin's release, and the prices."""
    parts = [f"agentrewind {__version__} {_own_code():08x}", f"genai-prices {library_version()}"]
    for name in sorted({distribution for _, distribution, _ in plugin_points()} - {OWN_DISTRIBUTION}):
        from importlib.metadata import version

        with contextlib.suppress(Exception):  # If its metadata is damaged, the plugin is not loaded either.
            parts.append(f"{name} {version(name)}")
    return " ".join(parts)


def _own_code() -> int:
    """Returns a checksum of the source, because the code can change while the version stays the same."""
    checksum = 0
    for package in _COUNTING:
        for folder in getattr(find_spec(package), "submodule_search_locations", ()):
            for file in sorted(Path(folder).glob("*.py")):
                checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum


def _read_cache(store: Store) -> dict[str, _Row]:
    try:
        found = msgspec.json.decode((store.path / ".cache" / "list.json").read_bytes(), type=_Cache)
    except (OSError, msgspec.DecodeError):
        return {}
    return found.rows if found.software == _software() else {}


def _write_cache(store: Store, rows: dict[str, _Row]) -> None:
    folder = store.path / ".cache"
    with contextlib.suppress(OSError, UnicodeError):  # A store may be read-only.
        if not folder.is_symlink():
            folder.mkdir(exist_ok=True)
            replace_file(folder / ".gitignore", b"*\n")
            replace_file(folder / "list.json", msgspec.json.encode(_Cache(_software(), rows)))
