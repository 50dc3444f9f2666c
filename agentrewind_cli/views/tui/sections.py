"""What a step holds, under headings. The detail pane shows exactly what a search looks through."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agentrewind_cli.analysis.entries import as_text
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import (
    Checkpoint,
    Entropy,
    HttpCall,
    Message,
    ModelCall,
    Note,
    Prompt,
    PromptMessage,
    ToolCall,
)
from agentrewind_cli.session.placeholders import restore

ARGUMENTS = "Arguments"


class Section(NamedTuple):
    heading: str
    value: Any
    style: str = ""


def sections(row: Row) -> Iterator[Section]:
    return (section for section in _sections(row) if section.value not in (None, "", [], {}))


def searchable(row: Row) -> str:
    event = row.event
    names = [row.model, event.site, *(getattr(event, name, "") for name in ("name", "source"))]
    return "\n".join(_leaves([*filter(None, names), *(section.value for section in sections(row))])).lower()


def _leaves(value: Any) -> Iterator[str]:
    """Strings as they are, so that a search need not allow for JSON's escapes."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list):
            waiting += item
        else:
            yield as_text(item)


def _sections(row: Row) -> Iterator[Section]:
    event = row.event
    yield Section("Error", row.error, "red")
    if isinstance(event, ToolCall):
        yield Section("Command", event.command, "yellow")
        yield Section(ARGUMENTS, _other_arguments(event))
        yield Section("Result", None if event.result == row.error else event.result)
        yield Section("Stream", event.stream)
        yield Section("Error data", event.error and event.error.data)
    elif isinstance(event, HttpCall):
        yield from _exchange(row, event)
    elif isinstance(event, Message):
        yield Section("Thinking" if event.thinking else "Text", event.text, "dim italic" * event.thinking)
    elif isinstance(event, Note):
        yield from (Section("Text", event.text), Section("Data", event.data))
    elif isinstance(event, Checkpoint):
        yield Section("State", event.state)
    elif isinstance(event, Entropy):
        yield from (Section("Key", event.key), Section("Value", event.value))


def _other_arguments(call: ToolCall) -> Any:
    if call.command and isinstance(call.args, dict):
        return {name: value for name, value in call.args.items() if value != call.command}
    return None if call.args == call.command else call.args


def _exchange(row: Row, call: HttpCall) -> Iterator[Section]:
    for message in _news(row.prompt) if row.prompt else ():
        yield Section("Tool result" if message.role == "tool" else message.role.capitalize(), message.content)
    if row.reply:
        yield Section("Thinking", row.reply.reasoning, "dim italic")
        yield Section("Reply", row.reply.text)
        for asked in row.reply.tool_calls:
            yield Section(f"Calls {asked.name}", asked.args or "no arguments")
    if call.request and not (row.prompt and isinstance(call, ModelCall)):
        request = call.override or call.request
        yield Section("Request", restore(f"{request.method} {request.route}{request.path}\n{request.body.text}", {}))
    if call.response and (row.reply is None or row.error):
        yield Section("Response", restore(f"{call.response.status}\n{call.response.body.text}", {}))


def _news(prompt: Prompt) -> list[PromptMessage]:
    """What the model was told since it last spoke."""
    spoke = max((i for i, message in enumerate(prompt.messages) if message.role == "assistant"), default=-1)
    return prompt.messages[spoke + 1 :]
