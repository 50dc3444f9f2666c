"""Finding text in what was said, asked and answered."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from agentrewind_cli.analysis.entries import as_text, time_of
from agentrewind_cli.analysis.sweep import identity
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import Checkpoint, Entropy, HttpCall, JsonStruct, Message, Note, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.opened_bundle import address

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


class Grep:
    """Reports a text where it first appears, not in every later request or file that repeats it."""

    def __init__(self, pattern: re.Pattern[str], *, thinking: bool = False) -> None:
        self._pattern = pattern
        self._thinking = thinking
        self._reported: set[int] = set()

    def hits(self, session: Session, rows: Iterable[Row]) -> Iterator[GrepHit]:
        said: set[int] = set()
        reported: set[int] = set()
        for row in rows:
            found = list(self._matching(row, said))
            if not found or (mark := identity(row) if session.meta.source else None) in self._reported:
                continue
            if mark is not None:
                reported.add(mark)
            for field, text in found:
                yield from (_hit(session, row, field, *line) for line in _lines(text, self._pattern))
        self._reported |= reported

    def _matching(self, row: Row, said: set[int]) -> Iterator[tuple[str, str]]:
        for field, value, is_history in _parts(row, self._thinking):
            for name, text in self._leaves(field, value):
                if not (is_history and hash(text) in said):
                    said.add(hash(text))
                    yield name, text

    def _leaves(self, field: str, value: Any) -> Iterator[tuple[str, str]]:
        """Strings are searched one by one, so that a pattern need not allow for JSON's escapes."""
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
    """Each field's name and value, and whether it may only repeat an earlier step."""
    event = row.event
    for message in row.prompt.messages if row.prompt else ():
        is_new = row.prompt is not None and message is row.prompt.messages[-1] and message.role == "user"
        yield _PROMPT + message.role, message.content, not is_new
        yield from ((_PROMPT + "args", call.args, True) for call in message.tool_calls)
    if row.reply:
        yield "reasoning", row.reply.reasoning * thinking, False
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
        opening = "..." * (first > line_start)
        shift = len(opening) - first
        excerpt = opening + text[first:last] + "..." * (last < line_end)
        yield excerpt, match.start() + shift, min(match.end(), last) + shift
        position = line_end + 1


def _hit(session: Session, row: Row, field: str, text: str, start: int, end: int) -> GrepHit:
    event = row.event
    return GrepHit(
        session=session.id,
        path=address(session),
        step=event.step,
        kind=event.kind,
        name=event.name if isinstance(event, ToolCall) else event.role if isinstance(event, Message) else row.model,
        field=field,
        time=time_of(event),
        text=text,
        start=start,
        end=end,
    )
