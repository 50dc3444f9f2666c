"""One prompt, tool call or draw, in full."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET

from agentrewind_cli.analysis.entries import DrawDetail, ToolDetail, as_text
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import PromptMessage
from agentrewind_cli.views.quantities import duration
from agentrewind_cli.views.terminal import print_fields, print_styled


def print_messages(messages: Iterable[PromptMessage]) -> None:
    for number, message in enumerate(messages, 1):
        if number > 1:
            print()
        print_message(f"{number}.", message, "bold")


def print_message(mark: str, message: PromptMessage, style: str) -> None:
    about = " ".join(filter(None, (message.name, message.tool_call_id, "(error)" if message.is_error else "")))
    print_styled((f"{mark} {message.role}", style), (f" {about}".rstrip(), "dim"))
    if message.reasoning:
        print_styled((_indented(f"(thinking) {message.reasoning}"), "dim"))
    if message.content:
        print_styled(_indented(message.content))
    for call in message.tool_calls:
        print_styled((f"   -> {call.name} ", "cyan"), as_text(call.args))


def print_tool(tool: ToolDetail) -> None:
    print_fields(
        {
            "Tool:": f"{tool.name} (seen only in model traffic)" if tool.observed else tool.name,
            "Step:": tool.step,
            "Outcome:": f"{tool.outcome} (made up by a fork)" if tool.synthetic else tool.outcome,
            "Took:": duration(tool.latency_ms),
            "Args:": arguments(tool.args),
            "Result:": None if tool.result is UNSET else readable(tool.result),
            "Stream:": "\n".join(map(as_text, tool.stream or ())),
            "Error:": ": ".join(filter(None, (tool.error.name, tool.error.message))) if tool.error else None,
        }
    )


def print_draw(draw: DrawDetail) -> None:
    source = f"{draw.source} (automatic)" if draw.automatic else draw.source
    print_fields({"Step:": draw.step, "Source:": source, "Key:": draw.key, "Value:": readable(draw.value) or "null"})


def arguments(args: Any) -> str:
    """One argument on each line, so that a script or a file's content is not shown as a JSON string."""
    if not isinstance(args, dict):
        return readable(args)
    texts = {name: readable(value) or ('""' if value == "" else "null") for name, value in args.items()}
    lines = (f"{name}:\n{_indented(text)}" if "\n" in text else f"{name}: {text}" for name, text in texts.items())
    return "\n".join(lines)


def readable(value: Any) -> str:
    return jsonio.pretty(value).decode() if isinstance(value, dict | list) else as_text(value)


def _indented(text: str) -> str:
    return "   " + text.rstrip("\n").replace("\n", "\n   ")
