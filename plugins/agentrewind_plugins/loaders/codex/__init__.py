"""Codex rollouts, from the command line, the IDE extension and the desktop app."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, Note, as_object, as_text, as_time, iso_time
from agentrewind_plugins.loaders.calls import REWOUND
from agentrewind_plugins.loaders.codex.messages import from_agent, review_command, typed_text, without_editor_context
from agentrewind_plugins.loaders.codex.reader import CodexReader
from agentrewind_plugins.loaders.codex.rollout import (
    OPENING_RECORDS,
    first_context,
    is_subagent,
    own_records,
    parent_of,
    records,
)
from agentrewind_plugins.loaders.codex.threads import given_name, ids_of, pages_of, rollouts_in, rollouts_near
from agentrewind_plugins.loaders.records import opening
from agentrewind_plugins.loaders.sessions import Synopsis, descendants, described, entries, stem
from agentrewind_plugins.loaders.subagents import with_subagents
from agentrewind_plugins.values import Json, content_text, tagged

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "token_usage_record", "compacted")
_DAY = re.compile(r"rollout-(\d{4}-\d\d-\d\d)")
_DAY_MS = 86_400_000


class CodexLoader(Loader):
    name = "codex"

    def recognises(self, path: Path, head: bytes) -> bool:
        return any(map(_is_record, opening(head)))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        pages = pages_of(path) if subagents else [path]
        synopsis = _describe(pages)

        def read(skipped: Counter[str]) -> Iterable[Event]:
            def events(agent: Synopsis) -> Iterator[Event]:
                for position, page in enumerate(pages if agent is synopsis else pages_of(agent.path)):
                    if position:
                        yield Note(text=REWOUND, time=next((each.time for each in records(page, Counter())), None))
                    yield from CodexReader(agent, page, skipped).events()

            return with_subagents(synopsis, _subagents(synopsis) if subagents else [], events)

        return [synopsis.session(self.name, read)]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        root = Path(environ.get("CODEX_HOME") or home / ".codex")
        threads: dict[str, list[Path]] = {}
        for path in sorted(rollouts_in(root), key=ids_of):
            threads.setdefault(ids_of(path)[0] or str(path), []).append(path)
        by_newest = {pages[-1]: pages for pages in threads.values()}
        return entries(by_newest, lambda path: _describe(by_newest[path]))


def _is_record(record: Json) -> bool:
    is_oldest = record.get("record_type") == "state" or record.keys() >= {"id", "timestamp", "instructions"}
    return is_oldest or (record.get("type") in _ENVELOPES and "payload" in record)


def _header(path: Path) -> Synopsis:
    first = next(records(path, Counter()), None)
    meta = first.payload if first and first.type == "session_meta" else {}
    thread, page = ids_of(path)
    return Synopsis(
        thread if page else as_text(meta, "id") or thread or stem(path),
        path,
        project=as_text(meta or first_context(path), "cwd"),
        started=as_time(meta, "timestamp") or (first.time if first else None),
        parent=parent_of(meta),
        is_subagent=is_subagent(meta),
        is_empty=first is None,
        extra={"gitCommit": as_text(meta, "git", "commit_hash"), "gitBranch": as_object(meta, "git").get("branch")},
    )


def _describe(pages: list[Path]) -> Synopsis:
    """A thread's start is in its oldest rollout, and it goes on in the newest."""
    synopsis = _header(pages[0])
    synopsis.path = pages[-1]
    for record, is_own in islice(own_records(pages[0], Counter()), OPENING_RECORDS):
        item = as_object(record.payload, "item") or record.payload
        if item.get("role") == "user" or item.get("type") == "UserMessage":
            synopsis.project = synopsis.project or tagged(content_text(item.get("content")), "cwd") or ""
            synopsis.title = typed_text(item) or synopsis.title
        elif item.get("type") == "user_message":
            synopsis.title = without_editor_context(as_text(item, "message"))
        elif item.get("type") in ("entered_review_mode", "EnteredReviewMode"):
            synopsis.title = review_command(item)
        elif record.type == "response_item" and item.get("type") == "agent_message":
            synopsis.title = from_agent(item).text
        else:
            continue
        if is_own and synopsis.title:
            break
    synopsis.title = given_name(synopsis.path, synopsis.id) or synopsis.title
    return synopsis


def _subagents(synopsis: Synopsis) -> list[Synopsis]:
    """Only a child names its parent. So this searches the rollouts that began while the parent was running."""
    path = synopsis.path
    paths = rollouts_near(path)
    first = iso_time((synopsis.started or _DAY_MS) - _DAY_MS)[:10]
    last = iso_time(path.stat().st_mtime * 1000 + _DAY_MS)[:10]
    recent = [file for file in paths if (day := _DAY.match(file.name)) and first <= day[1] <= last]
    by_id = {child.id: child for child in described(recent, _known_header)}
    return descendants(synopsis.id, by_id.values())


_known_header = lru_cache(maxsize=50_000)(_header)
