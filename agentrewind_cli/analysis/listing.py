"""A store's sessions with their numbers, which are cached so that a listing need not read every event again."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator

import msgspec

from agentrewind_cli import __version__
from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.summary import Counts, Summary, summarise
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.engine.registry import installed
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.bundled import source_path
from agentrewind_cli.session.events import Record
from agentrewind_cli.session.files import replace_file
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.reader import EVENTS_FILE
from agentrewind_cli.session.sources import Warn
from agentrewind_cli.session.store import Store


class Overview(Record, kw_only=True):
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
        path=str(source_path(session)),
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


def overviews(sessions: Iterable[Session], store: Store | None, warn: Warn) -> Iterator[Overview]:
    """A session whose events are damaged is named through `warn`. The cache is kept in `store`."""
    known = _read_cache(store) if store else {}
    used: dict[str, Summary] = {}
    for session in sessions:
        try:
            key = _cache_key(session)
            summary = known.get(key) or used.get(key) or summarise(timeline(session, installed()))
        except (RewindError, OSError) as error:
            warn(f"Skipped {session.id}: {error}")
            continue
        if key:
            used[key] = summary
        yield overview(session, summary)
    if store and used.keys() != known.keys():
        _write_cache(store, used)


class _Cache(Record):
    software: str
    summaries: dict[str, Summary]


def _cache_key(session: Session) -> str:
    if not session.meta.events_hash:
        return ""
    return f"{session.meta.events_hash}:{os.stat(f'{session.path}/{EVENTS_FILE}').st_size}"


def _software() -> str:
    """Changes when any package is installed, since that may bring other codecs or prices."""
    folders = [folder for folder in sys.path if folder.endswith("-packages") and os.path.isdir(folder)]
    return " ".join([__version__, *(str(os.stat(folder).st_mtime_ns) for folder in folders)])


def _read_cache(store: Store) -> dict[str, Summary]:
    try:
        cache = msgspec.json.decode((store.path / ".cache" / "list.json").read_bytes(), type=_Cache)
    except (OSError, msgspec.DecodeError):
        return {}
    return cache.summaries if cache.software == _software() else {}


def _write_cache(store: Store, summaries: dict[str, Summary]) -> None:
    folder = store.path / ".cache"
    with contextlib.suppress(OSError, UnicodeError):  # A store may be read-only.
        if not folder.is_symlink():
            folder.mkdir(exist_ok=True)
            replace_file(folder / ".gitignore", b"*\n")
            replace_file(folder / "list.json", msgspec.json.encode(_Cache(_software(), summaries)))
