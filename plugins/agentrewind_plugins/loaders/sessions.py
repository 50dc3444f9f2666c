"""What loaders share in naming, describing and listing sessions."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, LogEntry, Message, Meta, RewindError, iso_time
from agentrewind_plugins.values import Json

_SUFFIXES = re.compile(r"(\.(jsonl?|txt))?(\.(gz|zst))?$")
_PATH = re.compile(r"""(?<![\w./])(?:[A-Za-z]:\0|/)[^"\\\n<>`]{1,300}""")
_PATH_END = re.compile(r"[/\0\s',;)]|\.?$")
_PATHS_TRIED = 100
_TITLE_LENGTH = 100


@dataclass
class About:
    """What is known about a session without reading all of it."""

    id: str
    title: str = ""
    project: str = ""
    started: float | None = None
    modified: float | None = None
    """If this is None, the file's own time is used."""
    parent: str = ""
    """The session that started this one as a sub-agent."""
    is_empty: bool = False
    extra: Json = field(default_factory=dict)

    def session(self, source: str, path: Path, read: Callable[[Counter[str]], Iterable[Event]]) -> LoadedSession:
        created_at = iso_time(self.started or self.modified or _modified(path))
        extra = {key: value for key, value in self.extra.items() if value}
        meta = Meta(
            source=source, title=_headline(self.title), project=self.project, created_at=created_at, extra=extra
        )
        return LoadedSession(self.id, path, meta, read)

    def entry(self, path: Path) -> LogEntry:
        modified = self.modified or _modified(path)
        return LogEntry(id=self.id, path=path, modified=modified, title=_headline(self.title), project=self.project)


def _modified(path: Path) -> float:
    return path.stat().st_mtime * 1000


def stem(path: Path) -> str:
    return _SUFFIXES.sub("", path.name, count=1)


def log_files(folder: Path, *patterns: str) -> list[Path]:
    """Returns the matching files, also compressed ones. For each log, an earlier pattern and a plain file win."""
    found: dict[tuple[Path, str], Path] = {}
    for pattern in patterns:
        matches = [path for path in folder.glob(f"{pattern}*") if path.suffix in (Path(pattern).suffix, ".gz", ".zst")]
        for path in sorted(matches):
            if path.is_file():
                found.setdefault((path.parent, stem(path)), path)
    return list(found.values())


def described(paths: Iterable[Path], describe: Callable[[Path], Iterable[About]]) -> Iterator[tuple[Path, About]]:
    """An unreadable file must not hide the others. It is listed by its name, and reports its error when opened."""
    for path in paths:
        try:
            yield from ((path, about) for about in describe(path))
        except (OSError, RewindError):
            if path.exists():
                yield path, About(stem(path), title="(unreadable)")


def entries(paths: Iterable[Path], describe: Callable[[Path], Iterable[About]]) -> list[LogEntry]:
    """Returns the sessions to list. Empty sessions and the sub-agents of a listed session are left out."""
    found = list(described(paths, describe))
    ids = {about.id for _, about in found if not about.is_empty}
    return [about.entry(path) for path, about in found if not about.is_empty and about.parent not in ids]


def descendants(root: str, sessions: Iterable[About]) -> list[About]:
    """Returns the sub-agents of a session, at any depth."""
    remaining, found, parents = [about for about in sessions if about.parent and about.id != root], [], {root}
    while children := [about for about in remaining if about.parent in parents]:
        remaining = [about for about in remaining if about.parent not in parents]
        found += children
        parents = {about.id for about in children}
    return found


def families(sessions: list[About], subagents: bool) -> Iterator[tuple[About, list[About]]]:
    """Yields the sessions of one database, each with the sub-agents whose events are added to it."""
    ids = {about.id for about in sessions}
    children = [about for about in sessions if subagents and about.parent in ids]
    parents = {about.parent for about in children}
    for about in sessions:
        if not (subagents and about.parent in ids):
            yield about, descendants(about.id, children) if about.id in parents else []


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
