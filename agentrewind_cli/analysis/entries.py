"""Rows as `inspect`, `tool` and `entropy` publish them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec import UNSET

from agentrewind_cli.analysis.changed_files import ChangedFile
from agentrewind_cli.analysis.cost import Spend, spend_of
from agentrewind_cli.analysis.effects.destruction import destruction_of, hint_of
from agentrewind_cli.analysis.timeline import Row, values_of
from agentrewind_cli.analysis.user_prompts import typed_prompt
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import (
    Category,
    Checkpoint,
    Entropy,
    Event,
    Failure,
    HttpCall,
    JsonStruct,
    Message,
    ModelCall,
    Note,
    Outcome,
    Prompt,
    Provenance,
    ToolCall,
)
from agentrewind_cli.session.meta import iso_time
from agentrewind_cli.session.placeholders import restore
from agentrewind_cli.store.annotations import Annotation

FINGERPRINT_DIGITS = 12


class StepFields(JsonStruct, kw_only=True):
    step: int
    lane: str
    site: str
    provenance: Provenance


class Tokens(JsonStruct, kw_only=True):
    input_tokens: int | None
    output_tokens: int | None


class ToolFailure(JsonStruct, kw_only=True):
    name: str = ""
    message: str
    data: Any = None


class TimelineEntry(StepFields, kw_only=True):
    """One row of a timeline. Which of the optional keys it has depends on its kind.

    `prompt` is what the user said since the model's last answer, without the context that a coding agent adds.
    `files` are those that the step changed, as its snapshots show.
    """

    kind: str
    streamed: bool
    error: bool
    error_message: str = ""
    fingerprint: str | None = None
    time: str | None = None
    duration_ms: float | None = None
    turn: int | None = None
    nested: bool = False
    model: str = ""
    input: str = ""
    prompt: str = ""
    text: str | None = None
    reasoning: str = ""
    tool_calls: list[str] | None = None
    tokens: Tokens | None = None
    usage: Spend | None = None
    endpoint: str = ""
    status: int | None = None
    name: str = ""
    category: Category | None = None
    observed: bool = False
    by_user: bool = False
    outcome: Outcome | None = None
    command: str | None = None
    paths: list[str] = []
    args: Any = None
    result: Any = None
    destructive: list[str] = []
    rollback: str | None = None
    restorable: bool | None = None
    source: str = ""
    key: str = ""
    value: Any = None
    draws: int | None = None
    role: str = ""
    thinking: bool = False
    annotations: list[Annotation] = []
    files: list[ChangedFile] = []

    @property
    def error_is_in_result(self) -> bool:
        return isinstance(self.result, str) and self.error_message in self.result


class ToolDetail(StepFields, kw_only=True):
    """One tool call in full."""

    name: str
    category: Category | None
    args: Any
    result: Any = UNSET
    error: ToolFailure | Literal[False]
    outcome: Outcome
    stream: list[Any] | None = None
    latency_ms: float | None
    streamed: bool
    observed: bool = False
    synthetic: bool = False


class DrawDetail(StepFields, kw_only=True):
    """One draw. An automatic one has a list of values."""

    source: str
    key: str = ""
    value: Any
    automatic: bool = False


def as_text(value: Any) -> str:
    """Text as it is, and any other value as compact JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else jsonio.dumps(value).decode()


def action_of(command: str | None, paths: Sequence[str], args: Any) -> str:
    """What a tool call was asked to do: its command, or else its files, or else its arguments."""
    return command or ", ".join(paths) or as_text(args)


def latest_input(prompt: Prompt) -> str:
    """The last thing that the model was told."""
    return next((message.content for message in reversed(prompt.messages) if message.role != "assistant"), "")


def entry_of(row: Row, *, thinking: bool = False, rollback: bool = False) -> TimelineEntry:
    event = row.event
    entry = TimelineEntry(
        **_position(event),
        kind=event.kind,
        streamed=row.streamed,
        error=bool(row.error),
        error_message=row.error,
        time=time_of(event),
        duration_ms=event.duration_ms,
        turn=event.turn,
        nested=event.parent is not None,
    )
    if isinstance(event, HttpCall):
        if request := event.request:
            entry.endpoint = restore(f"{request.method} {request.route}{request.endpoint}", {})
        entry.status = event.response.status if event.response else None
        entry.usage = spend_of(row) if row.other_usage else None
    if isinstance(event, ModelCall):
        _describe_answer(entry, row, thinking)
    elif isinstance(event, ToolCall):
        _describe_tool(entry, event)
        entry.destructive = destruction_of(hint := hint_of(row))
        if hint and rollback:
            entry.rollback, entry.restorable = hint.text, hint.restorable
    elif isinstance(event, Entropy):
        entry.source, entry.key = event.source, event.key
        if event.automatic:
            entry.draws = len(values_of(event))
        else:
            entry.value = event.value

    elif isinstance(event, Checkpoint):
        entry.name, entry.value = event.name, event.state
    elif isinstance(event, Note):
        entry.text, entry.value = event.text, event.data
    elif isinstance(event, Message):
        entry.role, entry.text, entry.thinking = event.role, event.text, event.thinking
    return entry


def entries(
    rows: Iterable[Row],
    *,
    thinking: bool = False,
    rollback: bool = False,
    fingerprint: Callable[[Event], str | None] = lambda event: None,
    annotations: Sequence[Annotation] = (),
    files: Mapping[int, list[ChangedFile]] | None = None,
) -> Iterator[TimelineEntry]:
    annotated = by_step(annotations)
    for row in rows:
        entry = entry_of(row, thinking=thinking, rollback=rollback)
        entry.fingerprint = fingerprint(row.event)
        if row.event.numbered:
            entry.annotations = annotated.get(entry.step, [])
            entry.files = files.get(entry.step, []) if files else []
        yield entry


def by_step(annotations: Iterable[Annotation]) -> dict[int, list[Annotation]]:
    groups: dict[int, list[Annotation]] = {}
    for annotation in annotations:
        groups.setdefault(annotation.step, []).append(annotation)
    return groups


def tool_detail(row: Row) -> ToolDetail:
    call = row.event
    assert isinstance(call, ToolCall)
    failure = call.error or Failure(message=row.error)
    return ToolDetail(
        **_position(call),
        name=call.name,
        category=call.category,
        args=call.args,
        result=UNSET if call.result is None and _outcome(call) != "ok" else call.result,
        error=ToolFailure(name=failure.type, message=failure.message, data=failure.data) if row.error else False,
        outcome=_outcome(call),
        stream=call.stream,
        latency_ms=call.duration_ms,
        streamed=row.streamed,
        observed=call.observed,
        synthetic=call.provenance == "stub",
    )


def draw_detail(row: Row) -> DrawDetail:
    draw = row.event
    assert isinstance(draw, Entropy)
    return DrawDetail(**_position(draw), source=draw.source, key=draw.key, value=draw.value, automatic=draw.automatic)


def time_of(event: Event) -> str | None:
    try:
        return None if event.time is None else iso_time(event.time)
    except (OverflowError, ValueError, OSError):
        return None


def _position(event: Event) -> dict[str, Any]:
    return {"step": event.step, "lane": event.lane, "site": event.site, "provenance": event.provenance}


def _outcome(call: ToolCall) -> Outcome:
    return "error" if call.error and call.outcome == "ok" else call.outcome


def _describe_answer(entry: TimelineEntry, row: Row, thinking: bool) -> None:
    reply = row.reply
    entry.model = row.model
    entry.input = latest_input(row.prompt) if row.prompt else ""
    entry.prompt = typed_prompt(row.prompt)
    entry.text = reply.text if reply else ""
    entry.reasoning = reply.reasoning if reply and thinking else ""
    entry.tool_calls = [call.name for call in reply.tool_calls] if reply else []
    entry.usage = spend_of(row)
    if usage := row.usage:
        entry.tokens = Tokens(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)


def _describe_tool(entry: TimelineEntry, call: ToolCall) -> None:
    entry.name, entry.category, entry.outcome = call.name, call.category, _outcome(call)
    entry.observed, entry.by_user = call.observed, call.by_user
    entry.command, entry.args, entry.result = call.command, call.args, call.result
    entry.paths = [change.path for change in call.changes]
