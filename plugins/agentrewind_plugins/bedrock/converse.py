"""Bedrock's Converse and ConverseStream."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from agentrewind.plugin import (
    Frame,
    Noise,
    Prompt,
    PromptMessage,
    Reply,
    Request,
    Response,
    ToolRequest,
    ToolSpec,
    Usage,
    as_object,
    as_objects,
    as_text,
    json_request,
    json_response,
)
from agentrewind_plugins.bedrock import eventstream
from agentrewind_plugins.bedrock.base import BedrockCodec
from agentrewind_plugins.codecs.content import label
from agentrewind_plugins.codecs.shared import SYSTEM_ROLES, add_to_users_turn, fingerprint, stop_reason, write_turns
from agentrewind_plugins.codecs.spelling import each, places_in_turns, sort_results, stated
from agentrewind_plugins.codecs.tools import NO_PARAMETERS, arguments_object, new_result, parse_arguments, tool_spec
from agentrewind_plugins.values import Json, count, json_text, lines, present, tier_of, usage_with_cache, without

_ATTACHMENTS = ("image", "document", "video", "audio")
_DEFAULTS: Json = {
    "system": [],
    "inferenceConfig": {},
    "additionalModelRequestFields": {},
    "additionalModelResponseFieldPaths": [],
}


class ConverseCodec(BedrockCodec):
    name = "bedrock-converse"
    tool_call_words = ("toolUse",)
    result_fields = ("content", "status")
    limit_params = ("inferenceConfig.maxTokens",)
    temperature_params = ("inferenceConfig.temperature",)
    noise = Noise(paths=("$.requestMetadata",))

    def recognises(self, request: Request) -> bool:
        is_converse = request.method == "POST" and request.endpoint.endswith(("/converse", "/converse-stream"))
        return is_converse and re.search(self.model_in_path, request.endpoint) is not None

    def read_prompt(self, body: Json) -> Prompt:
        system = _text(body.get("system"))
        messages = [PromptMessage(role="system", content=system)] if system else []
        messages += (message for turn in as_objects(body, "messages") for message in _read_turn(turn))
        config = as_object(body, "toolConfig")
        specs = _each(config.get("tools"), "toolSpec")
        return Prompt(
            messages=messages,
            tools=[tool_spec(spec, as_object(spec, "inputSchema").get("json")) for spec in specs],
            params=without(body, "system", "messages", "toolConfig") | present(toolChoice=config.get("toolChoice")),
        )

    def document(self, frame: Frame) -> Json:
        return {eventstream.header(frame, eventstream.EVENT_TYPE): super().document(frame)}

    def read_reply(self, documents: list[Json], streamed: bool) -> Reply:
        whole = _assembled(documents) if streamed else as_object(documents[0] if documents else None)
        blocks = as_object(whole, "output", "message").get("content")
        return Reply(
            text="".join(map(_block_text, as_objects(blocks))),
            reasoning=_reasoning(blocks),
            tool_calls=_tool_calls(blocks),
            usage=_read_usage(whole),
            stop_reason=as_text(whole, "stopReason"),
        )

    def set_system(self, body: Json, system: str) -> None:
        cache_points = [block for block in as_objects(body, "system") if "cachePoint" in block]
        body["system"] = [{"text": system}, *cache_points[-1:]] if system else []

    def append_system(self, body: Json, text: str) -> None:
        body["system"] = [*as_objects(body, "system"), {"text": text}]

    def add_user_message(self, body: Json, after: int, text: str) -> None:
        add_to_users_turn(*self.place_in_history(body, after), {"text": text})

    def set_tool_results(self, body: Json, results: Mapping[str, str]) -> None:
        for turn in as_objects(body, "messages"):
            for block in _each(turn.get("content"), "toolResult"):
                if (result := new_result(results, block.get("toolUseId"), "")) is not None:
                    block["content"] = [{"text": result}]
                    block.pop("status", None)

    def respell(self, body: Json) -> Json:
        usual = stated(
            body,
            _DEFAULTS,
            messages=each(lambda turn: stated(turn, content=each(_respelled_block))),
            inferenceConfig=lambda config: stated(config, {"stopSequences": []}),
            toolConfig=lambda config: stated(config, {"toolChoice": {"auto": {}}}),
        )
        return as_object(usual)

    def tool_results_in(self, item: Any) -> list[Json]:
        return as_objects([block.get("toolResult") for block in as_objects(item, "content")])

    def order_tool_results(self, items: list[Any]) -> list[int]:
        calls = (as_text(block, "toolUse", "toolUseId") for turn in items for block in as_objects(turn, "content"))
        return sort_results(places_in_turns(items, "content"), calls, _answered_call)

    def write_reply(self, request: Request, reply: Reply) -> Response:
        stem = fingerprint(request, reply)
        uses = (_write_use(call, call.id or f"tooluse_{stem}{index}") for index, call in enumerate(reply.tool_calls))
        blocks: list[Json] = [*([{"text": reply.text}] if reply.text or not reply.tool_calls else []), *uses]
        stop = stop_reason(reply)
        metadata = {"usage": _write_usage(reply.usage or Usage()), "metrics": {"latencyMs": 0}}
        if self.streams(request, {}):
            return eventstream.response(_events(blocks, stop, metadata))
        message = {"role": "assistant", "content": blocks}
        return json_response({"output": {"message": message}, "stopReason": stop, **metadata})

    def write_request(self, prompt: Prompt) -> Request:
        system = [{"text": m.content} for m in prompt.messages if m.role in SYSTEM_ROLES and m.content]
        tools = [{"toolSpec": _write_tool(tool)} for tool in prompt.tools]
        config = present(tools=tools, toolChoice=prompt.params.get("toolChoice"))
        body = {
            "messages": write_turns(prompt, _write_blocks),
            **present(system=system, toolConfig=config),
            **without(prompt.params, "toolChoice"),
        }
        action = "converse-stream" if prompt.stream else "converse"
        return json_request(f"/model/{quote(prompt.model, safe='')}/{action}", body, route="bedrock")

    def is_final(self, tail: bytes) -> bool:
        frame = eventstream.last_frame(tail)
        return frame is not None and ("metadata" in self.document(frame) or bool(eventstream.failure(frame)))


def _each(blocks: Any, kind: str) -> list[Json]:
    """Returns the content of the blocks of one kind. A block is an object whose only key is its kind."""
    return [as_object(block[kind]) for block in as_objects(blocks) if kind in block]


def _answered_call(block: Any) -> str:
    return as_text(block, "toolResult", "toolUseId")


def _respelled_block(block: Any) -> Any:
    return stated(block, toolResult=lambda result: stated(result, {"status": "success"}))


def _text(blocks: Any) -> str:
    return lines(map(_block_text, as_objects(blocks)))


def _block_text(block: Json) -> str:
    if kind := next((kind for kind in _ATTACHMENTS if kind in block), None):
        file = as_object(block[kind])
        data = as_text(file, "source", "bytes")
        return label(f"{kind}/{as_text(file.get('format'))}".rstrip("/"), name=as_text(file, "name"), data=data)
    if "json" in block:
        return json_text(block["json"])
    guarded = as_object(block, "guardContent", "text")
    cited = as_objects(block, "citationsContent", "content")
    return "".join(as_text(part, "text") for part in (block, guarded, *cited))


def _reasoning(blocks: Any) -> str:
    return lines(as_text(each, "reasoningText", "text") for each in _each(blocks, "reasoningContent"))


def _tool_calls(blocks: Any) -> list[ToolRequest]:
    return [
        ToolRequest(name=as_text(use, "name"), args=use.get("input", {}), id=as_text(use, "toolUseId"))
        for use in _each(blocks, "toolUse")
        if use.get("type") != "server_tool_use"
    ]


def _read_turn(turn: Json) -> Iterator[PromptMessage]:
    blocks = turn.get("content")
    results = _each(blocks, "toolResult")
    for result in results:
        call_id, is_error = as_text(result, "toolUseId"), result.get("status") == "error"
        yield PromptMessage(role="tool", content=_text(result.get("content")), tool_call_id=call_id, is_error=is_error)
    role = as_text(turn, "role") or "user"
    text = _text(blocks)
    calls = _tool_calls(blocks)
    if text or calls or not results:
        yield PromptMessage(role=role, content=text, reasoning=_reasoning(blocks), tool_calls=calls)


def _assembled(events: list[Json]) -> Json:
    """Returns the response that the same call would have had without streaming."""
    deltas: dict[int, list[Json]] = {}
    for event in _each(events, "contentBlockStart") + _each(events, "contentBlockDelta"):
        change = as_object(event.get("start") or event.get("delta"))
        deltas.setdefault(count(event.get("contentBlockIndex")), []).append(change)
    whole: Json = {"output": {"message": {"content": [_block(deltas[index]) for index in sorted(deltas)]}}}
    for event in _each(events, "messageStop") + _each(events, "metadata"):
        whole |= without(event, "output")
    return whole


def _block(deltas: list[Json]) -> Json:
    def joined(parts: list[Json], key: str) -> str:
        return "".join(as_text(part, key) for part in parts)

    if uses := _each(deltas, "toolUse"):
        return {"toolUse": uses[0] | {"input": parse_arguments(joined(uses, "input"))}}
    if thoughts := _each(deltas, "reasoningContent"):
        return {"reasoningContent": {"reasoningText": {"text": joined(thoughts, "text")}}}
    return {"text": joined(deltas, "text")}


def _read_usage(answer: Json) -> Usage | None:
    if not (stated := as_object(answer, "usage")):
        return None
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
    usage = usage_with_cache(*map(stated.get, names))
    for_an_hour = (each for each in as_objects(stated, "cacheDetails") if each.get("ttl") == "1h")
    usage.cache_write_1h_tokens = sum(count(each.get("inputTokens")) for each in for_an_hour)
    usage.tier = tier_of(as_text(answer, "serviceTier", "type"))
    return usage


def _write_usage(usage: Usage) -> Json:
    input_tokens, output_tokens = usage.input_tokens or 0, usage.output_tokens or 0
    cached = present(cacheReadInputTokens=usage.cache_read_tokens, cacheWriteInputTokens=usage.cache_write_tokens)
    return {
        "inputTokens": max(0, input_tokens - sum(cached.values())),
        "outputTokens": output_tokens,
        "totalTokens": input_tokens + output_tokens,
        **cached,
    }


def _write_tool(tool: ToolSpec) -> Json:
    schema = {"json": tool.parameters or NO_PARAMETERS}
    return {**present(name=tool.name, description=tool.description), "inputSchema": schema}


def _write_use(call: ToolRequest, call_id: str) -> Json:
    return {"toolUse": {"toolUseId": call_id, "name": call.name, "input": arguments_object(call.args)}}


def _write_blocks(message: PromptMessage) -> list[Json]:
    text: list[Json] = [{"text": message.content}]
    if message.role == "tool":
        status = {"status": "error"} if message.is_error else {}
        return [{"toolResult": {"toolUseId": message.tool_call_id, "content": text, **status}}]
    return (text if message.content else []) + [_write_use(call, call.id) for call in message.tool_calls]


def _events(blocks: list[Json], stop: str, metadata: Json) -> Iterator[Frame]:
    yield eventstream.event("messageStart", {"role": "assistant"})
    for index, block in enumerate(blocks):
        position, delta = {"contentBlockIndex": index}, block
        if use := block.get("toolUse"):
            yield eventstream.event("contentBlockStart", {**position, "start": {"toolUse": without(use, "input")}})
            delta = {"toolUse": {"input": json_text(use["input"])}}
        yield eventstream.event("contentBlockDelta", {**position, "delta": delta})
        yield eventstream.event("contentBlockStop", position)
    yield eventstream.event("messageStop", {"stopReason": stop})
    yield eventstream.event("metadata", metadata)
