"""Cursor's tool calls: their outcomes and the files that they changed. A call and its result share one bubble."""

import re
from typing import Any

from agentrewind.plugin import Category, FileChange, ToolCall, as_object, as_objects, as_text
from agentrewind_plugins.loaders.calls import exited, finish, hunks, is_refusal, tool_call, whole_read, within
from agentrewind_plugins.loaders.cursor.storage import Chat, time_of
from agentrewind_plugins.values import Json, count, local_path, maybe_text, parsed

_READERS = (
    *("ripgrep_raw_search", "ripgrep_search", "rg", "glob_file_search", "list_dir_v2"),
    *("read_lints", "ReadLints", "semantic_search_full", "SemanticSearch"),
)
_CATEGORIES: dict[str, Category] = {
    **dict.fromkeys(_READERS, "read"),
    **dict.fromkeys(("Delete", "EditNotebook", "edit_notebook"), "edit"),
    **dict.fromkeys(("call_mcp_tool", "CallMcpTool"), "mcp"),
}
_PATH_KEYS = ("file_path", "target_file", "targetFile", "relativeWorkspacePath", "path", "target_notebook")
_EDITOR_STATE = ("parsingResult", "requestedSandboxPolicy")
_EMPTY_FILE = "composer.content.e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
_SPACED_LINE = re.compile(r"^([ +-]) ", re.MULTILINE)


def cursor_call(name: str, args: Any, call_id: str = "", *, time: float | None = None, cwd: str = "") -> ToolCall:
    """Builds a call, and knows Cursor's names for its tools in both the database and the transcripts."""
    call = tool_call(name, args, call_id, time=time, cwd=cwd)
    call.category = "mcp" if name.startswith("mcp") else _CATEGORIES.get(name, call.category)
    if call.category in ("edit", "write") and not call.changes and (path := _path(args)):
        change = FileChange(path=path, action="write" if call.category == "write" else "edit")
        change.action = "delete" if name in ("Delete", "delete_file") else change.action
        call.changes = [change]
    return call


def _path(args: Any) -> str:
    return next((path for key in _PATH_KEYS if (path := as_text(args, key))), "")


class ToolReader:
    def __init__(self, chat: Chat, project: str) -> None:
        self._chat, self._project = chat, project
        self._originals = {_comparable(path): state for path, state in chat.originals.items()}

    def call_of(self, bubble: Json) -> ToolCall | None:
        data = as_object(bubble, "toolFormerData")
        if not (name := as_text(data, "name")):
            return None
        params = _public(parsed(data.get("params")))
        result = _public(parsed(data.get("result")))
        args = _public(parsed(data.get("rawArgs"))) or params
        cwd = within(self._project, as_text(params, "cwd")) if args is not params else self._project
        call = cursor_call(name, args, as_text(data, "toolCallId"), time=time_of(bubble), cwd=cwd or self._project)
        _settle(call, data, result)
        fields = as_object(result)
        if agent := as_text(fields.get("agentId") or as_object(data, "additionalData").get("subagentComposerId")):
            call.extra["agentId"] = agent
        if call.outcome == "ok" and name.startswith("read_file"):
            call.changes = _read(_path(args), fields)
        elif len(call.changes) == 1:
            self._complete(call.changes[0], fields, bubble.get("bubbleId"))
            call.category = "write" if name == "edit_file_v2" and call.changes[0].action != "edit" else call.category
        return call

    def _complete(self, change: FileChange, result: Json, bubble: object) -> None:
        before = result.get("beforeContentId")
        change.before = "" if before == _EMPTY_FILE else self._chat.content(before)
        if (after := self._chat.content(result.get("afterContentId"))) is not None:
            change.after = after
        if change.action == "edit" and not change.edits and not change.diff:
            change.diff = "".join(map(_hunk, as_objects(result, "diff", "chunks"))) or None
        original = self._original(change.path, bubble)
        if change.action != "delete" and original.get("isNewlyCreated") and not change.before:
            change.action = "create"
            change.before = None
            change.diff = None
        elif change.before is None:  # An empty row only marks that the file was there.
            change.before = (
                maybe_text(original.get("content")) or self._chat.content(original.get("contentKey")) or None
            )
        elif change.action == "edit" and not change.before:
            change.action = "write"

    def _original(self, path: str, bubble: object) -> Json:
        """Returns the state of the file, if this is the chat's first edit of it."""
        key = _comparable(within(self._project, path))
        if key not in self._originals and not self._project:
            endings = [known for known in self._originals if known.endswith(f"/{key}")]
            key = endings[0] if len(endings) == 1 else key
        is_first = self._originals.get(key, {}).get("firstEditBubbleId", bubble) == bubble
        return self._originals.pop(key, {}) if is_first else {}


def _comparable(path: str) -> str:
    path = local_path(path).replace("\\", "/")
    return path.lower() if path[1:2] == ":" else path


def _public(value: Any) -> Any:
    """Returns the value without the editor's own state and without the chat's encryption keys."""
    if isinstance(value, list):
        return list(map(_public, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _public(x) for key, x in value.items() if key not in _EDITOR_STATE and not key.endswith("EncryptionKey")
    }


def _settle(call: ToolCall, data: Json, result: Any) -> None:
    fields, status = as_object(result), data.get("status")
    shown = next((fields[key] for key in ("output", "contents", "resultForModel") if key in fields), result)
    shown = None if "afterContentId" in fields else shown  # Such a result has only keys of rows.
    verdict = as_object(data, "additionalData").get("status")
    error = parsed(data.get("error"))
    said = as_text(error, "clientVisibleErrorMessage") or as_text(error)
    if fields.get("rejected") or "rejected" in (data.get("userDecision"), status, verdict) or is_refusal(said):
        finish(call, shown, "refused")
    elif isinstance(code := fields.get("exitCodeV2") or fields.get("exitCode"), int):
        exited(call, shown, code)
    elif status == "error" or (call.category == "bash" and verdict == "error") or fields.get("fileNotFound"):
        finish(call, shown or said, "error")
    elif status == "completed":
        finish(call, shown, "ok")
    else:
        call.result = shown


def _read(path: str, result: Json) -> list[FileChange]:
    content = result.get("contents")
    lines = count(result.get("totalLinesInFile") or result.get("totalLines"))
    is_whole = isinstance(content, str) and content.count("\n") + 1 == lines and not result.get("didShortenCharRange")
    return whole_read(path, as_text(content)) if is_whole else []


def _hunk(chunk: Json) -> str:
    """A chunk is a unified diff, or bare lines with a space after each one's sign."""
    diff = as_text(chunk, "diffString").removesuffix("\n")
    if unified := hunks(diff):
        return f"{unified}\n"
    lines, signs = _SPACED_LINE.subn(r"\1", diff)
    return f"@@\n{lines if signs > diff.count(chr(10)) else diff}\n" if diff else ""
