"""Gemini CLI's tool calls: their outcomes and the files that they changed."""

import re

from agentrewind.plugin import FileChange, Outcome, ToolCall, as_list, as_object, as_text, as_time
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.values import Json, content_text, maybe_text, tagged

_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,10})$", re.MULTILINE)
_REFUSAL = re.compile(
    r"User denied|User did not allow|(?:denied|blocked) by (?:policy|hook)|Tool execution blocked"
    r"|Reason: User cancelled operation|cancelled by user before it could start"
)
_PARTIAL_READ = re.compile(
    r"\A\s*(?:IMPORTANT: The file content has been truncated|\[File content|Cannot display content|Binary content"
    r"|Output too large|<tool_output_masked>)|\.\.\. \[truncated\]|--- Newly Discovered Project Context"
)
_OUTCOMES: dict[str, Outcome] = {"success": "ok", "error": "error"}
_RANGE = ("offset", "limit", "start_line", "end_line")


def call_of(record: Json, time: float | None, project: str) -> ToolCall:
    call = calls.tool_call(as_text(record, "name"), record.get("args"), as_text(record, "id"), time=time, cwd=project)
    if as_text(record, "displayName").endswith(" MCP Server)"):  # Older builds give these tools no prefix.
        call.category = "mcp"
        call.command = None
        call.changes = []
    if agent := as_text(record, "agentId"):
        call.extra["agentId"] = agent
    status = record.get("status")
    output = _output(record)
    end = as_time(record, "timestamp")
    never_started = status == "cancelled" and not output and not record.get("resultDisplay")
    if never_started or (status in ("error", "cancelled") and _REFUSAL.search(output[:300])):
        calls.finish(call, output, "refused", end)
    elif status == "success" and call.category == "bash" and (codes := _EXIT_CODE.findall(output[-500:])):
        calls.exited(call, output, int(codes[-1]), end)
    else:
        calls.finish(call, output or None, _OUTCOMES.get(as_text(status), "unknown"), end)
    if call.outcome == "ok" and call.name == "read_file":
        call.changes = _read(as_object(call.args), output)
    elif call.outcome == "ok" and call.changes:
        _complete(call.changes[0], as_object(record, "resultDisplay"), output)
    return call


def _output(record: Json) -> str:
    """Returns the call's output. Its record may also hold the results of calls that ran at the same time."""
    result = record.get("result")
    answers = [as_object(part, "functionResponse") for part in as_list(result) or [result]]
    responses = [as_object(x, "response") for x in [x for x in answers if x.get("id") == record.get("id")] or answers]
    said = "\n".join(filter(None, (as_text(response.get("output") or response.get("error")) for response in responses)))
    if said.startswith("<untrusted_context>\n"):
        return (tagged(said, "untrusted_context") or said).strip("\n")
    return said or content_text(result) or as_text(record, "resultDisplay")


def _read(args: Json, output: str) -> list[FileChange]:
    if not output or any(args.get(key) for key in _RANGE) or _PARTIAL_READ.search(output):
        return []
    return calls.whole_read(as_text(args.get("file_path") or args.get("absolute_path")), output)


def _complete(change: FileChange, shown: Json, output: str) -> None:
    change.path = as_text(shown, "filePath") or change.path
    change.after = maybe_text(shown.get("newContent", change.after))
    if shown.get("isNewFile", output.startswith(("Successfully created", "Created new file"))):
        change.action = "create"
    else:
        change.before = maybe_text(shown.get("originalContent"))
        change.diff = calls.hunks(as_text(shown, "fileDiff")) if change.before is None else None
