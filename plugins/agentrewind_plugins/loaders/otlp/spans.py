"""Reads the spans of an OTLP JSON file, keeps those that stand for a real call, and groups them into sessions."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentrewind.plugin import as_object, as_objects, as_text, as_time, dumps, loads
from agentrewind_plugins.loaders.otlp import log_records
from agentrewind_plugins.loaders.otlp.attributes import attributes_of
from agentrewind_plugins.loaders.otlp.dialects import PRODUCERS, VERDICT, in_conventions
from agentrewind_plugins.loaders.otlp.usage import first, usage_of
from agentrewind_plugins.loaders.records import documents, unknown
from agentrewind_plugins.values import Json, count

Role = Literal["model", "tool", "agent", ""]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "LLM"), "model"),
    **dict.fromkeys(("execute_tool", "TOOL"), "tool"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "AGENT"), "agent"),
}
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
    verdict: str
    answer: str
    """The provider's id for a model's answer."""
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


def batches(document: Json) -> list[Json]:
    export = as_object(document, "trace") or as_object(document, "result") or document
    return as_objects(export.get("resourceSpans") or export.get("batches"))


def read_spans(path: Path, skipped: Counter[str]) -> list[Span]:
    """Returns each span once, with its parent if the file has it."""
    spans: dict[tuple[str, str], Span] = {}
    logged: list[tuple[Json, Json]] = []
    for document in documents(path, skipped):
        if not (found := batches(document)) and not document.keys() & {"resourceLogs", "resourceMetrics"}:
            unknown(skipped, document.get("type") or next(iter(document), ""))
        logged += log_records.as_spans(document)
        for batch in found:
            resource = attributes_of(as_object(batch, "resource").get("attributes"))
            for scope in as_objects(batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans")):
                for record in as_objects(scope, "spans"):
                    span = _span(record, attributes_of(record.get("attributes")), resource)
                    spans[span.trace, span.id or str(len(spans))] = span
    _add_logged(spans, logged)
    for span in spans.values():
        span.parent = spans.get((span.trace, span.parent_id))
        if span.verdict and not span.role and span.parent:
            span.parent.verdict = span.parent.verdict or span.verdict
    return list(spans.values())


def _add_logged(spans: dict[tuple[str, str], Span], logged: list[tuple[Json, Json]]) -> None:
    """A log record adds to its span. It stands for a call only in a session without spans, which it would repeat."""
    traced = {span.session for span in spans.values() if span.role}
    records = [(_span(record, fields, {}), fields) for record, fields in logged]
    # Gemini CLI writes each call under a name of its own, and twice more under the conventions' name.
    repeating = {own.session for own, _ in records if own.role == "model" and own.name.startswith(PRODUCERS)}
    for own, fields in records:
        is_repeat = own.session in traced or (own.session in repeating and not own.name.startswith(PRODUCERS))
        if (span := spans.get((own.trace, own.parent_id))) and span.packed:
            attributes, events = span.details()
            span.packed = _packed(attributes, [*events, (own.name, fields)])
        elif own.role and not is_repeat:
            own.id = f"{own.start}:{zlib.crc32(own.packed):08x}"
            spans[own.trace, own.id] = own


def _packed(attributes: Json, events: list[tuple[str, Json]]) -> bytes:
    return zlib.compress(dumps([attributes, events]), 1)


def _span(record: Json, attributes: Json, resource: Json) -> Span:
    name = as_text(record, "name")
    attributes = in_conventions(name, attributes)
    events = [
        (as_text(event, "name"), attributes_of(event.get("attributes"))) for event in as_objects(record, "events")
    ]
    operation = as_text(first(attributes, "gen_ai.operation.name", "openinference.span.kind"))
    usage = usage_of(attributes)
    has_usage = usage is not None and usage.output_tokens is not None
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
        verdict=as_text(attributes, VERDICT),
        answer=as_text(attributes, "gen_ai.response.id"),
        packed=_packed(attributes, events) if role else b"",
    )


def _error(status: Json, attributes: Json) -> str:
    kind = as_text(attributes, "error.type")
    return (as_text(status, "message") or kind or "failed") if kind or status.get("code") in _FAILED else ""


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
        line = [span, *ancestors(span)]
        # A sub-agent may have a conversation id of its own, but it belongs to the session that called it.
        outermost = max((position for position, each in enumerate(line) if each.role == "tool"), default=0)
        inherited = next((each.session for each in line[outermost:] if each.session), "")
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
    # Two instrumentations of one client may each write a span for a call, with neither inside the other.
    answers: dict[str, Span] = {}
    for span in (span for span in calls if span.role and span.has_usage and span.answer):
        if (twin := answers.get(span.answer)) and span.start < twin.end:
            span.role = ""
        else:
            answers[span.answer] = span
