"""Reading many sessions, each only as far as a scope takes it in, and knowing an event that two files both hold."""

import contextlib
import hashlib
from collections.abc import Iterator

from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.errors import Say
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Message, ModelCall, Note, ToolCall
from agentrewind_cli.session.meta import unix_ms
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.opened_bundle import BundledSession
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import SessionFile, Sources

_TELLING_TEXT = 200


@contextlib.contextmanager
def opened(place: SessionFile, scope: SessionFilter, warn: Say, *, subagents: bool = True) -> Iterator[list[Session]]:
    """A bundle's temporary copy is removed afterwards, since a worker process may live on."""
    sessions = Sources(lambda: installed().loaders, warn).open(place, subagents=subagents)
    try:
        yield [session for session in sessions if scope.has_session(session)]
    finally:
        for session in sessions:
            if isinstance(session, BundledSession):
                session.discard()


def rows_in(session: Session, scope: SessionFilter) -> Iterator[Row]:
    """An event with no time of its own counts as of the one before it, or of the session's start."""
    rows = timeline(session, installed())
    return rows if scope.since is None else _in_time(rows, scope, unix_ms(session.meta.created_at))


def _in_time(rows: Iterator[Row], scope: SessionFilter, time: float | None) -> Iterator[Row]:
    for row in rows:
        if scope.has_time(time := row.event.time or time):
            yield row


def identity(row: Row) -> int | None:
    """The same number in every process for a logged event and its copies. None if nothing tells it from others.

    A resumed session repeats its history, and a sub-agent's file is also read as part of its parent.
    """
    event = row.event
    if isinstance(event, ToolCall):
        mark = event.call_id and f"{event.name} {event.call_id}"
    elif isinstance(event, ModelCall):
        mark = event.extra.get("id", "")
    else:
        mark = event.text[:_TELLING_TEXT] if isinstance(event, Message | Note) else ""
    if not mark or event.time is None:
        return None
    text = f"{event.kind} {event.time:.0f} {mark}".encode("utf-8", "replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
