"""Reads and writes the answers of OpenAI Responses."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from agentrewind.plugin import Reply, ToolRequest, Usage, as_count, as_object, as_objects, as_text
from agentrewind_plugins.codecs.content import content_text
from agentrewind_plugins.codecs.openai import read_usage, write_usage
from agentrewind_plugins.codecs.shared import ran_out_of_tokens
from agentrewind_plugins.codecs.sse import named_frame
from agentrewind_plugins.codecs.tools import arguments_text, parse_arguments
from agentrewind_plugins.values import Json, lines, of_type

FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
CLIENT_CALLS = ("function_call", "custom_tool_call")

_BILLED_BY_USE = ("image_generation_call", "code_interpreter_call")
_USAGE_NAMES = ("input_tokens", "output_tokens")
_ITEM_OF_DELTA = {
    "response.output_text.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}


def read_answer(documents: list[Json], streamed: bool) -> Reply:
    response = _join_events(documents) if streamed else next(iter(documents), {})
    items = as_objects(response, "output")
    parts = [part for item in of_type(items, "message") for part in as_objects(item, "content")]
    refusal = "".join(as_text(part, "refusal") for part in parts)
    reason = as_text(response, "incomplete_details", "reason")
    return Reply(
        text="".join(as_text(part, "text") for part in of_type(parts, "output_text")),
        reasoning=lines([*map(read_reasoning, of_type(items, "reasoning")), refusal]),
        tool_calls=[read_call(item) for item in items if item.get("type") in CLIENT_CALLS],
        usage=_read_usage(response, items),
        model=as_text(response, "model"),
        stop_reason="refusal" if refusal else reason or as_text(response, "status"),
    )


def _read_usage(response: Json, items: list[Json]) -> Usage | None:
    """The provider's own tools are billed by the call, and only the output shows how many there were."""
    if usage := read_usage(as_object(response, "usage"), *_USAGE_NAMES, as_text(response, "service_tier")):
        usage.web_searches = sum(map(is_billed_search, items))
        usage.file_searches = len(of_type(items, "file_search_call"))
        usage.has_other_charges = any(item.get("type") in _BILLED_BY_USE for item in items)
    return usage


def is_billed_search(item: Json) -> bool:
    """Opening a page, or looking for a text in it, is free."""
    is_search = item.get("type") == "web_search_call" and as_text(item, "action", "type") in ("", "search")
    return is_search and item.get("status") != "failed"


def read_reasoning(item: Json) -> str:
    parts = as_objects(item, "content") or as_objects(item, "summary")
    return lines(content_text(part.get("text")) for part in parts)


def read_call(item: Json) -> ToolRequest:
    """A custom tool takes free text, which stays text."""
    is_custom = item.get("type") == "custom_tool_call"
    args = item.get("input") if is_custom else parse_arguments(item.get("arguments"))
    return ToolRequest(name=as_text(item, "name"), args=args, id=as_text(item.get("call_id") or item.get("id")))


def write_call(call: ToolRequest, fallback_id: str = "", *, custom: bool = False) -> Json:
    kind, field = ("custom_tool_call", "input") if custom else ("function_call", "arguments")
    return {"type": kind, "call_id": call.id or fallback_id, "name": call.name, field: arguments_text(call.args)}


def write_answer(body: Json, reply: Reply, model: str, stem: str, custom_tools: Collection[str]) -> Json:
    output: list[Json] = []
    if reply.text or not reply.tool_calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}]
        output.append({"id": f"msg_{stem}", "type": "message", "role": "assistant", "content": content})
    for number, call in enumerate(reply.tool_calls):
        custom = call.name in custom_tools
        item_id = f"{'ctc' if custom else 'fc'}_{stem}{number}"
        output.append({"id": item_id, **write_call(call, f"call_{stem}{number}", custom=custom)})
    cut_short = ran_out_of_tokens(reply)
    return {
        "id": f"resp_{stem}",
        "object": "response",
        "created_at": 0,
        "status": "incomplete" if cut_short else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if cut_short else None,
        "model": model,
        "output": [{**item, "status": "completed"} for item in output],
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools", []),
        "usage": write_usage(reply.usage, *_USAGE_NAMES),
    }


def answer_frames(response: Json) -> Iterator[bytes]:
    begun: Json = {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events: list[tuple[str, Json]] = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(response["output"]):
        events += ((kind, {"output_index": index, **fields}) for kind, fields in _item_events(item))
    events.append((response["status"], {"response": response}))
    for number, (kind, fields) in enumerate(events):
        yield named_frame({"type": f"response.{kind}", "sequence_number": number, **fields})


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    begun, position = {**item, "status": "in_progress"}, {"item_id": item["id"]}
    if item["type"] == "message":
        part, position = item["content"][0], {**position, "content_index": 0}
        yield "output_item.added", {"item": {**begun, "content": []}}
        yield "content_part.added", {**position, "part": {**part, "text": ""}}
        yield "output_text.delta", {**position, "delta": part["text"], "logprobs": []}
        yield "output_text.done", {**position, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**position, "part": part}
    else:
        field = "input" if "input" in item else "arguments"
        yield "output_item.added", {"item": {**begun, field: ""}}
        yield f"{item['type']}_{field}.delta", {**position, "delta": item[field]}
        yield f"{item['type']}_{field}.done", {**position, "name": item["name"], field: item[field]}
    yield "output_item.done", {"item": item}


def _join_events(events: list[Json]) -> Json:
    """The last event holds the whole response, unless the stream was cut or the host leaves `output` empty there."""
    response: Json = {}
    items: dict[int | str, Json] = {}
    deltas: dict[int | str, list[str]] = defaultdict(list)
    for event in events:
        kind, key = as_text(event, "type"), _item_key(event)
        response = as_object(event, "response") or response
        if kind in FINAL_EVENTS and response.get("output"):
            return response
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[key] = as_object(event, "item")
            deltas.pop(key, None)
        elif kind in _ITEM_OF_DELTA:
            items.setdefault(key, {"type": _ITEM_OF_DELTA[kind]})
            deltas[key].append(as_text(event, "delta"))
    output = [_unfinished(item, "".join(deltas[key])) if key in deltas else item for key, item in items.items()]
    return {**response, "output": output or response.get("output")}


def _item_key(event: Json) -> int | str:
    index = as_count(event, "output_index")
    item = as_object(event, "item")
    return as_text(event.get("item_id") or item.get("id") or item.get("call_id")) if index is None else index


def _unfinished(item: Json, text: str) -> Json:
    """Returns the item with the text received so far. The text is put in every field that some type of item reads."""
    return {**item, "content": [{"type": "output_text", "text": text}], "arguments": text, "input": text}
