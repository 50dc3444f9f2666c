"""What a step holds, as a list of parts. The report, the TUI and the Markdown export choose parts and style them."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from agentrewind_cli.analysis.context import since_last_answer
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.align import align
from agentrewind_cli.engine.reading import sent_request
from agentrewind_cli.session.events import Checkpoint, Entropy, FileChange, HttpCall, Message, Note, ToolCall

Role = Literal[
    "text", "value", "key", "error", "error data",
    "change", "command", "arguments", "result", "stream",
    "input", "reasoning", "tool request", "request", "response",
]  # fmt: skip
"""Every view shows `text` and `value`, so a new kind of event that uses these roles needs no change in a view."""


class StepPart(NamedTuple):
    role: Role
    label: str
    value: Any
    """Text or JSON, perhaps empty. A `change` has a `FileChange`; a `request` or a `response` has the HTTP message."""


def parts_of(row: Row) -> Iterator[StepPart]:
    event = row.event
    yield StepPart("error", "Error", row.error)
    if isinstance(event, ToolCall):
        yield from (StepPart("change", each.path, each) for each in event.changes if each.diff or each.edits)
        yield StepPart("command", "Command", event.command)
        yield StepPart("arguments", "Arguments", _arguments_beside_command(event))
        yield StepPart("result", "Result", event.result)
        yield StepPart("stream", "Stream", event.stream)
        yield StepPart("error data", "Error data", event.error and event.error.data)
    elif isinstance(event, HttpCall):
        for message in since_last_answer(row.prompt):
            label = "Tool result" if message.role == "tool" else message.role.capitalize()
            yield StepPart("input", label, message.content)
        if row.reply:
            yield StepPart("reasoning", "Thinking", row.reply.reasoning)
            yield StepPart("text", "Reply", row.reply.text)
            yield from (StepPart("tool request", call.name, call.args) for call in row.reply.tool_calls)
        # The raw messages are needed only where no codec could read them, or to explain an error.
        if (request := sent_request(event)) and not row.prompt:
            yield StepPart("request", "Request", request)
        if event.response and (row.error or not row.reply):
            yield StepPart("response", "Response", event.response)
    elif isinstance(event, Message):
        yield StepPart("text", "Thinking" if event.thinking else "Text", event.text)
    elif isinstance(event, Note):
        yield StepPart("text", "Text", event.text)
        yield StepPart("value", "Data", event.data)
    elif isinstance(event, Checkpoint):
        yield StepPart("value", "State", event.state)
    elif isinstance(event, Entropy):
        yield StepPart("key", "Key", event.key)
        yield StepPart("value", "Value", event.value)


def parts_with(row: Row, roles: Iterable[Role]) -> list[StepPart]:
    """Only the parts with these roles, in the order of the roles."""
    parts = list(parts_of(row))
    return [part for role in roles for part in parts if part.role == role]


def diff_of(change: FileChange) -> str:
    """The change as unified hunks."""
    return change.diff or "\n".join(line for old, new, _ in change.edits for line in ["@@", *line_diff(old, new)])


def line_diff(old: str, new: str) -> Iterator[str]:
    for before, after in align(old.splitlines(), new.splitlines(), str):
        if before is None:
            yield f"+{after}"
        else:
            yield f"-{before}" if after is None else f" {before}"


def _arguments_beside_command(call: ToolCall) -> Any:
    if call.command and isinstance(call.args, dict):
        return {name: value for name, value in call.args.items() if value != call.command}
    return None if call.args == call.command else call.args
