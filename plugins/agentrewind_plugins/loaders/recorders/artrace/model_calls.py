"""The request and the answer of an `llm_call` span."""

from typing import Any

from agentrewind.plugin import ModelCall, Prompt, PromptMessage, Reply, ToolRequest, ToolSpec, Usage
from agentrewind_plugins.codecs.streams import json_response
from agentrewind_plugins.loaders.recorders.wire import codec_for, model_request
from agentrewind_plugins.loaders.values import Json, content_text, count, maybe_count, obj, objects, parsed, text

_PROVIDERS = ("openai", "anthropic")


def model_call(name: str, asked: Json, answered: Json) -> ModelCall:
    """`asked` and `answered` are the span's request and response events, or empty."""
    body, data = obj(asked, "data"), answered.get("data")
    labels = (obj(asked, "attributes").get("provider"), body.get("provider"), asked.get("name"), name)
    provider = next((x for label in labels for x in _PROVIDERS if text(label).startswith(x)), "")
    call = ModelCall(reply=_reply(data, provider) if answered else None)
    is_neutral = "provider" in body and "raw" in body
    sent = obj(body, "raw") if is_neutral else body
    if provider and "messages" in sent:
        call.request = model_request(provider, sent)
        codec = codec_for(call.request)
        call.codec = codec.name if codec else ""
        if (raw := obj(data, "raw")).keys() & {"choices", "content"}:
            call.response = json_response(raw)
    else:
        call.prompt = _prompt(body)
        call.prompt.model = call.prompt.model or text(obj(asked, "attributes").get("model"))
        call.prompt.stream = "chunks" in obj(data)
    return call


def _prompt(body: Json) -> Prompt:
    messages = [
        PromptMessage(
            role=text(message.get("role")) or "user",
            content=content_text(message.get("content")),
            tool_calls=_tool_requests(message.get("toolCalls")),
            tool_call_id=text(message.get("toolCallId")),
        )
        for message in objects(body.get("messages"))
    ]
    tools = [
        ToolSpec(name=text(x.get("name")), description=text(x.get("description")), parameters=x.get("parameters"))
        for x in objects(body.get("tools"))
    ]
    params = {key: x for key, x in body.items() if key not in ("provider", "model", "messages", "tools", "raw")}
    return Prompt(model=text(body.get("model")), messages=messages, tools=tools, params=params)


def _reply(data: Any, provider: str) -> Reply:
    answer = obj(data)
    if "chunks" in answer or "aggregatedContent" in answer:
        return _streamed(answer, provider)
    return Reply(
        text=content_text(answer.get("content")) or text(data),
        reasoning=text(answer.get("reasoning")),
        tool_calls=_tool_requests(answer.get("toolCalls")),
        usage=_usage(obj(answer, "usage")),
        model=text(answer.get("model")),
        stop_reason=text(answer.get("finishReason")),
    )


def _tool_requests(stated: Any) -> list[ToolRequest]:
    found = []
    for call in objects(stated):
        args = parsed(call.get("arguments", call.get("args")))
        args = obj(args).get("_raw_unparseable", args)
        found.append(ToolRequest(name=text(call.get("name")), args=args, id=text(call.get("id"))))
    return found


def _usage(stated: Json) -> Usage | None:
    given, made = maybe_count(stated.get("prompt")), maybe_count(stated.get("completion"))
    return None if given is None and made is None else Usage(input_tokens=given, output_tokens=made)


def _streamed(answer: Json, provider: str) -> Reply:
    chunks = objects(answer.get("chunks"))
    said, calls = _anthropic_blocks(chunks) if provider == "anthropic" else _first_choice(chunks)
    return Reply(
        text=said if chunks else text(answer.get("aggregatedContent")),
        tool_calls=_tool_requests(answer.get("aggregatedToolCalls") or calls),
        usage=next(filter(None, (_usage(obj(each, "usage")) for each in (answer, *reversed(chunks)))), None),
        stop_reason=next(filter(None, (text(chunk.get("finishReason")) for chunk in reversed(chunks))), ""),
    )


def _anthropic_blocks(chunks: list[Json]) -> tuple[str, list[Json]]:
    """A tool's arguments come as text, and only the block's number tells them from the answer."""
    said = ""
    calls: dict[int, Json] = {}
    for chunk in chunks:
        index = count(chunk.get("index"))
        if opening := obj(chunk, "toolCallDelta"):
            calls[index] = {"id": opening.get("id"), "name": opening.get("name"), "arguments": ""}
        if index in calls:
            calls[index]["arguments"] += text(chunk.get("delta"))
        else:
            said += text(chunk.get("delta"))
    return said, [call | {"arguments": call["arguments"] or {}} for call in calls.values()]


def _first_choice(chunks: list[Json]) -> tuple[str, list[Json]]:
    said = ""
    calls: list[Json] = []
    numbered: dict[int | None, Json] = {}
    # Hand-made traces count their chunks in `index`, where the interceptor names the choice.
    is_counted = [count(chunk.get("index")) for chunk in chunks] == list(range(len(chunks)))
    for chunk in (chunk for chunk in chunks if is_counted or not count(chunk.get("index"))):
        said += text(chunk.get("delta"))
        if fragment := obj(chunk, "toolCallDelta"):
            index, function = maybe_count(fragment.get("index")), obj(fragment, "function") or fragment
            if index not in numbered or text(fragment.get("id")) not in ("", numbered[index]["id"]):
                numbered[index] = {"id": text(fragment.get("id")), "name": "", "arguments": ""}
                calls.append(numbered[index])
            numbered[index]["name"] = numbered[index]["name"] or text(function.get("name"))
            numbered[index]["arguments"] += text(function.get("arguments"))
    return said, [call | {"arguments": call["arguments"] or {}} for call in calls]
