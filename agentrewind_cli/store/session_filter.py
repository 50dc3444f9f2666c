"""Narrowing many sessions by time, tool and project."""

import os
from collections.abc import Collection
from datetime import datetime, timedelta

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.sources import FoundLog

RECORDED = "record"
"""The source of a session that no loader read."""

_AGO = lazy_pattern(r"(\d{1,6}(?:\.\d+)?) ?(s|m|min|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DAYS_BACK = {"today": 0, "yesterday": 1}


class SessionFilter(Struct, frozen=True, kw_only=True):
    since: float | None = None
    """Unix milliseconds."""
    sources: tuple[str, ...] = ()
    project: str = ""
    """An absolute folder, which includes those below it, or any part of a folder's path."""

    def has_log(self, log: FoundLog) -> bool:
        return self.has_time(log.entry.modified) and self._has(log.source, log.entry.project)

    def has_session(self, session: Session) -> bool:
        """Whether the tool and the project match. The time is checked for each event, as an old session may have new
        ones.
        """
        return self._has(source_of(session), project_of(session) if self.project else "")

    def has_time(self, time: float | None) -> bool:
        return self.since is None or (time is not None and time >= self.since)

    def _has(self, source: str, project: str) -> bool:
        if self.sources and source not in self.sources:
            return False
        wanted, project = (path.replace("\\", "/").rstrip("/").casefold() for path in (self.project, project))
        return f"{project}/".startswith(f"{wanted}/") if os.path.isabs(self.project) else wanted in project


def source_of(session: Session) -> str:
    return session.meta.source or RECORDED


def project_of(session: Session) -> str:
    return session.meta.project or (str(session.folder) if isinstance(session, StoredSession) else "")


def parse_project(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text)) if text.startswith((".", "~")) else text


def parse_sources(words: Collection[str], known: Collection[str]) -> tuple[str, ...]:
    """The loaders that these names mean. A tool's name includes its other formats, such as `cursor-transcript`."""
    names: list[str] = []
    for word in (part.strip().lower() for each in words for part in each.split(",")):
        if not (found := [name for name in known if f"{name}-".startswith(f"{word}-")]):
            raise RewindError(f"There is no source called {word!r}.", f"Choose from {', '.join(sorted(known))}.")
        names += found
    return tuple(names)


def parse_since(text: str, now: datetime) -> float:
    """Unix milliseconds. A time with no zone is local, as `now` is."""
    word = text.strip().lower()
    try:
        if ago := _AGO.fullmatch(word):
            return (now.timestamp() - timedelta(**{_UNITS[ago[2][0]]: float(ago[1])}).total_seconds()) * 1000
        if word in _DAYS_BACK:
            day = now - timedelta(days=_DAYS_BACK[word])
            return day.replace(hour=0, minute=0, second=0, microsecond=0).timestamp() * 1000
        return datetime.fromisoformat(text.strip()).timestamp() * 1000
    except (ValueError, OverflowError, OSError):
        fix = "Give an age such as 90m, 12h, 7d or 2w, `today`, `yesterday`, or a date such as 2026-03-01."
        raise RewindError(f"{text!r} is not a time.", fix) from None
