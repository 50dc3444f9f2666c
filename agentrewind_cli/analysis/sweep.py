"""Reads many sessions through a filter, and recognises an event that is in two files."""

import contextlib
import hashlib
from collections.abc import Iterator

from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.errors import Say
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Message, ModelCall, Note, ToolCall
from agentrewind_cli.session.meta import unix_ms
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import BundledSession, SessionFile, Sources

_IDENTIFYING_LENGTH = 200


@contextlib.contextmanager
def opened(file: SessionFile, wanted: SessionFilter, warn: Say, *, subagents: bool = True) -> Iterator[list[Session]]:
    """A bundle's temporary copy is removed afterwards, since a worker process may keep running."""
    sessions = Sources(warn=warn).open(file, subagents=subagents)
    try:
        yield [session for session in sessions if wanted.has_session(session)]
    finally:
        for session in sessions:
            if isinstance(session, BundledSession):
                session.discard()


def rows_in(session: Session, wanted: SessionFilter) -> Iterator[Row]:
    """The rows that pass the time filter. An event with no time gets the previous one's, or the session's."""
    time: float | None = unix_ms(session.meta.created_at)
    for row in timeline(session, installed()):
        if wanted.has_time(time := row.event.time or time):
            yield row


def identity(row: Row) -> int | None:
    """A number that a logged event shares with its copies, in any process. None if the event has no key.

    A resumed session repeats its history, and a sub-agent's file is also read as part of its parent. In a log
    without times, an event is known by its `place`, which names its file and its position there.
    """
    event = row.event
    if isinstance(event, ToolCall):
        key = f"{event.name} {event.call_id}" if event.call_id else (event.by_user and event.command) or ""
    elif isinstance(event, ModelCall):
        key = event.extra.get("id", "")
    else:
        key = event.text[:_IDENTIFYING_LENGTH] if isinstance(event, Message | Note) else ""
    if event.time is None:
        key = event.extra.get("place", "")
    if not key:
        return None
    text = f"{event.kind} {event.time or 0:.0f} {key}".encode("utf-8", "replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
