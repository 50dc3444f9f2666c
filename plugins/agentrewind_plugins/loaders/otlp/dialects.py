"""Gives the attributes of producers with names of their own the names of the GenAI conventions."""

from agentrewind.plugin import as_object, as_objects, as_text
from agentrewind_plugins.values import Json, parsed, present, total

OPERATION = "gen_ai.operation.name"
VERDICT = "agentrewind.verdict"
"""`refused`, on a tool's span or on a span inside it. There it may also be the error of the tool."""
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


def _claude_code(kind: str, attributes: Json) -> Json:
    usual = _renamed(attributes, _CLAUDE_CODE)
    is_refused = "reject" in (attributes.get("decision"), attributes.get("decision_type"))
    error = (as_text(attributes, "error") or "failed") if attributes.get("success") in (False, "false") else ""
    if kind in ("interaction", "user_prompt"):
        said = as_text(attributes.get("user_prompt") or attributes.get("prompt"))
        return {OPERATION: "invoke_agent", "gen_ai.prompt": said if said != _HIDDEN else ""}
    if kind in ("llm_request", "api_request"):
        sent = total(*map(attributes.get, ("input_tokens", "cache_read_tokens", "cache_creation_tokens")))
        return usual | {OPERATION: "chat", "gen_ai.usage.input_tokens": sent, "error.type": error}
    verdict = {VERDICT: "refused" if is_refused else error}
    if kind in ("tool", "tool_result") or (kind == "tool_decision" and is_refused):
        details = attributes | as_object(parsed(attributes.get("tool_parameters")))
        args = present(command=details.get("full_command"), file_path=details.get("file_path"))
        stated = {OPERATION: "execute_tool", "gen_ai.tool.call.arguments": attributes.get("tool_input") or args}
        return usual | stated | verdict
    return verdict if kind.startswith("tool.") else {}
