"""The request and the answer of an `llm_call` span."""

from typing import Any

from agentrewind.plugin import (
    ModelCall,
    Prompt,
    PromptMessage,
    Reply,
    ToolRequest,
    ToolSpec,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    json_response,
)
from agentrewind_plugins.loaders.recorders.wire import codec_name, model_request
from agentrewind_plugins.values import Json, content_text, count, parsed, without

_PROVIDERS = ("openai", "anthropic")


def model_call(name: str, asked: Json, answered: Json) -> ModelCall:
    """`asked` and `answered` are the span's request and response events, or empty."""
    body, data = as_object(asked, "data"), answered.get("data")
    labels = (as_object(asked, "attributes").get("provider"), body.get("provider"), asked.get("name"), name)
    provider = next((x for label in labels for x in _PROVIDERS if as_text(label).startswith(x)), "")
    call = ModelCall(reply=_reply(data, provider) if answered else None)
    is_neutral = "provider" in body and "raw" in body
    sent = as_object(body, "raw") if is_neutral else body
    if provider and "messages" in sent:
        call.request = model_request(provider, sent)
        call.codec = codec_name(call.request)
        if (raw := as_object(data, "raw")).keys() & {"choices", "content"}:
            call.response = json_response(raw)
    else:
        call.prompt = _prompt(body)
        call.prompt.model = call.prompt.model or as_text(asked, "attributes", "model")
        call.prompt.stream = "chunks" in as_object(data)
    return call


def _prompt(body: Json) -> Prompt:
    messages = [
        PromptMessage(
            role=as_text(message, "role") or "user",
            content=content_text(message.get("content")),
            tool_calls=_tool_requests(message.get("toolCalls")),
            tool_call_id=as_text(message, "toolCallId"),
        )
        for message in as_objects(body, "messages")
    ]
    tools = [
        ToolSpec(name=as_text(x, "name"), description=as_text(x, "description"), parameters=x.get("parameters"))
        for x in as_objects(body, "tools")
    ]
    params = without(body, "provider", "model", "messages", "tools", "raw")
    return Prompt(model=as_text(body, "model"), messages=messages, tools=tools, params=params)


def _reply(data: Any, provider: str) -> Reply:
    answer = as_object(data)
    if "chunks" in answer or "aggregatedContent" in answer:
        return _streamed(answer, provider)
    return Reply(
        text=content_text(answer.get("content")) or as_text(data),
        reasoning=as_text(answer, "reasoning"),
        tool_calls=_tool_requests(answer.get("toolCalls")),
        usage=_usage(as_object(answer, "usage")),
        model=as_text(answer, "model"),
        stop_reason=as_text(answer, "finishReason"),
    )


def _tool_requests(stated: Any) -> list[ToolRequest]:
    found = []
    for call in as_objects(stated):
        args = parsed(call.get("arguments", call.get("args")))
        args = as_object(args).get("_raw_unparseable", args)
        found.append(ToolRequest(name=as_text(call, "name"), args=args, id=as_text(call, "id")))
    return found


def _usage(stated: Json) -> Usage | None:
    given, made = as_count(stated, "prompt"), as_count(stated, "completion")
    return None if given is None and made is None else Usage(input_tokens=given, output_tokens=made)


def _streamed(answer: Json, provider: str) -> Reply:
    chunks = as_objects(answer, "chunks")
    said, calls = _anthropic_blocks(chunks) if provider == "anthropic" else _first_choice(chunks)
    return Reply(
        text=said if chunks else as_text(answer, "aggregatedContent"),
        tool_calls=_tool_requests(answer.get("aggregatedToolCalls") or calls),
        usage=next(filter(None, (_usage(as_object(each, "usage")) for each in (answer, *reversed(chunks)))), None),
        stop_reason=next(filter(None, (as_text(chunk, "finishReason") for chunk in reversed(chunks))), ""),
    )


def _anthropic_blocks(chunks: list[Json]) -> tuple[str, list[Json]]:
    """A tool's arguments arrive as text. Only the number of their block shows that they are not the answer."""
    said = ""
    calls: dict[int, Json] = {}
    for chunk in chunks:
        index = count(chunk.get("index"))
        if opening := as_object(chunk, "toolCallDelta"):
            calls[index] = {"id": opening.get("id"), "name": opening.get("name"), "arguments": ""}
        if index in calls:
            calls[index]["arguments"] += as_text(chunk, "delta")
        else:
            said += as_text(chunk, "delta")
    return said, [call | {"arguments": call["arguments"] or {}} for call in calls.values()]


def _first_choice(chunks: list[Json]) -> tuple[str, list[Json]]:
    said = ""
    calls: list[Json] = []
    numbered: dict[int | None, Json] = {}
    # In a recorded trace, `index` is the choice. In some hand-made traces, it counts the chunks.
    is_counted = [count(chunk.get("index")) for chunk in chunks] == list(range(len(chunks)))
    for chunk in (chunk for chunk in chunks if is_counted or not count(chunk.get("index"))):
        said += as_text(chunk, "delta")
        if fragment := as_object(chunk, "toolCallDelta"):
            index = as_count(fragment, "index")
            function = as_object(fragment, "function") or fragment
            if index not in numbered or as_text(fragment, "id") not in ("", numbered[index]["id"]):
                numbered[index] = {"id": as_text(fragment, "id"), "name": "", "arguments": ""}
                calls.append(numbered[index])
            numbered[index]["name"] = numbered[index]["name"] or as_text(function, "name")
            numbered[index]["arguments"] += as_text(function, "arguments")
    return said, [call | {"arguments": call["arguments"] or {}} for call in calls]
