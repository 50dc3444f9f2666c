"""What a model was sent at a step."""

from collections.abc import Iterable
from itertools import takewhile

from msgspec.structs import asdict, replace

from agentrewind_cli.analysis.entries import as_text
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.engine.reading import read_prompt, sent_request
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import (
    Event,
    HttpCall,
    Message,
    ModelCall,
    Prompt,
    PromptMessage,
    ToolCall,
    ToolRequest,
)
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.split import Member, Split

_CONVERSATION_KEYS = ("messages", "input", "contents")
_HEAD, _TAIL = 3, 24
SYSTEM_ROLES = ("system", "developer")


class ContextMessage(PromptMessage, kw_only=True):
    """One message of a prompt."""

    content: str


def is_rebuilt(call: Event) -> bool:
    """Whether the source kept no request for this call. `prompt_at` then rebuilds it from the conversation."""
    return isinstance(call, ModelCall) and call.request is None and not (call.prompt and call.prompt.messages)


def prompt_at(session: Session, row: Row, registry: Registry) -> Prompt:
    """The whole prompt of a model call."""
    call = row.event
    assert isinstance(call, ModelCall)
    if is_rebuilt(call):
        return Prompt(model=row.model, messages=conversation_before(call, timeline(session, registry)))
    if (prompt := read_prompt(call, registry)) is None:
        fix = "Install the plugin for its format; `agentrewind export` gives the raw request."
        raise RewindError(f"No codec can read the request of step {call.step}.", fix)
    return prompt


def since_last_answer(prompt: Prompt | None) -> list[PromptMessage]:
    """The messages that follow the prompt's last assistant message."""
    messages = prompt.messages if prompt else []
    return list(takewhile(lambda message: message.role != "assistant", reversed(messages)))[::-1]


def published(messages: Iterable[PromptMessage]) -> list[ContextMessage]:
    return [ContextMessage(**asdict(message)) for message in messages]


def message_count(row: Row) -> int:
    """The length of the conversation in a model call's request, found without parsing it."""
    if isinstance(row.event, HttpCall) and (found := _conversation_in(row.event)):
        return len(found[1].items)
    return len(row.prompt.messages) if row.prompt else 0


def prompt_ends(row: Row, registry: Registry) -> Prompt | None:
    """A prompt without the middle of a long conversation, so that reading every step's takes linear time."""
    call = row.event
    if not isinstance(call, HttpCall):
        return None
    request, found = sent_request(call), _conversation_in(call)
    if request and found and len(found[1].items) > _HEAD + _TAIL:
        split, long = found
        short = replace(long, items=long.items[:_HEAD] + long.items[-_TAIL:])
        members = [short if member is long else member for member in split.members]
        call = replace(call, override=replace(request, body=Body.of_split(Split(split.glue, members))))
    return read_prompt(call, registry)


def _conversation_in(call: HttpCall) -> tuple[Split, Member] | None:
    request = sent_request(call)
    if request is None or (split := request.body.split()) is None:
        return None
    return next(((split, part) for part in split.members if part.key in _CONVERSATION_KEYS and part.is_list), None)


def conversation_before(call: ModelCall, rows: Iterable[Row]) -> list[PromptMessage]:
    messages: list[PromptMessage] = []
    asker: PromptMessage | None = None
    for row in rows:
        event = row.event
        if event.began >= call.began:
            break
        if (event.parent, event.lane) != (call.parent, call.lane):
            continue
        if isinstance(event, Message) and not event.thinking:
            messages.append(PromptMessage(role=event.role, content=event.text))
            asker = messages[-1] if event.role == "assistant" else None
        elif isinstance(event, ModelCall):
            asker = None
            if row.reply and row.reply.text:
                messages.append(asker := PromptMessage(role="assistant", content=row.reply.text))
        elif isinstance(event, ToolCall):
            if asker is None:
                messages.append(asker := PromptMessage(role="assistant"))
            asker.tool_calls.append(ToolRequest(name=event.name, args=event.args, id=event.call_id))
            answer = PromptMessage(role="tool", name=event.name, tool_call_id=event.call_id, is_error=bool(row.error))
            messages.append(replace(answer, content=as_text(event.result) or row.error))
    return messages
