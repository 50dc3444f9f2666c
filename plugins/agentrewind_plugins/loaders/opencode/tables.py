"""OpenCode's database. Only the tables of sessions and messages are read, because several others hold credentials.

OpenCode 1 writes `session`, `message` and `part`. OpenCode 2 writes `session_v2` and `session_message`, and leaves
the older tables in place when it copies their sessions.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind.plugin import as_object, as_objects, as_text, as_time
from agentrewind_plugins.loaders.database import Database, has_tables, open_database
from agentrewind_plugins.loaders.opencode import version2
from agentrewind_plugins.loaders.opencode.storage import Messages, created, with_rest
from agentrewind_plugins.loaders.records import parse
from agentrewind_plugins.loaders.sessions import Synopsis
from agentrewind_plugins.values import Json, count, parsed

_SESSION_TABLES = ("session", "session_v2")
_MESSAGE_TABLES = ("message", "session_message")
_COLUMNS = {"directory", "path", "version", "revert", "fork_session_id", "time_created", "time_updated", "cost"} | {
    f"tokens_{name}" for name in ("input", "output", "reasoning", "cache_read", "cache_write")
}


def is_theirs(path: Path, head: bytes) -> bool:
    return has_tables(path, head, "session_message") or has_tables(path, head, "session", "message", "part")


def sessions(path: Path) -> list[Synopsis]:
    """A session that is in both versions' tables is described by the row that changed last."""
    with open_database(path) as database:
        holders = _present(database, *_MESSAGE_TABLES, "session_inbox")
        used = " OR ".join(f"EXISTS (SELECT 1 FROM {table} WHERE session_id = s.id)" for table in holders)
        query = f"SELECT id, title, directory, parent_id, time_created, time_updated, {used} FROM {{}} s"
        rows = [row for table in _present(database, *_SESSION_TABLES) for row in database.rows(query.format(table))]
    found = sorted((_synopsis(path, row) for row in rows), key=lambda session: session.modified or 0)
    latest = {session.id: session for session in found}
    return sorted(latest.values(), key=lambda session: (session.started or 0, session.id))


def _present(database: Database, *tables: str) -> list[str]:
    return [table for table in tables if table in database.tables]


def _synopsis(path: Path, row: tuple[object, ...]) -> Synopsis:
    id, title, folder, parent = map(as_text, row[:4])
    started, modified = map(as_time, row[4:6])
    return Synopsis(id, path, title, folder, started, modified, parent, is_empty=not row[6])


def messages(path: Path, session: str, skipped: Counter[str]) -> Messages:
    with open_database(path) as database:
        yield from _Session(database, session, skipped).messages()


class _Session:
    def __init__(self, database: Database, id: str, skipped: Counter[str]) -> None:
        self._database = database
        self._id = id
        self._skipped = skipped
        self._older_row, self._newer_row = map(self._row, _SESSION_TABLES)
        self._latest_row = self._newer_row or self._older_row
        self._started = count(self._latest_row.get("time_created"))

    def messages(self) -> Messages:
        """OpenCode 2 loses some of what it copies, such as the tokens of a compaction. So the older rows are used."""
        older = self._select("message", "id", "ORDER BY time_created, id")
        # Some builds of OpenCode 1 repeat their messages in the newer table, under other ids.
        newer = self._newer(set(older)) if self._newer_row or not older else iter(())
        merged = heapq.merge(self._older(older), newer, key=lambda message: created(message[0]))
        point = as_text(parsed(self._latest_row.get("revert")), "messageID")
        copied = self._copied_times()
        marked = (
            (message | {"isReverted": message["id"] == point, "isCopy": created(message) in copied}, parts)
            for message, parts in merged
        )
        return with_rest(marked, self._totals()) if self._newer_row else marked

    def _row(self, table: str) -> Json:
        names = sorted(self._database.columns(table) & _COLUMNS)
        rows = self._database.rows(f"SELECT {', '.join(names)} FROM {table} WHERE id = ?", self._id) if names else []
        return dict(zip(names, rows[0], strict=True)) if rows else {}

    def _totals(self) -> Json:
        """Returns them in the shape of an export's `info`."""
        row = self._newer_row
        tokens = {name.rpartition("_")[2]: row[name] for name in row if name.startswith("tokens_")}
        time = {"created": self._started, "updated": row.get("time_updated")}
        return {
            "id": self._id,
            "tokens": tokens,
            "cost": row.get("cost"),
            "fork": row.get("fork_session_id"),
            "time": time,
        }

    def _select(self, table: str, column: str, rest: str) -> list[str]:
        if table not in self._database.tables:
            return []
        query = f"SELECT {column} FROM {table} WHERE session_id = ? {rest}"
        return [value for (value,) in self._database.rows(query, self._id)]

    def _objects(self, source: str, id: str, column: str = "data") -> list[Json]:
        rows = self._database.rows(f"SELECT CAST({column} AS BLOB) FROM {source}", id)
        found = as_objects([parse(data or b"") for (data,) in rows])
        self._skipped.update(["row that is not a JSON object"] * (len(rows) - len(found)))
        return found

    def _older(self, ids: list[str]) -> Messages:
        for id in ids:
            for message in self._objects("message WHERE id = ?", id):
                parts = self._objects("part WHERE message_id = ? ORDER BY id", id)
                yield message | {"id": id, "version": self._older_row.get("version")}, parts

    def _newer(self, known: set[str]) -> Messages:
        row = self._latest_row
        place = {"location": {"directory": row.get("directory")}, "subpath": row.get("path")}
        for move in self._select("session_message", "data", f"AND type = '{version2.MOVE}' ORDER BY seq LIMIT 1"):
            place = as_object(parsed(move), "previous") or place
        return version2.as_version1(self._newer_rows(known), version2.folders_of(place), self._skipped)

    def _newer_rows(self, known: set[str]) -> Iterator[Json]:
        ids = self._select("session_message", "id", "ORDER BY seq")
        for id in (id for id in ids if id not in known):
            kinds = self._database.rows("SELECT type FROM session_message WHERE id = ?", id)
            for (kind,), message in zip(kinds, self._objects("session_message WHERE id = ?", id), strict=False):
                if kind == "assistant" and not message.get("content") and "session_part" in self._database.tables:
                    message["content"] = self._objects("session_part WHERE message_id = ? ORDER BY ordinal", id)
                yield message | {"id": id, "type": kind}
        # A prompt waits here until the model's turn ends, and stays if OpenCode quits before that.
        for id in self._select("session_inbox", "id", "AND type = 'user' ORDER BY enqueued_seq"):
            times = self._database.rows("SELECT time_created FROM session_inbox WHERE id = ?", id)
            for (time,), prompt in zip(times, self._objects("session_inbox WHERE id = ?", id, "payload"), strict=False):
                yield prompt | {"id": id, "type": "user", "time": {"created": time}}

    def _copied_times(self) -> set[int]:
        """Returns the times of the messages that this session, as a fork, took from one that is still there.

        A copy has a new id and its old time. OpenCode 1 does not say which session it came from.
        """
        holders = _present(self._database, *_MESSAGE_TABLES)
        before = f"AND time_created < {self._started}"
        times = {count(time) for table in holders for time in self._select(table, "time_created", before)}
        origin = as_text(self._newer_row, "fork_session_id")
        if not times or (origin and self._database.rows("SELECT 1 FROM session_v2 WHERE id = ?", origin)):
            return times
        query = (
            "SELECT time_created FROM {} WHERE time_created BETWEEN ? AND ?"
            " AND session_id IN (SELECT id FROM {} WHERE time_created < ?)"
        )
        return times & {
            time
            for table in holders
            for owners in _present(self._database, *_SESSION_TABLES)
            for (time,) in self._database.rows(query.format(table, owners), min(times), max(times), self._started)
        }
