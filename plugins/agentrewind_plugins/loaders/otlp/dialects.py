"""Gives the attributes of producers with names of their own the names of the GenAI conventions."""

from agentrewind.plugin import as_object, as_objects, as_text
from agentrewind_plugins.values import Json, parsed, present, total

OPERATION = "gen_ai.operation.name"
VERDICT = "agentrewind.verdict"
"""`refused`, on a tool's span or on a span inside it. There it may also be the error of the tool."""
IS_PARTIAL = "agentrewind.is_partial"
PRODUCERS = ("claude_code.", "gemini_cli.")
"""The names of their log records begin so."""
_HIDDEN = "<REDACTED>"

_AI_SDK = {
    "ai.usage.promptTokens": "gen_ai.usage.input_tokens",
    "ai.usage.inputTokens": "gen_ai.usage.input_tokens",
    "ai.usage.completionTokens": "gen_ai.usage.output_tokens",
    "ai.usage.outputTokens": "gen_ai.usage.output_tokens",
    "ai.model.id": "gen_ai.request.model",
    "ai.prompt.messages": "gen_ai.input.messages",
    "ai.toolCall.name": "gen_ai.tool.name",
    "ai.toolCall.id": "gen_ai.tool.call.id",
    "ai.toolCall.args": "gen_ai.tool.call.arguments",
    "ai.toolCall.input": "gen_ai.tool.call.arguments",
    "ai.toolCall.result": "gen_ai.tool.call.result",
    "ai.toolCall.output": "gen_ai.tool.call.result",
}
_TRACELOOP_TOOL = {
    "traceloop.entity.name": "gen_ai.tool.name",
    "traceloop.entity.input": "gen_ai.tool.call.arguments",
    "traceloop.entity.output": "gen_ai.tool.call.result",
}
_CLAUDE_CODE = {
    "model": "gen_ai.request.model",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_creation_tokens": "gen_ai.usage.cache_write.input_tokens",
    "cost_usd": "gen_ai.usage.cost",
    "speed": "anthropic.usage.speed",
    "tool_name": "gen_ai.tool.name",
    "tool_use_id": "gen_ai.tool.call.id",
}


def in_conventions(name: str, attributes: Json) -> Json:
    """`name` is that of a span or of a log record. An attribute that already has the usual name stays."""
    if name.startswith("claude_code."):
        return _claude_code(name.removeprefix("claude_code."), attributes) | attributes
    if name.startswith("gemini_cli."):
        return _gemini_record(name.removeprefix("gemini_cli."), attributes) | attributes
    if attributes.get(OPERATION) in ("llm_call", "tool_call"):
        return attributes | _gemini_span(attributes)
    if "ai.operationId" in attributes:
        return _ai_sdk(as_text(attributes, "ai.operationId"), attributes) | attributes
    if attributes.get("traceloop.span.kind") == "tool":
        return {OPERATION: "execute_tool"} | _renamed(attributes, _TRACELOOP_TOOL) | attributes
    return attributes


def _renamed(attributes: Json, names: dict[str, str]) -> Json:
    return {usual: attributes[own] for own, usual in names.items() if own in attributes}


def _ai_sdk(operation: str, attributes: Json) -> Json:
    """The span of a whole `generateText` only repeats those of its requests, whose names end in `.doGenerate`."""
    if operation == "ai.toolCall":
        return {OPERATION: "execute_tool"} | _renamed(attributes, _AI_SDK)
    if not operation.endswith((".doGenerate", ".doStream")):
        return {}
    asked = [call | {"type": "tool-call"} for call in as_objects(parsed(attributes.get("ai.response.toolCalls")))]
    said = as_text(attributes.get("ai.response.text") or attributes.get("ai.response.object"))
    answer = [{"parts": [{"text": said}, *asked]}]
    return {OPERATION: "chat", "gen_ai.output.messages": answer} | _renamed(attributes, _AI_SDK)


def _gemini_span(attributes: Json) -> Json:
    if attributes[OPERATION] == "llm_call":
        return {OPERATION: "chat", IS_PARTIAL: True}  # Its count of output leaves out the thoughts.
    asked, done = (parsed(attributes.get(f"gen_ai.{side}.messages")) for side in ("input", "output"))
    stated = {
        "gen_ai.tool.call.id": attributes.get("gen_ai.tool.call_id"),
        "gen_ai.tool.call.arguments": as_object(asked, "args"),
        VERDICT: "failed" if as_text(done, "status") == "error" else "",
    }
    refusal = {VERDICT: "refused"} if as_text(done, "outcome") == "cancel" else {}
    return {OPERATION: "execute_tool"} | present(**stated) | refusal


def _gemini_record(kind: str, attributes: Json) -> Json:
    if kind == "user_prompt":
        return {OPERATION: "invoke_agent", "gen_ai.prompt": attributes.get("prompt")}
    if kind == "api_response":
        sent, tool, output, thoughts, cached = (
            attributes.get(f"{name}_token_count") for name in ("input", "tool", "output", "thoughts", "cached_content")
        )
        return {
            OPERATION: "chat",
            "gen_ai.request.model": attributes.get("model"),
            "gen_ai.usage.input_tokens": total(sent, tool),
            "gen_ai.usage.output_tokens": total(output, thoughts),
            "gen_ai.usage.cache_read.input_tokens": cached,
        }
    if kind != "tool_call":
        return {}
    usual = _renamed(attributes, {"function_name": "gen_ai.tool.name", "function_args": "gen_ai.tool.call.arguments"})
    return usual | {OPERATION: "execute_tool", VERDICT: _verdict(attributes)}


def _verdict(attributes: Json) -> str:
    if "reject" in (attributes.get("decision"), attributes.get("decision_type")):
        return "refused"
    return (as_text(attributes, "error") or "failed") if attributes.get("success") in (False, "false") else ""


def _claude_code(kind: str, attributes: Json) -> Json:
    usual = _renamed(attributes, _CLAUDE_CODE)
    verdict = _verdict(attributes)
    if kind in ("interaction", "user_prompt"):
        said = as_text(attributes.get("user_prompt") or attributes.get("prompt"))
        return {OPERATION: "invoke_agent", "gen_ai.prompt": said if said != _HIDDEN else ""}
    if kind in ("llm_request", "api_request"):
        sent = total(*map(attributes.get, ("input_tokens", "cache_read_tokens", "cache_creation_tokens")))
        return usual | {OPERATION: "chat", "gen_ai.usage.input_tokens": sent, "error.type": verdict}
    if kind in ("tool", "tool_result") or (kind == "tool_decision" and verdict == "refused"):
        details = attributes | as_object(parsed(attributes.get("tool_parameters")))
        args = present(command=details.get("full_command"), file_path=details.get("file_path"))
        stated = {OPERATION: "execute_tool", "gen_ai.tool.call.arguments": attributes.get("tool_input") or args}
        return usual | stated | {VERDICT: verdict}
    return {VERDICT: verdict} if kind.startswith("tool.") else {}
