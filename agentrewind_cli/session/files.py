"""Opening files as people keep them, and replacing ours safely."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from agentrewind_cli.session import jsonio

BOM = b"\xef\xbb\xbf"
_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
_BUFFER = 1 << 17
_LARGE_FILE, _LARGE_BUFFER = 16 << 20, 1 << 20
"""A line that crosses the end of the buffer is read far more slowly."""


def open_log(path: Path) -> IO[bytes]:
    """Open for reading, through gzip or zstd if the content says so, past a BOM."""
    import io

    with path.open("rb") as probe:
        magic = probe.read(4)
    stream: Any
    if magic.startswith(_GZIP):
        import gzip

        stream = gzip.open(path)  # noqa: SIM115
    elif magic == _ZSTD:
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=True)
        stream = io.BufferedReader(cast(Any, reader), _BUFFER)
    else:
        stream = path.open("rb", buffering=_LARGE_BUFFER if path.stat().st_size > _LARGE_FILE else _BUFFER)
    if stream.peek(3).startswith(BOM):
        stream.read(3)
    return cast(IO[bytes], stream)


def read_lines(path: Path, skipped: Counter[str], *, blank: bool = False, start: int = 0) -> Iterator[bytes]:
    """The lines from byte `start` on, blank ones only if asked. A compressed file cut short gives what it has."""
    with open_log(path) as stream:
        try:
            _advance(stream, start)
            for line in stream:
                if blank or not line.isspace():
                    yield line
        except Exception as error:  # EOFError, BadGzipFile, zlib.error and ZstdError share no other base.
            if isinstance(error, OSError) and error.errno:
                raise
            skipped["damaged end of the compressed file"] += 1


def _advance(stream: IO[bytes], size: int) -> None:
    if size and stream.seekable():
        stream.seek(size, os.SEEK_CUR)
        return
    while size and (chunk := stream.read(min(size, _BUFFER))):
        size -= len(chunk)


def read_json_lines(path: Path, skipped: Counter[str]) -> Iterator[dict[str, Any]]:
    """The JSON objects of a JSON Lines file, counting every other line in `skipped`."""
    for line in read_lines(path, skipped):
        record = jsonio.try_loads(line)
        if record is None:
            record = jsonio.try_loads(line.decode("utf-8", "replace"))
        if isinstance(record, dict):
            yield record
        else:
            skipped["line that is not a JSON object"] += 1


def scratch_folder() -> Path:
    """It lasts as long as this process."""
    import atexit
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="agentrewind-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write aside and rename, so that a reader or a crash sees the old file or the new one."""
    aside = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(aside, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
        aside.replace(path)
    except BaseException:
        aside.unlink(missing_ok=True)
        raise
