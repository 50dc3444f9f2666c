"""What several of the built-in wire formats have in common."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from agentrewind.plugin import (
    Noise,
    PromptMessage,
    Reply,
    Request,
    ServerEvent,
    ToolRequest,
    ToolSpec,
    as_count,
    as_objects,
    as_text,
    dumps,
    parse_sse,
    try_loads,
)
from agentrewind_plugins.values import Json, json_text

INVENTED_IDS = Noise(masks=(r"pyd_ai_[0-9a-f]{32}", r"adk-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"))
"""pydantic-ai and Google's ADK generate these ids for tool calls, if the provider gave none."""

CACHE_MARKS = Noise(
    paths=(
        # Not `..cache_control`, which would also hide a tool's parameter of that name.
        "$.cache_control",
        "$.tools[*].cache_control",
        "$.messages[*].cache_control",
        "$.messages[*].content[*].cache_control",
    )
)

SYSTEM_ROLES = ("system", "developer")
NO_PARAMETERS: Json = {"type": "object", "properties": {}}
_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens")


def tool_spec(declaration: Json, parameters: object) -> ToolSpec:
    """A tool that the provider runs itself may have only a type."""
    name = as_text(declaration, "name") or as_text(declaration, "type")
    return ToolSpec(name=name, description=as_text(declaration, "description"), parameters=parameters)


def new_result(results: Mapping[str, str], call_id: object, name: object) -> str | None:
    """Returns the override for one tool result. It is found by the call's id, or else by the tool's name."""
    return next((results[key] for key in (as_text(call_id), as_text(name)) if key and key in results), None)


def with_call_ids(messages: list[PromptMessage]) -> Iterator[PromptMessage]:
    """Gives an id to each call that has none. Results are paired with these calls in order, by the tool's name."""
    unanswered: list[ToolRequest] = []
    for position, message in enumerate(messages):
        if message.tool_calls:
            calls = [replace(c, id=c.id or f"call_{position}_{n}") for n, c in enumerate(message.tool_calls)]
            unanswered = [call for call, given in zip(calls, message.tool_calls, strict=True) if not given.id]
            message = replace(message, tool_calls=calls)
        elif message.role == "tool" and not message.tool_call_id and unanswered:
            call = next((call for call in unanswered if call.name == message.name), unanswered[0])
            unanswered.remove(call)
            message = replace(message, tool_call_id=call.id)
        yield message


def fingerprint(request: Request, reply: Reply) -> str:
    """Returns a hash from which a written reply's ids are made. It differs in each turn, but not between runs."""
    from hashlib import sha256

    return sha256(request.body.data + dumps(reply)).hexdigest()[:24]


def ran_out_of_tokens(reply: Reply) -> bool:
    return reply.stop_reason.lower() in _OUT_OF_TOKENS


def stop_reason(reply: Reply) -> str:
    """Returns the name that Anthropic's Messages and Bedrock's Converse both use."""
    if reply.tool_calls:
        return "tool_use"
    return "max_tokens" if ran_out_of_tokens(reply) else "end_turn"


def parse_arguments(arguments: Any) -> Any:
    """Returns a tool call's parsed arguments, or their text if they are invalid or cut short."""
    if isinstance(arguments, str):
        return try_loads(arguments, arguments) if arguments.strip() else {}
    return {} if arguments is None else arguments


def arguments_text(args: Any) -> str:
    return json_text({} if args is None else args)


def arguments_object(args: Any) -> Json:
    """Returns the arguments for a format that accepts only an object."""
    parsed = parse_arguments(args)
    return parsed if isinstance(parsed, dict) else {"input": parsed}


def first_alternative(alternatives: Any) -> Json:
    """Returns the choice or candidate with the index 0. In a stream, the others arrive between its pieces."""
    for one in as_objects(alternatives):
        if not (index := one.get("index")) or not as_count(index):
            return one
    return {}


DONE = "[DONE]"
DONE_FRAME = b"data: [DONE]\n\n"

_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r")


def last_frame(tail: bytes) -> bytes:
    """Returns the part of the last frame that is in `tail`. It is empty until that frame is complete."""
    for blank_line in _BLANK_LINES:
        if tail.endswith(blank_line):
            end = len(tail) - len(blank_line)
            while end and tail[end - 1] in b"\r\n":
                end -= 1
            start = tail.rfind(blank_line, 0, end)
            return tail[start + len(blank_line) if start >= 0 else 0 : end]
    return b""


def last_event(frame: bytes) -> ServerEvent:
    return [ServerEvent("", ""), *parse_sse(frame)][-1]


def data_frame(document: Json, blank_line: bytes = b"\n\n") -> bytes:
    return b"data: " + dumps(document) + blank_line


def named_frame(document: Json) -> bytes:
    """Returns an event whose name is the document's `type`."""
    return f"event: {document['type']}\n".encode() + data_frame(document)
