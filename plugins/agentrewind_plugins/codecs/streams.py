"""Server-sent events and JSON-array streams: reading them, finding their end, and writing them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from agentrewind.plugin import Body, Response, dumps, try_loads
from agentrewind_plugins.codecs.values import Json, as_objects

DONE = "[DONE]"
DONE_FRAME = b"data: [DONE]\n\n"

_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r")
_BOM = b"\xef\xbb\xbf"
_STREAM_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":", b"[")


class ServerEvent(NamedTuple):
    name: str
    data: str


def parse_events(stream: bytes) -> Iterator[ServerEvent]:
    """Follows the HTML standard, except that a last event that lacks its blank line is kept."""
    name = b""
    data: list[bytes] = []
    # Bytes split at CR, LF and CRLF only; a string would also split at U+2028 inside the JSON.
    for line in (*stream.removeprefix(_BOM).splitlines(), b""):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif not line:
            if data:
                yield ServerEvent(name.decode("utf-8", "replace"), b"\n".join(data).decode("utf-8", "replace"))
            name, data = b"", []


def is_stream(body: bytes) -> bool:
    """Judged by the content, because providers mislabel both streams and errors."""
    return body.removeprefix(_BOM).lstrip().startswith(_STREAM_OPENINGS)


def read_documents(body: bytes) -> list[Json]:
    """Every whole JSON object in a body, be that one object, an array or server-sent events."""
    body = body.removeprefix(_BOM).lstrip()
    if body.startswith((b"{", b"[")):
        return _bare_documents(body)
    documents = [document for event in parse_events(body) for document in _event_documents(event)]
    # Gemini breaks off a stream with an error that is plain JSON, not an event.
    bare = body.find(b"\n{")
    return documents if bare < 0 else documents + _bare_documents(body[bare:])


def last_frame(tail: bytes) -> bytes:
    """The frame that `tail` ends with, as much of it as `tail` holds. Empty until that frame is complete."""
    for blank_line in _BLANK_LINES:
        if tail.endswith(blank_line):
            end = len(tail) - len(blank_line)
            while end and tail[end - 1] in b"\r\n":
                end -= 1
            start = tail.rfind(blank_line, 0, end)
            return tail[start + len(blank_line) if start >= 0 else 0 : end]
    return b""


def last_event(frame: bytes) -> ServerEvent:
    return [ServerEvent("", ""), *parse_events(frame)][-1]


def data_frame(document: Json, blank_line: bytes = b"\n\n") -> bytes:
    return b"data: " + dumps(document) + blank_line


def named_frame(document: Json) -> bytes:
    """An event that is named after its `type`."""
    return f"event: {document['type']}\n".encode() + data_frame(document)


def stream_response(frames: Iterable[bytes], content_type: str = "text/event-stream") -> Response:
    chunks = list(frames)
    return Response(
        status=200,
        headers={"content-type": content_type},
        body=Body(b"".join(chunks)),
        chunks=[(len(chunk), 0) for chunk in chunks],
    )


def json_response(document: Json, status: int = 200) -> Response:
    return Response(status=status, headers={"content-type": "application/json"}, body=Body.of_json(document))


def _event_documents(event: ServerEvent) -> list[Json]:
    value = try_loads(event.data)
    if not event.name:
        return as_objects(value)
    if event.name == "error" and not (isinstance(value, dict) and value.get("error")):
        return [{"error": value or event.data or "error"}]
    return [{"type": event.name, **document} for document in as_objects(value)]


def _bare_documents(body: bytes) -> list[Json]:
    text = body.decode("utf-8", "replace")
    whole = try_loads(text)
    return as_objects(list(_leading_values(text)) if whole is None else whole)


def _leading_values(text: str) -> Iterator[Any]:
    """The values of an array that was cut short, or of JSON lines."""
    decode, opening = json.JSONDecoder().raw_decode, re.compile(r"[\s,\[]*(?=\{)")
    position = 0
    while gap := opening.match(text, position):
        try:
            value, position = decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield value
