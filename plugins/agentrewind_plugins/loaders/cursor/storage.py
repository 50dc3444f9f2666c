"""The rows of Cursor's database.

It also holds login tokens, and each chat's row has encryption keys. So rows are fetched by name, and only the fields
listed here are taken from them.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agentrewind.plugin import RewindError, as_list, as_object, as_objects, as_text, as_time
from agentrewind_plugins.loaders.database import Database, open_database
from agentrewind_plugins.loaders.records import parse, picker, side_file
from agentrewind_plugins.loaders.sessions import Synopsis
from agentrewind_plugins.values import Json, local_path

TABLE = "cursorDiskKV"
USER, ASSISTANT = 1, 2

_CONTENT_KEYS = ("composer.content.", "ofsContent:")
_UPDATES = ("lastUpdatedAt", "conversationCheckpointLastUpdatedAt")
_summary = picker("name", "createdAt", *_UPDATES, "workspaceIdentifier", "subagentComposerIds", "subagentInfo")
_composer = picker("fullConversationHeadersOnly", "conversation", "originalFileStates", "modelConfig")
_position = picker("bubbleId", "createdAt")
_bubble = picker(
    *("bubbleId", "type", "capabilityType", "createdAt", "timingInfo", "text", "thinking", "allThinkingBlocks"),
    *("modelInfo", "tokenCount", "toolFormerData", "errorDetails", "richText"),
)


def usual_path(home: Path, environ: Mapping[str, str], platform: str) -> Path:
    if platform == "darwin":
        settings = home / "Library" / "Application Support"
    elif platform == "win32":
        settings = Path(environ.get("APPDATA") or home / "AppData" / "Roaming")
    else:
        settings = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    return settings / "Cursor" / "User" / "globalStorage" / "state.vscdb"


def chats(path: Path) -> list[Synopsis]:
    """Returns the chats that have a message, oldest first. It reads a message only if it needs one for the title."""
    with open_database(path) as database:
        stored = ids_with_rows(database)
        projects = Projects(database)
        parents = dict[str, str]()
        found = []
        for id in stored | set(_names(database, "composerData")):
            if id in stored or Chat(database, id, Counter()).inline:
                summary = _summary(_value(database, f"composerData:{id}")) or {}
                found.append(_about(database, id, summary, project_of(summary) or projects.of(id)))
                parents |= dict.fromkeys(map(as_text, as_list(summary, "subagentComposerIds")), id)
    for synopsis in found:
        synopsis.parent = synopsis.parent or parents.get(synopsis.id, "")
    return sorted(found, key=lambda synopsis: (synopsis.started or 0, synopsis.id))


def _about(database: Database, id: str, summary: Json, project: str) -> Synopsis:
    started, title = as_time(summary, "createdAt"), as_text(summary, "name")
    if not title:
        first = next((x for x in Chat(database, id, Counter()).bubbles() if x.get("type") == USER), {})
        started, title = started or time_of(first), as_text(first, "text")
    parent = as_text(summary, "subagentInfo", "parentComposerId")
    modified = max(as_time(summary, key) or 0 for key in _UPDATES) or started
    return Synopsis(id, database.path, title, project, started, modified, parent)


def ids_with_rows(database: Database) -> set[str]:
    """Returns the chats whose messages have their own rows. Each chat takes one look-up in the index."""
    found, after = set(), "bubbleId:"
    query = f"SELECT key FROM {TABLE} WHERE key > ? AND key < 'bubbleId;' ORDER BY key LIMIT 1"
    while rows := database.rows(query, after):
        id, separator, _ = rows[0][0].removeprefix("bubbleId:").partition(":")
        found |= {id} if separator else set()
        after = f"bubbleId:{id};" if separator else rows[0][0]
    return found


def _names(database: Database, prefix: str) -> list[str]:
    """Returns what follows `prefix:` in each key, in order of writing. A range uses the index, and LIKE would not."""
    query = f"SELECT key FROM {TABLE} WHERE key >= ? AND key < ? ORDER BY +rowid"
    return [key[len(prefix) + 1 :] for (key,) in database.rows(query, f"{prefix}:", f"{prefix};")]


def _value(database: Database, key: str) -> bytes | None:
    rows = database.rows(f"SELECT CAST(value AS BLOB) FROM {TABLE} WHERE key = ?", key)
    return rows[0][0] if rows else None


def time_of(bubble: Json) -> float | None:
    return as_time(bubble, "createdAt") or as_time(bubble, "timingInfo", "clientRpcSendTime")


class Chat:
    """One chat. Cursor calls a chat a composer, and calls its messages bubbles."""

    def __init__(self, database: Database, id: str, skipped: Counter[str]) -> None:
        self.id = id
        self._database = database
        self._skipped = skipped
        row = _value(database, f"composerData:{id}")
        if (composer := _composer(row)) is None and row:
            skipped["row that is not a JSON object"] += 1
        composer = composer or {}
        self._order = [as_text(header, "bubbleId") for header in as_objects(composer, "fullConversationHeadersOnly")]
        self.inline = as_objects(composer, "conversation")
        self.model = as_text(composer, "modelConfig", "modelName")
        states = as_object(composer, "originalFileStates")
        self.originals = {local_path(uri): as_object(states, uri) for uri in states}
        """The state of each file before the chat's first edit of it."""

    def content(self, key: object) -> str | None:
        """Returns the text of a file that is stored under this key."""
        data = _value(self._database, key) if isinstance(key, str) and key.startswith(_CONTENT_KEYS) else None
        try:
            return None if data is None else data.decode()
        except UnicodeError:
            return None

    def bubbles(self) -> Iterator[Json]:
        """Yields the bubbles in order. Those that the chat no longer lists, as after an edit, are placed by time."""
        names = _names(self._database, f"bubbleId:{self.id}")
        stored = set(names)
        yield from (bubble for bubble in self.inline if as_text(bubble, "bubbleId") not in stored)
        listed, strays = self._arranged(names)
        for bubble in self._fetched(listed):
            while strays and strays[0][0] < (time_of(bubble) or 0):
                yield from self._fetched([strays.popleft()[1]])
            yield bubble
        yield from self._fetched([name for _, name in strays])

    def _arranged(self, names: list[str]) -> tuple[list[str], deque[tuple[float, str]]]:
        """Returns the listed rows, and the others by time. The list may use the id inside a row, and not its key."""
        rows: dict[str, str | None] = dict.fromkeys(self._order or (as_text(x, "bubbleId") for x in self.inline))
        rows |= {name: name for name in names if name in rows}
        strays = []
        for name in (name for name in names if name not in rows):
            position = _position(self._row(name)) or {}
            if rows.get(as_text(position.get("bubbleId", name)), "") is None:
                rows[as_text(position["bubbleId"])] = name
            else:
                strays.append((time_of(position) or math.inf, name))
        if not self.inline:
            self._skipped.update("message that is listed but not stored" for name in rows.values() if name is None)
        return [name for name in rows.values() if name is not None], deque(sorted(strays, key=lambda stray: stray[0]))

    def _row(self, name: str) -> bytes | None:
        return _value(self._database, f"bubbleId:{self.id}:{name}")

    def _fetched(self, names: list[str]) -> Iterator[Json]:
        for name in names:
            if (bubble := _bubble(self._row(name))) is None:
                self._skipped["row that is not a JSON object"] += 1
            else:
                yield bubble


def project_of(composer: Json) -> str:
    workspace = as_object(composer, "workspaceIdentifier")
    uri = as_object(workspace, "uri")
    return as_text(uri.get("fsPath") or uri.get("path")) or local_path(uri.get("external") or workspace.get("uri"))


class Projects:
    """Finds the folder of a chat whose own row lacks it. Each source is read only if the earlier ones fail."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._workspaces = database.path.absolute().parent.parent / "workspaceStorage"

    def of(self, id: str) -> str:
        return self._from_table.get(id) or self._from_headers.get(id) or self._from_workspaces.get(id, "")

    @cached_property
    def _from_table(self) -> dict[str, str]:
        if not self._database.columns("composerHeaders") >= {"composerId", "value"}:
            return {}
        rows = self._database.rows("SELECT composerId, CAST(value AS BLOB) FROM composerHeaders")
        return {id: project_of(as_object(parse(value or b""))) for id, value in rows}

    @cached_property
    def _from_headers(self) -> dict[str, str]:
        headers = as_objects(_item(self._database, "composer.composerHeaders"), "allComposers")
        return {as_text(header, "composerId"): project_of(header) for header in headers}

    @cached_property
    def _from_workspaces(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in sorted(self._workspaces.glob("*/state.vscdb")):
            if folder := local_path(as_object(side_file(path.with_name("workspace.json"))).get("folder")):
                with suppress(OSError, RewindError), open_database(path) as database:
                    index = _item(database, "composer.composerData")
                    ids = [composer.get("composerId") for composer in as_objects(index, "allComposers")]
                    found |= dict.fromkeys(map(as_text, ids + as_list(index, "selectedComposerIds")), folder)
        return found


def _item(database: Database, key: str) -> Json:
    """Reads just one value of `ItemTable`, because that table also holds the login tokens."""
    query = "SELECT CAST(value AS BLOB) FROM ItemTable WHERE key = ?"
    rows = database.rows(query, key) if "ItemTable" in database.tables else []
    return as_object(parse(rows[0][0] or b"")) if rows else {}
