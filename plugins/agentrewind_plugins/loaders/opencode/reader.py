"""Turns OpenCode's messages and parts into events."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind.plugin import (
    Event,
    FileChange,
    Message,
    ModelCall,
    Note,
    Reply,
    ToolCall,
    Usage,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
)
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.opencode.snapshots import Step, apply_turn_diffs, tree_diffs
from agentrewind_plugins.loaders.opencode.storage import Messages
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, count, elapsed, maybe_text

_PARTS = frozenset(
    {"text", "reasoning", "tool", "step-start", "step-finish", "patch", "snapshot"}
    | {"file", "compaction", "subtask", "agent", "retry"}
)
_REFUSAL = re.compile(r"(?:Error: )?The user (?:rejected permission|has specified a rule|dismissed)")
_WHOLE_READ = re.compile(r"<(?:content|file)>\n(.*)\n\n\(End of file - total \d+ lines\)", re.DOTALL)
_REVERTED = "The user went back to this point. What follows ran, and OpenCode has undone its changes to files."
_USER_COMMAND = "The following tool was executed by the user"


def events(messages: Messages, project: str, data: Path, skipped: Counter[str]) -> Iterator[Event]:
    """`data` is OpenCode's data folder. Events are held until their turn ends, because its prompt has the changes."""
    turn = _Turn({}, [], project)
    for message, parts in messages:
        for part in parts:
            if as_text(part, "type") not in _PARTS:
                unknown(skipped, part.get("type"), "part")
        if message.get("role") == "user":
            yield from turn.finished()
            turn = _Turn(message, parts, project)
        elif message.get("role") == "assistant":
            turn.add(message, parts, data / "snapshot")
        else:
            unknown(skipped, message.get("role"), "message")
    yield from turn.finished()


class _Turn:
    def __init__(self, prompt: Json, parts: list[Json], project: str) -> None:
        self._diffs = as_objects(prompt, "summary", "diffs")
        self._project = self._root = project
        self._steps: list[Step] = []
        self._events: list[Event] = []
        self._by_user = any(part.get("synthetic") and part.get("text") == _USER_COMMAND for part in parts)
        time = as_time(prompt, "time", "created")
        if prompt.get("isReverted"):
            self._events.append(Note(text=_REVERTED, time=time))
        if said := _text_of([part for part in parts if not part.get("synthetic")], "text"):
            self._events.append(Message(role="user", text=said, time=time))
        if any(part.get("type") == "compaction" for part in parts):
            self._events.append(Note(text=calls.COMPACTED, time=time))

    def add(self, message: Json, parts: list[Json], snapshots: Path) -> None:
        folders = as_object(message, "path")
        self._root = as_text(folders, "root") or self._root
        made = [_tool_call(part, as_text(folders, "cwd") or self._project) for part in parts if _is(part, "tool")]
        for call in made:
            call.by_user = self._by_user
        if not self._by_user:
            self._events.append(_model_call(message, parts, made))
        self._events += made
        files = [as_text(file) for part in parts if _is(part, "patch") for file in as_list(part, "files")]
        self._steps.append(Step(made, files))
        if trees := [as_text(part["snapshot"]) for part in parts if "snapshot" in part]:
            diffs = tree_diffs(snapshots, self._root, trees[0], trees[-1])
            changed = [calls.within(self._root, diff["file"]) for diff in diffs]
            apply_turn_diffs(diffs, [Step(made, changed)], self._root)

    def finished(self) -> list[Event]:
        apply_turn_diffs(self._diffs, self._steps, self._root)
        return self._events


def _is(part: Json, kind: str) -> bool:
    return part.get("type") == kind


def _text_of(parts: list[Json], kind: str) -> str:
    return "\n\n".join(filter(None, (as_text(part, "text") for part in parts if _is(part, kind))))


def _model_call(message: Json, parts: list[Json], made: list[ToolCall]) -> ModelCall:
    error = as_object(message, "error")
    reply = Reply(
        text=_text_of(parts, "text"),
        reasoning=_text_of(parts, "reasoning"),
        tool_calls=list(map(calls.request_of, made)),
        usage=_usage(message) if as_object(message, "tokens") else None,
        model=as_text(message, "modelID"),
        stop_reason=as_text(message, "finish"),
        error=as_text(as_object(error, "data").get("message") or error.get("name")),
    )
    call = calls.model_call(as_text(message, "id"), reply, as_time(message, "time", "created"))
    # The message is completed only after its tools have run.
    end = made[0].time if made else as_time(message, "time", "completed")
    call.duration_ms = elapsed(call.time, end)
    return call


def _usage(message: Json) -> Usage:
    tokens = as_object(message, "tokens")
    read, written = (count(as_object(tokens, "cache").get(key)) for key in ("read", "write"))
    return Usage(
        input_tokens=count(tokens.get("input")) + read + written,
        output_tokens=count(tokens.get("output")) + count(tokens.get("reasoning")),
        cost_usd=as_number(message, "cost") or None,  # A model with no known price also gets zero.
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def _tool_call(part: Json, cwd: str) -> ToolCall:
    state = as_object(part, "state")
    start, end = (as_time(state, "time", key) for key in ("start", "end"))
    call = calls.tool_call(as_text(part, "tool"), state.get("input"), as_text(part, "callID"), time=start, cwd=cwd)
    call.category = "read" if call.name == "list" else call.category
    metadata = as_object(state, "metadata")
    output = as_text(state, "output")
    error = as_text(state, "error")
    if call.name == "task" and isinstance(metadata.get("sessionId"), str):
        call.extra["agentId"] = metadata["sessionId"]
    if state.get("status") == "error":
        calls.finish(call, error, "refused" if _REFUSAL.match(error) else "error", end)
    elif state.get("status") == "completed" and isinstance(metadata.get("exit"), int):
        calls.exited(call, output, metadata["exit"], end)
    elif state.get("status") == "completed":
        calls.finish(call, output, "error" if call.name == "invalid" else "ok", end)
        call.changes = _read(call, output) if call.name == "read" else _completed(call.changes, metadata)
    return call


def _read(call: ToolCall, output: str) -> list[FileChange]:
    shown = _WHOLE_READ.search(output)
    lines = calls.without_numbers(shown[1].split("\n"), (": ", "| ")) if shown else None
    # The listing does not show whether the file ends in a line break. Nearly all do.
    content = "\n".join(lines or ()).removesuffix("\n") + "\n"
    return calls.whole_read(as_text(call.args, "filePath"), content) if lines else []


def _completed(changes: list[FileChange], metadata: Json) -> list[FileChange]:
    files = as_objects(metadata, "files") or [as_object(metadata, "filediff") | {"diff": metadata.get("diff")}]
    for change, file in zip(changes, files, strict=False) if len(changes) == len(files) else ():
        if metadata.get("exists") is False:
            change.action = "create"
        if change.action != "create":
            change.before = maybe_text(file.get("before"))
            change.diff = calls.hunks(as_text(file.get("patch") or file.get("diff"))) or change.diff
        if change.action != "delete":
            change.after = maybe_text(file.get("after", change.after))
    return changes
