"""Reads the parts of one OpenCode message as text, a model call and tool calls."""

import re

from agentrewind.plugin import FileChange, ModelCall, Reply, ToolCall, Usage, as_number, as_object, as_text, as_time
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.opencode.snapshots import with_contents
from agentrewind_plugins.values import Json, count, elapsed, of_type, usage_with_cache

_REFUSAL = re.compile(r"(?:Error: )?The user (?:rejected permission|has specified a rule|dismissed)")
_WHOLE_READ = re.compile(r"<(?:content|file)>\n(.*)\n\n\(End of file - total \d+ lines\)", re.DOTALL)


def text_of(parts: list[Json], kind: str) -> str:
    return "\n\n".join(filter(None, (as_text(part, "text") for part in of_type(parts, kind))))


def model_call_of(message: Json, parts: list[Json], made: list[ToolCall]) -> ModelCall:
    error = as_object(message, "error")
    reply = Reply(
        text=text_of(parts, "text"),
        reasoning=text_of(parts, "reasoning"),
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
    cache = as_object(tokens, "cache")
    output = count(tokens.get("output")) + count(tokens.get("reasoning"))
    usage = usage_with_cache(count(tokens.get("input")), output, cache.get("read"), cache.get("write"))
    usage.cost_usd = as_number(message, "cost") or None  # A model with no known price also gets zero.
    return usage


def tool_call_of(part: Json, cwd: str) -> ToolCall:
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
        call.changes = _read(call, output) if call.name == "read" else with_contents(call.changes, metadata)
    return call


def _read(call: ToolCall, output: str) -> list[FileChange]:
    shown = _WHOLE_READ.search(output)
    lines = calls.without_numbers(shown[1].split("\n"), (": ", "| ")) if shown else None
    # The listing does not show whether the file ends in a line break. Nearly all do.
    content = "\n".join(lines or ()).removesuffix("\n") + "\n"
    return calls.whole_read(as_text(call.args, "filePath"), content) if lines else []
