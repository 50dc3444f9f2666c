"""Finding text in what was said, asked and answered."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from agentrewind_cli.analysis.entries import as_text, time_of
from agentrewind_cli.analysis.steps import RowFilter
from agentrewind_cli.analysis.sweep import identity, opened, rows_in
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.progress import counted
from agentrewind_cli.session.events import Checkpoint, Entropy, HttpCall, JsonStruct, Message, Note, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import SessionFile, address

_BEFORE, _AFTER = 60, 200
_PROMPT = "prompt."


class GrepHit(JsonStruct, kw_only=True):
    """One line that matches, or a part of a long one. `text[start:end]` is its first match."""

    session: str
    path: str
    step: int
    kind: str
    name: str
    field: str
    time: str | None
    text: str
    start: int
    end: int


class GrepSweep:
    """Reports a text only where it first appears, and not in each later request or file that repeats it.

    `sessions` and `skipped` count the sessions that have been read so far, and the records that could not be.
    """

    def __init__(self, pattern: re.Pattern[str], wanted: RowFilter, within: SessionFilter, *, first_only: bool) -> None:
        self._pattern = pattern
        self._wanted = wanted
        self._within = within
        self._hits_per_session = 1 if first_only else None
        self._reported: set[int] = set()
        self.sessions = 0
        self.skipped: Counter[str] = Counter()

    def hits(self, files: Mapping[SessionFile, bool], say: Say) -> Iterator[GrepHit]:
        """An unreadable file is skipped, unless `files` maps it to True because the user named it."""
        for file, is_named in counted(files.items(), "Searching sessions"):
            try:
                with opened(file, self._within, say) as sessions:
                    for session in sessions:
                        self.sessions += 1
                        yield from islice(self._hits_in(session), self._hits_per_session)
                        self.skipped.update(session.skipped)
            except (RewindError, OSError) as error:
                if is_named:
                    raise
                say(f"Skipped {file.path.name}: {error}")

    def _hits_in(self, session: Session) -> Iterator[GrepHit]:
        seen: set[int] = set()
        reported: set[int] = set()
        for row in self._wanted.apply(rows_in(session, self._within)):
            found = list(self._matching(row, seen))
            if not found or (event_id := identity(row) if session.meta.source else None) in self._reported:
                continue
            if event_id is not None:
                reported.add(event_id)
            for field, text in found:
                yield from (_hit(session, row, field, *line) for line in _lines(text, self._pattern))
        self._reported |= reported

    def _matching(self, row: Row, seen: set[int]) -> Iterator[tuple[str, str]]:
        for field, value, may_repeat in _parts(row, self._wanted.thinking):
            for name, text in self._leaves(field, value):
                if not (may_repeat and hash(text) in seen):
                    seen.add(hash(text))
                    yield name, text

    def _leaves(self, field: str, value: Any) -> Iterator[tuple[str, str]]:
        """Each string is searched on its own, so that a pattern needs no JSON escapes."""
        if isinstance(value, dict):
            for key, item in value.items():
                if self._pattern.search(key):
                    yield field, f"{key}: {as_text(item)}".partition("\n")[0]
                yield from self._leaves(f"{field}.{key}", item)
        elif isinstance(value, list):
            for item in value:
                yield from self._leaves(field, item)
        elif (text := as_text(value)) and self._pattern.search(text := text.replace("\r\n", "\n")):
            yield field, text


def _parts(row: Row, thinking: bool) -> Iterator[tuple[str, Any, bool]]:
    """Yield each field's name, its value, and whether it is history that an earlier step may have shown."""
    event = row.event
    for message in row.prompt.messages if row.prompt else ():
        is_new = row.prompt is not None and message is row.prompt.messages[-1] and message.role == "user"
        yield _PROMPT + message.role, message.content, not is_new
        yield from ((_PROMPT + "args", call.args, True) for call in message.tool_calls)
    if row.reply:
        yield "reasoning", row.reply.reasoning if thinking else "", False
        yield "text", row.reply.text, False
    elif isinstance(event, HttpCall):
        yield "request", event.request and f"{event.request.path}\n{event.request.body.text}", False
        yield "response", event.response and event.response.body.text, False
    elif isinstance(event, ToolCall):
        yield "name", event.name, False
        yield "args", event.args, False
        yield "result", [event.result, event.stream], False
    elif isinstance(event, Message | Note):
        yield "text", [event.text, event.data if isinstance(event, Note) else None], False
    elif isinstance(event, Checkpoint):
        yield "value", [event.name, event.state], False
    elif isinstance(event, Entropy):
        yield "value", [event.key, event.value], False
    if row.error and not (isinstance(event, ToolCall) and row.error in as_text(event.result)):
        yield "error", row.error, False


def _lines(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, int, int]]:
    position = 0
    while position < len(text) and (match := pattern.search(text, position)):
        line_end = text.find("\n", max(match.start(), match.end() - 1))
        line_end = len(text) if line_end < 0 else line_end
        line_start = text.rfind("\n", 0, match.start()) + 1
        first, last = max(line_start, match.start() - _BEFORE), min(line_end, match.start() + _AFTER)
        opening = "..." if first > line_start else ""
        shift = len(opening) - first
        excerpt = opening + text[first:last] + ("..." if last < line_end else "")
        yield excerpt, match.start() + shift, min(match.end(), last) + shift
        position = line_end + 1


def _hit(session: Session, row: Row, field: str, text: str, start: int, end: int) -> GrepHit:
    event = row.event
    return GrepHit(
        session=session.id,
        path=address(session),
        step=event.step,
        kind=event.kind,
        name=event.name if isinstance(event, ToolCall) else getattr(event, "role", row.model),
        field=field,
        time=time_of(event),
        text=text,
        start=start,
        end=end,
    )
