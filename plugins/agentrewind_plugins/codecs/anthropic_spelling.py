"""One spelling for each request to Anthropic's Messages."""

from typing import Any

from agentrewind.plugin import as_text
from agentrewind_plugins.codecs.spelling import each, plain_text, stated
from agentrewind_plugins.values import Json

_DEFAULTS = {"stream": False, "system": "", "tools": [], "stop_sequences": [], "tool_choice": {"type": "auto"}}
_IN_A_BLOCK = {"is_error": False, "citations": [], "caller": {"type": "direct"}}


def messages(body: Json) -> Any:
    # Other hosts of this format have other default temperatures.
    sampling = {"temperature": 1} if as_text(body, "model").startswith("claude-") else {}
    return stated(
        body,
        _DEFAULTS | sampling,
        system=lambda system: "" if system == [] else _content(system),
        messages=each(lambda turn: stated(turn, content=_content)),
        tools=each(lambda tool: stated(tool, {"type": "custom"})),
        tool_choice=lambda choice: stated(choice, {"disable_parallel_tool_use": False}),
    )


def _content(content: Any) -> Any:
    return plain_text(each(_block)(content))


def _block(block: Any) -> Any:
    if as_text(block, "type") == "tool_result":
        return stated(block, _IN_A_BLOCK, content=_content)
    return stated(block, _IN_A_BLOCK)
