"""Reads the JSON files of agents. They have one record a line or one document, and may be cut short."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from agentrewind.plugin import (
    RewindError,
    as_object,
    as_objects,
    open_log,
    read_json_lines,
    read_lines,
    read_whole,
    try_loads,
)
from agentrewind_plugins.values import Json

HEAD_SIZE = 1 << 18
_OPENING_LINES = 200
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def parse(data: bytes) -> Any:
    """Returns None unless the data is JSON. Bytes that are not UTF-8 are replaced."""
    value = try_loads(data)
    return try_loads(data.decode("utf-8", "replace")) if value is None else value


def picker(*keys: str) -> Callable[[bytes | None], Json | None]:
    """Returns a fast parser that keeps only these keys of an object. It gives None for any other data."""
    shape = TypedDict("shape", dict.fromkeys(keys, Any), total=False)  # type: ignore[misc]
    decode = msgspec.json.Decoder(shape).decode

    def pick(data: bytes | None) -> Json | None:
        try:
            return dict(decode(data or b""))
        except (ValueError, msgspec.DecodeError, RecursionError):
            whole = parse(data or b"")
            return {key: whole[key] for key in keys if key in whole} if isinstance(whole, dict) else None

    return pick


def head_of(path: Path) -> bytes:
    """Returns enough of a file to describe it. If the file begins inside a long line, that line is left out."""
    head = bytearray()
    lines = read_lines(path, Counter())
    first = next(lines, b"")
    if len(first) >= HEAD_SIZE // 2 and not first.lstrip().startswith((b"{", b"[")):
        first = second if (second := next(lines, b"")).startswith(b"{") else first + second
    for line in chain([first], lines):
        head += line[:HEAD_SIZE]
        if len(head) >= HEAD_SIZE:
            break
    return bytes(head)


def tail_of(path: Path) -> list[bytes]:
    """Returns the last lines of a file. The first of them may be cut."""
    with open_log(path) as stream:
        if stream.seekable():
            stream.seek(max(stream.tell(), path.stat().st_size - HEAD_SIZE))
            return stream.read().split(b"\n")
    tail = bytearray()
    for line in read_lines(path, Counter()):
        tail += line
        del tail[:-HEAD_SIZE]
    return bytes(tail).split(b"\n")


def parse_start(data: bytes) -> Any:
    """Returns the complete part of a JSON value that was cut short."""
    from pydantic_core import from_json

    source = _LONE_SURROGATE.sub(lambda found: found[1] or "\ufffd", data.decode("utf-8", "replace"))
    try:
        return from_json(source.rstrip(), allow_partial=True)
    except ValueError:
        return None


@lru_cache(maxsize=1)
def opening(head: bytes) -> list[Json]:
    """Returns a file's first records, or the start of its one document. It is cached, because every loader asks."""
    head = head.lstrip()
    lines = [line for line in head.split(b"\n", _OPENING_LINES)[:_OPENING_LINES] if line.startswith(b"{")]
    found = as_objects([parse(line) for line in lines])
    if not found and head.startswith((b"{", b"[")):
        start = parse(head) or parse_start(head)
        return as_objects(start)
    if len(found) == len(lines) - 1 < 10 and not head.endswith(b"\n"):
        found.append(as_object(parse_start(lines[-1])))
    return found


def read_document(path: Path, skipped: Counter[str]) -> Any:
    """Returns the file's one JSON value. If the file is still being written, it returns the part that is there."""
    data = read_whole(path, skipped)
    if (document := parse(data)) is not None:
        return document
    if not (document := parse_start(data)):
        raise RewindError(f"{path} is not valid JSON.", "Get another copy of it.")
    skipped["cut end of the document"] += 1
    return document


def documents(path: Path, skipped: Counter[str]) -> Iterator[Json]:
    """Yields the objects of a file that has one on each line, or that is one object or one list of them."""
    first = next(read_lines(path, Counter()), b"").strip()
    may_be_document = first.startswith(b"[") or (first.startswith(b"{") and parse(first) is None)
    if first == b"[" or (may_be_document and not _has_lines(path)):
        yield from as_objects(read_document(path, skipped))
    else:
        yield from read_json_lines(path, skipped)


def _has_lines(path: Path) -> bool:
    """Returns whether the second line is a record too. Then an invalid first line is just a damaged record."""
    lines = read_lines(path, Counter())
    next(lines, None)
    second = next(lines, b"")
    return second.startswith(b"{") and parse(second) is not None


def side_file(path: Path) -> Any:
    """Returns the JSON of an optional file beside a log, or None if that file is missing or broken."""
    try:
        return parse(read_whole(path, Counter()))
    except (OSError, RewindError):
        return None


def unknown(skipped: Counter[str], kind: Any, what: str = "record") -> None:
    skipped[f"{what} of unknown type {str(kind)[:40]!r}" if kind else f"{what} without a type"] += 1
