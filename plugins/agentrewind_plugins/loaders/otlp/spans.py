"""Reads the spans of an OTLP JSON file, keeps those that stand for a real call, and groups them into sessions."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agentrewind.plugin import Usage, as_count, as_list, as_object, as_objects, as_text, as_time, dumps, loads
from agentrewind_plugins.loaders.records import documents, unknown
from agentrewind_plugins.values import Json, count

Role = Literal["model", "tool", "agent", ""]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "LLM"), "model"),
    **dict.fromkeys(("execute_tool", "TOOL"), "tool"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "AGENT"), "agent"),
}
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ = (
    *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
    "llm.token_count.prompt_details.cache_write",
)
_FAILED = (2, "2", "STATUS_CODE_ERROR")


@dataclass(slots=True, eq=False)
class Span:
    trace: str
    id: str
    parent_id: str
    name: str
    start: int
    end: int
    """Both times are Unix nanoseconds."""
    role: Role
    session: str
    has_usage: bool
    error: str
    packed: bytes
    """The attributes and events. They are compressed, because every request repeats the whole conversation."""
    parent: "Span | None" = None

    @property
    def time(self) -> float | None:
        return as_time(self.start // 1_000_000)

    def details(self) -> tuple[Json, list[tuple[str, Json]]]:
        """Returns the attributes, and the events with their names."""
        attributes, events = loads(zlib.decompress(self.packed)) if self.packed else ({}, [])
        return attributes, events


def first(attributes: Json, *keys: str) -> Any:
    """Returns the first of these attributes that is set. The conventions have renamed most of them."""
    return next((attributes[key] for key in keys if attributes.get(key) is not None), None)


def usage_of(attributes: Json) -> Usage | None:
    sent = as_count(first(attributes, *_INPUT_TOKENS))
    received = as_count(first(attributes, *_OUTPUT_TOKENS))
    if sent is None and received is None:
        return None
    read = count(first(attributes, *_CACHE_READ))
    written = count(first(attributes, *_CACHE_WRITE))
    return Usage(input_tokens=sent, output_tokens=received, cache_read_tokens=read, cache_write_tokens=written)


def batches(document: Json) -> list[Json]:
    export = as_object(document, "trace") or as_object(document, "result") or document
    return as_objects(export.get("resourceSpans") or export.get("batches"))


def read_spans(path: Path, skipped: Counter[str]) -> list[Span]:
    """Returns each span once, with its parent if the file has it."""
    spans: dict[tuple[str, str], Span] = {}
    for document in documents(path, skipped):
        if not (found := batches(document)):
            unknown(skipped, document.get("type") or next(iter(document), ""))
        for batch in found:
            resource = _attributes(as_object(batch, "resource").get("attributes"))
            for scope in as_objects(batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans")):
                for record in as_objects(scope, "spans"):
                    span = _span(record, resource)
                    spans[span.trace, span.id or str(len(spans))] = span
    for span in spans.values():
        span.parent = spans.get((span.trace, span.parent_id))
    return list(spans.values())


def _span(record: Json, resource: Json) -> Span:
    attributes, name = _attributes(record.get("attributes")), as_text(record, "name")
    events = [(as_text(event, "name"), _attributes(event.get("attributes"))) for event in as_objects(record, "events")]
    operation = as_text(first(attributes, "gen_ai.operation.name", "openinference.span.kind"))
    has_usage = as_count(first(attributes, *_OUTPUT_TOKENS)) is not None
    role = _ROLES.get(operation or as_text(attributes, "llm.request.type"), "")
    if not role and name.startswith("execute_tool "):
        role = "tool"
    elif not role and has_usage:
        role = "model"
    return Span(
        trace=as_text(record, "traceId"),
        id=as_text(record, "spanId"),
        parent_id=as_text(record, "parentSpanId"),
        name=name,
        start=count(record.get("startTimeUnixNano")),
        end=count(record.get("endTimeUnixNano")),
        role=role,
        session=str(first(resource | attributes, "gen_ai.conversation.id", "session.id") or ""),
        has_usage=has_usage,
        error=_error(as_object(record, "status"), attributes),
        packed=zlib.compress(dumps([attributes, events]), 1) if role else b"",
    )


def _error(status: Json, attributes: Json) -> str:
    kind = as_text(attributes, "error.type")
    return (as_text(status, "message") or kind or "failed") if kind or status.get("code") in _FAILED else ""


def _attributes(pairs: Any) -> Json:
    return {as_text(pair, "key"): _value(as_object(pair, "value")) for pair in as_objects(pairs)}


def _value(value: Json) -> Any:
    if "arrayValue" in value:
        return [_value(as_object(item)) for item in as_list(value, "arrayValue", "values")]
    if "kvlistValue" in value:
        return _attributes(as_object(value, "kvlistValue").get("values"))
    plain = next(iter(value.values()), None)
    return plain if "intValue" not in value or as_count(plain) is None else as_count(plain)


_DEPTH = 200


def ancestors(span: Span) -> Iterator[Span]:
    """Yields the nearest first. It ends even if the parents form a loop."""
    parent = span.parent
    for _ in range(_DEPTH):
        if parent is None or parent is span:
            return
        yield parent
        parent = parent.parent


def wrappers(span: Span) -> Iterator[Span]:
    """Yields the spans that other layers of instrumentation made for the same model call."""
    for parent in ancestors(span):
        if parent.role in ("tool", "agent"):
            return
        if parent.packed:
            yield parent


def by_session(spans: list[Span]) -> dict[str, list[Span]]:
    """Returns the model calls, tool calls and agents of each session, in order of beginning."""
    spans = sorted(spans, key=lambda span: (span.start, -span.end))
    named = {span.trace: span.session for span in reversed(spans) if span.session}
    _drop_repeats(spans)
    sessions: dict[str, list[Span]] = {}
    for span in (span for span in spans if span.role):
        inherited = span.session or next((parent.session for parent in ancestors(span) if parent.session), "")
        sessions.setdefault(inherited or named.get(span.trace) or span.trace or "trace", []).append(span)
    return {id: own for id, own in sessions.items() if any(x.role != "agent" or x.has_usage or x.error for x in own)}


def _drop_repeats(spans: list[Span]) -> None:
    """Nested spans repeat one call's usage, and an agent's span sums its calls. The innermost usage counts."""
    for parent in {parent for span in spans if span.has_usage for parent in ancestors(span)}:
        parent.has_usage = False
    calls = [span for span in spans if span.role == "model"]
    inner = {span for span in calls if not span.has_usage and any(parent.has_usage for parent in wrappers(span))}
    outer = {parent for span in calls if span not in inner for parent in wrappers(span) if not parent.has_usage}
    for span in inner | outer:
        span.role = ""
