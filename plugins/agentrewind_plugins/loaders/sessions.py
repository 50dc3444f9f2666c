"""What loaders share in naming, describing and listing sessions."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, LogEntry, Message, Meta, RewindError, iso_time
from agentrewind_plugins.values import Json, present

COMPRESSED = (".gz", ".gzip", ".bgz", ".zst", ".zstd")
_SUFFIXES = re.compile(rf"(\.(jsonl?|txt))?({'|'.join(map(re.escape, COMPRESSED))})?$")
_PATH = re.compile(r"""(?<![\w./])(?:[A-Za-z]:\0|/)[^"\\\n<>`]{1,300}""")
_PATH_END = re.compile(r"[/\0\s',;)]|\.?$")
_PATHS_TRIED = 100
_TITLE_LENGTH = 100


@dataclass
class Synopsis:
    """What is known about a session without reading all of it."""

    id: str
    path: Path
    title: str = ""
    project: str = ""
    started: float | None = None
    modified: float | None = None
    """If this is None, the file's own time is used."""
    parent: str = ""
    """The session that started this one as a sub-agent."""
    is_subagent: bool = False
    """This is for a sub-agent whose log does not name its parent."""
    prompt: str = ""
    """A sub-agent's task, if the call that started it can be found by that text."""
    is_empty: bool = False
    extra: Json = field(default_factory=dict)

    def session(self, source: str, read: Callable[[Counter[str]], Iterable[Event]]) -> LoadedSession:
        meta = Meta(source=source, title=_headline(self.title), project=self.project, extra=present(**self.extra))
        meta.created_at = iso_time(self.started or self._last_change())
        session = LoadedSession(self.id, self.path, meta, read)
        session.is_subagent, session.started_by = self.is_subagent or bool(self.parent), self.parent
        return session

    def entry(self) -> LogEntry:
        title = _headline(self.title)
        entry = LogEntry(id=self.id, path=self.path, modified=self._last_change(), title=title, project=self.project)
        entry.is_subagent = self.is_subagent or bool(self.parent)
        return entry

    def _last_change(self) -> float:
        return self.modified or self.path.stat().st_mtime * 1000


def stem(path: Path) -> str:
    return _SUFFIXES.sub("", path.name, count=1)


def log_files(folder: Path, *patterns: str) -> list[Path]:
    """Returns the matching files, also compressed ones. For each log, an earlier pattern and a plain file win."""
    found: dict[tuple[Path, str], Path] = {}
    for pattern in patterns:
        matches = [path for path in folder.glob(f"{pattern}*") if path.suffix in (Path(pattern).suffix, *COMPRESSED)]
        for path in sorted(matches):
            if path.is_file():
                found.setdefault((path.parent, stem(path)), path)
    return list(found.values())


def described(paths: Iterable[Path], describe: Callable[[Path], Synopsis | Sequence[Synopsis]]) -> Iterator[Synopsis]:
    """An unreadable file must not hide the others. It is listed by its name, and reports its error when opened."""
    for path in paths:
        try:
            found = describe(path)
            yield from [found] if isinstance(found, Synopsis) else found
        except (OSError, RewindError):
            if path.exists():
                yield Synopsis(stem(path), path, title="(unreadable)")


def entries(paths: Iterable[Path], describe: Callable[[Path], Synopsis | Sequence[Synopsis]]) -> list[LogEntry]:
    """Returns the sessions to list. Empty sessions and the sub-agents of a listed session are left out."""
    found = [synopsis for synopsis in described(paths, describe) if not synopsis.is_empty]
    ids = {synopsis.id for synopsis in found}
    return [synopsis.entry() for synopsis in found if synopsis.parent not in ids]


def descendants(root: str, sessions: Iterable[Synopsis]) -> list[Synopsis]:
    """Returns the sub-agents of a session, at any depth."""
    remaining = [synopsis for synopsis in sessions if synopsis.parent and synopsis.id != root]
    found = []
    parents = {root}
    while children := [synopsis for synopsis in remaining if synopsis.parent in parents]:
        remaining = [synopsis for synopsis in remaining if synopsis.parent not in parents]
        found += children
        parents = {synopsis.id for synopsis in children}
    return found


def families(sessions: list[Synopsis], subagents: bool) -> Iterator[tuple[Synopsis, list[Synopsis]]]:
    """Yields the sessions of one database, each with the sub-agents whose events are added to it."""
    ids = {synopsis.id for synopsis in sessions}
    children = [synopsis for synopsis in sessions if subagents and synopsis.parent in ids]
    parents = {synopsis.parent for synopsis in children}
    for synopsis in sessions:
        if not (subagents and synopsis.parent in ids):
            yield synopsis, descendants(synopsis.id, children) if synopsis.id in parents else []


def folders_named(head: bytes) -> Iterator[str]:
    """Yields possible absolute folders from the start of a log, for a log that has only a hash or slug of its own."""
    source = head.decode("utf-8", "replace").replace("\\\\", "\0")
    for path in islice(dict.fromkeys(_PATH.findall(source)), _PATHS_TRIED):
        yield from (path[: end.start()].replace("\0", "\\") for end in _PATH_END.finditer(path, 1))


def first_prompt(events: Iterable[Event]) -> str:
    prompts = (event.text for event in islice(events, 50) if isinstance(event, Message) and event.role == "user")
    return next(prompts, "")


def _headline(prompt: str) -> str:
    line = " ".join(prompt[: 10 * _TITLE_LENGTH].split())
    return line if len(line) <= _TITLE_LENGTH else line[: _TITLE_LENGTH - 1] + "…"
