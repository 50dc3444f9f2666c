"""Reads the records of a Codex rollout, in the old or the new layout."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from agentrewind.plugin import as_count, as_object, as_text, as_time, read_json_lines
from agentrewind_plugins.loaders.codex.threads import ids_of
from agentrewind_plugins.values import Json

_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_COPYING_MS = 1000
OPENING_RECORDS = 5000


class Record(NamedTuple):
    type: str
    payload: Json
    time: float | None
    ordinal: int | None = None


def records(path: Path, skipped: Counter[str]) -> Iterator[Record]:
    for line in read_json_lines(path, skipped):
        time = as_time(line, "timestamp")
        if "payload" in line:
            yield Record(as_text(line, "type"), as_object(line, "payload"), time, as_count(line, "ordinal"))
        elif "type" in line:
            yield Record("response_item", line, time)
        elif "record_type" not in line:
            yield Record("session_meta" if "id" in line else "", line, time)


def parent_of(meta: Json) -> str:
    return as_text(meta, "parent_thread_id") or _spawner_of(meta)


def _spawner_of(meta: Json) -> str:
    return as_text(meta, "source", "subagent", "thread_spawn", "parent_thread_id")


def is_subagent(meta: Json) -> bool:
    return bool(parent_of(meta)) or not as_object(meta, "source").keys().isdisjoint(("subagent", "internal"))


def is_started_by_codex(meta: Json) -> bool:
    """Returns whether Codex wrote this thread's prompts, as it does for a review or for its guardian."""
    return is_subagent(meta) and isinstance(meta.get("source"), dict) and not _spawner_of(meta)


def own_records(path: Path, skipped: Counter[str]) -> Iterator[tuple[Record, bool]]:
    """Yields each record, and whether it is this session's own. A fork begins with a copy of its parent's records."""
    stream = records(path, skipped)
    if (first := next(stream, None)) is None:
        return
    if first.type != "session_meta":
        yield from _without_header(path, chain([first], stream))
        return
    yield first, True
    meta = first.payload
    id, start = as_text(meta, "id"), as_count(meta, "subagent_history_start_ordinal")
    second = list(islice(stream, 1))
    # The first versions that could fork did not say so, but they copied the parent's header too.
    has_two_headers = any(each.type == "session_meta" and each.payload.get("id") != id for each in second)
    is_fork = meta.get("forked_from_id") or has_two_headers
    is_own = bool(meta.get("history_base")) or not (is_fork or _spawner_of(meta))
    has_turn_ids = not is_own and _UUID7.match(id) and any(map(_turn_id, islice(records(path, Counter()), 100)))
    for record in chain(second, stream):
        if not is_own and start is not None and record.ordinal is not None and record.ordinal >= start:
            is_own = True
        elif not is_own and has_turn_ids:
            is_own = _turn_id(record)[:13] >= id[:13]  # A UUIDv7 begins with its time.
        elif not is_own:
            is_own = not is_fork or (record.time or 0) > (first.time or 0) + _COPYING_MS
        yield record, is_own


def _without_header(path: Path, stream: Iterator[Record]) -> Iterator[tuple[Record, bool]]:
    """The start was cut off. A turn that is older than the id in the file's name is still a part of a copy."""
    born = ids_of(path)[0][:13] if _UUID7.match(ids_of(path)[0]) else ""
    turns = filter(None, map(_turn_id, islice(records(path, Counter()), OPENING_RECORDS)))
    is_own = not born or next(turns, born)[:13] >= born
    for record in stream:
        is_own = is_own or _turn_id(record)[:13] >= born
        yield record, is_own


def first_context(path: Path) -> Json:
    """Returns the settings of the first whole turn. They stand in for those that a cut-off start had."""
    opening = islice(records(path, Counter()), OPENING_RECORDS)
    return next((record.payload for record in opening if record.type == "turn_context"), {})


def _turn_id(record: Record) -> str:
    id = as_text(record.payload, "turn_id") if record.payload.get("type") == "task_started" else ""
    return id if _UUID7.match(id) else ""
