"""What a model was sent and what it answered, in each of the ways that spans carry messages."""

import re

from agentrewind.plugin import PromptMessage, Reply, ToolRequest, as_list, as_object, as_objects, as_text
from agentrewind_plugins.loaders.otlp.usage import first
from agentrewind_plugins.values import Json, content_text, joined, json_text, parsed

Events = list[tuple[str, Json]]

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_ROLES = {"model": "assistant", "ai": "assistant", "human": "user"}
_INDEXED = re.compile(r"(\d{1,6})\.(.+)")


def sent(attributes: Json, events: Events) -> list[PromptMessage]:
    request = as_object(parsed(attributes.get("gcp.vertex.agent.llm_request")))
    records = (
        _whole(attributes, events, "gen_ai.input.messages", "gen_ai.prompt")
        or _flattened(attributes, "gen_ai.prompt.", "llm.input_messages.")
        or [{"role": found[1]} | fields for name, fields in events if (found := _MESSAGE_EVENT.fullmatch(name))]
        or as_objects(request, "contents")
    )
    instructions = parsed(attributes.get("gen_ai.system_instructions"))
    if instructions and not any(record.get("role") == "system" for record in records):
        records = [{"role": "system", "content": instructions}, *records]
    return [message for record in records for message in _messages(record, "user")]


def answered(attributes: Json, events: Events) -> Reply:
    records = (
        _whole(attributes, events, "gen_ai.output.messages", "gen_ai.completion")
        or _flattened(attributes, "gen_ai.completion.", "llm.output_messages.")
        or [_choice(fields) for name, fields in events if name == "gen_ai.choice"]
        or [as_object(parsed(attributes.get("gcp.vertex.agent.llm_response")), "content")]
    )
    reasons = first(attributes, "gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason")
    answer = Reply(stop_reason=as_text((as_list(parsed(reasons)) or [reasons])[0]))
    for message in (message for record in records for message in _messages(record, "assistant")):
        if message.role == "assistant":
            answer.text = joined(answer.text, message.content)
            answer.reasoning = joined(answer.reasoning, message.reasoning)
            answer.tool_calls += message.tool_calls
    return answer


def _choice(fields: Json) -> Json:
    return as_object(fields, "message") or {"content": fields.get("message") or fields.get("content")}


def _whole(attributes: Json, events: Events, *keys: str) -> list[Json]:
    for fields in (attributes, *(fields for _, fields in events)):
        if value := parsed(first(fields, *keys)):
            return [{"content": value}] if isinstance(value, str) else as_objects(value)
    return []


def _flattened(fields: Json, *prefixes: str) -> list[Json]:
    """Returns the objects that were spread over keys such as `prefix.0.role`."""
    records: dict[int, Json] = {}
    for key in (key for key in fields if key.startswith(prefixes)):
        prefix = next(prefix for prefix in prefixes if key.startswith(prefix))
        if found := _INDEXED.fullmatch(key, len(prefix)):
            name = re.sub(r"^(?:message|message_content|tool_call)\.", "", found[2])
            records.setdefault(int(found[1]), {})[name] = fields[key]
    return [records[index] for index in sorted(records)]


def _messages(record: Json, default_role: str) -> list[PromptMessage]:
    """A tool's result becomes a separate message, whichever message carried it."""
    role = as_text(record, "role") or default_role
    message = PromptMessage(role=_ROLES.get(role, role), tool_call_id=as_text(record, "tool_call_id"))
    message.tool_calls = list(map(_request, as_objects(record, "tool_calls") + _flattened(record, "tool_calls.")))
    results = []
    for part in _parts(record, message.role):
        call, result = (
            first(part, "function_call", "functionCall"),
            first(part, "function_response", "functionResponse"),
        )
        if call or part.get("type") in ("tool_call", "tool-call"):
            message.tool_calls.append(_request(as_object(call) or part))
        elif result or part.get("type") in ("tool_call_response", "tool-result"):
            results.append(_result(as_object(result) or part))
        elif part.get("type") in ("reasoning", "thinking") or part.get("thought"):
            message.reasoning = joined(message.reasoning, as_text(part.get("content") or part.get("text")))
        elif part.get("type") in ("blob", "uri", "file"):
            message.content = joined(message.content, f"[{as_text(part.get('mime_type')) or 'file'}]")
        else:
            message.content = joined(message.content, as_text(part, "content") or content_text(part))
    is_empty = not (message.content or message.tool_calls or message.reasoning)
    return results if results and is_empty else [*results, message]


def _parts(record: Json, role: str) -> list[Json]:
    """A string of content may be a list of parts in JSON, or text that only looks like one."""
    content = record.get("parts") or record.get("content") or _flattened(record, "contents.")
    parts = as_objects(as_list(parsed(content)))
    if isinstance(content, str) and (role == "tool" or not any("type" in x or "text" in x for x in parts)):
        return [{"text": content}]
    return parts


def _request(call: Json) -> ToolRequest:
    call = call | as_object(call, "function")
    args = parsed(first(call, "arguments", "function.arguments", "args", "input"))
    name, id = as_text(first(call, "name", "function.name", "toolName")), as_text(first(call, "id", "toolCallId"))
    return ToolRequest(name=name, args=args, id=id)


def _result(part: Json) -> PromptMessage:
    content = json_text(first(part, "response", "result", "output"))
    id = as_text(first(part, "id", "toolCallId"))
    return PromptMessage(role="tool", content=content, tool_call_id=id, name=as_text(part, "name"))
