"""OpenAI Responses, which Azure, xAI, DeepSeek and OpenRouter also serve."""

import re
from collections.abc import Mapping
from typing import Any

from agentrewind.plugin import (
    Noise,
    Prompt,
    PromptMessage,
    Reply,
    Request,
    Response,
    as_object,
    as_objects,
    as_text,
    json_request,
    json_response,
    stream_response,
)
from agentrewind_plugins.codecs import openai_spelling, responses_reply
from agentrewind_plugins.codecs.content import content_text, label, with_more_text, with_text
from agentrewind_plugins.codecs.openai import OpenAICodec
from agentrewind_plugins.codecs.responses_reply import CLIENT_CALLS, FINAL_EVENTS
from agentrewind_plugins.codecs.shared import fingerprint
from agentrewind_plugins.codecs.spelling import places, sort_results
from agentrewind_plugins.codecs.sse import DONE, last_event, last_frame
from agentrewind_plugins.codecs.tools import new_result, tool_spec, with_call_ids, write_tool
from agentrewind_plugins.values import Json, lines, of_type, present, without

_USUAL_ENDPOINTS = ("/responses", "/v1/responses")
_OTHER_ENDS = ("/v1/responses", "/openai/responses", "/codex/responses")
_TELLING_FIELDS = ("model", "previous_response_id")
_FINAL_USAGE = rb'"usage": ?\{ ?"input_tokens": ?\d'


class ResponsesCodec(OpenAICodec):
    name = "openai-responses"
    tool_call_words = ("function_call", "custom_tool_call")
    result_fields = ("output",)
    history_field = "input"
    limit_params = ("max_output_tokens",)
    noise = OpenAICodec.noise + Noise(paths=("$.cache_control", "$.input[*].content[*].cache_control"))

    def recognises(self, request: Request) -> bool:
        endpoint = request.endpoint.rstrip("/")
        if request.method != "POST" or not endpoint.endswith("/responses"):
            return False
        if endpoint in _USUAL_ENDPOINTS and request.route in ("openai", "api.openai.com"):
            return True
        # Other APIs have responses too, such as those to a survey.
        fields = request.body.outline()
        return any(name in fields for name in _TELLING_FIELDS) or (
            (endpoint in _USUAL_ENDPOINTS or endpoint.endswith(_OTHER_ENDS)) and "input" in fields
        )

    def read_prompt(self, body: Json) -> Prompt:
        instructions, given = content_text(body.get("instructions")), body.get("input")
        messages = [PromptMessage(role="system", content=instructions)] if instructions else []
        if isinstance(given, str):
            messages.append(PromptMessage(role="user", content=given))
        for item in _history(body):
            _append(messages, _read_item(item))
        return Prompt(
            messages=messages,
            tools=[tool_spec(tool, tool.get("parameters")) for tool in _tools(body)],
            params=without(body, "model", "instructions", "input", "tools", "stream"),
        )

    def read_reply(self, documents: list[Json], streamed: bool) -> Reply:
        return responses_reply.read_answer(documents, streamed)

    def set_system(self, body: Json, system: str) -> None:
        items = _history(body)
        position = self.system_position([item.get("role") for item in items])
        if body.get("instructions") or position is None:
            body["instructions"] = system
        else:
            items[position]["content"] = with_text(items[position].get("content"), system, "input_text")

    def append_system(self, body: Json, text: str) -> None:
        items = _history(body)
        position = self.system_position([item.get("role") for item in items])
        if body.get("instructions") or position is None:
            body["instructions"] = with_more_text(body.get("instructions"), text, "input_text")
        else:
            items[position]["content"] = with_more_text(items[position].get("content"), text, "input_text")

    def add_user_message(self, body: Json, after: int, text: str) -> None:
        if not isinstance(given := body.get("input"), list):
            body["input"] = [_user_item(given)] if given else []
        items, index = self.place_in_history(body, after)
        items.insert(index, _user_item(text))

    def set_tool_results(self, body: Json, results: Mapping[str, str]) -> None:
        for item in filter(_is_result, _history(body)):
            result = new_result(results, item.get("call_id"), item.get("name"))
            if result is not None:
                item["output"] = with_text(item.get("output"), result, "input_text")

    def respell(self, body: Json) -> Json:
        return as_object(openai_spelling.responses(body))

    def tool_results_in(self, item: Any) -> list[Json]:
        return [item] if _is_result(item) else []

    def order_tool_results(self, items: list[Any]) -> list[int]:
        calls = (as_text(item, "call_id") for item in items if not _answered_call(item))
        return sort_results(places(items), calls, _answered_call)

    def write_reply(self, request: Request, reply: Reply) -> Response:
        body, prompt = as_object(request.body.json()), self.read_request(request)
        custom_tools = {as_text(tool, "name") for tool in _tools(body) if tool.get("type") == "custom"}
        stem = fingerprint(request, reply)
        response = responses_reply.write_answer(body, reply, reply.model or prompt.model, stem, custom_tools)
        return stream_response(responses_reply.answer_frames(response)) if prompt.stream else json_response(response)

    def tool_choice(self, name: str) -> Json:
        return {"tool_choice": {"type": "function", "name": name}}

    def write_request(self, prompt: Prompt) -> Request:
        system = [message for message in prompt.messages[:1] if message.role == "system"]
        history = prompt.messages[len(system) :]
        tools = [{"type": "function", **write_tool(tool)} for tool in prompt.tools]
        body = {
            "model": prompt.model,
            **present(instructions=lines(message.content for message in system)),
            "input": [item for message in with_call_ids(history) for item in _write_items(message)],
            **present(tools=tools, stream=prompt.stream),
            **prompt.params,
        }
        return json_request("/responses", body, route="openai")

    def is_final(self, tail: bytes) -> bool:
        frame = last_frame(tail)
        if not frame:
            return False
        # The event's name is at the start, so the data is not parsed. OpenRouter has no names and ends with [DONE].
        event = last_event(frame[:200])
        if event.name or event.data or not tail.startswith(frame):
            return event.name in FINAL_EVENTS or event.data.strip() == DONE
        # The name is not in the tail. Only a final event has counts. One with a cost is OpenRouter's, so more follows.
        usage = re.search(_FINAL_USAGE, frame)
        return usage is not None and b'"cost"' not in frame[usage.end() :]


def _history(body: Json) -> list[Json]:
    return [item for item in as_objects(body, "input") if item.get("type") != "additional_tools"]


def _tools(body: Json) -> list[Json]:
    """Codex declares its tools in an input item, and groups some in namespaces."""
    holders = [body, *of_type(body.get("input"), "additional_tools")]
    declared = [tool for holder in holders for tool in as_objects(holder, "tools")]
    return [member for tool in declared for member in as_objects(tool, "tools") or [tool]]


def _user_item(text: str) -> Json:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def _is_result(item: Json) -> bool:
    return as_text(item, "type").endswith("_call_output")


def _answered_call(item: Any) -> str:
    return as_text(item, "call_id") if _is_result(item) else ""


def _read_item(item: Json) -> PromptMessage:
    kind = as_text(item, "type")
    if kind in CLIENT_CALLS:
        return PromptMessage(role="assistant", tool_calls=[responses_reply.read_call(item)])
    if kind == "reasoning":
        return PromptMessage(role="assistant", reasoning=responses_reply.read_reasoning(item))
    if _is_result(item):
        output = item.get("output")
        content = content_text([output] if "image_url" in as_object(output) else output)
        call_id, name = as_text(item, "call_id"), as_text(item, "name")
        return PromptMessage(role="tool", content=content, tool_call_id=call_id, name=name)
    if kind == "agent_message":  # Codex hands a sub-agent its task in this way, and its parent the result.
        return PromptMessage(role="user", content=content_text(item.get("content")) or label(kind))
    if kind in ("", "message"):
        return PromptMessage(role=as_text(item, "role") or "user", content=content_text(item.get("content")))
    return PromptMessage(role="user" if kind.endswith("_response") else "assistant", content=label(kind))


def _append(messages: list[PromptMessage], message: PromptMessage) -> None:
    """The reasoning, text and calls of one turn are separate items. This joins them into one message."""
    last = messages[-1] if messages else None
    if last is None or not last.role == message.role == "assistant" or (last.content and message.content):
        messages.append(message)
        return
    last.content += message.content
    last.reasoning = lines((last.reasoning, message.reasoning))
    last.tool_calls += message.tool_calls


def _write_items(message: PromptMessage) -> list[Json]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}]
    calls = [responses_reply.write_call(call) for call in message.tool_calls]
    return calls if calls and not message.content else [{"role": message.role, "content": message.content}, *calls]
