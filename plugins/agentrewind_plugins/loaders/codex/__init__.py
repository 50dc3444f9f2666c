"""Codex rollouts, from the command line, the IDE extension and the desktop app."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, as_object, as_text, as_time, iso_time
from agentrewind_plugins.loaders.codex.reader import CodexReader
from agentrewind_plugins.loaders.codex.rollout import own_records, parent_of, records, typed_text
from agentrewind_plugins.loaders.records import opening
from agentrewind_plugins.loaders.sessions import Synopsis, descendants, described, entries, log_files, stem
from agentrewind_plugins.loaders.subagents import with_subagents
from agentrewind_plugins.values import Json, content_text, tagged

_FOLDERS = ("sessions", "archived_sessions")
_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context")
_DAY = re.compile(r"rollout-(\d{4}-\d\d-\d\d)")
_DAY_MS = 86_400_000
_OPENING_RECORDS = 5000


class CodexLoader(Loader):
    name = "codex"

    def recognises(self, path: Path, head: bytes) -> bool:
        return any(map(_is_record, opening(head)))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        synopsis = _describe(path)

        def read(skipped: Counter[str]) -> Iterable[Event]:
            children = _subagents(synopsis) if subagents else []
            return with_subagents(synopsis, children, lambda agent: CodexReader(agent, skipped).events())

        return [synopsis.session(self.name, read)]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        root = Path(environ.get("CODEX_HOME") or home / ".codex")
        return entries(_rollouts(root), _describe)


def _is_record(record: Json) -> bool:
    is_oldest = record.get("record_type") == "state" or record.keys() >= {"id", "timestamp", "instructions"}
    return is_oldest or (record.get("type") in _ENVELOPES and "payload" in record)


def _header(path: Path) -> Synopsis:
    first = next(records(path, Counter()), None)
    meta = first.payload if first and first.type == "session_meta" else {}
    return Synopsis(
        as_text(meta, "id") or stem(path),
        path,
        project=as_text(meta, "cwd"),
        started=as_time(meta, "timestamp"),
        parent=parent_of(meta),
        is_empty=first is None,
        extra={"gitCommit": as_text(meta, "git", "commit_hash"), "gitBranch": as_object(meta, "git").get("branch")},
    )


def _describe(path: Path) -> Synopsis:
    synopsis = _header(path)
    for record, is_own in islice(own_records(path, Counter()), _OPENING_RECORDS):
        item = as_object(record.payload, "item") or record.payload
        if item.get("role") == "user" or item.get("type") == "UserMessage":
            synopsis.project = synopsis.project or tagged(content_text(item.get("content")), "cwd") or ""
            synopsis.title = typed_text(item) or synopsis.title
        elif item.get("type") == "user_message":
            synopsis.title = as_text(item, "message")
        else:
            continue
        if is_own and synopsis.title:
            break
    return synopsis


def _rollouts(root: Path) -> list[Path]:
    return [path for folder in _FOLDERS for path in log_files(root / folder, "**/rollout-*.jsonl")]


def _subagents(synopsis: Synopsis) -> list[Synopsis]:
    """Only a child names its parent. So this searches the rollouts that began while the parent was running."""
    path = synopsis.path
    root = next((folder.parent for folder in path.absolute().parents[:4] if folder.name in _FOLDERS), None)
    paths = _rollouts(root) if root else log_files(path.parent, "rollout-*.jsonl")
    first = iso_time((synopsis.started or _DAY_MS) - _DAY_MS)[:10]
    last = iso_time(path.stat().st_mtime * 1000 + _DAY_MS)[:10]
    recent = [file for file in paths if (day := _DAY.match(file.name)) and first <= day[1] <= last]
    by_id = {child.id: child for child in described(recent, _known_header)}
    return descendants(synopsis.id, by_id.values())


_known_header = lru_cache(maxsize=50_000)(_header)
