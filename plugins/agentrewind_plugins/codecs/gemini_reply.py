"""Reads and writes the answers of Gemini's generateContent."""

from binascii import b2a_base64
from functools import cache
from typing import Any

from agentrewind.plugin import Reply, ToolRequest, Usage, as_count, as_list, as_object, as_objects, as_text
from agentrewind_plugins.codecs.shared import first_alternative, ran_out_of_tokens
from agentrewind_plugins.codecs.tools import arguments_object, parse_arguments
from agentrewind_plugins.values import Json, count, present, tier_of, total

# Gemini 3 refuses a function call without a signature in the history. It accepts this one for calls of others.
# It must be standard base64, or Google's Go SDK cannot decode the reply.
_STAND_IN_SIGNATURE = b2a_base64(b"skip_thought_signature_validator", newline=False).decode()
_TRAFFIC = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}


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
    queries: set[str] = set()
    for chunk in chunks:
        candidate = first_alternative(chunk.get("candidates"))
        parts += as_objects(member(candidate.get("content"), "parts"))
        reason = member(candidate, "finishReason") or member(member(chunk, "promptFeedback"), "blockReason")
        reply.stop_reason = as_text(reason) or reply.stop_reason
        reply.model = as_text(member(chunk, "modelVersion")) or reply.model
        reply.usage = _read_usage(member(chunk, "usageMetadata")) or reply.usage
        queries.update(map(as_text, as_list(member(member(candidate, "groundingMetadata"), "webSearchQueries"))))
    if reply.usage and (searches := len(queries - {""})):
        # Before Gemini 3, a prompt was billed once however many searches it led to.
        reply.usage.web_searches = 1 if "gemini-1" in reply.model or "gemini-2" in reply.model else searches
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
    cached_audio, cached_images = (_tokens_of(counts, "cacheTokensDetails", each) for each in ("AUDIO", "IMAGE"))
    return Usage(
        input_tokens=total(prompt_tokens, member(counts, "toolUsePromptTokenCount")),
        output_tokens=total(member(counts, "candidatesTokenCount"), member(counts, "thoughtsTokenCount")),
        cache_read_tokens=count(member(counts, "cachedContentTokenCount")),
        input_audio_tokens=max(0, _tokens_of(counts, "promptTokensDetails", "AUDIO") - cached_audio),
        input_image_tokens=max(0, _tokens_of(counts, "promptTokensDetails", "IMAGE") - cached_images),
        output_audio_tokens=_tokens_of(counts, "candidatesTokensDetails", "AUDIO"),
        output_image_tokens=_tokens_of(counts, "candidatesTokensDetails", "IMAGE"),
        tier=tier_of(
            as_text(member(counts, "serviceTier")).lower(), _TRAFFIC.get(as_text(member(counts, "trafficType")))
        ),
        has_other_charges=cached_audio > 0,
    )


def _tokens_of(counts: Any, details: str, modality: str) -> int:
    found = (each for each in as_objects(member(counts, details)) if each.get("modality") == modality)
    return sum(count(member(each, "tokenCount")) for each in found)
