"""Gives the messages of OpenCode 2 the shape of OpenCode 1's messages and parts, so that one reader serves both."""

from collections import Counter
from collections.abc import Iterable, Iterator

from agentrewind.plugin import as_list, as_object, as_objects, as_text
from agentrewind_plugins.loaders.calls import within
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, content_text

MOVE = "location-switched"
_BOOKKEEPING = ("agent-switched", "model-switched", "idle", "synthetic", "system", "skill")


def folders_of(place: Json) -> Json:
    """Returns the working folder and the project's root, from a session or from a move to another folder."""
    cwd, below = as_text(place, "location", "directory"), as_text(place, "subpath")
    is_below = below and cwd.replace("\\", "/").endswith(f"/{below}")
    return {"cwd": cwd, "root": cwd[: -len(below) - 1] if is_below else cwd}


def as_version1(messages: Iterable[Json], folders: Json, skipped: Counter[str]) -> Iterator[tuple[Json, list[Json]]]:
    for message in messages:
        kind = message.get("type")
        info = message | {"role": "assistant", "path": folders, "modelID": as_text(message, "model", "id")}
        if error := as_object(message, "error"):
            info["error"] = {"name": error.get("type"), "data": error}
        if kind == "user":
            files = [{"type": "file", "filename": file.get("name")} for file in as_objects(message, "files")]
            yield info | {"role": "user"}, [{"type": "text", "text": message.get("text")}, *files]
        elif kind == "assistant":
            yield info, _parts(message, as_text(folders, "root"))
        elif kind == "shell":
            yield info | {"byUser": True}, [_typed_command(message)]
        elif kind == "compaction":
            if message.get("status") == "completed":
                yield info | {"role": "user"}, [{"type": "compaction"}]
            if "tokens" in message:
                yield info, [{"type": "text", "text": message.get("summary")}]
        elif kind == MOVE:
            folders = folders_of(message)
        elif kind not in _BOOKKEEPING:
            unknown(skipped, kind, "message")


def _parts(message: Json, root: str) -> list[Json]:
    parts = [_tool(part) if part.get("type") == "tool" else part for part in as_objects(message, "content")]
    snapshot = as_object(message, "snapshot")
    trees = [{"type": "snapshot", "snapshot": snapshot[key]} for key in ("start", "end") if key in snapshot]
    files = [within(root, as_text(file)) for file in as_list(snapshot, "files")]
    return [*parts, *trees, {"type": "patch", "files": files}]


def _tool(part: Json) -> Json:
    state, time = as_object(part, "state"), as_object(part, "time")
    output, metadata = content_text(state.get("content")), as_object(state, "metadata")
    if output.startswith("Created file successfully"):
        metadata = metadata | {"exists": False}
    converted = {
        "output": output,
        "error": as_text(state, "error", "message"),
        "isRefused": as_text(state, "error", "type") == "permission.rejected",
        "metadata": metadata,
        "time": {"start": time.get("ran") or time.get("created"), "end": time.get("completed")},
    }
    return {"type": "tool", "tool": part.get("name"), "callID": part.get("id"), "state": state | converted}


def _typed_command(message: Json) -> Json:
    output = as_text(message, "output", "output") or as_text(message, "output")
    state = {
        "status": "completed" if message.get("status", "exited") == "exited" else "running",
        "input": {"command": message.get("command")},
        "content": output,
        "metadata": {"exit": message.get("exit")},
    }
    return _tool({"name": "shell", "id": message.get("shellID"), "state": state, "time": message.get("time")})
