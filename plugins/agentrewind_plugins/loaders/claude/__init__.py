"""Claude Code session logs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, as_object, as_text, as_time, read_lines
from agentrewind_plugins.loaders.claude import side_calls
from agentrewind_plugins.loaders.claude.lines import ApiMessage, LogLine, decoded, is_typed, slash_command
from agentrewind_plugins.loaders.claude.reader import BOOKKEEPING, ClaudeReader, Family
from agentrewind_plugins.loaders.claude.results import Backups
from agentrewind_plugins.loaders.records import opening, tail_of
from agentrewind_plugins.loaders.sessions import Synopsis, described, entries, log_files, stem
from agentrewind_plugins.loaders.subagents import with_subagents
from agentrewind_plugins.values import Json

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AGENT = "agent-"
_OPENING_LINES = 2000


class ClaudeLoader(Loader):
    name = "claude"

    def recognises(self, path: Path, head: bytes) -> bool:
        if not head.strip():  # A session that was opened and closed leaves an empty file.
            return ".jsonl" in path.suffixes and bool(_UUID.fullmatch(stem(path))) and path.is_file()
        return any(map(_is_record, opening(head)))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        synopsis = _describe(path)

        def read(skipped: Counter[str]) -> Iterable[Event]:
            children = _subagents(synopsis) if subagents else []
            agents = {child.id for child in children} if subagents else None
            # Claude Code writes its totals when it exits.
            totals = side_calls.RunningTotals(subagents and any(b'"cost-state"' in x[:30] for x in tail_of(path)[-4:]))
            family = Family(Backups(_history_folder(synopsis)), synopsis.project, agents, totals)

            def events(agent: Synopsis) -> Iterator[Event]:
                lines = decoded(read_lines(agent.path, skipped), skipped)
                if agent.path.name == side_calls.FILE:
                    return side_calls.logged_calls(lines)
                return ClaudeReader(skipped, family).events(lines)

            merged = with_subagents(synopsis, children, events)
            # The totals include the sub-agents, so they say nothing about one file alone.
            return totals.with_remainder(merged) if subagents else merged

        return [synopsis.session(self.name, read)]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        chosen = environ.get("CLAUDE_CONFIG_DIR")
        config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
        roots = [Path(chosen)] if chosen else [home / ".claude", config / "claude"]
        unique = {root.resolve(): root for root in reversed(roots)}.values()
        paths = [path for root in unique for path in log_files(root / "projects", "*/*.jsonl")]
        return entries(paths, _describe)


def _is_record(record: Json) -> bool:
    kind = as_text(record, "type")
    if record.keys() >= {"parentUuid", "isSidechain"}:  # The type may lie beyond the head, after a long message.
        return True
    if kind in ("user", "assistant"):
        return "parentUuid" in record or not as_object(record, "message").keys().isdisjoint(("role", "content"))
    return kind in BOOKKEEPING and not record.keys().isdisjoint(("sessionId", "leafUuid", "messageId", "parentUuid"))


def _describe(path: Path) -> Synopsis:
    synopsis, titles = _opening(path)
    # Titles are appended as a session goes on, so the end of the file has the current one.
    last = [line for line in tail_of(path) if len(line) < 2000 and b'-title"' in line]
    titles |= {line.type or "": _title(line) for _, line in decoded(last, Counter())}
    synopsis.title = titles.get("custom-title") or titles.get("ai-title") or titles.get("summary") or synopsis.title
    return synopsis


def _opening(path: Path) -> tuple[Synopsis, dict[str, str]]:
    """Reads up to the first prompt, which becomes the title. It also returns the log's own titles, by type."""
    synopsis, titles = Synopsis(stem(path), path, is_empty=True), {}
    for _, line in decoded(islice(read_lines(path, Counter()), _OPENING_LINES), Counter()):
        titles[line.type or ""] = _title(line)
        synopsis.project = synopsis.project or line.cwd or ""
        synopsis.started = synopsis.started or as_time(line.timestamp)
        if line.is_sidechain and _is_agents(path):
            synopsis.parent = synopsis.parent or line.session_id or ""
        if not isinstance(line.message, ApiMessage):
            continue
        if synopsis.is_empty:
            synopsis.is_empty = False
            synopsis.extra = {"gitBranch": line.git_branch}
        if line.type == "user" and not line.is_meta and not line.is_compact_summary:
            if is_typed(said := line.message.text()):
                synopsis.title = said
                break
            synopsis.title = synopsis.title or slash_command(said)
    return synopsis, titles


def _is_agents(path: Path) -> bool:
    return path.name.startswith(_AGENT) or path.name == side_calls.FILE


def _title(line: LogLine) -> str:
    return as_text(line.custom_title or line.ai_title or line.summary)


def _subagents(session: Synopsis) -> list[Synopsis]:
    if session.parent:
        return []
    folder = session.path.parent
    nested = _openings(log_files(folder / session.id / "subagents", f"**/{_AGENT}*.jsonl"))
    beside = [agent for agent in _agents_in(folder.absolute(), folder.stat().st_mtime_ns) if agent.parent == session.id]
    agents = [replace(agent, id=agent.id.removeprefix(_AGENT), prompt=agent.title) for agent in nested + beside]
    if (calls := folder / session.id / "subagents" / side_calls.LANE / side_calls.FILE).is_file():
        agents += [replace(each, id=side_calls.LANE) for each in _openings([calls])]
    return agents


@lru_cache(maxsize=64)
def _agents_in(folder: Path, modified: int) -> list[Synopsis]:
    """Version 2.0 put all sub-agents of a project in one folder. It is cached, because every session searches it."""
    return _openings(log_files(folder, f"{_AGENT}*.jsonl"))


def _openings(paths: list[Path]) -> list[Synopsis]:
    return list(described(paths, lambda path: _opening(path)[0]))


def _history_folder(synopsis: Synopsis) -> Path | None:
    projects = next((folder for folder in synopsis.path.absolute().parents if folder.name == "projects"), None)
    session = synopsis.parent or synopsis.id
    return projects.parent / "file-history" / session if projects and _UUID.fullmatch(session) else None
