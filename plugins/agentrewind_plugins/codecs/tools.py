"""Tools, their calls and their results, as all wire formats have them."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from agentrewind.plugin import PromptMessage, ToolRequest, ToolSpec, as_text, try_loads
from agentrewind_plugins.values import Json, json_text, present

NO_PARAMETERS: Json = {"type": "object", "properties": {}}


def tool_spec(declaration: Json, parameters: object) -> ToolSpec:
    """A tool that the provider runs itself may have only a type."""
    name = as_text(declaration, "name") or as_text(declaration, "type")
    return ToolSpec(name=name, description=as_text(declaration, "description"), parameters=parameters)


def write_tool(tool: ToolSpec, schema_key: str = "parameters") -> Json:
    return {"name": tool.name, **present(description=tool.description), schema_key: tool.parameters or NO_PARAMETERS}


def new_result(results: Mapping[str, str], call_id: object, name: object) -> str | None:
    """Returns the override for one tool result. It is found by the call's id, or else by the tool's name."""
    return next((results[key] for key in (as_text(call_id), as_text(name)) if key and key in results), None)


def with_call_ids(messages: list[PromptMessage]) -> Iterator[PromptMessage]:
    """Gives an id to each call that has none. Results are paired with these calls in order, by the tool's name."""
    unanswered: list[ToolRequest] = []
    for position, message in enumerate(messages):
        if message.tool_calls:
            calls = [replace(c, id=c.id or f"call_{position}_{n}") for n, c in enumerate(message.tool_calls)]
            unanswered = [call for call, given in zip(calls, message.tool_calls, strict=True) if not given.id]
            message = replace(message, tool_calls=calls)
        elif message.role == "tool" and not message.tool_call_id and unanswered:
            call = next((call for call in unanswered if call.name == message.name), unanswered[0])
            unanswered.remove(call)
            message = replace(message, tool_call_id=call.id)
        yield message


def parse_arguments(arguments: Any) -> Any:
    """Returns a tool call's parsed arguments, or their text if they are invalid or cut short."""
    if isinstance(arguments, str):
        return try_loads(arguments, arguments) if arguments.strip() else {}
    return {} if arguments is None else arguments


def arguments_text(args: Any) -> str:
    return json_text({} if args is None else args)


def arguments_object(args: Any) -> Json:
    """Returns the arguments for a format that accepts only an object."""
    parsed = parse_arguments(args)
    return parsed if isinstance(parsed, dict) else {"input": parsed}
