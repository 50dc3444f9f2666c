"""Aider's chat history: one Markdown file that holds every session of a repository."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, LogEntry, as_object, read_lines
from agentrewind_plugins.loaders.aider.history import START, is_notice, is_prompt, passages, session_lines
from agentrewind_plugins.loaders.aider.reader import AiderReader
from agentrewind_plugins.loaders.aider.trimmed import with_breaks
from agentrewind_plugins.loaders.sessions import Synopsis, entries

_HISTORY = ".aider.chat.history.md"
_GIT_ROOT = b"> Git working dir: "
_INSIDE = re.compile(
    rb"^(?:# aider chat started at [\d :-]{19}\s*\n> .*?|> Tokens: .* received\..*?|> Applied edit to .+?)(  )?\r?$",
    re.MULTILINE,
)


@dataclass
class _Chat(Synopsis):
    start: int = 0
    """The position of the first byte after the chat's heading. It is 0 if the start of the file was cut off."""
    has_breaks: bool = False
    was_trimmed: bool = False
    """Aider may have added lines with their spaces after that."""


class AiderLoader(Loader):
    name = "aider"

    def recognises(self, path: Path, head: bytes) -> bool:
        if START.match(head.lstrip()):
            return True
        # Source code may quote a history, but without the spaces at the ends of its lines.
        is_text = "aider" in path.name or ".md" in path.suffixes
        return b"\0" not in head and any(found[1] or is_text for found in _INSIDE.finditer(head))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        chats = _chats(path)
        chosen = [chat for chat in chats if not chat.is_empty] or chats[-1:]
        return [chat.session(self.name, partial(_read, chat)) for chat in chosen]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        """Aider has no central folder, so this looks in the current repository."""
        here = Path.cwd()
        root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
        settings = [folder / ".aider.conf.yml" for folder in (here, root, home)]
        names = [name for file in settings if file.is_file() for name in _history_named_in(file)]
        paths = [here / name for name in (environ.get("AIDER_CHAT_HISTORY_FILE", _HISTORY), *names)]
        return entries(sorted({path.resolve() for path in (*paths, root / _HISTORY) if path.is_file()}), _chats)


def _history_named_in(settings: Path) -> list[str]:
    import yaml

    try:
        name = as_object(yaml.safe_load(settings.read_bytes())).get("chat-history-file")
    except (OSError, ValueError, RecursionError, yaml.YAMLError):  # Aider would not start with this file either.
        return []
    return [name] if isinstance(name, str) and "\0" not in name else []


def _chats(path: Path) -> list[_Chat]:
    chats: list[_Chat] = []
    starts: Counter[bytes] = Counter()
    position = 0
    for line in read_lines(path, Counter(), blank=True):
        position += len(line)
        if heading := START.match(line):
            starts[heading[1]] += 1
            chats.append(_begin(heading[1].decode(), starts[heading[1]], path, position))
        elif line.startswith((b"> ", b"#### ")):
            chats = chats or [_Chat("aider-cut", path, project=str(path.absolute().parent), is_empty=True)]
            _learn(chats[-1], line)
    for chat in chats[:-1]:
        chat.modified = chat.started
    return chats


def _begin(time: str, repeat: int, path: Path, start: int) -> _Chat:
    id = "aider-" + re.sub("[-:]", "", time).replace(" ", "-") + (f"-{repeat}" if repeat > 1 else "")
    try:
        started = datetime.fromisoformat(time).timestamp() * 1000  # Aider writes local time.
    except (ValueError, OSError):
        started = None
    return _Chat(id, path, project=str(path.absolute().parent), started=started, is_empty=True, start=start)


def _learn(chat: _Chat, line: bytes) -> None:
    chat.has_breaks |= line.rstrip(b"\r\n").endswith(b"  ")
    chat.was_trimmed |= line.startswith(b"> Aider v") and not chat.has_breaks
    if not chat.start and line.startswith((b"> Tokens: ", b"> Applied edit to ", b"> Running ")):
        chat.is_empty = False
    elif line.startswith(_GIT_ROOT) and chat.is_empty:
        chat.project = line.removeprefix(_GIT_ROOT).decode("utf-8", "replace").strip()
    elif line.startswith(b"#### ") and (not chat.title or chat.title.startswith("/")):
        said = line[5:].decode("utf-8", "replace").strip()
        chat.title = said if not chat.title or not said.startswith("/") else chat.title
        chat.is_empty = False


def _read(chat: _Chat, skipped: Counter[str]) -> Iterator[Event]:
    lines: Iterable[str] = session_lines(chat.path, chat.start, skipped)
    if not chat.start:
        skipped["start of the session, which is cut off"] += 1
        # Half a line may be the end of Aider's command line, which can hold keys.
        lines = (line for position, line in enumerate(lines) if position or is_prompt(line) or is_notice(line))
    if chat.was_trimmed or not chat.has_breaks:
        lines = with_breaks(list(lines), not chat.start, skipped)
    return AiderReader(chat.id, chat.project, chat.started).events(passages(lines, has_prompt=not chat.start))
