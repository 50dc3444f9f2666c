"""One interaction of a cassette as a call."""

import base64
import contextlib
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from agentrewind.plugin import (
    Body,
    HttpCall,
    ModelCall,
    Request,
    Response,
    as_list,
    as_number,
    as_object,
    as_text,
    as_time,
    dumps,
)
from agentrewind_plugins.loaders.recorders.wire import MAX_IN_MEMORY, codec_name
from agentrewind_plugins.providers import agentrewind_providers
from agentrewind_plugins.values import Json, count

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


_FRAMING = ("content-length", "transfer-encoding", "connection", "keep-alive", "host")
_MILLISECONDS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1, "us": 1e-3, "µs": 1e-3, "ns": 1e-6}
_ENDPOINT_BY_ANSWER = {
    rb'"object":\s*"chat\.completion': ("openai", "/chat/completions"),
    rb'"object":\s*"response"': ("openai", "/responses"),
    rb'"type":\s*"message"': ("anthropic", "/v1/messages"),
}


class Exchange(NamedTuple):
    call: HttpCall
    host: str
    """The host and any port other than 443. It is empty if the cassette hides the address."""


def exchange(interaction: Json, skipped: Counter[str]) -> Exchange | None:
    try:
        return _exchange(interaction)
    except ValueError as error:
        skipped[f"interaction that cannot be read ({error})"] += 1
        return None


def _exchange(interaction: Json) -> Exchange:
    sent, answered = as_object(interaction, "request"), as_object(interaction, "response")
    response = _response(answered)
    host, route, path = _address(as_text(sent.get("uri") or sent.get("url")), response.body.data)
    headers = _headers(sent)
    method = as_text(sent, "method").lstrip(":").upper() or "GET"
    request = Request(method=method, route=route, path=path, headers=headers, body=Body(body_of(sent, headers)))
    codec = codec_name(request)
    call = (ModelCall if codec else HttpCall)(request=request, response=response, codec=codec)
    call.time = _time(as_text(interaction, "recorded_at") or response.headers.get("date", ""))
    call.duration_ms = _duration(answered.get("duration"))
    return Exchange(call, host)


def _response(half: Json) -> Response:
    stated = half.get("status")
    status = count(as_object(stated).get("code") or half.get("code") or half.get("status_code") or stated)
    if not 100 <= status < 600:
        raise ValueError("no response status")
    headers = _headers(half)
    return Response(status=status, headers=headers, body=Body(body_of(half, headers)))


def _headers(half: Json) -> dict[str, str]:
    headers = {}
    for key, value in as_object(half, "headers").items():
        values = [_header_text(each) for each in (value if isinstance(value, list) else [value]) if each is not None]
        if (name := _header_text(key).lower()) not in _FRAMING:
            headers[name] = ("; " if name == "cookie" else ", ").join(values)
    return headers


def _header_text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _address(url: str, answer: bytes) -> tuple[str, str, str]:
    """Returns the host, and the route and path under which a recording would have the request."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        # Some projects scrub the whole address.
        for pattern, (route, path) in _ENDPOINT_BY_ANSWER.items():
            if re.search(pattern, answer):
                return "", route, path
        raise ValueError("no address")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    host += "" if port == 443 else f":{port}"
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    for provider in agentrewind_providers():
        if provider.default_upstream and f"https://{host}{path}".startswith(provider.default_upstream + "/"):
            return host, provider.name, f"https://{host}{path}".removeprefix(provider.default_upstream)
    return host, host, path


def _time(date: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    return as_time(mktime_tz(parsed) * 1000 if (parsed := parsedate_tz(date)) else date)


def _duration(stated: Any) -> float | None:
    """Go writes `1m2.5s`, or a count of nanoseconds."""
    if nanoseconds := as_number(stated):
        return nanoseconds / 1e6
    amounts = re.findall(r"(\d+(?:\.\d+)?)(h|ms|m|s|us|µs|ns)", as_text(stated))
    return round(sum(float(amount) * _MILLISECONDS[unit] for amount, unit in amounts), 3) or None
