"""Reads the parts of one OpenCode message as text, a model call and tool calls."""

import re

from agentrewind.plugin import FileChange, ModelCall, Reply, ToolCall, as_object, as_text, as_time
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.opencode.snapshots import with_contents
from agentrewind_plugins.loaders.opencode.usage import usage_of
from agentrewind_plugins.values import Json, elapsed, of_type

_REFUSAL = re.compile(r"(?:Error: )?The user (?:rejected permission|has specified a rule|dismissed|declined)")
_WHOLE_READ = re.compile(r"<(?:content|file)>\n(.*)\n\n\(End of file - total \d+ lines\)", re.DOTALL)
_WHOLE_READ_2 = re.compile(r"\ARead file [^\n]*, lines 1-\d+\n(.*)", re.DOTALL)


def text_of(parts: list[Json], kind: str) -> str:
    return "\n\n".join(filter(None, (as_text(part, "text") for part in of_type(parts, kind))))


def model_call_of(message: Json, parts: list[Json], made: list[ToolCall]) -> ModelCall:
    error = as_object(message, "error")
    reply = Reply(
        text=text_of(parts, "text"),
        reasoning=text_of(parts, "reasoning"),
        tool_calls=list(map(calls.request_of, made)),
        usage=usage_of(message, parts),
        model=as_text(message, "modelID"),
        stop_reason=as_text(message, "finish"),
        error=as_text(as_object(error, "data").get("message") or error.get("name")),
    )
    time = as_time(message, "time", "created")
    # A fork's copy has another id, so a call is known by its time and its counts, which the copy keeps.
    spent = reply.usage and f"opencode:{time}:{reply.usage.input_tokens}:{reply.usage.output_tokens}"
    call = calls.model_call(spent if time and spent else as_text(message, "id"), reply, time)
    # The message is completed only after its tools have run.
    end = made[0].time if made else as_time(message, "time", "completed")
    call.duration_ms = elapsed(call.time, end)
    return call


def prompt_of(parts: list[Json]) -> str:
    """A command that runs as a sub-agent has its prompt in a part of its own. A prompt may also be just a file."""
    typed = [part for part in parts if not part.get("synthetic")]
    tasks = [as_text(part, "prompt") for part in of_type(typed, "subtask")]
    files = [f"[{as_text(part, 'filename') or 'file'}]" for part in of_type(typed, "file")]
    return text_of(typed, "text") or "\n\n".join(tasks) or " ".join(files)


def tool_call_of(part: Json, cwd: str) -> ToolCall:
    state = as_object(part, "state")
    start, end = (as_time(state, "time", key) for key in ("start", "end"))
    call = calls.tool_call(as_text(part, "tool"), state.get("input"), as_text(part, "callID"), time=start, cwd=cwd)
    call.category = "read" if call.name == "list" else call.category
    metadata = as_object(state, "metadata")
    output = as_text(state, "output")
    error = as_text(state, "error")
    if call.name in ("task", "subagent") and (agent := as_text(metadata.get("sessionId") or metadata.get("sessionID"))):
        call.extra["agentId"] = agent
    if state.get("status") == "error":
        calls.finish(call, error, "refused" if state.get("isRefused") or _REFUSAL.match(error) else "error", end)
    elif state.get("status") == "completed" and isinstance(metadata.get("exit"), int):
        calls.exited(call, output, metadata["exit"], end)
    elif state.get("status") == "completed":
        calls.finish(call, output, "error" if call.name == "invalid" else "ok", end)
        call.changes = _read(call, output) if call.name == "read" else with_contents(call.changes, metadata)
    return call


def _read(call: ToolCall, output: str) -> list[FileChange]:
    shown = _WHOLE_READ_2.match(output) or _WHOLE_READ.search(output)
    lines = calls.without_numbers(shown[1].split("\n"), (": ", "| ")) if shown else None
    # The listing does not show whether the file ends in a line break. Nearly all do.
    content = "\n".join(lines or ()).removesuffix("\n") + "\n"
    return calls.whole_read(as_text(call.args, "filePath") or as_text(call.args, "path"), content) if lines else []
