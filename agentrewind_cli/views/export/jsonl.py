"""JSON Lines: the rows of `inspect --json`, each call with its whole request and response."""

import base64
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict

from agentrewind_cli.analysis.entries import TimelineEntry, entry_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.reading import codec_of, sent_request, wire_bytes
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import HttpCall, JsonStruct, ToolCall
from agentrewind_cli.session.placeholders import restore_bytes, restore_value
from agentrewind_cli.views.export import Export


class _Content(JsonStruct, kw_only=True):
    headers: dict[str, str]
    json: Any = None
    text: str = ""
    base64: str = ""


class SentRequest(_Content, kw_only=True):
    """Its body is under `json`, else `text`, else `base64`."""

    method: str
    route: str
    path: str


class ReceivedResponse(_Content, kw_only=True):
    """Its body is under `json`, else `text`, else `base64`."""

    status: int


class Line(TimelineEntry, kw_only=True):
    call_id: str = ""
    request: SentRequest | None = None
    response: ReceivedResponse | None = None


def render(export: Export) -> Iterator[bytes]:
    annotations = export.annotations()
    for row in export.rows():
        line = _line(row, export.registry)
        if row.event.numbered:
            line.annotations = annotations.get(line.step, [])
        yield jsonio.dumps(msgspec.to_builtins(line)) + b"\n"


def _line(row: Row, registry: Registry) -> Line:
    event, line = row.event, Line(**asdict(entry_of(row, thinking=True)))
    if isinstance(event, ToolCall):
        line.call_id = event.call_id
    if isinstance(event, HttpCall) and (request := sent_request(event)):
        content = _content(request.headers, restore_bytes(request.body.data, {}))
        path = restore_value(request.path, {})
        line.request = SentRequest(method=request.method, route=request.route, path=path, **content)
    if isinstance(event, HttpCall) and (response := event.response):
        content = _content(response.headers, wire_bytes(response, codec_of(event, registry), {}))
        line.response = ReceivedResponse(status=response.status, **content)
    return line


def _content(headers: dict[str, str], data: bytes) -> dict[str, Any]:
    content = {"headers": restore_value(headers, {})}
    if (value := jsonio.try_loads(data)) is not None:
        return content | {"json": value}
    try:
        return content | {"text": data.decode()}
    except UnicodeError:
        return content | {"base64": base64.b64encode(data).decode()}
