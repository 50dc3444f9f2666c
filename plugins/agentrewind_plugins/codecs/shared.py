"""What several of the built-in wire formats have in common."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from agentrewind.plugin import Noise, Prompt, PromptMessage, Reply, Request, as_count, as_object, as_objects, dumps
from agentrewind_plugins.codecs.tools import with_call_ids
from agentrewind_plugins.values import Json, lines

INVENTED_IDS = Noise(masks=(r"pyd_ai_[0-9a-f]{32}", r"adk-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"))
"""pydantic-ai and Google's ADK generate these ids for tool calls, if the provider gave none."""

CACHE_MARKS = Noise(
    paths=(
        # Not `..cache_control`, which would also hide a tool's parameter of that name.
        "$.cache_control",
        "$.tools[*].cache_control",
        "$.messages[*].cache_control",
        "$.messages[*].content[*].cache_control",
    )
)

SYSTEM_ROLES = ("system", "developer")
_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens")


def system_text(prompt: Prompt) -> str:
    return lines(message.content for message in prompt.messages if message.role in SYSTEM_ROLES)


def write_turns(prompt: Prompt, write_blocks: Callable[[PromptMessage], list[Json]]) -> list[Json]:
    """Returns the history for a format in which the user and the assistant alternate. Tool results are the user's."""
    history = (message for message in with_call_ids(prompt.messages) if message.role not in SYSTEM_ROLES)
    turns = groupby(history, lambda message: "assistant" if message.role == "assistant" else "user")
    return [{"role": role, "content": [block for m in turn for block in write_blocks(m)]} for role, turn in turns]


def add_to_users_turn(turns: list[Any], index: int, block: Json) -> None:
    """For a format whose turns alternate: the block ends the user's turn before `index`, after any tool results."""
    turn = as_object(turns[index - 1]) if index else {}
    if turn.get("role") != "user":
        turns.insert(index, turn := {"role": "user"})
    old = turn.get("content") or []
    turn["content"] = [*(old if isinstance(old, list) else [{**block, "text": old}]), block]


def fingerprint(request: Request, reply: Reply) -> str:
    """Returns a hash from which a written reply's ids are made. It differs in each turn, but not between runs."""
    from hashlib import sha256

    return sha256(request.body.data + dumps(reply)).hexdigest()[:24]


def ran_out_of_tokens(reply: Reply) -> bool:
    return reply.stop_reason.lower() in _OUT_OF_TOKENS


def stop_reason(reply: Reply) -> str:
    """Returns the name that Anthropic's Messages and Bedrock's Converse both use."""
    if reply.tool_calls:
        return "tool_use"
    return "max_tokens" if ran_out_of_tokens(reply) else "end_turn"


def first_alternative(alternatives: Any) -> Json:
    """Returns the choice or candidate with the index 0. In a stream, the others arrive between its pieces."""
    for one in as_objects(alternatives):
        if not (index := one.get("index")) or not as_count(index):
            return one
    return {}
