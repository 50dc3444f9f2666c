"""Undoes `content-encoding`, as the bytes arrive and within the limit on a body's size."""

import zlib
from typing import Any

from msgspec.structs import replace

from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Request
from agentrewind_cli.session.limits import MAX_BODY_SIZE, over

KNOWN = ("gzip", "x-gzip", "deflate", "zstd")
_COMPRESSION = "compression"
"""The name under which a replay counts a request that is compressed in another way."""
_SLICE = 1024
"""Compressed bytes decoded at a time; at zstd's best ratio, about 32 MiB."""


class BadBody(Exception):
    """The body cannot be decoded, or is too large."""


class BodyTooLarge(BadBody):
    def __init__(self) -> None:
        super().__init__(f"the body is {over(MAX_BODY_SIZE)}")


def only_known(accepted: str) -> str:
    """Removes from an `accept-encoding` the encodings that we cannot read, and so could not redact."""
    offers = [offer for offer in accepted.split(",") if offer.partition(";")[0].strip() in (*KNOWN, "identity")]
    return ",".join(offers).strip() or "identity"


def decompressed(request: Request) -> Request:
    """A body that cannot be decoded stays as it is, and the upstream may reject it."""
    if (stated := request.headers.get("content-encoding")) is None:
        return request
    encodings = [name for name in stated.lower().replace(",", " ").split() if name != "identity"]
    if not {*encodings} <= {*KNOWN, "br"}:
        return request
    data = request.body.data
    try:
        for name in reversed(encodings):
            data = _from_brotli(data) if name == "br" else ContentDecoder(name).feed(data)
    except BodyTooLarge:
        raise
    except BadBody:
        return request
    headers = {name: value for name, value in request.headers.items() if name != "content-encoding"}
    noise = (request.noise or {}) | {_COMPRESSION: " ".join(encodings)} if encodings else request.noise
    return replace(request, headers=headers, body=Body(data), noise=noise)


def _from_brotli(data: bytes) -> bytes:
    import brotli  # type: ignore[import-untyped]

    stream = brotli.Decompressor()
    try:
        decoded: bytes = stream.process(data, output_buffer_limit=MAX_BODY_SIZE + 1)
    except brotli.error as error:
        raise BadBody("the body is not valid br") from error
    if len(decoded) > MAX_BODY_SIZE:
        raise BodyTooLarge
    if not stream.is_finished():
        raise BadBody("the body is not valid br")
    return decoded


class ContentDecoder:
    """Passes an unknown encoding through."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.strip().lower()
        self.decodes = self._encoding in KNOWN
        self._stream: Any = None
        self._size = 0

    def feed(self, data: bytes) -> bytes:
        if not self.decodes:
            return self._counted(data)
        slices = (data[start : start + _SLICE] for start in range(0, len(data), _SLICE))
        return b"".join([self._counted(self._decode(each)) for each in slices])

    def _counted(self, data: bytes) -> bytes:
        self._size += len(data)
        if self._size > MAX_BODY_SIZE:
            raise BodyTooLarge
        return data

    def _decode(self, data: bytes) -> bytes:
        decoded = b""
        while data:
            if self._stream is None or self._stream.eof:
                self._stream = self._open(data)
            try:
                decoded += self._stream.decompress(data)
            except Exception as error:  # zlib.error and ZstdError share no other base.
                raise BadBody(f"the body is not valid {self._encoding}") from error
            data = self._stream.unused_data if self._stream.eof else b""
        return decoded

    def _open(self, first: bytes) -> Any:
        if self._encoding == "zstd":
            import zstandard

            return zstandard.ZstdDecompressor().decompressobj()
        is_bare_deflate = self._encoding == "deflate" and first[0] & 0x0F != zlib.DEFLATED
        return zlib.decompressobj(-zlib.MAX_WBITS if is_bare_deflate else zlib.MAX_WBITS | 32)
