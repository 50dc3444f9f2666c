"""From a file's bytes to UTF-8: undoes compression and UTF-16."""

import codecs
import io
import json
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.limits import MAX_UNPACKED_SIZE, over

BUFFER_SIZE = 1 << 17
_READ_SIZE = 1 << 13
_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
_SKIPPABLE_FRAMES = tuple(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60))
"""A zstd file may begin with a frame that holds no content. Those of pzstd do."""
_ZSTD_STEP = 512
"""The compressed bytes that are decoded at a time. At zstd's best ratio, they give 16 MiB."""
_ZSTD_WINDOW = 1 << 31
"""The largest window that `zstd --long` asks for. Memory is used only as the content fills it."""
COMPRESSED_STARTS = (_GZIP, _ZSTD, *_SKIPPABLE_FRAMES)
_USUAL_RATIO = 200
"""Logs shrink by a factor of 5 to 50. A file that grows far more than that when unpacked is suspect."""


def as_utf8(data: bytes) -> bytes:
    """Text without a BOM. Bytes that are in no Unicode encoding stay as they are."""
    if (encoding := json.detect_encoding(data)).startswith("utf-8"):
        return data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode(encoding).encode()
    except UnicodeError:
        return data


def utf8_stream(stream: io.BufferedReader) -> io.BufferedReader:
    """The stream as UTF-8 without a BOM. Windows PowerShell writes UTF-16 with a BOM."""
    encoding = json.detect_encoding(stream.peek(4)[:4])
    if encoding == "utf-16":
        return io.BufferedReader(_Chunks(_from_utf16(stream)), BUFFER_SIZE)
    if encoding == "utf-8-sig":
        stream.read(len(codecs.BOM_UTF8))
    return stream


def is_compressed(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        return file.read(4).startswith(COMPRESSED_STARTS)


def unpacked_stream(path: Path) -> io.BufferedReader:
    return io.BufferedReader(_Chunks(_unpacked(path)), BUFFER_SIZE)


def is_damage(error: Exception) -> bool:
    """Whether the error means that a compressed file is damaged. The libraries' errors share no base class."""
    return not (isinstance(error, RewindError | MemoryError) or (isinstance(error, OSError) and error.errno))


def _from_utf16(stream: io.BufferedReader) -> Generator[bytes, None, None]:
    with stream:
        for text in codecs.iterdecode(iter(stream.read1, b""), "utf-16", "replace"):
            yield text.encode()


def _unpacked(path: Path) -> Generator[bytes, None, None]:
    """The unpacked chunks. A suspect file is measured first, as parsing gigabytes of lines would delay its refusal."""
    is_measured = False
    for chunk, ratio in _decompressed(path):
        if ratio > _USUAL_RATIO and not is_measured:
            is_measured = True
            try:
                deque(_decompressed(path), maxlen=0)
            except Exception as error:
                if not is_damage(error):
                    raise
        yield chunk


def _decompressed(path: Path) -> Iterator[tuple[bytes, int]]:
    """Each chunk, and how many times the file has grown so far."""
    with path.open("rb") as file:
        size = 0
        for chunk in _from_gzip(file) if file.peek(2).startswith(_GZIP) else _from_zstd(file):
            if (size := size + len(chunk)) > MAX_UNPACKED_SIZE:
                raise RewindError(f"{path} unpacks to {over(MAX_UNPACKED_SIZE)}.", "If you trust it, decompress it.")
            yield chunk, size // max(file.tell(), _READ_SIZE)


def _from_gzip(file: IO[bytes]) -> Iterator[bytes]:
    import gzip

    return iter(partial(gzip.GzipFile(fileobj=file).read1, BUFFER_SIZE), b"")


def _from_zstd(file: IO[bytes]) -> Iterator[bytes]:
    """Decodes frame by frame, because the library's stream reader takes a file that is cut short for a whole one."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW)
    data = b""
    while data := data or file.read(_ZSTD_STEP):
        frame = decompressor.decompressobj()
        while not frame.eof:
            if not (data := data or file.read(_ZSTD_STEP)):
                raise EOFError("The file ends inside a frame.")
            if chunk := frame.decompress(data):
                yield chunk
            data = frame.unused_data


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        self._chunks.close()
        super().close()
