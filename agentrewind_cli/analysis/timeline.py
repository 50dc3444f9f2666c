"""A session as rows to read: each event with its codec's reading, and the tool calls seen only in model traffic."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from agentrewind_cli.analysis.observed_tools import Ask, ToolObserver
from agentrewind_cli.analysis.tool_kinds import classified
from agentrewind_cli.engine.reading import call_error, codec_of, read_prompt, read_reply
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.engine.usage import stated_usage, uses_model
from agentrewind_cli.progress import counted
from agentrewind_cli.session.events import (
    Entropy,
    Event,
    HttpCall,
    JsonStruct,
    ModelCall,
    Prompt,
    Reply,
    ToolCall,
    Usage,
)
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore
from agentrewind_cli.store.sources import loaded_events

if TYPE_CHECKING:
    from agentrewind_cli.analysis.effects.hints import Hint

_LOOK_AHEAD = 5000


class Row(Struct):
    """An observed tool call has the `step`, `began` and `ended` of the model call that asked for it."""

    event: Event
    model: str = ""
    """The model that the request names, or else the one that the answer names."""
    reply: Reply | None = None
    prompt: Prompt | None = None
    """May lack messages that an earlier request held. `engine.reading.read_prompt` gives them all."""
    error: str = ""
    streamed: bool = False
    hint: "Hint | None" = None
    """Set by `destruction.with_hints`."""
    other_usage: Usage | None = None
    """The usage of a request that uses a model but is not a model call, such as an embedding."""

    @property
    def usage(self) -> Usage | None:
        return self.reply.usage if self.reply else self.other_usage


def timeline(session: Session, registry: Registry) -> Iterator[Row]:
    """Yield the rows as they are read. A row waits only while the result of a tool that it asked for may come."""
    observer = ToolObserver()
    held: deque[tuple[Row, list[Ask]]] = deque()
    events = loaded_events(session) if session.meta.origin == "log" else map(_shown, session.stream())
    for event in counted(events, "Reading events"):
        row = _read(event, registry)
        asks = observer.see(row.event, row.prompt, row.reply)
        if not asks and not held:
            yield row
            continue
        held.append((row, asks))
        while held and (len(held) > _LOOK_AHEAD or all(ask.settled for ask in held[0][1])):
            yield from _release(*held.popleft(), observer)
    for row, asks in held:
        yield from _release(row, asks, observer)


def folded(rows: Iterable[Row]) -> Iterator[Row]:
    """Each run of automatic draws becomes one row, which names their sources and holds all their values."""
    for is_run, group in groupby(rows, lambda row: isinstance(row.event, Entropy) and row.event.automatic):
        if not is_run:
            yield from group
            continue
        first, *rest = draws = [row.event for row in group if isinstance(row.event, Entropy)]
        if rest:
            source = ",".join(dict.fromkeys(draw.source for draw in draws))
            values = [value for draw in draws for value in values_of(draw)]
            first = replace(first, source=source, key="", site="", value=values)
        yield Row(first)


def values_of(draw: Entropy) -> list[Any]:
    return draw.value if draw.automatic and isinstance(draw.value, list) else [draw.value]


def _release(row: Row, asks: list[Ask], observer: ToolObserver) -> Iterator[Row]:
    yield row
    yield from map(_tool_row, observer.calls_of(asks))


def _shown(value: Any) -> Any:
    """The value with its placeholders in their plain form. HTTP bodies are converted later, by their codec."""
    if isinstance(value, str):
        return restore(value, {})
    if isinstance(value, dict):
        return {_shown(key): _shown(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shown(item) for item in value]
    if isinstance(value, JsonStruct):
        kept = ("request", "override", "variant", "response")
        return replace(value, **{name: _shown(item) for name, item in asdict(value).items() if name not in kept})
    return value


def _read(event: Event, registry: Registry) -> Row:
    if isinstance(event, ToolCall):
        return _tool_row(event)
    if not isinstance(event, HttpCall):
        return Row(event)
    if isinstance(event, ModelCall) and not (event.request or event.override or event.response or event.prompt):
        reply = event.reply  # This call is from a log, so there is nothing for a codec to read.
        return Row(event, reply.model if reply else "", reply, None, call_error(event, reply))
    call = event
    if not isinstance(call, ModelCall) and codec_of(call, registry):
        call = ModelCall(**asdict(call))
    prompt, reply = read_prompt(call, registry, newest=True), read_reply(call, registry)
    model = (prompt and prompt.model) or (reply and reply.model) or ""
    content_type = call.response.headers.get("content-type", "") if call.response else ""
    streamed = bool(prompt and prompt.stream) or "event-stream" in content_type
    row = Row(call, model, reply, prompt, call_error(call, reply), streamed)
    if not isinstance(call, ModelCall) and uses_model(call):
        row.model, row.other_usage = stated_usage(call)
        if row.other_usage is None and call.response and call.response.status < 300:
            row.other_usage = Usage()
    return row


def _tool_row(call: ToolCall) -> Row:
    message = call.error and (call.error.message or call.error.type)
    error = (message or "failed") if call.error or call.outcome == "error" else ""
    return Row(classified(call), error=error, streamed=call.stream is not None)
