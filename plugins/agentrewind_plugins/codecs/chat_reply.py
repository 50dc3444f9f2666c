"""Reads and writes the answers of Chat Completions."""

from collections.abc import Iterator
from typing import Any

from agentrewind.plugin import Reply, ToolRequest, Usage, as_count, as_object, as_objects, as_text, try_loads
from agentrewind_plugins.codecs.content import content_text
from agentrewind_plugins.codecs.openai import read_usage, write_usage
from agentrewind_plugins.codecs.shared import first_alternative, ran_out_of_tokens
from agentrewind_plugins.codecs.sse import DONE_FRAME, data_frame
from agentrewind_plugins.codecs.tools import arguments_text, parse_arguments
from agentrewind_plugins.values import Json, json_text, of_type, without

_USAGE_NAMES = ("prompt_tokens", "completion_tokens")


def read_completion(documents: list[Json], streamed: bool) -> Reply:
    """A whole message is read as a stream of one delta."""
    reply = Reply()
    deltas: list[Json] = []
    usage: Json = {}
    tier = ""
    for document in documents:
        choice = first_alternative(document.get("choices"))
        # Perplexity sends both `delta` and `message`, with or without streaming.
        deltas.append(as_object(choice, "delta" if streamed and "delta" in choice else "message"))
        groq_usage = as_object(document, "x_groq").get("usage")
        usage = as_object(document.get("usage") or groq_usage or choice.get("usage")) or usage
        tier = as_text(document, "service_tier") or tier
        reply.model = as_text(document, "model") or reply.model
        reply.stop_reason = as_text(choice, "finish_reason") or reply.stop_reason
    reply.text = "".join(_visible_text(delta.get("content")) for delta in deltas)
    deltas = [delta for delta in deltas if not _is_only_text(delta)]
    reply.reasoning = "".join(map(read_reasoning, deltas))
    reply.tool_calls = _join_tool_calls(deltas) if streamed else [c for d in deltas for c in read_tool_calls(d)]
    reply.usage = _read_usage(usage, tier)
    if reply.usage and "-search-" in reply.model:  # OpenAI's search models search for every answer, and bill that.
        reply.usage.web_searches = 1
    if refusal := "".join(as_text(delta, "refusal") for delta in deltas):
        reply.reasoning += refusal
        reply.stop_reason = "refusal"
    return reply


def read_reasoning(message: Json) -> str:
    """Hosts put the reasoning in four different fields. OpenRouter fills two of them with the same text."""
    details = as_objects(message, "reasoning_details")
    return (
        as_text(message, "reasoning_content")
        or as_text(message, "reasoning")
        or "".join(as_text(detail, "text") or as_text(detail, "summary") for detail in details)
        or "".join(content_text(part.get("thinking")) for part in of_type(message.get("content"), "thinking"))
    )


def read_tool_calls(message: Json) -> list[ToolRequest]:
    return [_parsed(_fragment(call)) for call in _calls(message)]


def write_tool_call(call: ToolRequest, fallback_id: str = "") -> Json:
    function = {"name": call.name, "arguments": arguments_text(call.args)}
    return {"id": call.id or fallback_id, "type": "function", "function": function}


def write_completion(reply: Reply, model: str, stem: str, *, old_functions: bool) -> Json:
    calls = [write_tool_call(call, f"call_{stem}{number}") for number, call in enumerate(reply.tool_calls)]
    message: Json = {"role": "assistant", "content": reply.text or (None if calls else ""), "refusal": None}
    finish = "length" if ran_out_of_tokens(reply) else "stop"
    if calls:
        finish = "function_call" if old_functions else "tool_calls"
        message[finish] = calls[0]["function"] if old_functions else calls
    return {
        "id": f"chatcmpl-{stem}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
        "usage": write_usage(reply.usage, *_USAGE_NAMES),
    }


def completion_frames(completion: Json, *, include_usage: bool) -> Iterator[bytes]:
    head = {**without(completion, "choices", "usage"), "object": "chat.completion.chunk"}
    choice = completion["choices"][0]
    message = choice["message"]
    deltas = [without(message, "tool_calls")]
    deltas += ({"tool_calls": [{"index": n, **call}]} for n, call in enumerate(message.get("tool_calls", ())))
    for delta in (*deltas, {}):
        finish = None if delta else choice["finish_reason"]
        chunk = {**head, "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}]}
        # The usage is always sent. But a client that did not ask for it may fail on a chunk with no choices.
        carries_usage = finish and not include_usage and completion["usage"]["total_tokens"]
        yield data_frame(chunk | {"usage": completion["usage"]} if carries_usage else chunk)
    if include_usage:
        yield data_frame({**head, "choices": [], "usage": completion["usage"]})
    yield DONE_FRAME


def _is_only_text(delta: Json) -> bool:
    """Most deltas of a stream are only text, and need no further work."""
    return len(delta) == 1 and isinstance(delta.get("content"), str)


def _visible_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, dict) and content.get("type") != "text":  # Cloudflare sends structured output as JSON.
        return json_text(content)
    return "".join(as_text(part, "text") for part in of_type(content, "text"))


def _calls(message: Json) -> list[Json]:
    old_style = message.get("function_call")
    return as_objects(message, "tool_calls") or ([{"index": 0, "function": old_style}] if old_style else [])


def _fragment(call: Json) -> ToolRequest:
    """Reads a tool call, or a piece of one, and leaves its arguments as text."""
    function = as_object(call.get("function") or call.get("custom"))
    arguments = function.get("arguments", function.get("input"))
    text = "" if arguments is None else json_text(arguments)
    return ToolRequest(name=as_text(function, "name"), args=text, id=as_text(call, "id"))


def _parsed(call: ToolRequest) -> ToolRequest:
    return ToolRequest(name=call.name, args=parse_arguments(call.args), id=call.id)


def _join_tool_calls(deltas: list[Json]) -> list[ToolRequest]:
    calls: list[ToolRequest] = []
    by_index: dict[int | None, ToolRequest] = {}
    for raw in (call for delta in deltas for call in _calls(delta)):
        piece, index = _fragment(raw), as_count(raw, "index")
        call = by_index.get(index)
        if index is None and piece.id:
            call = next((known for known in reversed(calls) if known.id == piece.id), call)
        if call is None or _opens_another_call(piece, call):
            calls.append(call := piece)
        else:
            call.id = call.id or piece.id
            call.name += "" if piece.name == call.name else piece.name
            call.args += piece.args
        by_index[index] = by_index[None] = call
    return [_parsed(call) for call in calls]


def _opens_another_call(piece: ToolRequest, call: ToolRequest) -> bool:
    """Some hosts give every call the same index, or none, and some also the same id."""
    if not (piece.name and call.name):
        return False
    if piece.id and call.id and piece.id != call.id:
        return True
    return bool(piece.args.strip()) and isinstance(try_loads(call.args), dict)


def _read_usage(counts: Json, tier: str) -> Usage | None:
    usage = read_usage(counts, *_USAGE_NAMES, tier)
    if usage is None or usage.input_tokens is None:
        return usage
    surplus = (as_count(counts, "total_tokens") or 0) - usage.input_tokens - (usage.output_tokens or 0)
    if surplus <= 0:
        return usage
    # The surplus is audio input at Mistral, and reasoning at xAI and Gemini.
    audio_tokens = as_object(counts, "prompt_tokens_details").get("audio_tokens")
    if counts.get("prompt_audio_seconds") or audio_tokens == surplus:
        usage.input_tokens += surplus
    else:
        usage.output_tokens = (usage.output_tokens or 0) + surplus
    return usage
