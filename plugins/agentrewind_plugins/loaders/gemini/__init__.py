"""Gemini CLI chat recordings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, as_list, as_object, as_objects, as_text, as_time
from agentrewind_plugins.loaders.gemini.messages import final_versions, said_by
from agentrewind_plugins.loaders.gemini.reader import GeminiReader, is_typed
from agentrewind_plugins.loaders.records import HEAD_SIZE, documents, head_of, opening, parse, side_file, tail_of
from agentrewind_plugins.loaders.sessions import Synopsis, described, entries, folders_named, log_files, stem
from agentrewind_plugins.loaders.subagents import with_subagents
from agentrewind_plugins.values import Json

_SHORT_ID = 8


class GeminiLoader(Loader):
    name = "gemini"

    def recognises(self, path: Path, head: bytes) -> bool:
        return any(map(_is_record, opening(head)))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        synopsis = _describe(path)

        def read(skipped: Counter[str]) -> Iterable[Event]:
            children = _subagents(synopsis) if subagents else []
            return with_subagents(synopsis, children, lambda agent: _events(agent.path, synopsis.project, skipped))

        return [synopsis.session(self.name, read)]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        root = Path(environ.get("GEMINI_CLI_HOME") or home) / ".gemini" / "tmp"
        found = entries(log_files(root, "*/chats/*.jsonl", "*/chats/*.json"), _describe)
        # Resuming an old recording, or renaming its project's folder, leaves two files with one id.
        ranked = sorted(found, key=lambda entry: (".jsonl" in entry.path.suffixes, entry.modified))
        return list({entry.id: entry for entry in ranked}.values())


def _is_record(record: Json) -> bool:
    is_header = "sessionId" in record and ("projectHash" in record or record.keys() >= {"startTime", "messages"})
    return is_header or (record.get("type") == "gemini" and "id" in record)


def _events(path: Path, project: str, skipped: Counter[str]) -> Iterator[Event]:
    return GeminiReader(project, skipped).events(final_versions(documents(path, skipped), skipped))


def _subagents(session: Synopsis) -> Iterator[Synopsis]:
    """The sub-agents of each agent are in a folder that is named after that agent's id."""
    path = session.path
    chats = next((folder for folder in path.absolute().parents[:2] if folder.name == "chats"), path.parent)
    folders = {folder.name: folder for folder in chats.glob("*/")}
    # A log whose start is cut off has lost its id, but its name ends in the first characters of that.
    short = stem(path).rpartition("-")[2] if session.id == stem(path) else session.id[:_SHORT_ID]
    parents = [session.id, *(name for name in folders if session.id == stem(path) and name[:_SHORT_ID] == short)]
    if short.isalnum():
        beside = described(log_files(chats, f"session-*-{short}.jsonl", f"session-*-{short}.json"), _describe)
        yield from (child for child in beside if child.parent == session.id)
    while parents:
        if folder := folders.pop(parents.pop(), None):
            for child in described(log_files(folder, "*.jsonl", "*.json"), _describe):
                parents.append(child.id)
                yield child


def _describe(path: Path) -> Synopsis:
    head = head_of(path)
    records = opening(head)
    header = next((record for record in records if "sessionId" in record), {})
    messages = list(chain(*(as_objects(as_object(x, "$set") or x, "messages") or [x] for x in records)))
    prompt = next((said for x in messages if x.get("type") == "user" and is_typed(said := said_by(x))), "")
    has_reply = any(message.get("type") == "gemini" for message in messages)
    is_subagent = header.get("kind") == "subagent"  # A sub-agent's summary is its answer, and not a title.
    id = as_text(header, "sessionId") or stem(path)
    parent = path.absolute().parent.name if is_subagent else ""
    if parent == "chats":  # Older builds put a sub-agent beside its parent, under the same id.
        id, parent = stem(path), id
    return Synopsis(
        id,
        path,
        title=prompt if is_subagent else _last_summary(path) or as_text(header, "summary") or prompt,
        project=_project(path, header, head),
        started=as_time(header, "startTime"),
        parent=parent,
        is_empty=not prompt and not has_reply and len(head) < HEAD_SIZE,
    )


def _last_summary(path: Path) -> str:
    updates = [parse(line) for line in tail_of(path) if line.startswith(b'{"$set"') and b'"summary"' in line]
    return next((summary for update in reversed(updates) if (summary := as_text(update, "$set", "summary"))), "")


def _project(path: Path, header: Json, head: bytes) -> str:
    """A recording has only a hash of its folder. Files beside it name the folder, or the hash confirms a guess."""
    from hashlib import sha256

    folder = next((parent.parent for parent in path.absolute().parents[:2] if parent.name == "chats"), None)
    known = as_object(side_file(folder.parent.parent / "projects.json"), "projects") if folder else {}
    if folder:
        with suppress(OSError):
            return (folder / ".project_root").read_text("utf-8", "replace").strip()
        if named := [project for project, name in known.items() if name == folder.name]:
            return named[0]
    for guess in chain(known, map(as_text, as_list(header, "directories")), [str(Path.cwd())], folders_named(head)):
        if sha256(guess.encode("utf-8", "replace")).hexdigest() == header.get("projectHash"):
            return guess
    return ""
