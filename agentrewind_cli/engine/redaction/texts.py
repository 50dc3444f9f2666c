"""Gives access to the text inside events and responses, to redact it or to put values back."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec, text_frames
from agentrewind_cli.engine.redaction import locate
from agentrewind_cli.engine.redaction.spans import SpanFinder
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.events import Response

AnyStruct = TypeVar("AnyStruct", bound=Struct)

_STRETCH = 1 << 18
_NEVER_IN_TEXT = lazy_pattern(rb"[\x00\xff]")
_WIRE_FIELDS = {"request", "override", "variant", "response"}
_NOT_USER_TEXT = _WIRE_FIELDS | {"provenance", "end", "codec", "outcome", "category", "action", "role", "source"}


def as_text(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogateescape")


def as_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeError:
        return text.encode("utf-8", "backslashreplace")


def is_binary(data: bytes) -> bool:
    return len(data) > _STRETCH and _NEVER_IN_TEXT.search(data, 0, _STRETCH) is not None


def stretches(data: bytes) -> Iterator[memoryview]:
    """Cut binary data into parts that are cheap to decode. Each ends at a byte that no secret holds."""
    start = 0
    while start < len(data):
        end = found.start() if (found := _NEVER_IN_TEXT.search(data, start + _STRETCH)) else len(data)
        yield memoryview(data)[start:end]
        start = end


def map_values(record: AnyStruct, change: Callable[[Any], Any]) -> AnyStruct:
    """A copy with `change` applied to each value that may hold the user's text, except requests and responses."""
    changed: dict[str, Any] = {}
    for name in record.__struct_fields__:
        value = getattr(record, name)
        if not value or name in _NOT_USER_TEXT or isinstance(value, int | float):
            continue
        if isinstance(value, Struct):
            changed[name] = map_values(value, change)
        elif isinstance(value, list) and isinstance(value[0], Struct):
            changed[name] = [map_values(item, change) for item in value]
        else:
            changed[name] = change(value)
    return replace(record, **changed)


def is_stream(response: Response) -> bool:
    kind = response.headers.get("content-type", "")
    return "stream" in kind.replace("octet-stream", "") or "ndjson" in kind or "jsonl" in kind


class Framed:
    """A response's body as one text, with its frames marked if it is a stream."""

    def __init__(self, response: Response, codec: Codec | None, *, cut: bool = False) -> None:
        self._original = response.body
        self._frames = _frames(response, codec, cut)
        if self._frames and any(locate.FRAME_BREAK in frame.text for frame in self._frames):
            self._frames = None
        texts = [frame.text for frame in self._frames] if self._frames else [as_text(response.body.data)]
        self.text = locate.FRAME_BREAK.join(texts)

    def hits(self, finder: SpanFinder, joined: Callable[[str], object] = len) -> list[locate.SecretHit]:
        if self._frames:
            return locate.in_stream([frame.text for frame in self._frames], finder, joined)
        return locate.in_document(self.text, finder)

    def body(self, text: str) -> Body:
        """The body with this changed text. Binary frames are not joined, so that their text is stored as text."""
        if self._frames and any(frame.head is not None for frame in self._frames):
            texts = text.split(locate.FRAME_BREAK)
            return Body(frames=[Frame(new, frame.head) for new, frame in zip(texts, self._frames, strict=True)])
        if text == self.text:
            return self._original
        return Body(as_bytes(text.replace(locate.FRAME_BREAK, "") if self._frames else text))


def _frames(response: Response, codec: Codec | None, cut: bool) -> list[Frame] | None:
    if response.body.frames is not None:
        return response.body.frames
    data = response.body.data
    is_list = codec is not None and data[:64].lstrip().startswith(b"[")
    if not (cut or is_list or is_stream(response) or data.startswith((b"data:", b"event:"))):
        return None
    if codec:
        try:
            frames = codec.split(data, response.headers)
            if codec.join(frames) == data:
                return frames
        except Exception:  # A stream that its codec cannot cut is still recorded.
            pass
    return text_frames(data)
