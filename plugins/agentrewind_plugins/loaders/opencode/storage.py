"""The three places where OpenCode keeps the same objects: its database, an export, and its older folder of files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind.plugin import RewindError, as_object, as_objects, as_text, as_time
from agentrewind_plugins.loaders.database import open_database
from agentrewind_plugins.loaders.records import parse, read_document, side_file
from agentrewind_plugins.loaders.sessions import Synopsis, stem
from agentrewind_plugins.values import Json, count

Messages = Iterator[tuple[Json, list[Json]]]
"""Each message with its parts. `isReverted` marks the one that the user has gone back to."""


def database_sessions(path: Path) -> list[Synopsis]:
    """Reads only the tables of sessions and messages, because several of the others hold credentials."""
    with open_database(path) as database:
        rows = database.rows(
            "SELECT id, title, directory, parent_id, time_created, time_updated,"
            " NOT EXISTS (SELECT 1 FROM message WHERE session_id = session.id) FROM session ORDER BY time_created, id"
        )
        is_newer = "session_message" in database.tables and database.rows("SELECT 1 FROM session_message LIMIT 1")
    if is_newer and all(row[-1] for row in rows):
        fix = "Run `opencode export ID > session.json`, and give that file."
        raise RewindError(f"{path} keeps its messages in a newer layout than this version can read.", fix)
    return [_row_session(path, row) for row in rows]


def _row_session(path: Path, row: tuple[object, ...]) -> Synopsis:
    id, title, folder, parent = map(as_text, row[:4])
    started, modified = map(as_time, row[4:6])
    return Synopsis(id, path, title, folder, started, modified, parent, is_empty=bool(row[6]))


def database_messages(path: Path, session: str, skipped: Counter[str]) -> Messages:
    def checked(rows: list[tuple[bytes | None]]) -> list[Json]:
        found = as_objects([parse(data or b"") for (data,) in rows])
        skipped.update(["row that is not a JSON object"] * (len(rows) - len(found)))
        return found

    with open_database(path) as database:
        query = "SELECT CAST(revert AS BLOB) FROM session WHERE id = ? AND revert IS NOT NULL"
        reverts = database.rows(query, session) if "revert" in database.columns("session") else []
        point = as_object(parse(reverts[0][0])).get("messageID") if reverts else None
        for (id,) in database.rows("SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id", session):
            for message in checked(database.rows("SELECT CAST(data AS BLOB) FROM message WHERE id = ?", id)):
                parts = database.rows("SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id", id)
                yield message | {"id": id, "isReverted": id == point}, checked(parts)


def file_session(path: Path) -> Synopsis:
    document = as_object(read_document(path, Counter()))
    info = as_object(document, "info") or document
    started, modified = (as_time(info, "time", key) for key in ("created", "updated"))
    id, title, folder, parent = (as_text(info, key) for key in ("id", "title", "directory", "parentID"))
    return Synopsis(id or stem(path), path, title, folder, started, modified, parent)


def file_messages(path: Path, skipped: Counter[str]) -> Messages:
    document = as_object(read_document(path, skipped))
    if "info" in document:
        point = as_object(document, "info", "revert").get("messageID", "")
        for message in as_objects(document, "messages"):
            info = as_object(message, "info")
            yield info | {"isReverted": info.get("id") == point}, as_objects(message, "parts")
        return
    storage = path.absolute().parent.parent.parent
    messages = _files(storage / "message" / stem(path), skipped)
    for id, message in sorted(messages.items(), key=lambda item: count(as_object(item[1], "time").get("created"))):
        yield message, list(_files(storage / "part" / id, skipped).values())


def _files(folder: Path, skipped: Counter[str]) -> dict[str, Json]:
    found = {}
    for path in sorted(folder.glob("*.json")):
        if content := as_object(side_file(path)):
            found[path.stem] = content
        else:
            skipped["file that is not a JSON object"] += 1
    return found
