"""What the result of a Claude Code tool says about the call and the files that it touched."""

import re
from pathlib import Path
from typing import Any

from agentrewind.plugin import FileChange, Outcome, ToolCall, as_list, as_object, as_objects, as_text
from agentrewind_plugins.loaders.calls import finish, whole_read, within, without_numbers
from agentrewind_plugins.loaders.claude.lines import LogLine
from agentrewind_plugins.values import Json, content_text, count, maybe_text

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (\d{1,4})\b")
_REFUSAL = re.compile(
    r"(?:Error: |<tool_use_error>)?(?:The user doesn't want to|User rejected|Claude requested permissions"
    r"|Permission (?:to use|for this)|PreToolUse:|Hook PreToolUse|Blocked: |Cancelled: |Sibling tool call errored"
    r"|Permission denied by (?:hook|user|PermissionRequest)|The user declined|Not run: |Answer questions\?$)"
    r"|.*(?:requires? (?:explicit |manual )?approval|was blocked\. For security|operation blocked by hook)"
)
_FEEDBACK = re.compile(
    r"(?:the user said:|following reason for the rejection:)(.*?)(?:\n\nNote: The user's next|\n+<system-reminder>|\Z)",
    re.DOTALL,
)
_STOPPED = ("interrupted", "cancelled")
"""The kinds of denial after which a call may have run in part."""
_STOPPED_WHILE_RUNNING = "this call was stopped while running"
_BACKUP_NAME = re.compile(r"\w+@v\d+")
_DEFAULT_READ_LINES = 2000


def settle(call: ToolCall, content: Any, is_error: bool, line: LogLine, end: float | None) -> None:
    """Gives a call its result. The logs of sub-agents often lack the line's `toolUseResult`."""
    result, details = content_text(content), as_object(line.tool_use_result)
    # Claude Code words the result of such a call like that of one which the user declined.
    if is_error and (line.tool_call_ended == "stopped_during_run" or _STOPPED_WHILE_RUNNING in result[:2000]):
        finish(call, result, "error", end)
        call.extra["interruptedAt"] = end
    else:
        finish(call, result, _failure(call, result, line.tool_denial_kind) if is_error else "ok", end)
    if isinstance(agent := details.get("agentId"), str):
        call.extra["agentId"] = agent
    if is_error:
        return
    if call.name == "Read":
        call.changes = _read(as_object(call.args), result, details)
    elif call.changes:
        _complete(call.changes[0], result, details)


def feedback_in(result: str, is_by_a_person: bool) -> str:
    """Returns what the user typed when declining a call."""
    found = _FEEDBACK.search(result) if result.startswith(("The user doesn't", "Permission for this tool")) else None
    if found:
        return found[1].strip()
    return result if is_by_a_person and not _REFUSAL.match(result[:2000]) else ""


def _failure(call: ToolCall, result: str, denial: Any) -> Outcome:
    if status := _EXIT_CODE.match(result):
        call.extra["exitCode"] = int(status[1])
        return "error"
    if denial and denial not in _STOPPED:
        return "refused"
    never_started = call.category == "bash" and result.startswith("<tool_use_error>")
    return "refused" if never_started or _REFUSAL.match(result[:2000]) else "error"


def _complete(change: FileChange, result: str, details: Json) -> None:
    if details.get("type") == "create" or result.startswith("File created successfully"):
        change.action = "create"
        return
    for key in ("originalFile", "originalFileContents", "original_file"):
        if change.before is None:
            change.before = maybe_text(details.get(key))
    change.diff = "".join(map(_hunk, as_objects(details, "structuredPatch"))) or None
    if "updated_file" in details:
        change.after = maybe_text(details["updated_file"])
    elif change.action == "write" and isinstance(details.get("content"), str):
        change.after = details["content"]
    elif len(change.edits) == 1 and isinstance(details.get("oldString"), str):
        # These are what was really replaced, after the user's own changes and the tool's matching of quotes.
        change.edits = [(details["oldString"], as_text(details, "newString"), change.edits[0][2])]


def _hunk(hunk: Json) -> str:
    old, new = (f"{count(hunk.get(side + 'Start'))},{count(hunk.get(side + 'Lines'))}" for side in ("old", "new"))
    return "\n".join([f"@@ -{old} +{new} @@", *map(as_text, as_list(hunk, "lines")), ""])


def _read(args: Json, shown: str, details: Json) -> list[FileChange]:
    path = as_text(args, "file_path")
    if details:
        file = as_object(details, "file")
        is_whole = count(file.get("startLine")) <= 1 and file.get("numLines") == file.get("totalLines")
        return whole_read(path, file["content"]) if is_whole and isinstance(file.get("content"), str) else []
    lines = re.split(r"\n+<system-reminder>", shown, maxsplit=1)[0].split("\n")
    if len(lines) >= (count(args.get("limit")) or _DEFAULT_READ_LINES):
        return []
    bare = without_numbers(lines, ("\t", "→"))
    return whole_read(path, "\n".join(bare)) if bare else []


class Backups:
    """The newest copy that Claude Code has made of each file, in `file-history`."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder if folder and folder.is_dir() else None
        self._names: dict[str, str] = {}

    def track(self, files: Json, project: str) -> None:
        if self._folder:
            for path, backup in files.items():
                self._names[within(project, path)] = as_text(backup, "backupFileName")

    def attach(self, call: ToolCall) -> None:
        if not self._names:
            return
        if call.command:
            named = [path for path in self._names if path.rpartition("/")[2].rpartition("\\")[2] in call.command]
            copies = [FileChange(path=path, action="read", backup=self._copy(path)) for path in named]
            call.changes = [change for change in copies if change.backup]
        for change in call.changes:
            if change.action in ("edit", "write"):
                change.backup = self._copy(change.path)

    def _copy(self, path: str) -> str | None:
        name = self._names.get(path, "")
        if self._folder and _BACKUP_NAME.fullmatch(name) and (self._folder / name).is_file():
            return str(self._folder / name)
        return None
