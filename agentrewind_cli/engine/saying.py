"""Finds where a user message that a fork added at one call belongs in each later request of that conversation.

The program never learns of the message, and so sends its history without it. Between two answers of the model lies a
*gap*, which holds what the user and the tools said. The message belongs at the end of the step's last gap.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct

from agentrewind_cli.session.events import Prompt, PromptMessage, Reply

_INSTRUCTING = ("system", "developer")


class _Gap(Struct):
    before: list[PromptMessage]
    """The model's turn before the gap."""
    said: list[str] = []
    end: int = 0
    """The number of the prompt's messages up to the gap's end."""


def last_gap(prompt: Prompt) -> int:
    """Returns the number of gaps before the one that a new user message goes into."""
    return len(_gaps(prompt)) - 1


def end_of_gap(prompt: Prompt, gap: int) -> int:
    """Returns how many of the prompt's messages come before a message that is added to this gap."""
    return _gaps(prompt)[gap].end


def same_gap(step: Prompt, answer: Reply | None, later: Prompt) -> int | None:
    """Returns which gap of `later` is the step's last one, or None if that request is of another conversation."""
    own, gaps = _gaps(step), _gaps(later)
    last = len(own) - 1
    answers = [*(gap.before for gap in gaps[1:]), []]
    if len(gaps) > last and all(map(_is_same, own, gaps)):
        # A request for a title, or a second agent with the same task, begins in the same way with other instructions.
        is_handed_over = last > 0 and bool(answers[last])
        if is_handed_over or _speaker(step) == _speaker(later):
            return last
    # The program has trimmed or rewritten its history. The step's answer still shows the place.
    for number in sorted(range(len(gaps)), key=lambda number: (number > last, abs(number - last))):
        if answer and _quotes(answers[number], answer) and _resembles(own[last], gaps[number]):
            return number
    return None


def _gaps(prompt: Prompt) -> list[_Gap]:
    """A turn of the model at the very end is the start of its answer, so no gap follows it."""
    gaps, position = [_Gap([])], 0
    for is_models, group in groupby(prompt.messages, lambda message: message.role == "assistant"):
        messages = list(group)
        if is_models and position + len(messages) < len(prompt.messages):
            gaps.append(_Gap(messages))
        for message in messages:
            position += 1
            if not is_models and not (message.role in _INSTRUCTING and gaps[-1].said):
                gaps[-1].end = position
            if not is_models and message.role not in _INSTRUCTING:
                # A program may shorten a tool's old result, so only the call that it answers counts.
                gaps[-1].said.append(
                    f"{message.tool_call_id} {message.name}" if message.role == "tool" else message.content
                )
    return gaps


def _is_same(one: _Gap, other: _Gap) -> bool:
    return _turn(one.before) == _turn(other.before) and other.said[: len(one.said)] == one.said


def _resembles(own: _Gap, other: _Gap) -> bool:
    """A program may add a reminder to its newest message, and take it away in the next request."""
    if other.before and own.before and _turn(own.before) != _turn(other.before):
        return False
    newest = other.said[-1] if other.said else ""
    return bool(newest) and any(each.startswith(newest) or newest.startswith(each) for each in filter(None, own.said))


def _turn(messages: Sequence[PromptMessage]) -> tuple[str, list[Any]]:
    calls = [(call.id, call.name) for message in messages for call in message.tool_calls]
    return "".join(message.content for message in messages).strip(), calls


def _quotes(turn: Sequence[PromptMessage], answer: Reply) -> bool:
    if not answer.tool_calls:
        return bool(answer.text.strip()) and _turn(turn) == (answer.text.strip(), [])
    calls = [call for message in turn for call in message.tool_calls]
    return len(calls) == len(answer.tool_calls) and all(
        call.name == asked.name and (call.id == asked.id if asked.id else call.args == asked.args)
        for call, asked in zip(calls, answer.tool_calls, strict=True)
    )


def _speaker(prompt: Prompt) -> tuple[list[str], dict[str, Any]]:
    """The instructions, and the ids by which a request continues a history that the provider keeps."""
    system = [message.content for message in prompt.messages[:1] if message.role in _INSTRUCTING]
    return system, {key: value for key, value in prompt.params.items() if key.endswith("_id")}
