"""Cursor's agent transcripts. They have what was asked for, but no results, times or usage."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from agentrewind.plugin import (
    Event,
    LoadedSession,
    Loader,
    LogEntry,
    Message,
    Reply,
    RewindError,
    as_object,
    as_objects,
    as_text,
    read_json_lines,
)
from agentrewind_plugins.loaders.calls import model_call, request_of
from agentrewind_plugins.loaders.cursor import plain_text, storage
from agentrewind_plugins.loaders.cursor.tools import cursor_call
from agentrewind_plugins.loaders.database import open_database
from agentrewind_plugins.loaders.records import head_of, opening, side_file, unknown
from agentrewind_plugins.loaders.sessions import (
    Synopsis,
    described,
    entries,
    first_prompt,
    folders_named,
    log_files,
    stem,
)
from agentrewind_plugins.loaders.subagents import Subagent, with_subagents
from agentrewind_plugins.values import Json, content_text, parsed, tagged

_FOLDER = "agent-transcripts"
_TURN_END = "turn_ended"
_FILLER = "[REDACTED]"


class CursorTranscriptLoader(Loader):
    name = "cursor-transcript"

    def recognises(self, path: Path, head: bytes) -> bool:
        return plain_text.is_transcript(head) or any(map(_is_record, opening(head)))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        synopsis = _describe(path)

        def read(skipped: Counter[str]) -> Iterable[Event]:
            files = log_files(path.parent / "subagents", "*.jsonl", "*.txt") if subagents else []
            children = [
                Subagent(child.id, partial(_events, file, synopsis.project, skipped), prompt=child.title)
                for file, child in described(files if path.parent.name == synopsis.id else [], lambda x: [_describe(x)])
            ]
            return with_subagents(_events(path, synopsis.project, skipped), children)

        return [synopsis.session(self.name, path, read)]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        """A chat that is also in the database is listed from there, where it has its results."""
        patterns = (f"*/{_FOLDER}/{name}" for name in ("*/*.jsonl", "*.jsonl", "*.txt"))
        paths = {stem(path): path for path in reversed(log_files(home / ".cursor" / "projects", *patterns))}
        stored = _stored_ids(storage.usual_path(home, environ, platform)) if paths else set()
        return entries([path for id, path in paths.items() if id not in stored], lambda path: [_describe(path)])


def _is_record(record: Json) -> bool:
    is_message = record.get("role") in ("user", "assistant") and "content" in as_object(record, "message")
    return is_message or record.get("type") == _TURN_END


def _stored_ids(path: Path) -> set[str]:
    try:
        with open_database(path) as database:
            return storage.ids_with_rows(database)
    except (OSError, RewindError):
        return set()


def _describe(path: Path) -> Synopsis:
    title = first_prompt(_events(path, "", Counter()))
    is_empty = not title and next(_events(path, "", Counter()), None) is None
    return Synopsis(stem(path), title, _project(path), is_empty=is_empty)


def _project(path: Path) -> str:
    """The folder's name is the project's path without its slashes. That cannot be reversed, but it confirms a guess."""
    folder = next((parent.parent for parent in path.absolute().parents[:3] if parent.name == _FOLDER), None)
    if folder is None:
        return ""
    trusted = as_text(side_file(folder / ".workspace-trusted"), "workspacePath")
    slug = _slug(folder.name)
    return trusted or next((guess for guess in folders_named(head_of(path)) if _slug(guess) == slug), "")


def _slug(path: str) -> str:
    return re.sub(r"[^a-z0-9]", "", path.lower())


def _events(path: Path, project: str, skipped: Counter[str]) -> Iterator[Event]:
    is_plain = plain_text.is_transcript(head_of(path))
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
        for block in blocks
        if block.get("type") == "tool_use"
    ]
    reply = Reply(
        text=content_text(content).replace(_FILLER, "").strip(),
        reasoning="\n\n".join(filter(None, (as_text(block, "thinking") for block in blocks))),
        tool_calls=list(map(request_of, calls)),
    )
    return [model_call(id, reply), *calls]
