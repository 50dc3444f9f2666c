"""A trace's spans and checkpoints as events."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from agentrewind.plugin import (
    Checkpoint,
    Event,
    Failure,
    Message,
    Note,
    ToolCall,
    ToolRequest,
    as_object,
    as_objects,
    as_text,
    as_time,
)
from agentrewind_plugins.loaders.calls import as_exported
from agentrewind_plugins.loaders.recorders.artrace.model_calls import model_call
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, elapsed, parsed

_NOTED_KINDS = ("agent_step", "routing_decision", "state_change", "error")
_NEVER_ENDED = "The call never ended."


def interleaved(document: Json) -> Iterator[tuple[str, Json]]:
    """Puts each checkpoint after the span that it names. One that names no span was taken before the first."""
    spans = as_objects(document, "spans")
    after: dict[str, list[Json]] = {as_text(span, "id"): [] for span in spans}
    first: list[Json] = []
    for checkpoint in as_objects(document, "checkpoints"):
        after.get(as_text(checkpoint, "spanId"), first).append(checkpoint)
    yield from (("checkpoint", checkpoint) for checkpoint in first)
    for span in spans:
        yield "span", span
        yield from (("checkpoint", checkpoint) for checkpoint in after.pop(as_text(span, "id"), ()))


class ArtraceReader:
    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._began: dict[str, int] = {}
        self._asked: list[ToolRequest] = []

    def events(self, records: Iterable[tuple[str, Json]]) -> Iterator[Event]:
        for kind, record in records:
            if kind == "checkpoint":
                yield _checkpoint(record)
            elif event := self._event(record):
                event.site, event.time = as_text(record, "name"), as_time(record, "startTime")
                event.duration_ms = elapsed(event.time, as_time(record, "endTime"))
                event.parent = self._began.get(as_text(record, "parentId") or "\0")
                yield event
                self._began[as_text(record, "id")] = event.began
                yield from _annotations(record)
            else:
                unknown(self._skipped, record.get("kind"), "span")

    def _event(self, span: Json) -> Event | None:
        first: dict[str, Json] = {}
        for event in as_objects(span, "events"):
            first.setdefault(as_text(event, "type"), event)
        kind, failure = span.get("kind"), _failure(span, first)
        if kind == "llm_call":
            call = model_call(as_text(span, "name"), as_object(first, "request"), as_object(first, "response"))
            is_lost = span.get("status") == "in_progress" and "response" not in first
            call.error = failure or (Failure(message=_NEVER_ENDED) if is_lost else None)
            self._asked = list(call.reply.tool_calls) if call.reply else []
            return call
        if kind == "tool_call":
            return self._tool_call(span, first, failure)
        return _note(span, first, failure) if kind in _NOTED_KINDS else None

    def _tool_call(self, span: Json, first: dict[str, Json], failure: Failure | None) -> ToolCall:
        request: Any = as_object(first, "request").get("data")
        answer: Any = as_object(first, "response").get("data")
        stated = as_object(request).get("name") or as_object(first, "response", "attributes").get("toolName")
        call = ToolCall(
            name=as_text(stated) or as_text(span, "name"),
            args=parsed(request.get("arguments")) if as_object(request).keys() & {"name", "arguments"} else request,
            call_id=as_text(request, "id"),
            result=answer["output"] if as_object(answer).keys() == {"output"} else answer,
            error=failure,
            outcome="error" if failure else "ok",
        )
        if not failure and span.get("status") == "in_progress":
            call.outcome = "unknown"
        # LangChain's spans have no arguments, but the model's request for the tool does.
        if ask := next((ask for ask in self._asked if ask.name == call.name and call.args in (None, ask.args)), None):
            self._asked.remove(ask)
            call.args, call.call_id = ask.args, call.call_id or ask.id
        return as_exported(call, as_object(first, "request", "attributes"))


def _failure(span: Json, first: dict[str, Json]) -> Failure | None:
    if "error" not in first and "error" not in (span.get("status"), span.get("kind")):
        return None
    data = as_object(first, "error").get("data")
    return Failure(message=as_text(data, "message") or as_text(data) or "failed")


def _note(span: Json, first: dict[str, Json], failure: Failure | None) -> Event:
    payloads = {kind: event["data"] for kind, event in first.items() if "data" in event and kind != "annotation"}
    if role := as_text(span, "attributes", "role"):
        return Message(role=role, text=as_text(payloads, "request", "content"))
    name = as_text(span, "name")
    if span.get("kind") == "routing_decision" and (target := as_object(payloads, "response").get("target")):
        targets = ", ".join(map(str, target)) if isinstance(target, list) else target
        name = f"{payloads['response'].get('source', name)} -> {targets}"
    data: Any = next(iter(payloads.values())) if len(payloads) == 1 else payloads or None
    return Note(text=f"{name} failed: {failure.message}" if failure else name, data=data)


def _annotations(span: Json) -> Iterator[Note]:
    for event in as_objects(span, "events"):
        if event.get("type") == "annotation":
            said, time = as_text(event, "data", "content"), as_time(event, "timestamp")
            yield Note(site="annotation", text=said, data=as_object(event, "attributes") or None, time=time)


def _checkpoint(record: Json) -> Checkpoint:
    """The recorder fills only `variables`. So they become the state, unless another part has content too."""
    state = as_object(record, "state")
    has_more = any(any(as_object(part).values()) for key, part in state.items() if key != "variables")
    return Checkpoint(
        name=as_text(record, "metadata", "name") or as_text(record, "id"),
        state=state["variables"] if "variables" in state and not has_more else record.get("state"),
        time=as_time(record, "timestamp"),
    )
