"""Reads from an interactive recording's requests what its user typed. No keystroke is ever stored."""

from collections.abc import Iterable

from msgspec import Struct

from agentrewind_cli.engine.interfaces import Preset, UserInput
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import Event, ModelCall

_NOT_TEXT = lazy_pattern(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]|\A\s*(?:!|/[\w:-]*(?:\s|\Z))")
"""The agent would take this for a key, or for one of its own commands."""


class Move(Struct):
    """A model call of the user's own conversation."""

    call: ModelCall
    prompt: str
    """What the user sent to cause the call. It is empty if the agent went on by itself."""
    asks_for_tools: bool


class Turns(Struct):
    preset: Preset
    moves: list[Move] = []
    """These end before the first thing that a re-run cannot repeat."""
    has_history: bool = False
    """The conversation began before the recording."""
    obstacle: str = ""
    """What the user did then, in words that follow "you". It is empty if everything can be repeated."""


def turns_of(events: Iterable[Event], preset: Preset, registry: Registry) -> Turns | None:
    """Returns None unless the preset finds that a user typed at the program."""
    turns, last = Turns(preset), None
    for call in sorted((each for each in events if isinstance(each, ModelCall)), key=lambda call: call.began):
        if call.request is None or (typed := preset.user_input(call.request)) is None:
            continue
        is_retry = typed == last and turns.moves[-1].call.end != "client-closed"
        turns.obstacle = typed.obstacle
        if typed.conversation and not (turns.obstacle or is_retry):
            turns.obstacle = _obstacle(typed, last, turns.moves[-1] if turns.moves else None)
        if turns.obstacle:
            return turns
        if typed.conversation:
            reply = read_reply(call, registry)
            prompt = "" if is_retry else "".join(typed.prompts)
            turns.moves.append(Move(call, prompt, asks_for_tools=bool(reply and reply.tool_calls)))
            turns.has_history |= last is None and typed.position > 0
            last = typed
    if turns.moves and (turns.moves[-1].asks_for_tools or turns.moves[-1].call.end == "client-closed"):
        # No request shows whether the user allowed that tool.
        turns.obstacle = "stopped the agent in the middle of its turn"
    return turns if turns.moves else None


def _obstacle(typed: UserInput, last: UserInput | None, move: Move | None) -> str:
    if move and move.call.end == "client-closed":
        return "interrupted the agent"
    if last and (typed.conversation != last.conversation or typed.position <= last.position):
        return "began another conversation, or this one was compacted or rewound"
    if len(typed.prompts) > 1 or (typed.prompts and move and move.asks_for_tools):
        return "sent a message while the agent was working"
    if any(map(_NOT_TEXT.search, typed.prompts)):
        return "sent a message that the agent would now take for a command"
    return ""
