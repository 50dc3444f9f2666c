"""How the prompts of two model calls differ."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import msgspec

from agentrewind_cli.analysis.context import ContextMessage, published
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.align import align
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct, Prompt, PromptMessage, ToolRequest


class Setting(JsonStruct, kw_only=True):
    """`model`, `stream`, `tools.NAME` or `params.NAME`. Null means absent."""

    name: str
    before: Any
    after: Any


class PromptDiff(JsonStruct, kw_only=True):
    from_step: int
    to_step: int
    added: list[ContextMessage]
    removed: list[ContextMessage]
    changed: list[Setting]
    token_delta: int
    token_delta_is_estimate: bool

    @property
    def differs(self) -> bool:
        return bool(self.added or self.removed or self.changed)


def diff_prompts(first: Row, before: Prompt, second: Row, after: Prompt) -> PromptDiff:
    pairs = list(align(before.messages, after.messages, message_key))
    old, new = settings(before), settings(after)
    counted = [row.usage.input_tokens for row in (first, second) if row.usage and row.usage.input_tokens is not None]
    tokens = counted if len(counted) == 2 else [_estimated_tokens(before), _estimated_tokens(after)]
    return PromptDiff(
        from_step=first.event.step,
        to_step=second.event.step,
        added=published(b for a, b in pairs if b and not a),
        removed=published(a for a, b in pairs if a and not b),
        changed=[
            Setting(name=name, before=old.get(name), after=new.get(name))
            for name in old | new
            if old.get(name) != new.get(name)
        ],
        token_delta=tokens[1] - tokens[0],
        token_delta_is_estimate=len(counted) < 2,
    )


def message_key(message: PromptMessage) -> tuple[object, ...]:
    """What is compared of a message. The ids of tool calls are left out, because they differ from run to run."""
    return message.role, message.content, message.is_error, calls_text(message.tool_calls)


def calls_text(calls: Iterable[ToolRequest]) -> str:
    return "\n".join(f"{call.name} {canonical(call.args)}" for call in calls)


def canonical(value: Any) -> str:
    return value if isinstance(value, str) else jsonio.dumps(value, sort_keys=True).decode()


def settings(prompt: Prompt) -> dict[str, Any]:
    """Everything in a prompt but its messages."""
    tools = {f"tools.{tool.name}": msgspec.to_builtins(tool) for tool in prompt.tools}
    params = {f"params.{name}": value for name, value in prompt.params.items()}
    return {"model": prompt.model, "stream": prompt.stream} | tools | params


def _estimated_tokens(prompt: Prompt) -> int:
    return ceil(len(jsonio.dumps(msgspec.to_builtins([prompt.messages, prompt.tools]))) / 4)
