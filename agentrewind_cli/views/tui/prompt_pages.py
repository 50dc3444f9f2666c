"""What the detail pane says of a prompt, and of how it differs from the one before."""

from collections.abc import Iterable, Iterator, Sequence

from agentrewind_cli.analysis.context import conversation_before, is_rebuilt, prompt_at
from agentrewind_cli.analysis.diff.prompts import calls_text, diff_prompts, settings
from agentrewind_cli.analysis.entries import as_text
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.align import align
from agentrewind_cli.engine.differences import word_edits
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Event, Message, ModelCall, Prompt, PromptMessage
from agentrewind_cli.store.sources import address
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import Span, count_of, one_line, word_diff
from agentrewind_cli.views.tui.feed import FeedRow, SessionPass

_OPENING, _CLOSING = 10, 490
_CONTEXT = 200
_REBUILT = "The log kept no request. This is the conversation as it was logged.\n"


def prompt_page(reading: SessionPass, position: int) -> Iterator[Span]:
    row = _call_at(reading.steps, position)
    prompt = _prompt(reading, row)
    messages = list(enumerate(prompt.messages, 1))
    yield f"Prompt of step {row.event.step}", "bold"
    yield f"  {count_of(len(messages), 'message')} to {prompt.model or 'the model'}\n", "dim"
    yield _REBUILT if is_rebuilt(row.event) else "", "dim"
    if prompt.tools:
        yield f"Tools: {', '.join(tool.name for tool in prompt.tools)}\n", "dim"
    if params := [f"{name}={as_text(value)}" for name, value in settings(prompt).items() if name.startswith("params.")]:
        yield " ".join(one_line(param.removeprefix("params."), _CONTEXT) for param in params) + "\n", "dim"
    left_out = messages[_OPENING:-_CLOSING]
    for number, message in messages[:_OPENING] + messages[_OPENING + len(left_out) :]:
        yield from _message(f"{number}.", message, "bold cyan")
        if left_out and number == _OPENING:
            command = f"`{_context_command(reading, row)}`"
            yield f"\n{count_of(len(left_out), 'message')} left out; {command} prints them all.\n", "yellow"


def _context_command(reading: SessionPass, row: Row) -> str:
    """The command names the session by its path, because it may not be the one that the user first opened."""
    session = reading.session
    assert session
    within = ["--session", session.id] if session.meta.origin == "log" else []
    return suggested("context", address(session), *within, "--step", str(row.event.step))


def diff_page(reading: SessionPass, position: int) -> Iterator[Span]:
    """Compare with the previous call of the same lane, since a sub-agent's prompt is unrelated to its caller's."""
    second = _call_at(reading.steps, position)
    calls = _calls(reversed(reading.steps), second.event)
    if (first := next((row for row in calls if row.event.began < second.event.began), None)) is None:
        raise RewindError(f"Step {second.event.step} is the first model call of its lane.", "p shows its prompt.")
    diff = diff_prompts(first, _prompt(reading, first), second, _prompt(reading, second))
    yield f"Step {diff.from_step} to step {diff.to_step}", "bold"
    yield f"  {'about ' if diff.token_delta_is_estimate else ''}{diff.token_delta:+,} input tokens\n", "dim"
    yield _REBUILT if is_rebuilt(second.event) else "", "dim"
    for setting in diff.changed:
        yield f"\n~ {setting.name}\n", "bold yellow"
        yield from _edits(as_text(setting.before), as_text(setting.after))
    for old, new in align(diff.removed, diff.added, lambda message: message.role):
        if old and new:
            yield f"\n~ {new.role}\n", "bold yellow"
            yield from _edits(_text_of(old), _text_of(new))
        elif message := old or new:
            yield from _message("-", message, "bold red") if old else _message("+", message, "bold green")
    if not diff.differs:
        yield "\nThe prompts are the same.", ""


def _call_at(steps: Sequence[FeedRow], position: int) -> Row:
    """The model call that a step belongs to: the one that answered a user's message, or else the latest."""
    event = steps[position].row.event
    back, ahead = steps[position::-1], steps[position:]
    near = [*ahead, *back] if isinstance(event, Message) and event.role == "user" else [*back, *ahead]
    if call := next(_calls(near, event), None) or next(_calls(near), None):
        return call
    raise RewindError("This session has no model call, so it has no prompt.")


def _calls(steps: Iterable[FeedRow], beside: Event | None = None) -> Iterator[Row]:
    """The model calls among the steps. With `beside`, only those in the lane of that event."""
    for step in steps:
        event = step.row.event
        if isinstance(event, ModelCall) and (not beside or (event.lane, event.parent) == (beside.lane, beside.parent)):
            yield step.row


def _prompt(reading: SessionPass, row: Row) -> Prompt:
    assert reading.session is not None and isinstance(row.event, ModelCall)
    if is_rebuilt(row.event):  # The rows are in memory, so the log need not be read again.
        return Prompt(model=row.model, messages=conversation_before(row.event, (step.row for step in reading.steps)))
    return prompt_at(reading.session, row, installed())


def _message(mark: str, message: PromptMessage, style: str) -> Sequence[Span]:
    about = " ".join(filter(None, (message.name, "(error)" if message.is_error else "")))
    texts = [(message.reasoning, "dim italic"), (message.content, "")]
    texts += [(f"→ {call.name} {as_text(call.args)}", "yellow") for call in message.tool_calls]
    body = [(text.rstrip("\n") + "\n", text_style) for text, text_style in texts if text]
    return [(f"\n{mark} {message.role}", style), (f" {about}\n", "dim"), *body]


def _text_of(message: PromptMessage) -> str:
    texts = message.content, calls_text(message.tool_calls), "(error)" if message.is_error else ""
    return "\n".join(filter(None, texts))


def _edits(before: str, after: str) -> Iterator[Span]:
    yield from word_diff(word_edits(before, after), context=_CONTEXT, gap="…")
    yield "\n", ""
