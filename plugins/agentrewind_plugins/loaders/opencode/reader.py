"""Turns OpenCode's messages and parts into events."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind.plugin import Event, Message, Note, Reply, as_list, as_object, as_objects, as_text, as_time
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.opencode.parts import model_call_of, prompt_of, tool_call_of
from agentrewind_plugins.loaders.opencode.snapshots import Step, apply_turn_diffs, tree_diffs
from agentrewind_plugins.loaders.opencode.storage import Messages
from agentrewind_plugins.loaders.opencode.usage import usage_from
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, of_type

_PARTS = frozenset(
    {"text", "reasoning", "tool", "step-start", "step-finish", "patch", "snapshot"}
    | {"file", "compaction", "subtask", "agent", "retry"}
)
_REVERTED = "The user went back to this point. What follows ran, and OpenCode has undone its changes to files."
_FORKED = "This session is a fork. The steps that it copied are shown and counted in the session that ran them."
_REST = "OpenCode also counted calls that it keeps no message of, such as the one for the title, or reverted ones."
_USER_COMMAND = "The following tool was executed by the user"


def events(messages: Messages, project: str, data: Path, skipped: Counter[str]) -> Iterator[Event]:
    """`data` is OpenCode's data folder. Events are held until their turn ends, because its prompt has the changes."""
    turn = _Turn({}, [], project)
    is_fork = False
    for message, parts in messages:
        if message.get("isCopy"):
            if not is_fork:
                yield Note(text=_FORKED)
            is_fork = True
            continue
        for part in parts:
            if as_text(part, "type") not in _PARTS:
                unknown(skipped, part.get("type"), "part")
        if message.get("role") == "user":
            yield from turn.finished()
            turn = _Turn(message, parts, project)
        elif message.get("role") == "assistant":
            turn.add(message, parts, data / "snapshot")
        elif message.get("role") == "rest":
            turn.add_rest(message)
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
        if said := prompt_of(parts):
            self._events.append(Message(role="user", text=said, time=time))
        if of_type(parts, "compaction"):
            self._events.append(Note(text=calls.COMPACTED, time=time))

    def add(self, message: Json, parts: list[Json], snapshots: Path) -> None:
        folders = as_object(message, "path")
        self._root = as_text(folders, "root") or self._root
        made = [tool_call_of(part, as_text(folders, "cwd") or self._project) for part in of_type(parts, "tool")]
        by_user = self._by_user or bool(message.get("byUser"))
        self._by_user = False
        for call in made:
            call.by_user = by_user
        if not by_user:
            self._events.append(model_call_of(message, parts, made))
        self._events += made
        files = [as_text(file) for part in of_type(parts, "patch") for file in as_list(part, "files")]
        self._steps.append(Step(made, files))
        if trees := [as_text(part["snapshot"]) for part in parts if "snapshot" in part]:
            diffs = tree_diffs(snapshots, self._root, trees[0], trees[-1])
            changed = [calls.within(self._root, diff["file"]) for diff in diffs]
            apply_turn_diffs(diffs, [Step(made, changed)], self._root)

    def add_rest(self, message: Json) -> None:
        time = as_time(message, "time", "created")
        reply = Reply(usage=usage_from(as_object(message, "counts")))
        self._events += [Note(text=_REST, time=time), calls.model_call(f"{message.get('id')}:rest", reply, time)]

    def finished(self) -> list[Event]:
        apply_turn_diffs(self._diffs, self._steps, self._root)
        return self._events
