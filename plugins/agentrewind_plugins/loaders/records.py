"""JSON files as agents leave them: one record a line or one document, perhaps cut short."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from agentrewind.plugin import RewindError, as_object, as_objects, read_json_lines, read_lines, read_whole, try_loads
from agentrewind_plugins.values import Json

HEAD_SIZE = 1 << 18
_OPENING_LINES = 200
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def parse(data: bytes) -> Any:
    """None unless it is JSON. Bytes that are not UTF-8 cost only themselves."""
    value = try_loads(data)
    return try_loads(data.decode("utf-8", "replace")) if value is None else value


def picker(*keys: str) -> Callable[[bytes | None], Json | None]:
    """A parser that gives only these keys of an object, and spends little on the others. None unless it is one."""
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
    """Enough of a file to describe it."""
    head = bytearray()
    for line in read_lines(path, Counter()):
        head += line[:HEAD_SIZE]
        if len(head) >= HEAD_SIZE:
            break
    return bytes(head)


def tail_of(path: Path) -> list[bytes]:
    """The last lines of a file, the first of them cut. Nothing of use if it is compressed."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - HEAD_SIZE))
        return file.read().split(b"\n")


def parse_start(data: bytes) -> Any:
    """As much of a cut JSON value as is whole."""
    from pydantic_core import from_json

    source = _LONE_SURROGATE.sub(lambda found: found[1] or "\ufffd", data.decode("utf-8", "replace"))
    try:
        return from_json(source.rstrip(), allow_partial=True)
    except ValueError:
        return None


@lru_cache(maxsize=1)
def opening(head: bytes) -> list[Json]:
    """The first records of a file, or the start of its one document. Every loader asks about the same head."""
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
    """The file's one JSON value. A file met in the middle of a save gives what it has."""
    data = read_whole(path, skipped)
    if (document := parse(data)) is not None:
        return document
    if not (document := parse_start(data)):
        raise RewindError(f"{path} is not valid JSON.", "Get another copy of it.")
    skipped["cut end of the document"] += 1
    return document


def documents(path: Path, skipped: Counter[str]) -> Iterator[Json]:
    """The objects of a file in either form: one a line, or one document (which may be a list of them)."""
    first = next(read_lines(path, Counter()), b"").strip()
    if first.startswith(b"[") or (first.startswith(b"{") and parse(first) is None and not _has_lines(path)):
        yield from as_objects(read_document(path, skipped))
    else:
        yield from read_json_lines(path, skipped)


def _has_lines(path: Path) -> bool:
    """Whether the second line is a record of its own, which makes the first one a damaged record."""
    lines = read_lines(path, Counter())
    next(lines, None)
    second = next(lines, b"")
    return second.startswith(b"{") and parse(second) is not None


def side_file(path: Path) -> Any:
    """The JSON of a file that only adds to a log, so that it may be missing or broken."""
    try:
        return parse(read_whole(path, Counter()))
    except (OSError, RewindError):
        return None


def unknown(skipped: Counter[str], kind: Any, what: str = "record") -> None:
    skipped[f"{what} of unknown type {str(kind)[:40]!r}" if kind else f"{what} without a type"] += 1
