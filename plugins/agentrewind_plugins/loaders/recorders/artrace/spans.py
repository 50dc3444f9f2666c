"""A trace's spans and checkpoints as events."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from agentrewind.plugin import Checkpoint, Event, Failure, Message, Note, ToolCall, ToolRequest
from agentrewind_plugins.loaders.calls import as_exported
from agentrewind_plugins.loaders.recorders.artrace.model_calls import model_call
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.loaders.values import Json, elapsed, obj, objects, parsed, text, unix_ms

_NOTED_KINDS = ("agent_step", "routing_decision", "state_change", "error")
_NEVER_ENDED = "The call never ended."


class Reader:
    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._began: dict[str, int] = {}
        self._asked: list[ToolRequest] = []

    def events(self, records: Iterable[tuple[str, Json]]) -> Iterator[Event]:
        for kind, record in records:
            if kind == "checkpoint":
                yield _checkpoint(record)
            elif event := self._event(record):
                event.site, event.time = text(record.get("name")), unix_ms(record.get("startTime"))
                event.duration_ms = elapsed(event.time, unix_ms(record.get("endTime")))
                event.parent = self._began.get(text(record.get("parentId")) or "\0")
                yield event
                self._began[text(record.get("id"))] = event.began
                yield from _annotations(record)
            else:
                unknown(self._skipped, record.get("kind"), "span")

    def _event(self, span: Json) -> Event | None:
        first: dict[str, Json] = {}
        for event in objects(span.get("events")):
            first.setdefault(text(event.get("type")), event)
        kind, failure = span.get("kind"), _failure(span, first)
        if kind == "llm_call":
            call = model_call(text(span.get("name")), obj(first, "request"), obj(first, "response"))
            is_lost = span.get("status") == "in_progress" and "response" not in first
            call.error = failure or (Failure(message=_NEVER_ENDED) if is_lost else None)
            self._asked = list(call.reply.tool_calls) if call.reply else []
            return call
        if kind == "tool_call":
            return self._tool_call(span, first, failure)
        return _note(span, first, failure) if kind in _NOTED_KINDS else None

    def _tool_call(self, span: Json, first: dict[str, Json], failure: Failure | None) -> ToolCall:
        request: Any = obj(first, "request").get("data")
        answer: Any = obj(first, "response").get("data")
        stated = obj(request).get("name") or obj(first, "response", "attributes").get("toolName")
        call = ToolCall(
            name=text(stated) or text(span.get("name")),
            args=parsed(request.get("arguments")) if obj(request).keys() & {"name", "arguments"} else request,
            call_id=text(obj(request).get("id")),
            result=answer["output"] if obj(answer).keys() == {"output"} else answer,
            error=failure,
            outcome="error" if failure else "unknown" if span.get("status") == "in_progress" else "ok",
        )
        # LangChain's spans have no arguments, but the model's request for the tool does.
        if ask := next((ask for ask in self._asked if ask.name == call.name and call.args in (None, ask.args)), None):
            self._asked.remove(ask)
            call.args, call.call_id = ask.args, call.call_id or ask.id
        return as_exported(call, obj(first, "request", "attributes"))


def _failure(span: Json, first: dict[str, Json]) -> Failure | None:
    if "error" not in first and "error" not in (span.get("status"), span.get("kind")):
        return None
    data = obj(first, "error").get("data")
    return Failure(message=text(obj(data).get("message")) or text(data) or "failed")


def _note(span: Json, first: dict[str, Json], failure: Failure | None) -> Event:
    payloads = {kind: event["data"] for kind, event in first.items() if "data" in event and kind != "annotation"}
    if role := text(obj(span, "attributes").get("role")):
        return Message(role=role, text=text(obj(payloads, "request").get("content")))
    name = text(span.get("name"))
    if span.get("kind") == "routing_decision" and (target := obj(payloads, "response").get("target")):
        targets = ", ".join(map(str, target)) if isinstance(target, list) else target
        name = f"{payloads['response'].get('source', name)} -> {targets}"
    data: Any = next(iter(payloads.values())) if len(payloads) == 1 else payloads or None
    return Note(text=f"{name} failed: {failure.message}" if failure else name, data=data)


def _annotations(span: Json) -> Iterator[Note]:
    for event in objects(span.get("events")):
        if event.get("type") == "annotation":
            said, time = text(obj(event, "data").get("content")), unix_ms(event.get("timestamp"))
            yield Note(site="annotation", text=said, data=obj(event, "attributes") or None, time=time)


def _checkpoint(record: Json) -> Checkpoint:
    """The recorder fills only the variables. The state is those alone unless it holds more."""
    state = obj(record, "state")
    has_more = any(any(obj(part).values()) for key, part in state.items() if key != "variables")
    return Checkpoint(
        name=text(obj(record, "metadata").get("name")) or text(record.get("id")),
        state=state["variables"] if "variables" in state and not has_more else record.get("state"),
        time=unix_ms(record.get("timestamp")),
    )
