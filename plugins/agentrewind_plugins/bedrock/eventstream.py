"""AWS's binary event stream. A message is two lengths and their checksum, headers, a payload and another checksum."""

import struct
from collections.abc import Iterable, Iterator
from zlib import crc32

from agentrewind.plugin import Frame, Response, dumps, stream_response
from agentrewind_plugins.values import Json

CONTENT_TYPE = "application/vnd.amazon.eventstream"
EVENT_TYPE = ":event-type"

_PRELUDE = struct.Struct(">III")
_CHECKSUM_SIZE = 4
_STRING = 7
_ERROR_MESSAGE = ":error-message"


def is_event_stream(data: bytes) -> bool:
    return _lengths(data, 0) is not None


def split(data: bytes) -> Iterator[Frame]:
    """A frame's head has its headers, in hex if one is not text. Bytes after the last whole message get no head."""
    start = 0
    while message := _message_at(data, start):
        block, payload = message
        start += _PRELUDE.size + len(block) + len(payload) + _CHECKSUM_SIZE
        headers = _read_headers(block)
        if headers and _ERROR_MESSAGE in headers and not payload:
            # The error message becomes the frame's text, because only the text is redacted.
            yield Frame(headers[_ERROR_MESSAGE], headers | {_ERROR_MESSAGE: None})
        else:
            yield Frame(_text(payload), block.hex() if headers is None else headers)
    if start < len(data):
        yield Frame(_text(data[start:]))


def join(frames: Iterable[Frame]) -> bytes:
    return b"".join(map(_write, frames))


def event(name: str, document: Json) -> Frame:
    headers = {EVENT_TYPE: name, ":content-type": "application/json", ":message-type": "event"}
    return Frame(dumps(document).decode(), headers)


def response(frames: Iterable[Frame]) -> Response:
    return stream_response(map(_write, frames), CONTENT_TYPE)


def header(frame: Frame, name: str) -> str:
    return (frame.head.get(name) if isinstance(frame.head, dict) else None) or ""


def failure(frame: Frame) -> str:
    """Returns the kind of error that this frame reports, or an empty string."""
    return header(frame, ":exception-type") or header(frame, ":error-code")


def last_frame(tail: bytes) -> Frame | None:
    """Returns the message at the end of `tail`, which may begin inside another one. Messages begin with a zero byte."""
    start = len(tail)
    while (start := tail.rfind(b"\0", 0, start)) >= 0:
        if (lengths := _lengths(tail, start)) is not None:
            return next(split(tail[start:])) if start + lengths[0] == len(tail) else None
    return None


def _lengths(data: bytes, start: int) -> tuple[int, int] | None:
    if len(data) - start < _PRELUDE.size:
        return None
    total, headers, checksum = _PRELUDE.unpack_from(data, start)
    is_sound = checksum == crc32(data[start : start + 8]) and total >= _PRELUDE.size + headers + _CHECKSUM_SIZE
    return (total, headers) if is_sound else None


def _message_at(data: bytes, start: int) -> tuple[bytes, bytes] | None:
    lengths = _lengths(data, start)
    if lengths is None or start + lengths[0] > len(data):
        return None
    middle, end = start + _PRELUDE.size + lengths[1], start + lengths[0] - _CHECKSUM_SIZE
    if crc32(data[start:end]) != int.from_bytes(data[end : end + _CHECKSUM_SIZE]):
        return None
    return data[start + _PRELUDE.size : middle], data[middle:end]


def _read_headers(block: bytes) -> dict[str, str] | None:
    headers, at = {}, 0
    while at < len(block):
        kind = at + 1 + block[at]
        end = kind + 3 + int.from_bytes(block[kind + 1 : kind + 3])
        if end > len(block) or block[kind] != _STRING:
            return None
        headers[_text(block[at + 1 : kind])], at = _text(block[kind + 3 : end]), end
    return headers if _write_headers(headers) == block else None


def _write_headers(headers: dict[str, str]) -> bytes:
    pairs = ((_bytes(name), _bytes(value)) for name, value in headers.items())
    return b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value for name, value in pairs
    )


def _write(frame: Frame) -> bytes:
    head, payload = frame.head, _bytes(frame.text)
    if head is None:
        return payload
    if isinstance(head, dict) and head.get(_ERROR_MESSAGE, "") is None:
        head, payload = head | {_ERROR_MESSAGE: frame.text}, b""
    block = bytes.fromhex(head) if isinstance(head, str) else _write_headers(head)
    lengths = struct.pack(">II", _PRELUDE.size + len(block) + len(payload) + _CHECKSUM_SIZE, len(block))
    message = lengths + crc32(lengths).to_bytes(_CHECKSUM_SIZE) + block + payload
    return message + crc32(message).to_bytes(_CHECKSUM_SIZE)


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
