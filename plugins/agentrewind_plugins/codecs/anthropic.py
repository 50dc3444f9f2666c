"""Anthropic Messages, directly and on Vertex."""

from collections.abc import Mapping
from typing import Any

from agentrewind.plugin import (
    JsonCodec,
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
from agentrewind_plugins.codecs import anthropic_reply, anthropic_spelling
from agentrewind_plugins.codecs.content import content_text, with_more_text, with_text
from agentrewind_plugins.codecs.schema_order import with_property_order
from agentrewind_plugins.codecs.shared import (
    CACHE_MARKS,
    INVENTED_IDS,
    add_to_users_turn,
    fingerprint,
    system_text,
    write_turns,
)
from agentrewind_plugins.codecs.spelling import places_in_turns, sort_results
from agentrewind_plugins.codecs.sse import last_event, last_frame
from agentrewind_plugins.codecs.tools import new_result, tool_spec, write_tool
from agentrewind_plugins.values import Json, of_type, present, without

_BILLING_HEADER = "x-anthropic-billing-header"
_DEFAULT_MAX_TOKENS = 4096
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicCodec(JsonCodec):
    name = "anthropic"
    tool_call_words = ("tool_use",)
    result_fields = ("content", "is_error")
    limit_params = ("max_tokens",)
    model_in_path = r"/models/([^/]+):(?:rawPredict|streamRawPredict)$"
    significant_headers = ("anthropic-beta", "anthropic-version")
    noise = (
        INVENTED_IDS
        + CACHE_MARKS
        + Noise(
            paths=(
                "$.metadata",
                "$.system[*].cache_control",
                "$.messages[*].content[*].content[*].cache_control",
                # These two depend on the SDK's release. The version is still stored, to send the request again.
                "query.beta",
                "header.anthropic-version",
            ),
            # Claude Code stamps each request with a new value.
            text=(r"x-anthropic-billing-header:[\w .;=-]{0,200}? cch=(?P<value>[0-9A-Za-z]{4,})",),
        )
    )

    def recognises(self, request: Request) -> bool:
        if request.method != "POST":
            return False
        endpoint = request.endpoint.rstrip("/")
        if endpoint.endswith((":rawPredict", ":streamRawPredict")):
            return "/publishers/anthropic/" in endpoint and "/count-tokens:" not in endpoint
        if not endpoint.endswith("/messages") or "/threads/" in endpoint:
            return False
        if endpoint in ("/v1/messages", "/messages") and request.route in ("anthropic", "api.anthropic.com"):
            return True
        return {"model", "messages"} <= request.body.outline().keys()

    def read_prompt(self, body: Json) -> Prompt:
        billing, system = _split_billing(body.get("system"))
        messages = [PromptMessage(role="system", content=content_text(system))] if system else []
        messages += (message for turn in as_objects(body, "messages") for message in _read_turn(turn))
        params = without(body, "model", "system", "messages", "tools", "stream")
        if billing:
            params[_BILLING_HEADER] = content_text(billing).partition(":")[2].strip()
        tools = [tool_spec(tool, tool.get("input_schema")) for tool in as_objects(body, "tools")]
        return Prompt(messages=messages, tools=tools, params=params)

    def read_reply(self, documents: list[Json], streamed: bool) -> Reply:
        return anthropic_reply.read_message(documents, streamed)

    def set_system(self, body: Json, system: str) -> None:
        billing, old = _split_billing(body.get("system"))
        new = with_text(old, system)
        body["system"] = [*billing, *as_objects(new)] if billing else new

    def append_system(self, body: Json, text: str) -> None:
        body["system"] = with_more_text(body.get("system"), text)

    def add_user_message(self, body: Json, after: int, text: str) -> None:
        add_to_users_turn(*self.place_in_history(body, after), {"type": "text", "text": text})

    def is_fixed(self, part: Json) -> bool:
        return super().is_fixed(part) or bool(_split_billing([part])[0])

    def set_tool_results(self, body: Json, results: Mapping[str, str]) -> None:
        for turn in as_objects(body, "messages"):
            for block in of_type(turn.get("content"), "tool_result"):
                result = new_result(results, block.get("tool_use_id"), "")
                if result is None:
                    continue
                block["content"] = with_text(block.get("content"), result)
                if block.get("is_error"):
                    block["is_error"] = False

    def with_key_order(self, field: str, value: Any) -> Any:
        return with_property_order(value) if field in ("output_config", "output_format") else value

    def respell(self, body: Json) -> Json:
        return as_object(anthropic_spelling.messages(body))

    def tool_results_in(self, item: Any) -> list[Json]:
        return [block for block in as_objects(item, "content") if as_text(block, "type") == "tool_result"]

    def order_tool_results(self, items: list[Any]) -> list[int]:
        calls = (as_text(block, "id") for turn in items for block in as_objects(turn, "content"))
        return sort_results(places_in_turns(items, "content"), calls, _answered_call)

    def write_reply(self, request: Request, reply: Reply) -> Response:
        prompt = self.read_request(request)
        message = anthropic_reply.write_message(reply, reply.model or prompt.model, fingerprint(request, reply))
        return stream_response(anthropic_reply.message_frames(message)) if prompt.stream else json_response(message)

    def tool_choice(self, name: str) -> Json:
        return {"tool_choice": {"type": "tool", "name": name}}

    def write_request(self, prompt: Prompt) -> Request:
        tools = [write_tool(tool, "input_schema") for tool in prompt.tools]
        body = {
            "model": prompt.model,
            "max_tokens": _DEFAULT_MAX_TOKENS,
            "messages": write_turns(prompt, _write_blocks),
            **present(system=system_text(prompt), tools=tools, stream=prompt.stream),
            **without(prompt.params, _BILLING_HEADER, "anthropic_version"),
        }
        return json_request("/v1/messages", body, headers={"anthropic-version": "2023-06-01"}, route="anthropic")

    def write_error(self, request: Request, status: int, message: str) -> Response:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return json_response({"type": "error", "error": {"type": kind, "message": message}}, status)

    def is_final(self, tail: bytes) -> bool:
        frame = last_frame(tail)
        return (b"message_stop" in frame or b"error" in frame) and last_event(frame).name in ("message_stop", "error")


def _split_billing(system: Any) -> tuple[list[Any], Any]:
    """Returns Claude Code's billing header, which it sends as the first system block, and the other blocks."""
    first = as_text(system[0], "text") if system and isinstance(system, list) else ""
    if first.startswith(f"{_BILLING_HEADER}:") and "\n" not in first.strip():
        return system[:1], system[1:]
    return [], system


def _answered_call(block: Any) -> str:
    return as_text(block, "tool_use_id") if as_text(block, "type") == "tool_result" else ""


def _read_turn(turn: Json) -> list[PromptMessage]:
    """Each tool result becomes a separate message. The rest of the turn becomes one message after them."""
    blocks = as_objects(turn, "content")
    results = [
        PromptMessage(
            role="tool",
            content=content_text(block.get("content")),
            tool_call_id=as_text(block, "tool_use_id"),
            is_error=block.get("is_error") is True,
        )
        for block in of_type(blocks, "tool_result")
    ]
    rest = PromptMessage(
        role=as_text(turn, "role") or "user",
        content=content_text(turn.get("content")),
        reasoning=anthropic_reply.read_thinking(blocks),
        tool_calls=anthropic_reply.read_tool_uses(blocks),
    )
    return results if results and len(results) == len(blocks) else [*results, rest]


def _write_blocks(message: PromptMessage) -> list[Json]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id}
        return [{**result, "content": message.content, **present(is_error=message.is_error)}]
    uses = [anthropic_reply.write_tool_use(call) for call in message.tool_calls]
    return [{"type": "text", "text": message.content}, *uses] if message.content else uses
