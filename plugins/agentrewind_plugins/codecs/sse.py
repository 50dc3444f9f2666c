"""Writes server-sent events, and finds the last one of a stream."""

from agentrewind.plugin import ServerEvent, dumps, parse_sse
from agentrewind_plugins.values import Json

DONE = "[DONE]"
DONE_FRAME = b"data: [DONE]\n\n"

_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r")


def last_frame(tail: bytes) -> bytes:
    """Returns the part of the last frame that is in `tail`. It is empty until that frame is complete."""
    for blank_line in _BLANK_LINES:
        if tail.endswith(blank_line):
            end = len(tail) - len(blank_line)
            while end and tail[end - 1] in b"\r\n":
                end -= 1
            start = tail.rfind(blank_line, 0, end)
            return tail[start + len(blank_line) if start >= 0 else 0 : end]
    return b""


def last_event(frame: bytes) -> ServerEvent:
    return [ServerEvent("", ""), *parse_sse(frame)][-1]


def data_frame(document: Json, blank_line: bytes = b"\n\n") -> bytes:
    return b"data: " + dumps(document) + blank_line


def named_frame(document: Json) -> bytes:
    """Returns an event whose name is the document's `type`."""
    return f"event: {document['type']}\n".encode() + data_frame(document)
