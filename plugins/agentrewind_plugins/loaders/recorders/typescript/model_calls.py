"""Rebuilds a provider's request and response from the normalised forms that the recorder stored."""

import re
from typing import Any

from agentrewind.plugin import (
    Failure,
    ModelCall,
    PromptMessage,
    Reply,
    Request,
    Response,
    Usage,
    as_count,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    dumps,
    json_response,
    stream_response,
    try_loads,
)
from agentrewind_plugins.codecs.sse import DONE_FRAME, data_frame, named_frame
from agentrewind_plugins.loaders.recorders.wire import codec_for, codec_name, model_request
from agentrewind_plugins.values import Json, count

ROUTES = {"openai-chat": "openai", "openrouter-chat": "openrouter", "anthropic": "anthropic"}


def failure_of(record: Json) -> Failure | None:
    if not (error := as_object(record, "error")):
        return None
    return Failure(message=as_text(error, "message"), type=as_text(error, "name"), data=error.get("data"))


def model_call(record: Json, provider: str) -> ModelCall:
    if provider not in ROUTES:
        return _without_wire(record)
    route = ROUTES[provider]
    request = _request(route, record)
    call = ModelCall(request=request, codec=codec_name(request), error=failure_of(record))
    if isinstance(record.get("stream"), list) and (record["stream"] or not call.error):
        if call.error or "response" not in record:
            call.end = "upstream-closed" if call.error else "client-closed"
        call.response = _stream(route, as_objects(record["stream"]), is_whole=call.end == "complete")
    elif call.error:
        call.response = _refusal(request, call.error.message)
        call.end = "complete" if call.response else "unreachable"
    elif raw := as_object(record, "response", "raw"):
        call.response = json_response(raw)
    else:
        call.response = _answer(route, record)
    return call


def _request(route: str, record: Json) -> Request:
    stored = as_object(record, "request")
    messages = as_objects(stored, "messages")
    body = {**as_object(stored, "params"), "model": stored.get("model"), "messages": messages}
    if route != "anthropic":
        body["messages"] = list(map(_spread, messages))
    elif "system" in stored:
        body["system"] = stored["system"]
    if "stream" in record:
        body["stream"] = True
    return model_request(route, body)


def _spread(message: Json) -> Json:
    """The recorder puts a message's other fields inside its content. This moves them back."""
    content = as_object(message, "content")
    return {"role": message.get("role"), **content} if content.keys() & {"content", "tool_calls"} else message


def _stream(route: str, chunks: list[Json], *, is_whole: bool) -> Response:
    documents = [as_object(chunk, "data") for chunk in chunks]
    frames = [named_frame(x) if route == "anthropic" and "type" in x else data_frame(x) for x in documents]
    times = [max(0, count(chunk.get("offsetMs"))) for chunk in chunks]
    if is_whole and route != "anthropic":
        frames.append(DONE_FRAME)
        times.append(max(times, default=0))
    response = stream_response(frames)
    response.chunks = list(zip(map(len, frames), times, strict=True))
    return response


def _refusal(request: Request, message: str) -> Response | None:
    """Rebuilds an error response. No field has its status, but the official SDKs begin their message with it."""
    found, codec = re.match(r"([45]\d\d) (.*)", message, re.DOTALL), codec_for(request)
    if not found or not codec:
        return None
    status, stated = int(found[1]), as_object(try_loads(found[2]))
    return json_response(stated, status) if stated else codec.write_error(request, status, found[2])


def _answer(route: str, record: Json) -> Response:
    """Rebuilds a response whose raw form was not kept."""
    stored, usage = as_object(record, "response"), _usage(record)
    content, stop = stored.get("content"), stored.get("stopReason")
    names = ("input_tokens", "output_tokens") if route == "anthropic" else ("prompt_tokens", "completion_tokens")
    counted = {"usage": dict(zip(names, (usage.input_tokens, usage.output_tokens), strict=True))} if usage else {}
    if route == "anthropic":
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return json_response({"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop} | counted)
    messages = as_objects(content) or [as_object(content) or {"role": "assistant", "content": content}]
    choices = [{"index": n, "message": message, "finish_reason": stop} for n, message in enumerate(messages)]
    return json_response({"object": "chat.completion", "choices": choices} | counted)


def _usage(record: Json) -> Usage | None:
    if not (stated := as_object(record, "usage") or as_object(record, "response", "usage")):
        return None
    sent, received = as_count(stated, "inputTokens"), as_count(stated, "outputTokens")
    return Usage(input_tokens=sent, output_tokens=received, cost_usd=as_number(stated, "costUsd"))


def _without_wire(record: Json) -> ModelCall:
    """The format of a custom codec is unknown. So its call is read in the known format that it looks most like."""
    content: Any = as_object(record, "response").get("content")
    route = "anthropic" if any("type" in as_object(block) for block in as_list(content)) else "openai"
    request, stored = _request(route, record), as_object(record, "request")
    codec = codec_for(request)
    assert codec
    prompt, reply = codec.read_request(request), Reply()
    if as_text(stored, "system") and all(message.role != "system" for message in prompt.messages):
        prompt.messages.insert(0, PromptMessage(role="system", content=stored["system"]))
    if "response" in record:
        reply = codec.read_response(request, _answer(route, record))
    if not reply.text and not reply.tool_calls and as_object(content) and "role" not in content:
        reply.text = as_text(content, "text") or dumps(content).decode()
    reply.usage = _usage(record)
    return ModelCall(prompt=prompt, reply=reply, error=failure_of(record))
