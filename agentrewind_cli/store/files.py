"""Opening files as people keep them, and replacing ours safely."""

import io
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio, limits
from agentrewind_cli.store.decoding import BUFFER_SIZE, as_utf8, is_compressed, is_damage, unpacked_stream, utf8_stream

_LARGE_FILE, _LARGE_BUFFER = 16 << 20, 1 << 20
"""A large file gets a large buffer, because a line that crosses the buffer's end is read far more slowly."""


class LineTooLong(RewindError):
    def __init__(self, path: Path, number: int) -> None:
        self.number, self.problem = number, f"the line is {limits.over(limits.MAX_LINE_SIZE)}"
        super().__init__(f"{path}, line {number}: {self.problem}.", "Remove or split that line in a copy of the file.")


def open_log(path: Path) -> IO[bytes]:
    """Open for reading as UTF-8 without a BOM, through gzip or zstd if the content says so."""
    if not is_compressed(path):
        return open_text(path)
    try:
        return utf8_stream(unpacked_stream(path))
    except Exception as error:
        if not is_damage(error):
            raise
        raise RewindError(f"{path} is compressed and damaged, or cut short.", "Get another copy of it.") from None


def open_text(path: Path) -> IO[bytes]:
    buffer = _LARGE_BUFFER if path.stat().st_size > _LARGE_FILE else BUFFER_SIZE
    return utf8_stream(io.BufferedReader(io.FileIO(os.fspath(path)), buffer))


def lines_of(stream: IO[bytes], path: Path) -> Iterator[bytes]:
    """The stream's lines. Unlike plain iteration, it refuses a line that is over the limit before holding all of it."""
    for number, line in enumerate(iter(partial(stream.readline, BUFFER_SIZE), b""), 1):
        if len(line) == BUFFER_SIZE:
            parts = [line]
            while len(parts[-1]) == BUFFER_SIZE and not parts[-1].endswith(b"\n"):
                parts.append(stream.readline(BUFFER_SIZE))
                if (len(parts) - 1) * BUFFER_SIZE + len(parts[-1]) > limits.MAX_LINE_SIZE:
                    parts.clear()
                    raise LineTooLong(path, number)
            line = b"".join(parts)
            parts.clear()
        yield line


def read_lines(path: Path, skipped: Counter[str], *, blank: bool = False, start: int = 0) -> Iterator[bytes]:
    """The lines from byte `start` on, blank ones only if asked. A compressed file cut short gives what it has."""
    with open_log(path) as stream, _until_damage(skipped):
        _advance(stream, start)
        yield from lines_of(stream, path) if blank else filterfalse(bytes.isspace, lines_of(stream, path))


def read_head(path: Path, size: int) -> bytes:
    """The first bytes. If the file begins inside a line that would fill most of them, they begin after that line."""
    head = bytearray()
    with open_log(path) as stream, _until_damage(Counter()):
        while len(head) < size and (chunk := stream.read1(size - len(head))):  # type: ignore[attr-defined]
            head += chunk
        if len(head) == size and _begins_in_a_long_line(bytes(head)):
            rest = head.partition(b"\n")[2]
            if b"\n" not in head:
                _skip_line(stream)
            if (rest := rest + stream.read(size - len(rest))).startswith(b"{"):
                return bytes(rest)
    return bytes(head)


def _skip_line(stream: IO[bytes]) -> None:
    for _ in range(limits.MAX_LINE_SIZE // BUFFER_SIZE):
        if stream.readline(BUFFER_SIZE)[-1:] in (b"", b"\n"):
            return


def _begins_in_a_long_line(head: bytes) -> bool:
    return not head.lstrip().startswith((b"{", b"[")) and b"\0" not in head and b"\n" not in head[: len(head) // 2]


def read_whole(path: Path, skipped: Counter[str]) -> bytes:
    """All that `open_log` gives, for a file that is one document. A compressed file cut short gives what it has."""
    if path.stat().st_size > limits.MAX_DOCUMENT_SIZE:
        raise RewindError(f"{path} is one document, {limits.over(limits.MAX_DOCUMENT_SIZE)}.", "Split it.")
    limit = limits.MAX_UNPACKED_DOCUMENT_SIZE if is_compressed(path) else limits.MAX_DOCUMENT_SIZE
    content = io.BytesIO()
    with open_log(path) as stream, _until_damage(skipped):
        while chunk := stream.read1(BUFFER_SIZE):  # type: ignore[attr-defined]
            if content.write(chunk) and content.tell() > limit:
                problem = f"{path} unpacks to one document {limits.over(limit)}."
                raise RewindError(problem, "If you trust it, decompress it.")
    return content.getvalue()


def read_small(path: Path | str) -> bytes:
    """A file of settings, a prompt or a manifest, as UTF-8 without a BOM. It may be a pipe."""
    content = bytearray()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(BUFFER_SIZE // 2):
            content += chunk
            if len(content) > limits.MAX_SMALL_FILE_SIZE:
                problem = f"{path} is {limits.over(limits.MAX_SMALL_FILE_SIZE)}."
                raise RewindError(problem, "Check that it is the right file.")
    return as_utf8(bytes(content))


def read_text(path: Path) -> str:
    """A file that a person wrote, with its line ends as LF."""
    try:
        data = read_small(path)
        return data.decode().replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise RewindError(f"Cannot read {path}: {error.strerror}.", "Check the file.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RewindError(f"{path} is not UTF-8, at line {line}.", "Save it as UTF-8.") from None


@contextmanager
def _until_damage(skipped: Counter[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_damage(error):
            raise
        skipped["damaged end of the compressed file"] += 1


def _advance(stream: IO[bytes], size: int) -> None:
    if size and stream.seekable():
        stream.seek(size, os.SEEK_CUR)
        return
    while size and (chunk := stream.read(min(size, BUFFER_SIZE))):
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
    """A temporary folder that lasts as long as this process."""
    import atexit
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="agentrewind-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def write_private(path: Path, content: bytes) -> None:
    """Writes a file that only its owner may read, even if it existed before."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if path.is_file():
            path.chmod(0o600)
        file.write(content)


@contextmanager
def replacing_file(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A new file beside `path`, which is renamed to it at the end. A reader or a crash never sees half of it."""
    aside = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(aside, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        aside.replace(path)
    except BaseException:
        aside.unlink(missing_ok=True)
        raise


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    with replacing_file(path, mode) as file:
        file.write(content)
