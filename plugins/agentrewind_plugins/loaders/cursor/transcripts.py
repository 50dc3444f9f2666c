"""Cursor's agent transcripts. They have what was asked for, but no results, times or usage."""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrewind.plugin import Event, Message, Reply, as_object, as_objects, as_text, read_json_lines
from agentrewind_plugins.loaders.calls import model_call, request_of
from agentrewind_plugins.loaders.cursor import plain_text
from agentrewind_plugins.loaders.cursor.tools import cursor_call
from agentrewind_plugins.loaders.records import head_of, opening, side_file, unknown
from agentrewind_plugins.loaders.sessions import Synopsis, described, first_prompt, folders_named, log_files, stem
from agentrewind_plugins.loaders.subagents import with_subagents
from agentrewind_plugins.values import Json, content_text, of_type, parsed, tagged

FOLDER = "agent-transcripts"
_TURN_END = "turn_ended"
_FILLER = "[REDACTED]"


def is_transcript(head: bytes) -> bool:
    return plain_text.is_plain(head) or any(map(_is_record, opening(head)))


def _is_record(record: Json) -> bool:
    is_message = record.get("role") in ("user", "assistant") and "content" in as_object(record, "message")
    return is_message or record.get("type") == _TURN_END


def describe(path: Path) -> Synopsis:
    title = first_prompt(_events(path, "", Counter()))
    is_empty = not title and next(_events(path, "", Counter()), None) is None
    folder = path.absolute().parent
    parent = folder.parent.name if folder.name == "subagents" else ""
    return Synopsis(stem(path), path, title, _project(path), parent=parent, prompt=title, is_empty=is_empty)


def read(session: Synopsis, subagents: bool, skipped: Counter[str]) -> Iterable[Event]:
    folder = session.path.parent
    files = log_files(folder / "subagents", "*.jsonl", "*.txt") if subagents and folder.name == session.id else []
    children = described(files, describe)
    return with_subagents(session, children, lambda agent: _events(agent.path, session.project, skipped))


def _project(path: Path) -> str:
    """The folder's name is the project's path without its slashes. That cannot be reversed, but it confirms a guess."""
    folder = next((parent.parent for parent in path.absolute().parents[:3] if parent.name == FOLDER), None)
    if folder is None:
        return ""
    trusted = as_text(side_file(folder / ".workspace-trusted"), "workspacePath")
    slug = _slug(folder.name)
    return trusted or next((guess for guess in folders_named(head_of(path)) if _slug(guess) == slug), "")


def _slug(path: str) -> str:
    return re.sub(r"[^a-z0-9]", "", path.lower())


def _events(path: Path, project: str, skipped: Counter[str]) -> Iterator[Event]:
    file = zlib.crc32(os.fsencode(path.resolve()))
    for position, event in enumerate(_unplaced(path, project, skipped)):
        event.extra["place"] = f"cursor-{file:08x}:{position}"
        yield event


def _unplaced(path: Path, project: str, skipped: Counter[str]) -> Iterator[Event]:
    is_plain = plain_text.is_plain(head_of(path))
    records = plain_text.records(path, skipped) if is_plain else read_json_lines(path, skipped)
    position = markers = 0
    for position, record in enumerate(records, 1):
        content = as_object(record, "message").get("content")
        if record.get("role") == "assistant":
            yield from _reply(content, f"{stem(path)}:{position}", project)
        elif record.get("role") == "user":
            said = content_text(content)
            yield Message(role="user", text=(tagged(said, "user_query") or said).strip())
        elif record.get("type") == _TURN_END:
            markers += 1
        else:
            unknown(skipped, record.get("role") or record.get("type"))
    if markers and markers == position:
        skipped["end of a turn whose messages are only in Cursor's state.vscdb"] += markers


def _reply(content: object, id: str, project: str) -> list[Event]:
    blocks = as_objects(content)
    calls = [
        cursor_call(as_text(block, "name"), parsed(block.get("input")), as_text(block, "id"), cwd=project)
        for block in of_type(blocks, "tool_use")
    ]
    reply = Reply(
        text=content_text(content).replace(_FILLER, "").strip(),
        reasoning="\n\n".join(filter(None, (as_text(block, "thinking") for block in blocks))),
        tool_calls=list(map(request_of, calls)),
    )
    return [model_call(id, reply), *calls]
