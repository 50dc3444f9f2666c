"""Gemini's generateContent, directly and on Vertex."""

import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any
from urllib.parse import quote

from agentrewind.plugin import (
    JsonCodec,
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
    dumps,
    json_request,
    json_response,
    stream_response,
    try_loads,
)
from agentrewind_plugins.codecs import gemini_reply, gemini_spelling
from agentrewind_plugins.codecs.content import label
from agentrewind_plugins.codecs.gemini_reply import member, snake_case
from agentrewind_plugins.codecs.schema_order import with_property_order
from agentrewind_plugins.codecs.shared import INVENTED_IDS, SYSTEM_ROLES, fingerprint, system_text
from agentrewind_plugins.codecs.spelling import places_in_turns, sort_results
from agentrewind_plugins.codecs.sse import data_frame, last_frame
from agentrewind_plugins.codecs.tools import new_result, tool_spec
from agentrewind_plugins.values import Json, json_text, lines, present, without

_PLAIN, _STREAMED = ":generateContent", ":streamGenerateContent"
_CONFIG_KEYS = ("generationConfig", "generation_config")
_SYSTEM_KEYS = ("systemInstruction", "system_instruction")
_DECLARATION_KEYS = ("functionDeclarations", "function_declarations")
_RESULT_WRAPPERS = ("result", "output", "content", "return_value")
_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class GeminiCodec(JsonCodec):
    name = "gemini"
    tool_call_words = ("functionCall", "function_call")
    result_fields = ("response", "parts")
    limit_params = tuple(f"{table}.{key}" for table in _CONFIG_KEYS for key in ("maxOutputTokens", "max_output_tokens"))
    temperature_params = tuple(f"{table}.temperature" for table in _CONFIG_KEYS)
    history_field = "contents"
    model_in_path = r"/(?:models|tunedModels|endpoints)/(.+):\w+$"
    noise = INVENTED_IDS + Noise(paths=("$.labels",))

    def recognises(self, request: Request) -> bool:
        if request.method != "POST" or not request.endpoint.endswith((_PLAIN, _STREAMED)):
            return False
        # Google's Code Assist API has the same verbs, but wraps the bodies.
        return "/models/" in request.endpoint or "contents" in request.body.outline()

    def streams(self, request: Request, body: Json) -> bool:
        return request.endpoint.endswith(_STREAMED)

    def read_prompt(self, body: Json) -> Prompt:
        instruction = member(body, "systemInstruction")
        system = as_text(instruction) or _parts_text(_parts(instruction))
        messages = [PromptMessage(role="system", content=system)] if system else []
        messages += (message for turn in as_objects(body, "contents") for message in _read_turn(turn))
        return Prompt(
            messages=messages,
            tools=[spec for tool in as_objects(body, "tools") for spec in _read_tools(tool)],
            params=without(body, "model", "contents", "tools", *_SYSTEM_KEYS),
        )

    def read_reply(self, documents: list[Json], streamed: bool) -> Reply:
        return gemini_reply.read_chunks(documents)

    def set_model(self, request: Request, body: Json, model: str) -> str:
        model, was_qualified = model.removeprefix("models/"), as_text(body, "model").startswith("models/")
        path = super().set_model(request, body, model)
        if was_qualified:
            body["model"] = f"models/{model}"
        return path.replace("/tunedModels/", "/models/", 1)

    def set_system(self, body: Json, system: str) -> None:
        usual = "system_instruction" if "generation_config" in body else "systemInstruction"
        key = next((key for key in _SYSTEM_KEYS if key in body), usual)
        if not system:
            body.pop(key, None)
            return
        # Google's SDKs give a new instruction the role `user`.
        instruction, part = as_object(body, key) or {"role": "user"}, {"text": system}
        body[key] = {**instruction, "parts": part if isinstance(instruction.get("parts"), dict) else [part]}

    def append_system(self, body: Json, text: str) -> None:
        if parts := _parts(instruction := member(body, "systemInstruction")):
            instruction["parts"] = [*parts, {"text": text}]
        else:
            super().append_system(body, text)

    def add_user_message(self, body: Json, after: int, text: str) -> None:
        if not isinstance(body.get("contents"), list):
            body["contents"] = as_objects(body, "contents")
        turns, index = self.place_in_history(body, after)
        turn = as_object(turns[index - 1]) if index else {}
        # A turn that answers function calls may hold nothing else.
        if not _parts(turn) or turn.get("role", "user") != "user" or _function_responses(_parts(turn)):
            turns.insert(index, turn := {"role": "user"})
        turn["parts"] = [*_parts(turn), {"text": text}]

    def is_fixed(self, part: Json) -> bool:
        return part.get("thought") is True

    def set_tool_results(self, body: Json, results: Mapping[str, str]) -> None:
        for turn in as_objects(body, "contents"):
            for answer in _function_responses(_parts(turn)):
                result = new_result(results, answer.get("id"), answer.get("name"))
                if result is not None:
                    answer["response"] = _response_object(result, as_object(answer, "response"))

    def with_key_order(self, field: str, value: Any) -> Any:
        return with_property_order(value) if field in _CONFIG_KEYS else value

    def respell(self, body: Json) -> Json:
        return as_object(gemini_spelling.request(body))

    def respell_endpoint(self, endpoint: str) -> str:
        # Each release of an SDK has its own default version.
        return re.sub(r"/v1(?:beta1?)?(?=/(?:models|tunedModels|projects|publishers)/)", "", endpoint, count=1)

    def tool_results_in(self, item: Any) -> list[Json]:
        return _function_responses(_parts(item))

    def order_tool_results(self, items: list[Any]) -> list[int]:
        calls = (_call_key(member(part, "functionCall")) for turn in items for part in _parts(turn))
        return sort_results(places_in_turns(items, "parts"), calls, _answered_call)

    def write_reply(self, request: Request, reply: Reply) -> Response:
        prompt = self.read_request(request)
        chunk = gemini_reply.write_chunk(reply, reply.model or prompt.model, fingerprint(request, reply))
        if not prompt.stream:
            return json_response(chunk)
        if "alt=sse" in request.path.partition("?")[2]:
            return stream_response([data_frame(chunk, b"\r\n\r\n")])
        return stream_response([b"[" + dumps(chunk), b"\n]"], "application/json")

    def tool_choice(self, name: str) -> Json:
        return {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}

    def write_request(self, prompt: Prompt) -> Request:
        history = [message for message in prompt.messages if message.role not in SYSTEM_ROLES]
        names = {call.id: call.name for message in history for call in message.tool_calls}
        contents = [
            {
                "role": "model" if role == "assistant" else "user",
                "parts": [part for message in messages for part in _write_parts(message, names)],
            }
            for role, messages in groupby(history, lambda message: message.role)
        ]
        body: Json = {"contents": contents, **prompt.params}
        if prompt.tools:
            body["tools"] = [{"functionDeclarations": [_write_tool(tool) for tool in prompt.tools]}]
        self.set_system(body, system_text(prompt))
        model = quote(prompt.model.removeprefix("models/"))
        verb = f"{_STREAMED}?alt=sse" if prompt.stream else _PLAIN
        return json_request(f"/v1beta/models/{model}{verb}", body, route="gemini")

    def write_error(self, request: Request, status: int, message: str) -> Response:
        name = _STATUS_NAMES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return json_response({"error": {"code": status, "message": message, "status": name}}, status)

    def is_final(self, tail: bytes) -> bool:
        # The bracket that closes an array stream is the only one that is not indented.
        if tail[-8:].rstrip().endswith(b"\n]"):
            return True
        frame = last_frame(tail)
        if b'"blockReason"' in frame:
            return True
        # Counts may follow in a chunk of their own, and one candidate may finish before another.
        finished = b'"finishReason"' in frame and b'"promptTokenCount"' in frame
        return finished and not re.search(rb'"index": ?[1-9]', tail)


def _parts(turn: Any) -> list[Json]:
    return as_objects(member(turn, "parts"))


def _function_responses(parts: list[Json]) -> list[Json]:
    return as_objects([member(part, "functionResponse") for part in parts])


def _call_key(call: Any) -> str:
    """Without an id, only the name ties a result to its call. Results with one name then keep their order."""
    return as_text(call, "id") or as_text(call, "name")


def _answered_call(part: Any) -> str:
    return _call_key(member(part, "functionResponse"))


def _parts_text(parts: list[Json]) -> str:
    return lines(_part_text(part) for part in parts if not part.get("thought"))


def _part_text(part: Json) -> str:
    if media := member(part, "inlineData") or member(part, "fileData"):
        kind = as_text(member(media, "mimeType")) or "file"
        return label(kind, name=as_text(member(media, "fileUri")), data=as_text(member(media, "data")))
    ran_on_server = (snake_case(name) for name in ("executableCode", "codeExecutionResult") if member(part, name))
    return as_text(part, "text") or lines(map(label, ran_on_server))


def _read_turn(turn: Json) -> list[PromptMessage]:
    parts = _parts(turn)
    results = [
        PromptMessage(
            role="tool",
            content=lines((json_text(answer.get("response", "")), _parts_text(_parts(answer)))),
            tool_call_id=as_text(answer, "id"),
            name=as_text(answer, "name"),
            is_error=bool(member(answer.get("response"), "error")),
        )
        for answer in _function_responses(parts)
    ]
    rest = PromptMessage(
        role="assistant" if turn.get("role") == "model" else "user",
        content=_parts_text(parts),
        reasoning=gemini_reply.read_thoughts(parts),
        tool_calls=gemini_reply.read_calls(parts),
    )
    return results if results and len(results) == len(parts) else [*results, rest]


def _read_tools(tool: Json) -> list[ToolSpec]:
    """Every key other than the declarations names a tool that runs on the server, such as `googleSearch`."""
    functions = [
        tool_spec(function, function.get("parameters") or member(function, "parametersJsonSchema"))
        for function in as_objects(member(tool, "functionDeclarations"))
    ]
    return functions + [ToolSpec(name=name) for name in without(tool, *_DECLARATION_KEYS)]


def _response_object(result: str, old: Json) -> Json:
    """A result must be an object. Any other value is put under the key that the program used for its own result."""
    value = try_loads(result, result)
    if isinstance(value, dict):
        return value
    key = next((key for key in _RESULT_WRAPPERS if key in old), None)
    return {**old, key: value} if key else {"result": value}


def _write_parts(message: PromptMessage, names: Mapping[str, str]) -> list[Json]:
    if message.role != "tool":
        return gemini_reply.write_parts(message.content, message.tool_calls)
    answer = {
        "name": message.name or names.get(message.tool_call_id, ""),
        "response": _response_object(message.content, {}),
    }
    return [{"functionResponse": {**answer, **present(id=message.tool_call_id)}}]


def _write_tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, **present(description=tool.description, parametersJsonSchema=tool.parameters)}
