"""agent-replay's `.artrace.json`, as the one document that its command line reads."""

import tempfile
from collections.abc import Iterator
from typing import Any

import msgspec

from agentrewind_cli.analysis.timeline import Row, folded
from agentrewind_cli.engine.reading import codec_of, sent_request, wire_bytes
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import (
    Checkpoint,
    Entropy,
    HttpCall,
    Message,
    ModelCall,
    Note,
    Prompt,
    Reply,
    ToolCall,
    ToolRequest,
)
from agentrewind_cli.session.meta import unix_ms
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.annotations import Annotation
from agentrewind_cli.views.export import Export
from agentrewind_cli.views.export.values import Json, arguments_object, beyond_arguments, body_of, by_endpoint, present

_KINDS = ("llm_call", "tool_call", "agent_step", "routing_decision", "state_change", "error")
_PROVIDERS = {
    "/chat/completions": "openai",
    **dict.fromkeys(("/messages", ":rawPredict", ":streamRawPredict"), "anthropic"),
}
"""Readers of the format understand the request bodies of these APIs. Other requests get a neutral form."""

_Payload = tuple[str, str, Json, Any]
"""An event's type, name, attributes and data."""


def render(export: Export) -> Iterator[bytes]:
    """The spans go to a temporary file first, because the metadata that sums them up must come before them."""
    trace, annotations = _Trace(export.session, export.registry), export.annotations()
    with tempfile.TemporaryFile() as spans:
        for row in folded(export.rows()):
            if span := trace.add(row, annotations.get(row.event.step, []) if row.event.numbered else []):
                spans.write(b",\n    " if spans.tell() else b"\n    ")
                spans.write(jsonio.pretty(span).rstrip().replace(b"\n", b"\n    "))
        before, opening, after = jsonio.pretty(trace.document()).partition(b'\n  "spans": [')
        yield before + opening
        spans.seek(0)
        yield from iter(lambda: spans.read(1 << 20), b"")
        yield b"\n  " + after


class _Trace:
    """Each span holds a whole request, so only its outline is kept once it is written."""

    def __init__(self, session: Session, registry: Registry) -> None:
        self._session, self._registry = session, registry
        self._spans: list[Json] = []
        self._checkpoints: list[Json] = []
        self._ids: dict[int | None, str] = {}
        self._created = self._now = unix_ms(session.meta.created_at) or 0

    def add(self, row: Row, annotations: list[Annotation]) -> Json | None:
        """Return the row's span. The format requires times, so an event without one gets the previous event's."""
        event = row.event
        start = self._now = round(event.time or self._now)
        if isinstance(event, Checkpoint):
            self._checkpoints.append(self._checkpoint(event))
            return None
        id, end = f"span-{len(self._spans)}", start + round(event.duration_ms or 0)
        kind, name, payloads = self._content(row)
        if row.error:
            payloads.append(("error", "execution_error", {}, {"message": row.error}))
        for each in annotations:
            about = {"author": each.author, "tags": each.tags} | present(severity=each.severity)
            payloads.append(("annotation", f"ann-{each.id}", about, {"spanId": id, "content": each.text}))
        events = [_event(start if payload[0] == "request" else end, *payload) for payload in payloads]
        is_open = isinstance(event, ToolCall) and event.outcome == "unknown" and not row.error
        status = "in_progress" if is_open else "ok"
        if row.error:
            status = "error"
        outline = {"id": id, **present(parentId=self._ids.get(event.parent)), "name": name, "kind": kind}
        outline |= {"startTime": start} | ({} if is_open else {"endTime": end})
        self._spans.append(outline)
        self._ids.setdefault(event.began, id)
        attributes = {"step": event.step, "lane": event.lane} | present(role=getattr(event, "role", ""))
        return outline | {"status": status, "events": events, "links": [], "attributes": attributes}

    def document(self) -> Json:
        """The whole document, but with an empty list in place of the spans."""
        session, spans = self._session, self._spans
        name = session.meta.title or session.id
        duration = spans[-1].get("endTime", spans[-1]["startTime"]) - spans[0]["startTime"] if spans else 0
        metadata = {
            "id": session.id,
            "name": name,
            "createdAt": self._created,
            "agentVersion": "unknown",
            "environment": {"node": "unknown", "platform": "unknown", "arch": "unknown"},
            "tags": session.meta.tags,
            "summary": {"id": session.id, "name": name, "spanCount": len(spans), "duration": max(0, duration)},
        }
        indexes = {
            "byId": {span["id"]: position for position, span in enumerate(spans)},
            "byKind": {kind: [n for n, span in enumerate(spans) if span["kind"] == kind] for kind in _KINDS},
        }
        body = {"spans": [], "checkpoints": self._checkpoints, "indexes": indexes}
        return {"version": "1.0.0", "metadata": metadata, **body}

    def _content(self, row: Row) -> tuple[str, str, list[_Payload]]:
        """The span's kind, its name and its events."""
        event = row.event
        if isinstance(event, ModelCall):
            return "llm_call", event.site or row.model or "model", list(self._model_payloads(event, row))
        if isinstance(event, ToolCall):
            asked = {"name": event.name, "arguments": event.args} | present(id=event.call_id)
            payloads: list[_Payload] = [("request", "tool-request", beyond_arguments(event), asked)]
            if event.result is not None:
                payloads.append(("response", "tool_response", {"toolName": event.name}, {"output": event.result}))
            return "tool_call", event.name, payloads
        if isinstance(event, Message):
            return "agent_step", event.role, [("request", "message", {}, {"content": event.text})]
        if isinstance(event, Entropy):
            value = present(key=event.key) | {"value": event.value}
            return "state_change", event.source, [("state_snapshot", "draw", {}, value)]
        if isinstance(event, Note):
            payloads = [] if event.data is None else [("response", "note", {}, event.data)]
            return "agent_step", event.text or "note", payloads
        assert isinstance(event, HttpCall)
        name = f"{event.request.method} {event.request.route}{event.request.endpoint}" if event.request else event.site
        payloads = [("response", "http", {}, {"status": event.response.status})] if event.response else []
        return "agent_step", name, payloads

    def _model_payloads(self, call: ModelCall, row: Row) -> Iterator[_Payload]:
        request, codec = sent_request(call), codec_of(call, self._registry)
        native = by_endpoint(request, _PROVIDERS) if request else None
        provider = native or (codec.name if codec else "unknown")
        about = {"provider": provider, "model": row.model}
        if request and native:
            yield "request", f"{provider}-request", about, body_of(request)
        elif row.prompt:
            yield "request", "llm_request", about, _neutral_request(row.prompt, provider)
        if row.reply and not (row.error and not row.reply.text):
            raw = jsonio.try_loads(wire_bytes(call.response, codec, {})) if call.response else None
            answer = _answer(row.reply, row.model) | present(raw=raw)
            yield "response", f"{provider}-response" if native else "llm_response", {}, answer

    def _checkpoint(self, checkpoint: Checkpoint) -> Json:
        empty: Json = {"memory": {"entries": []}, "conversation": {"messages": []}, "toolRegistry": {"tools": []}}
        variables = checkpoint.state if isinstance(checkpoint.state, dict) else {"value": checkpoint.state}
        return {
            "id": f"cp-{len(self._checkpoints)}",
            "spanId": self._spans[-1]["id"] if self._spans else "unknown",
            "timestamp": self._now,
            "state": {"variables": variables, **empty},
            "context": {"sessionId": self._session.id, "variables": {}},
            "metadata": {"name": checkpoint.name},
        }


def _event(timestamp: int, type: str, name: str, attributes: Json, data: Any) -> Json:
    return {"timestamp": timestamp, "type": type, "name": name, "attributes": attributes, "data": data}


def _neutral_request(prompt: Prompt, provider: str) -> Json:
    messages = [
        {"role": "system" if message.role == "developer" else message.role, "content": message.content}
        | present(toolCalls=list(map(_tool_request, message.tool_calls)), toolCallId=message.tool_call_id)
        for message in prompt.messages
    ]
    tools = present(tools=msgspec.to_builtins(prompt.tools))
    return {"provider": provider, "model": prompt.model, "messages": messages, **tools, "raw": prompt.params}


def _answer(reply: Reply, model: str) -> Json:
    usage = reply.usage and present(prompt=reply.usage.input_tokens, completion=reply.usage.output_tokens)
    return {"model": reply.model or model, "content": reply.text} | present(
        reasoning=reply.reasoning,
        toolCalls=list(map(_tool_request, reply.tool_calls)),
        usage=usage and usage | {"total": sum(usage.values())},
        finishReason=reply.stop_reason,
    )


def _tool_request(call: ToolRequest) -> Json:
    return {"id": call.id, "name": call.name, "arguments": arguments_object(call.args, "_raw_unparseable")}
