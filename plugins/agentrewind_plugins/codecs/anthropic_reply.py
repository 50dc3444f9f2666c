"""Reads and writes the answers of Anthropic Messages."""

from collections import defaultdict
from collections.abc import Iterator

from agentrewind.plugin import Reply, ToolRequest, Usage, as_count, as_number, as_object, as_objects, as_text
from agentrewind_plugins.codecs.shared import stop_reason
from agentrewind_plugins.codecs.sse import named_frame
from agentrewind_plugins.codecs.tools import arguments_object, parse_arguments
from agentrewind_plugins.values import Json, json_text, lines, of_type, tier_of, total, usage_with_cache

BILLED_APART = ("compaction", "advisor_message")
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def read_message(documents: list[Json], streamed: bool) -> Reply:
    message = _join_events(documents) if streamed else next(iter(documents), {})
    blocks = as_objects(message, "content")
    return Reply(
        text="".join(as_text(block, "text") for block in of_type(blocks, "text")),
        reasoning=read_thinking(blocks),
        tool_calls=read_tool_uses(blocks),
        usage=_read_usage(as_object(message, "usage")),
        model=as_text(message, "model"),
        stop_reason=as_text(message, "stop_reason"),
    )


def read_thinking(blocks: list[Json]) -> str:
    return lines(as_text(block, "thinking") for block in blocks)


def read_tool_uses(blocks: list[Json]) -> list[ToolRequest]:
    return [
        ToolRequest(name=as_text(use, "name"), args=parse_arguments(use.get("input")), id=as_text(use, "id"))
        for use in of_type(blocks, "tool_use")
    ]


def write_tool_use(call: ToolRequest, fallback_id: str = "") -> Json:
    return {"type": "tool_use", "id": call.id or fallback_id, "name": call.name, "input": arguments_object(call.args)}


def write_message(reply: Reply, model: str, stem: str) -> Json:
    uses = [write_tool_use(call, f"toolu_{stem}{number}") for number, call in enumerate(reply.tool_calls)]
    usage = reply.usage or Usage()
    return {
        "id": f"msg_{stem}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": reply.text}, *uses] if reply.text or not uses else uses,
        "stop_reason": stop_reason(reply),
        "stop_sequence": None,
        "usage": {
            "input_tokens": max(0, (usage.input_tokens or 0) - usage.cache_read_tokens - usage.cache_write_tokens),
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "cache_read_input_tokens": usage.cache_read_tokens,
            "output_tokens": usage.output_tokens or 0,
        },
    }


def message_frames(message: Json) -> Iterator[bytes]:
    begun: Json = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 0}}
    yield named_frame({"type": "message_start", "message": begun})
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json_text(block["input"])}
        yield named_frame({"type": "content_block_start", "index": index, "content_block": empty})
        yield named_frame({"type": "content_block_delta", "index": index, "delta": delta})
        yield named_frame({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield named_frame({"type": "message_delta", "delta": ending, "usage": message["usage"]})
    yield named_frame({"type": "message_stop"})


def _join_events(events: list[Json]) -> Json:
    message: Json = {}
    usage: Json = {}
    blocks: dict[int | None, Json] = {}
    pieces: dict[tuple[int | None, str], list[str]] = defaultdict(list)
    for event in events:
        kind = event.get("type")
        index = as_count(event, "index")
        delta = as_object(event, "delta")
        if kind == "message_start":
            message = as_object(event, "message")
            usage = as_object(message, "usage")
        elif kind == "content_block_start":
            blocks[index] = as_object(event, "content_block")
        elif kind == "content_block_delta" and (field := _DELTA_FIELDS.get(as_text(delta, "type"))):
            pieces[index, field].append(as_text(delta, field))
        elif kind == "message_delta":
            message["stop_reason"] = delta.get("stop_reason")
            usage.update((name, count) for name, count in as_object(event, "usage").items() if count is not None)
    for (index, field), texts in pieces.items():
        block, text = blocks.setdefault(index, {"type": field}), "".join(texts)
        if field != "partial_json":
            block[field] = as_text(block, field) + text
        elif text:
            block["input"] = text
    # A tool that server-side code calls arrives whole in `message_start`.
    return {**message, "content": [*as_objects(message, "content"), *blocks.values()], "usage": usage}


def _read_usage(stated: Json) -> Usage | None:
    # The provider's own compactions and advisors are billed, but are not in the counts at the top.
    apart = [each for each in as_objects(stated, "iterations") if each.get("type") in BILLED_APART]
    usage = usage_with_cache(*(total(*(each.get(name) for each in (stated, *apart))) for name in _COUNTS))
    usage.cost_usd = as_number(stated, "cost")
    usage.cache_write_1h_tokens = as_count(stated, "cache_creation", "ephemeral_1h_input_tokens") or 0
    usage.web_searches = as_count(stated, "server_tool_use", "web_search_requests") or 0
    usage.tier = tier_of(stated.get("speed"), stated.get("service_tier"))
    usage.has_other_charges = stated.get("inference_geo") == "us" or any(each.get("model") for each in apart)
    return usage if stated else None
