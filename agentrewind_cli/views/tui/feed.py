"""Reads a session in the background, and again whenever its files change."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from agentrewind_cli.analysis.effects.destruction import destruction_of, hint_of, with_hints
from agentrewind_cli.analysis.entries import as_text, by_step
from agentrewind_cli.analysis.steps import with_turns
from agentrewind_cli.analysis.summary import Summary
from agentrewind_cli.analysis.timeline import Row, folded, timeline
from agentrewind_cli.errors import DamagedSession, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore
from agentrewind_cli.store.annotations import Annotation, annotations_path, read_annotations
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.sources import BundledSession
from agentrewind_cli.store.writer import is_being_written
from agentrewind_cli.views.parts import StepPart, parts_of


def sections(row: Row) -> Iterator[StepPart]:
    """Changes to files are left out, because the pane shows them above the sections."""
    for role, label, value in parts_of(row):
        if role == "tool request":
            label, value = f"Calls {label}", value or "no arguments"
        elif role == "request":
            value = restore(f"{value.method} {value.route}{value.path}\n{value.body.text}", {})
        elif role == "response":
            value = restore(f"{value.status}\n{value.body.text}", {})
        repeats_error = role == "result" and value == row.error
        if role != "change" and not repeats_error and value not in (None, "", [], {}):
            yield StepPart(role, label, value)


def searchable(row: Row) -> str:
    """All the text of a step, in lower case. Strings are not written as JSON, so a search needs no escapes."""
    event = row.event
    names = [row.model, event.site, getattr(event, "name", ""), getattr(event, "source", "")]
    waiting: list[Any] = [*filter(None, names), *(section.value for section in sections(row))]
    texts = []
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list):
            waiting += item
        else:
            texts.append(as_text(item))
    return "\n".join(texts).lower()


_OPENING_LINES = 200
_PAUSE = 0.25


@dataclass(slots=True)
class FeedRow:
    row: Row
    is_destructive: bool
    text: str
    """All that a search looks through, in lower case."""


@dataclass(eq=False)
class SessionPass:
    """One pass over a session. Its list only grows, so another thread may read it meanwhile."""

    session: Session | None = None
    steps: list[FeedRow] = field(default_factory=list)
    summary: Summary = field(default_factory=Summary)
    is_done: bool = False
    problem: str = ""


class Feed:
    """The screen polls its attributes. `open_session` is called for every pass, in the feed's own thread."""

    def __init__(self, open_session: Callable[[], Session], opened: Session | None = None) -> None:
        self.reading = SessionPass()
        self.annotations: dict[int, list[Annotation]] = {}
        self.is_recording = False
        self.lock = threading.Lock()
        """Hold this while reading a stored request, since the requests of a session share a cache."""
        self._open, self._opened = open_session, opened
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._follow, name="feed", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def read_annotations(self) -> None:
        self.annotations = by_step(read_annotations(self.reading.session)) if self.reading.session else {}

    def _follow(self) -> None:
        session, stamps = self._opened, (object(), object())
        while not self._stopped.is_set():
            started = time.monotonic()
            try:
                session = session or self._open()
                before, stamps = stamps, (_stamp(session.path), _stamp(annotations_path(session)))
                self.is_recording = isinstance(session, StoredSession) and is_being_written(session.path)
                if stamps[0] != before[0]:
                    is_current = self.reading.session is None or isinstance(session, BundledSession)
                    self._read(session if is_current else self._open())
                if stamps[1] != before[1]:
                    self.read_annotations()
            except Exception as error:  # What was read stays on the screen, with the reason beside it.
                self.reading.problem, self.reading.is_done = describe(error), True
                if session is None:
                    return
            # Wait as long as the pass took, so that an agent that is still writing gets at least half of the core.
            self._stopped.wait(max(_PAUSE, time.monotonic() - started))

    def _read(self, session: Session) -> None:
        if self.reading.session is None:
            self.reading = SessionPass(session)
            self.read_annotations()
            if isinstance(session, StoredSession):
                self._fill(SessionPass(session), _Intact(session, _OPENING_LINES))
        reading = SessionPass(session)
        try:
            self._fill(reading, session)
        except DamagedSession as error:
            if not isinstance(session, StoredSession):
                raise
            reading = SessionPass(session, problem=str(error))
            self._fill(reading, _Intact(session))
        reading.is_done = True
        self.reading = reading

    def _fill(self, reading: SessionPass, source: Session) -> None:
        """The new pass takes the old one's place once it has caught up, so the screen never shrinks."""
        hinted = with_hints(timeline(source, installed()), source.meta)
        rows = folded(_counted(with_turns(hinted), reading.summary))
        while not self._stopped.is_set():
            with self.lock:
                row = next(rows, None)
            if row is None:
                return
            reading.steps.append(FeedRow(row, bool(destruction_of(hint_of(row))), searchable(row)))
            if len(reading.steps) >= len(self.reading.steps):
                self.reading = reading


class _Intact(Session):
    """A recording up to its first damaged line. With `lines`, only that many lines are read, for a fast start."""

    def __init__(self, whole: StoredSession, lines: int | None = None) -> None:
        super().__init__(whole.id, whole.path, whole.meta)
        self._whole, self._lines = whole, lines

    def events(self) -> Iterator[Event]:
        latest: dict[int, Event] = {}
        for _, _, event in islice(self._whole.scan(), self._lines):
            if isinstance(event, DamagedSession):
                break
            if event is not None:
                latest[event.began] = event
        return (latest[began] for began in sorted(latest))


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, RewindError | OSError) else f"Internal error: {error!r}."


def _counted(rows: Iterator[Row], summary: Summary) -> Iterator[Row]:
    for row in rows:
        summary.see(row)
        yield row


def _stamp(path: Path) -> object:
    """A value that changes when the file, its database journal, or any file directly in the folder changes."""
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path, Path(f"{path}-wal")]
        found = [os.stat(file) for file in files if file.exists()]
    except OSError:
        return None
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in found]
