"""Reads the records of a Codex rollout, in the old or the new layout."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from agentrewind.plugin import as_list, as_object, as_text, as_time, read_json_lines
from agentrewind_plugins.values import Json, content_text

_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_INJECTED = re.compile(r"\s*(?:# AGENTS\.md|<(\w+_\w+|skill|permissions)[ >]|</?image\b)")
_IDE_REQUEST = "## My request for Codex:"
_COPYING_MS = 1000


class Record(NamedTuple):
    type: str
    payload: Json
    time: float | None


def records(path: Path, skipped: Counter[str]) -> Iterator[Record]:
    for line in read_json_lines(path, skipped):
        time = as_time(line, "timestamp")
        if "payload" in line:
            yield Record(as_text(line, "type"), as_object(line, "payload"), time)
        elif "type" in line:
            yield Record("response_item", line, time)
        elif "record_type" not in line:
            yield Record("session_meta" if "id" in line else "", line, time)


def parent_of(meta: Json) -> str:
    return as_text(meta, "source", "subagent", "thread_spawn", "parent_thread_id")


def own_records(path: Path, skipped: Counter[str]) -> Iterator[tuple[Record, bool]]:
    """Yields each record, and whether it is this session's own. A fork begins with a copy of its parent's records."""
    stream = records(path, skipped)
    if (first := next(stream, None)) is None:
        return
    yield first, True
    id = as_text(first.payload, "id")
    is_own = not (first.payload.get("forked_from_id") or parent_of(first.payload))
    has_turn_ids = not is_own and _UUID7.match(id) and any(map(_turn_id, islice(records(path, Counter()), 100)))
    for record in stream:
        if not is_own and has_turn_ids:
            is_own = _turn_id(record)[:13] >= id[:13]  # A UUIDv7 begins with its time.
        elif not is_own:
            is_own = not first.payload.get("forked_from_id") or (record.time or 0) > (first.time or 0) + _COPYING_MS
        yield record, is_own


def _turn_id(record: Record) -> str:
    id = as_text(record.payload, "turn_id") if record.payload.get("type") == "task_started" else ""
    return id if _UUID7.match(id) else ""


def typed_text(message: Json) -> str:
    """Returns the part of a user message that the user typed. Codex sends its own context under that role too."""
    content = message.get("content")
    parts = [content_text(part) for part in as_list(content) or [content]]
    said = "\n".join(part for part in parts if not _is_injected(part))
    return said.partition(_IDE_REQUEST)[2].strip() if said.startswith("# ") and _IDE_REQUEST in said else said


def _is_injected(part: str) -> bool:
    found = _INJECTED.match(part)
    return bool(found and (not found[1] or part.rstrip().endswith(">")))
