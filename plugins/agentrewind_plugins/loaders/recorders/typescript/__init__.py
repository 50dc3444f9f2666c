"""Sessions and bundles of the TypeScript AgentRewind."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from agentrewind.plugin import (
    Entropy,
    Event,
    LoadedSession,
    Loader,
    Note,
    Parent,
    RewindError,
    ToolCall,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
)
from agentrewind_plugins.loaders.recorders.typescript import files
from agentrewind_plugins.loaders.recorders.typescript.model_calls import ROUTES, failure_of, model_call
from agentrewind_plugins.loaders.records import parse, side_file, unknown
from agentrewind_plugins.loaders.sessions import Synopsis
from agentrewind_plugins.values import Json, count

_VERSION = 1
_MARKERS = ("session_start", "session_end")
_CHANGED = "events.jsonl does not match the hash in meta.json: it was changed after the run."


class TypeScriptLoader(Loader):
    name = "agentrewind-ts"

    def recognises(self, path: Path, head: bytes) -> bool:
        return _is_theirs(side_file(path / files.META)) if path.is_dir() else files.is_bundle(head)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        content = files.Files(path)
        meta = as_object(parse(content.read(files.META) or b""))
        if not _is_theirs(meta) or (events := content.read(files.EVENTS)) is None:
            raise RewindError(f"{path} lacks a session's meta.json or events.jsonl.", "Get another copy of it.")
        if count(meta.get("schemaVersion")) > _VERSION:
            problem = f"{path} has schema version {meta['schemaVersion']}, which is newer than this release."
            raise RewindError(problem, "Please upgrade agentrewind.")
        records = [parse(line) for line in events.split(b"\n") if line.strip()]
        # git may have changed the line ends.
        hashes = [hashlib.sha256(form).hexdigest() for form in (events, events.replace(b"\r\n", b"\n"))]
        is_changed = as_text(meta, "eventsHash") not in ("", *hashes)

        def read(skipped: Counter[str]) -> Iterator[Event]:
            if is_changed:
                yield Note(text=_CHANGED)
            yield from _events(records, content, as_text(meta, "provider"), skipped)

        name = path.name if path.is_dir() else as_text(meta, "id") or path.stem
        synopsis = Synopsis(name, started=as_time(meta, "createdAt"), extra={"search": meta.get("search")})
        session = synopsis.session(self.name, path, read)
        session.meta.replayable = as_text(meta, "provider") in ROUTES
        if parent := as_text(meta, "parent"):
            session.meta.parent = Parent(id=parent, uid="", step=count(meta.get("forkedAtStep")))
        for end in (record for record in as_objects(records) if record.get("kind") == "session_end"):
            session.meta.exit_status = int(end.get("ok") is False)
        return [session]


def _is_theirs(meta: Any) -> bool:
    return (
        "schemaVersion" in as_object(meta)
        and "format" not in meta
        and bool(meta.keys() & {"agentRewindVersion", "provider"})
    )


def _events(records: list[Any], content: files.Files, provider: str, skipped: Counter[str]) -> Iterator[Event]:
    for stored in records:
        if not isinstance(stored, dict):
            skipped["line that is not a JSON object"] += 1
        elif (kind := stored.get("kind")) not in _MARKERS:
            record = as_object(content.resolved(stored, skipped))
            if event := _event(record, provider):
                yield _placed(event, record)
            else:
                unknown(skipped, kind, "event")


def _event(record: Json, provider: str) -> Event | None:
    match record.get("kind"):
        case "model_call":
            return model_call(record, as_text(record, "provider") or provider)
        case "tool_call":
            failure = failure_of(record)
            chunks = [as_object(chunk).get("data") for chunk in as_list(record, "stream")]
            return ToolCall(
                name=as_text(record, "name"),
                args=record.get("args"),
                result=record.get("result"),
                stream=chunks if "stream" in record else None,
                error=failure,
                outcome="error" if failure else "ok",
            )
        case "entropy":
            return Entropy(source=as_text(record, "source"), key=as_text(record, "key"), value=record.get("value"))
        case "note":
            return Note(text=as_text(record, "text"))
    return None


def _placed(event: Event, record: Json) -> Event:
    event.site = as_text(record, "callSite")
    event.lane = as_text(record, "lane") or event.lane
    event.time, event.duration_ms = as_time(record, "ts"), as_number(record, "latencyMs")
    if record.get("synthetic") or record.get("provenance") in ("stub", "synthetic"):
        event.provenance = "stub"
    elif record.get("provenance") == "recorded":
        event.provenance = "recorded"
    return event
