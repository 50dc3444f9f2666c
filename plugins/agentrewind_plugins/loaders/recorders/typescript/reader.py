"""Turns the records of one session into events."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentrewind.plugin import Entropy, Event, Note, ToolCall, as_list, as_number, as_object, as_text, as_time
from agentrewind_plugins.loaders.recorders.typescript import files
from agentrewind_plugins.loaders.recorders.typescript.model_calls import failure_of, model_call
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json

_MARKERS = ("session_start", "session_end")


def read_events(records: list[Any], content: files.Files, provider: str, skipped: Counter[str]) -> Iterator[Event]:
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
