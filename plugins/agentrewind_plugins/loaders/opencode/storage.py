"""OpenCode's sessions as files: an export of either version, and the folder that came before the database."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind.plugin import as_object, as_objects, as_text, as_time
from agentrewind_plugins.loaders.opencode import version2
from agentrewind_plugins.loaders.opencode.usage import COUNTS, counts_of
from agentrewind_plugins.loaders.records import read_document, side_file
from agentrewind_plugins.loaders.sessions import Synopsis, log_files, stem
from agentrewind_plugins.values import Json, count

Messages = Iterator[tuple[Json, list[Json]]]
"""Each message with its parts.

`isReverted` marks the one that the user has gone back to, `isCopy` those that a fork took from another session,
and `byUser` one that holds a command of the user's. `version` is that of OpenCode 1, if it wrote the message.
"""


def created(message: Json) -> int:
    return count(as_object(message, "time").get("created"))


def with_rest(messages: Messages, session: Json) -> Messages:
    """Adds a last message with what the totals of OpenCode 2 hold beyond its messages. Its role is `rest`."""
    rest = counts_of(session)
    for message, parts in messages:
        if message.get("role") == "assistant" and not (session.get("fork") and created(message) < created(session)):
            rest = {key: rest[key] - spent for key, spent in counts_of(message).items()}
        yield message, parts
    if any(rest[key] > 0 for key in COUNTS):
        time = {"created": as_object(session, "time").get("updated")}
        yield {"role": "rest", "id": session.get("id"), "counts": rest, "time": time}, []


def file_session(path: Path) -> Synopsis:
    document = as_object(read_document(path, Counter()))
    info = as_object(document, "info") or document
    started, modified = (as_time(info, "time", key) for key in ("created", "updated"))
    id, title, folder, parent = (as_text(info, key) for key in ("id", "title", "directory", "parentID"))
    folder = folder or as_text(info, "location", "directory")
    return Synopsis(id or stem(path), path, title, folder, started, modified, parent)


def file_messages(path: Path, skipped: Counter[str]) -> Messages:
    document = as_object(read_document(path, skipped))
    session = as_object(document, "info") or document
    point = as_object(session, "revert").get("messageID", "")
    exported = as_objects(document, "messages")
    if any("type" in message for message in exported):
        move = next((message for message in exported if message.get("type") == version2.MOVE), {})
        folders = version2.folders_of(as_object(move, "previous") or session)
        messages = with_rest(version2.as_version1(exported, folders, skipped), session)
    else:
        own = ((as_object(x, "info"), as_objects(x, "parts")) for x in exported)
        older = own if "info" in document else _stored(path, skipped)
        messages = ((message | {"version": session.get("version")}, parts) for message, parts in older)
    return ((message | {"isReverted": message.get("id") == point}, parts) for message, parts in messages)


def _stored(path: Path, skipped: Counter[str]) -> Messages:
    storage = path.absolute().parent.parent.parent
    messages = _files(storage / "message" / stem(path), skipped)
    for id, message in sorted(messages.items(), key=lambda item: created(item[1])):
        yield message, list(_files(storage / "part" / id, skipped).values())


def _files(folder: Path, skipped: Counter[str]) -> dict[str, Json]:
    found = {}
    for path in log_files(folder, "*.json"):
        if content := as_object(side_file(path)):
            found[stem(path)] = content
        else:
            skipped["file that is not a JSON object"] += 1
    return found
