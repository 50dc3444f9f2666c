"""Reads server-sent events, and the JSON objects in a response of any common framing."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentrewind_cli.session.json_values import as_objects
from agentrewind_cli.session.jsonio import try_loads

_BOM = b"\xef\xbb\xbf"
_STREAM_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":", b"[")


class ServerEvent(NamedTuple):
    name: str
    data: str


def parse_sse(stream: bytes) -> Iterator[ServerEvent]:
    """Follows the HTML standard, except that a last event that lacks its blank line is kept."""
    name = b""
    data: list[bytes] = []
    # The bytes are split before decoding, because a string would also split at U+2028 inside the JSON.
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
    """This looks at the content, because providers send wrong content types for both streams and errors."""
    return body.removeprefix(_BOM).lstrip().startswith(_STREAM_OPENINGS)


def read_documents(body: bytes) -> list[dict[str, Any]]:
    """Returns every complete JSON object in one object, an array, JSON lines or server-sent events."""
    body = body.removeprefix(_BOM).lstrip()
    if body.startswith((b"{", b"[")):
        return _bare_documents(body)
    documents = [document for event in parse_sse(body) for document in _event_documents(event)]
    # Some providers end a stream with an error that is plain JSON, and not an event.
    bare = body.find(b"\n{")
    return documents if bare < 0 else documents + _bare_documents(body[bare:])


def _event_documents(event: ServerEvent) -> list[dict[str, Any]]:
    value = try_loads(event.data)
    if not event.name:
        return as_objects(value)
    if event.name == "error" and not (isinstance(value, dict) and value.get("error")):
        return [{"error": value or event.data or "error"}]
    return [{"type": event.name, **document} for document in as_objects(value)]


def _bare_documents(body: bytes) -> list[dict[str, Any]]:
    text = body.decode("utf-8", "replace")
    whole = try_loads(text)
    return as_objects(list(_leading_values(text)) if whole is None else whole)


def _leading_values(text: str) -> Iterator[Any]:
    """Yields the values of an array that was cut short, or of JSON lines."""
    decode, opening = json.JSONDecoder().raw_decode, re.compile(r"[\s,\[]*(?=\{)")
    position = 0
    while gap := opening.match(text, position):
        try:
            value, position = decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield value
