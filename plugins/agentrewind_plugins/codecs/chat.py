"""OpenAI Chat Completions, as OpenAI, Azure, OpenRouter and every compatible host speak it."""

from collections.abc import Callable, Mapping
from typing import Any

from agentrewind.plugin import (
    Noise,
    Prompt,
    PromptMessage,
    Reply,
    Request,
    Response,
    ToolSpec,
    as_object,
    as_objects,
    as_text,
    json_request,
    json_response,
    stream_response,
)
from agentrewind_plugins.codecs import chat_reply, openai_spelling
from agentrewind_plugins.codecs.content import content_text, with_more_text, with_text
from agentrewind_plugins.codecs.openai import OpenAICodec
from agentrewind_plugins.codecs.shared import CACHE_MARKS, fingerprint
from agentrewind_plugins.codecs.spelling import places, sort_results
from agentrewind_plugins.codecs.sse import DONE, last_event, last_frame
from agentrewind_plugins.codecs.tools import new_result, tool_spec, with_call_ids, write_tool
from agentrewind_plugins.values import Json, present, without

_RESULT_ROLES = ("tool", "function")


class ChatCodec(OpenAICodec):
    name = "openai-chat"
    tool_call_words = ("tool_calls", "function_call")
    route = "openai"
    always_streams_usage = False
    limit_params: tuple[str, ...] = ("max_completion_tokens", "max_tokens")
    noise = OpenAICodec.noise + CACHE_MARKS

    def recognises(self, request: Request) -> bool:
        return request.method == "POST" and request.endpoint.rstrip("/").endswith("/chat/completions")

    def read_prompt(self, body: Json) -> Prompt:
        return Prompt(
            messages=[_read_message(message) for message in as_objects(body, "messages")],
            tools=[_read_tool(tool) for tool in as_objects(body, "tools") + as_objects(body, "functions")],
            params=without(body, "model", "messages", "tools", "functions", "stream"),
        )

    def read_reply(self, documents: list[Json], streamed: bool) -> Reply:
        return chat_reply.read_completion(documents, streamed)

    def set_system(self, body: Json, system: str) -> None:
        self._change_system(body, system, with_text)

    def append_system(self, body: Json, text: str) -> None:
        self._change_system(body, text, with_more_text)

    def _change_system(self, body: Json, system: str, changed: Callable[[Any, str], Any]) -> None:
        messages = body.get("messages")
        if not isinstance(messages, list):
            return
        position = self.system_position([as_object(message).get("role") for message in messages])
        if position is None:
            messages.insert(0, {"role": "system", "content": system})
        else:
            messages[position]["content"] = changed(messages[position].get("content"), system)

    def set_tool_results(self, body: Json, results: Mapping[str, str]) -> None:
        names: dict[str, str] = {}
        for message in as_objects(body, "messages"):
            names.update((call.id, call.name) for call in chat_reply.read_tool_calls(message))
            call_id = as_text(message, "tool_call_id")
            result = new_result(results, call_id, message.get("name") or names.get(call_id))
            if result is not None and message.get("role") in _RESULT_ROLES:
                message["content"] = with_text(message.get("content"), result)

    def respell(self, body: Json) -> Json:
        return as_object(openai_spelling.chat(body))

    def tool_results_in(self, item: Any) -> list[Json]:
        return [item] if as_text(item, "role") in _RESULT_ROLES else []

    def order_tool_results(self, items: list[Any]) -> list[int]:
        calls = (as_text(call, "id") for message in items for call in as_objects(message, "tool_calls"))
        return sort_results(places(items), calls, _answered_call)

    def write_reply(self, request: Request, reply: Reply) -> Response:
        body, prompt = as_object(request.body.json()), self.read_request(request)
        old_functions = bool(body.get("functions")) and not body.get("tools")
        completion = chat_reply.write_completion(
            reply, reply.model or prompt.model, fingerprint(request, reply), old_functions=old_functions
        )
        if not prompt.stream:
            return json_response(completion)
        include_usage = self.always_streams_usage or bool(as_object(body, "stream_options").get("include_usage"))
        return stream_response(chat_reply.completion_frames(completion, include_usage=include_usage))

    def tool_choice(self, name: str) -> Json:
        return {"tool_choice": {"type": "function", "function": {"name": name}}}

    def write_request(self, prompt: Prompt) -> Request:
        body = {
            "model": prompt.model,
            "messages": [_write_message(message) for message in with_call_ids(prompt.messages)],
            **present(tools=[{"type": "function", "function": write_tool(tool)} for tool in prompt.tools]),
            **({"stream": True, "stream_options": {"include_usage": True}} if prompt.stream else {}),
            **prompt.params,
        }
        return json_request("/chat/completions", body, route=self.route)

    def is_final(self, tail: bytes) -> bool:
        frame = last_frame(tail)
        if DONE.encode() not in frame and b"error" not in frame:
            return False
        # An error in an ordinary chunk is not the end: usage and [DONE] may follow it.
        event = last_event(frame)
        return event.data.strip() == DONE or event.name == "error"


class OpenRouterCodec(ChatCodec):
    """`ChatCodec` reads OpenRouter's cost and reasoning too, because OpenRouter may be behind any route."""

    name = "openrouter"
    route = "openrouter"
    limit_params = ("max_tokens", "max_completion_tokens")
    priority = 10
    always_streams_usage = True
    noise = ChatCodec.noise + Noise(paths=("$.session_id", "$.trace"))

    def recognises(self, request: Request) -> bool:
        at_openrouter = request.route in ("openrouter", "openrouter.ai") or request.path.startswith("/api/v1/chat/")
        return at_openrouter and super().recognises(request)

    def write_error(self, request: Request, status: int, message: str) -> Response:
        return json_response({"error": {"code": status, "message": message}}, status)


def _answered_call(message: Any) -> str:
    return as_text(message, "tool_call_id") if as_text(message, "role") == "tool" else ""


def _read_message(message: Json) -> PromptMessage:
    role = as_text(message, "role") or "user"
    return PromptMessage(
        role="tool" if role in _RESULT_ROLES else role,
        content=content_text(message.get("content")) or as_text(message, "refusal"),
        reasoning=chat_reply.read_reasoning(message),
        tool_calls=chat_reply.read_tool_calls(message),
        tool_call_id=as_text(message, "tool_call_id"),
        name=as_text(message, "name"),
    )


def _read_tool(tool: Json) -> ToolSpec:
    declaration = as_object(tool.get("function") or tool.get("custom")) or tool
    return tool_spec(declaration, declaration.get("parameters"))


def _write_message(message: PromptMessage) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    calls = [chat_reply.write_tool_call(call) for call in message.tool_calls]
    content = message.content or (None if calls else "")
    return {"role": message.role, "content": content, **present(name=message.name, tool_calls=calls)}
