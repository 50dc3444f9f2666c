"""The body of a request or a response, in each of the ways that cassettes store and compress it."""

import base64
import contextlib
import gzip
import io
import zlib
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from agentrewind.plugin import as_list, dumps
from agentrewind_plugins.loaders.recorders.wire import MAX_IN_MEMORY
from agentrewind_plugins.values import Json

_WRAPPER_KEYS = {"string", "encoding", "base64_string"}
_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


def body_of(half: Json, headers: dict[str, str]) -> bytes:
    """Returns the decompressed body, or raises ValueError. It removes `content-encoding` from `headers`."""
    data = _stored(half, headers.get("content-type", ""))
    stated = headers.get("content-encoding", "").strip().lower()
    # Some recorders decompress a body and keep its header, and some do the reverse.
    is_text = any(word in headers.get("content-type", "") for word in ("json", "text/"))
    found = next((name for magic, name in _MAGIC.items() if data.startswith(magic) and (stated or is_text)), stated)
    if stated in (*_DECODERS, "identity"):
        del headers["content-encoding"]
    if found not in _DECODERS or not data:
        return data
    try:
        plain = _DECODERS[found](data)
    except Exception:  # The four libraries' errors share no other base.
        with contextlib.suppress(UnicodeError):
            return data.decode().encode()
        raise ValueError(f"body that is not valid {found}") from None
    if len(plain) > MAX_IN_MEMORY:
        raise ValueError(f"body of over {MAX_IN_MEMORY >> 20} MiB")
    return plain


def _stored(half: Json, content_type: str) -> bytes:
    if half.get("parsed_body") is not None:
        return dumps(half["parsed_body"])
    body = half.get("body", half.get("content"))
    if not isinstance(body, dict):
        return _joined(body)
    if body.keys() <= _WRAPPER_KEYS and body:
        return base64.b64decode(_joined(body.get("base64_string"))) or _joined(body.get("string"))
    if "state" in body and body.keys() <= {"state", "args"}:  # A pickled BytesIO.
        return _joined(as_list(body["state"])[:1])
    # vcrpy keeps what a program gave to aiohttp, before that encoded it.
    return urlencode(body, doseq=True).encode() if "urlencoded" in content_type else dumps(body)


def _joined(body: Any) -> bytes:
    if isinstance(body, list) and all(isinstance(chunk, str | bytes) for chunk in body):
        return b"".join(map(_joined, body))
    if isinstance(body, str):
        return body.encode("utf-8", "backslashreplace")
    if isinstance(body, bytes):
        return body
    return b"" if body is None else dumps(body)


def _gzip(data: bytes) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_IN_MEMORY + 1)


def _deflate(data: bytes) -> bytes:
    has_header = data[0] & 0x0F == zlib.DEFLATED
    stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    plain = stream.decompress(data, MAX_IN_MEMORY + 1)
    return _whole(plain, stream.eof)


def _brotli(data: bytes) -> bytes:
    import brotli  # type: ignore[import-untyped]

    stream = brotli.Decompressor()
    plain = stream.process(data, output_buffer_limit=MAX_IN_MEMORY + 1)
    return _whole(plain, stream.is_finished())


def _zstd(data: bytes) -> bytes:
    import zstandard

    return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(MAX_IN_MEMORY + 1)


def _whole(plain: bytes, has_ended: bool) -> bytes:
    """Raises an error if the stream did not end. Plain text can look like the start of these formats."""
    if not has_ended and len(plain) <= MAX_IN_MEMORY:
        raise EOFError
    return plain


_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
