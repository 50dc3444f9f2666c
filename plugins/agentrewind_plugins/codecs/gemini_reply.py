"""Reads and writes the answers of Gemini's generateContent."""

from binascii import b2a_base64
from functools import cache
from typing import Any

from agentrewind.plugin import Reply, ToolRequest, Usage, as_count, as_object, as_objects, as_text
from agentrewind_plugins.codecs.shared import first_alternative, ran_out_of_tokens
from agentrewind_plugins.codecs.tools import arguments_object, parse_arguments
from agentrewind_plugins.values import Json, count, present, total

# Gemini 3 refuses a function call without a signature in the history. It accepts this one for calls of others.
# It must be standard base64, or Google's Go SDK cannot decode the reply.
_STAND_IN_SIGNATURE = b2a_base64(b"skip_thought_signature_validator", newline=False).decode()


@cache
def snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def member(value: Any, name: str) -> Any:
    """The API takes each key in camelCase or in snake_case."""
    document = as_object(value)
    return document[name] if name in document else document.get(snake_case(name))


def read_chunks(chunks: list[Json]) -> Reply:
    """A plain response is a stream of one chunk."""
    reply = Reply()
    parts: list[Json] = []
    for chunk in chunks:
        candidate = first_alternative(chunk.get("candidates"))
        parts += as_objects(member(candidate.get("content"), "parts"))
        reason = member(candidate, "finishReason") or member(member(chunk, "promptFeedback"), "blockReason")
        reply.stop_reason = as_text(reason) or reply.stop_reason
        reply.model = as_text(member(chunk, "modelVersion")) or reply.model
        reply.usage = _read_usage(member(chunk, "usageMetadata")) or reply.usage
    reply.text = "".join(as_text(part, "text") for part in parts if not part.get("thought"))
    reply.reasoning = read_thoughts(parts)
    reply.tool_calls = read_calls(parts)
    return reply


def read_thoughts(parts: list[Json]) -> str:
    return "".join(as_text(part, "text") for part in parts if part.get("thought"))


def read_calls(parts: list[Json]) -> list[ToolRequest]:
    calls = (as_object(member(part, "functionCall")) for part in parts)
    return [
        ToolRequest(name=as_text(call["name"]), args=parse_arguments(call.get("args")), id=as_text(call, "id"))
        for call in calls
        if call.get("name")
    ]


def write_parts(text: str, calls: list[ToolRequest]) -> list[Json]:
    parts: list[Json] = [
        {"functionCall": {"name": call.name, "args": arguments_object(call.args), **present(id=call.id)}}
        for call in calls
    ]
    if parts:
        parts[0]["thoughtSignature"] = _STAND_IN_SIGNATURE
    return [{"text": text}, *parts] if text or not parts else parts


def write_chunk(reply: Reply, model: str, stem: str) -> Json:
    usage = reply.usage or Usage()
    input_tokens, output_tokens = usage.input_tokens or 0, usage.output_tokens or 0
    content = {"role": "model", "parts": write_parts(reply.text, reply.tool_calls)}
    finish = "MAX_TOKENS" if ran_out_of_tokens(reply) else "STOP"
    return {
        "candidates": [{"content": content, "finishReason": finish, "index": 0}],
        "usageMetadata": {
            "promptTokenCount": input_tokens,
            "candidatesTokenCount": output_tokens,
            "totalTokenCount": input_tokens + output_tokens,
            **present(cachedContentTokenCount=usage.cache_read_tokens),
        },
        "modelVersion": model,
        "responseId": stem,
    }


def _read_usage(counts: Any) -> Usage | None:
    prompt_tokens = as_count(member(counts, "promptTokenCount"))
    if prompt_tokens is None:
        return None
    return Usage(
        input_tokens=total(prompt_tokens, member(counts, "toolUsePromptTokenCount")),
        output_tokens=total(member(counts, "candidatesTokenCount"), member(counts, "thoughtsTokenCount")),
        cache_read_tokens=count(member(counts, "cachedContentTokenCount")),
    )
