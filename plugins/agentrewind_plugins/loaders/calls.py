"""Builds the model calls and tool calls that the loaders yield."""

import re
from typing import Any, get_args

from agentrewind.plugin import (
    Category,
    Failure,
    FileChange,
    ModelCall,
    Outcome,
    Reply,
    ToolCall,
    ToolRequest,
    as_object,
    classified,
)
from agentrewind_plugins.values import Json, elapsed, maybe_text

COMPACTED = "The conversation was compacted."
REWOUND = "The conversation was rewound. What ran before this still ran."

_REFUSAL = re.compile(
    r"\W*(?:Error: |\[?Operation Cancelled\] Reason: )?(?:The user (?:doesn't want to|rejected|declined|denied)"
    r"|User (?:denied|rejected|declined|did not allow)|Permission denied by user"
    r"|(?:\w+ ){1,3}rejected by (?:the )?user)",
    re.IGNORECASE,
)
_MESSAGE_LENGTH = 300
_LONGEST_SHOWN_LINE = 2000


def model_call(id: str, reply: Reply, time: float | None = None) -> ModelCall:
    return ModelCall(reply=reply, time=time, extra={"id": id})


def tool_call(name: str, args: Any, call_id: str = "", *, time: float | None = None, cwd: str = "") -> ToolCall:
    """Returns a call that has no result yet. Its category, command and changes come from its name and arguments."""
    call = classified(ToolCall(name=name, args=args, call_id=call_id, time=time, outcome="unknown"))
    call.cwd = within(cwd, call.cwd or "") or None
    return call


def user_command(command: str, *, time: float | None = None, cwd: str = "") -> ToolCall:
    call = tool_call("shell", {"command": command}, time=time, cwd=cwd)
    call.by_user = True
    return call


def as_exported(call: ToolCall, extra: Json) -> ToolCall:
    """Restores the fields that `agentrewind export` put into `extra`, because the format has no place for them."""
    if (stated := as_object(extra, "agentrewind")).get("category") in get_args(Category):
        call.category, call.command = stated["category"], maybe_text(stated.get("command"))
        call.by_user = stated.get("byUser") is True
    return call


def request_of(call: ToolCall) -> ToolRequest:
    return ToolRequest(name=call.name, args=call.args, id=call.call_id)


def finish(call: ToolCall, result: Any, outcome: Outcome, end: float | None = None) -> None:
    """Gives a call its result. A file tool that failed or was refused changed nothing."""
    call.result = result
    call.outcome = outcome
    call.error = None
    call.duration_ms = elapsed(call.time, end)
    if outcome == "error":
        message = result.strip()[:_MESSAGE_LENGTH] if isinstance(result, str) else ""
        call.error = Failure(message=message or "failed")
    if outcome in ("error", "refused"):
        call.changes = []


def is_refusal(result: Any) -> bool:
    """Returns whether a result begins as agents say that the user declined. Some formats have no flag for that."""
    return isinstance(result, str) and bool(_REFUSAL.match(result[:_MESSAGE_LENGTH]))


def exited(call: ToolCall, output: Any, status: int, end: float | None = None) -> None:
    finish(call, output, "error" if status else "ok", end)
    call.extra["exitCode"] = status
    if call.error and not output:
        call.error.message = f"exit code {status}"


def whole_read(path: str, content: str) -> list[FileChange]:
    return [FileChange(path=path, action="read", before=content)] if path else []


def without_numbers(lines: list[str], separators: tuple[str, ...]) -> list[str] | None:
    """Removes the numbers from lines numbered from 1. Returns None if a line has no number, or may have been cut."""
    bare = []
    for position, line in enumerate(lines, 1):
        label, rest = str(position), line.lstrip(" 0")
        separator = next((found for found in separators if rest.startswith(label + found)), None)
        if separator is None or len(rest) >= _LONGEST_SHOWN_LINE:
            return None
        bare.append(rest[len(label) + len(separator) :])
    return bare


def hunks(diff: str) -> str | None:
    """Returns a unified diff without its file headers."""
    _, marker, rest = f"\n{diff}".partition("\n@@")
    return f"@@{rest}" if marker else None


def within(folder: str, path: str) -> str:
    """Joins a relative `path` to `folder`. It does not use os.path, because the log may come from another system."""
    if not folder or path.startswith(("/", "\\", "~")) or path[1:2] == ":":
        return path
    return f"{folder.rstrip('/')}/{path}" if path not in ("", ".") else folder
