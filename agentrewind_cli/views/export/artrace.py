"""agent-replay's `.artrace.json`, as the one document that its command line reads."""

import tempfile
from collections.abc import Iterator
from datetime import datetime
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
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.annotations import Annotation
from agentrewind_cli.views.export import Export
from agentrewind_cli.views.export.values import Json, beyond_arguments, body_of, by_endpoint, present

_KINDS = ("llm_call", "tool_call", "agent_step", "routing_decision", "state_change", "error")
_PROVIDERS = {
    "/chat/completions": "openai",
    **dict.fromkeys(("/messages", ":rawPredict", ":streamRawPredict"), "anthropic"),
}
"""The APIs whose own bodies the format's readers know."""

_Payload = tuple[str, str, Json, Any]
"""An event's type, name, attributes and data."""


def render(export: Export) -> Iterator[bytes]:
    """The spans wait in a file, since the metadata that sums them up comes before them."""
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
        self._created = self._now = _unix_ms(session.meta.created_at)

    def add(self, row: Row, annotations: list[Annotation]) -> Json | None:
        """The row's span. The format needs a time for everything, so an event without one has that of the last."""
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
        events = [
            {
                "timestamp": start if type == "request" else end,
                "type": type,
                "name": name,
                "attributes": x,
                "data": data,
            }
            for type, name, x, data in payloads
        ]
        is_open = isinstance(event, ToolCall) and event.outcome == "unknown" and not row.error
        status = "error" if row.error else "in_progress" if is_open else "ok"
        outline = {"id": id, **present(parentId=self._ids.get(event.parent)), "name": name, "kind": kind}
        outline |= {"startTime": start} | ({} if is_open else {"endTime": end})
        self._spans.append(outline)
        self._ids.setdefault(event.began, id)
        attributes = {"step": event.step, "lane": event.lane} | present(role=getattr(event, "role", ""))
        return outline | {"status": status, "events": events, "links": [], "attributes": attributes}

    def document(self) -> Json:
        """With an empty list in place of the spans."""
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
            return "llm_call", event.site or row.model or "model", list(self._exchange(event, row))
        if isinstance(event, ToolCall):
            asked = {"name": event.name, "arguments": event.args} | present(id=event.call_id)
            answer: _Payload = ("response", "tool_response", {"toolName": event.name}, {"output": event.result})
            return (
                "tool_call",
                event.name,
                [("request", "tool-request", beyond_arguments(event), asked), *[answer] * (event.result is not None)],
            )
        if isinstance(event, Message):
            return "agent_step", event.role, [("request", "message", {}, {"content": event.text})]
        if isinstance(event, Entropy):
            value = present(key=event.key) | {"value": event.value}
            return "state_change", event.source, [("state_snapshot", "draw", {}, value)]
        if isinstance(event, Note):
            return "agent_step", event.text or "note", [("response", "note", {}, event.data)] * (event.data is not None)
        assert isinstance(event, HttpCall)
        name = f"{event.request.method} {event.request.route}{event.request.endpoint}" if event.request else event.site
        return (
            "agent_step",
            name,
            [("response", "http", {}, {"status": event.response.status})] if event.response else [],
        )

    def _exchange(self, call: ModelCall, row: Row) -> Iterator[_Payload]:
        request, codec = sent_request(call), codec_of(call, self._registry)
        own = by_endpoint(request, _PROVIDERS) if request else None
        provider = own or (codec.name if codec else "unknown")
        about = {"provider": provider, "model": row.model}
        if request and own:
            yield "request", f"{provider}-request", about, body_of(request)
        elif row.prompt:
            yield "request", "llm_request", about, _neutral_request(row.prompt, provider)
        if row.reply and not (row.error and not row.reply.text):
            raw = jsonio.try_loads(wire_bytes(call.response, codec, {})) if call.response else None
            answer = _answer(row.reply, row.model) | present(raw=raw)
            yield "response", f"{provider}-response" if own else "llm_response", {}, answer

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
    arguments = (
        {} if call.args is None else call.args if isinstance(call.args, dict) else {"_raw_unparseable": call.args}
    )
    return {"id": call.id, "name": call.name, "arguments": arguments}


def _unix_ms(iso: str) -> int:
    try:
        return round(datetime.fromisoformat(iso).timestamp() * 1000)
    except ValueError:
        return 0
