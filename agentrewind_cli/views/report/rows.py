"""A timeline's rows as the page shows them."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from agentrewind_cli.analysis.context import message_count, prompt_ends
from agentrewind_cli.analysis.cost import Spend, is_paid
from agentrewind_cli.analysis.entries import TimelineEntry, action_of, as_text, entry_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.reading import sent_request
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ROOT_LANE, Entropy, FileChange, HttpCall, JsonStruct, ModelCall, ToolCall
from agentrewind_cli.session.placeholders import restore
from agentrewind_cli.views.report.texts import Texts
from agentrewind_cli.views.terminal import one_line

_GIST = 160
_ONE_LINE = 60
_KINDS = {"model_call": "model", "tool_call": "tool", "entropy": "draw"}

Style = Literal["prose", "code", "diff", "error", "thought", "request"]
"""A `thought` starts folded. So does a long part of the `request`, which the conversation leaves out."""
_Part = tuple[str, Any, Style]


class ReportRow(JsonStruct, kw_only=True):
    """`gist`, `rollback` and the middle of each part are numbers of texts."""

    step: int
    kind: str
    name: str
    gist: int
    parts: list[tuple[str, int, Style]]
    shares_step: bool = False
    lane: str = ROOT_LANE
    site: str = ""
    turn: int | None = None
    time: float | None = None
    ms: float | None = None
    error: bool = False
    marks: list[str] = []
    usage: Spend | None = None
    paid: bool = False
    """Whether its usage belongs in a total."""
    messages: int = 0
    destructive: list[str] = []
    rollback: int = 0


def shown(row: Row, texts: Texts, registry: Registry, project: str) -> ReportRow:
    """The gist names files from the folder `project`."""
    event, entry = row.event, entry_of(row, thinking=True, rollback=True)
    kind = "thinking" if entry.thinking else _KINDS.get(entry.kind, entry.kind)
    name = entry.model or entry.name or entry.role or entry.source or entry.endpoint
    parts = [
        (label, texts.add(text, (kind, name, event.lane, event.site, label)), style)
        for label, value, style in _parts(row, entry, registry)
        if (text := _readable(value))
    ]
    return ReportRow(
        step=max(event.step, 0),
        kind=kind,
        name=name,
        gist=texts.add(one_line(_gist(entry, project), _GIST)),
        parts=parts,
        # A message taken from a request has no end of its own.
        shares_step=not event.numbered or (entry.kind == "message" and event.ended < 0),
        lane=event.lane,
        site="" if event.site == name else event.site,
        turn=event.turn,
        time=event.time if entry.time else None,
        ms=event.duration_ms,
        error=entry.error,
        marks=_marks(entry),
        usage=None if entry.usage == Spend.unknown() else entry.usage,
        paid=is_paid(row),
        messages=message_count(row),
        destructive=entry.destructive,
        rollback=texts.add(entry.rollback or ""),
    )


def _readable(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    source = jsonio.dumps(value)
    try:
        return msgspec.json.format(source, indent=2 if len(source) > _ONE_LINE else 0).decode()
    except msgspec.DecodeError:  # A lone surrogate.
        return jsonio.pretty(value).decode()


def _gist(entry: TimelineEntry, project: str) -> str:
    if entry.kind == "tool_call":
        paths = [path.removeprefix(f"{project}/") for path in entry.paths] if project else entry.paths
        args = entry.args
        if isinstance(args, dict):
            args = ", ".join(f"{name}: {as_text(value)}" for name, value in args.items())
        return action_of(entry.command, paths, args)
    asked = f"asks for {', '.join(entry.tool_calls)}" if entry.tool_calls else ""
    drawn = f"{entry.draws} drawn" if entry.draws else ""
    return entry.error_message or entry.text or asked or entry.reasoning or as_text(entry.value) or drawn


def _marks(entry: TimelineEntry) -> list[str]:
    marks = {
        "from the parent": entry.provenance == "recorded",
        "stub": entry.provenance == "stub",
        "streamed": entry.streamed,
        "seen in model traffic": entry.observed,
        "typed by the user": entry.by_user,
        "refused": entry.outcome == "refused",
        "no result": entry.outcome == "unknown",
        f"HTTP {entry.status}": entry.status not in (None, 200),
    }
    return [mark for mark, applies in marks.items() if applies]


def _parts(row: Row, entry: TimelineEntry, registry: Registry) -> Iterator[_Part]:
    event = row.event
    if not (isinstance(entry.result, str) and row.error in entry.result):
        yield "Error", row.error, "error"
    if isinstance(event, ToolCall):
        yield from _tool_parts(event)
    elif isinstance(event, ModelCall) and (row.prompt or row.reply):
        yield from _model_parts(row, entry, registry)
    elif isinstance(event, HttpCall):
        request = sent_request(event)
        yield "Request", request and _body(request.body.data), "request"
        yield "Response", event.response and _body(event.response.body.data), "request"
    elif isinstance(event, Entropy):
        yield event.key or "Value", event.value, "code"
    else:
        yield "", entry.text, "prose"
        yield "State" if entry.kind == "checkpoint" else "Data", entry.value, "code"


def _body(data: bytes) -> str:
    try:
        return restore(data.decode(), {})
    except UnicodeError:
        return f"[{len(data)} bytes that are not text]"


def _model_parts(row: Row, entry: TimelineEntry, registry: Registry) -> Iterator[_Part]:
    yield "Reasoning", entry.reasoning, "thought"
    yield "", entry.text, "prose"
    for call in row.reply.tool_calls if row.reply else ():
        yield f"Asks for {call.name}", call.args, "request"
    if prompt := prompt_ends(row, registry):
        system = (message.content for message in prompt.messages if message.role in ("system", "developer"))
        yield "System prompt", next(system, ""), "request"
        yield "Last input", entry.input, "request"
        yield "Tools offered", msgspec.to_builtins(prompt.tools) or None, "request"
        yield "Settings", prompt.params or None, "request"


def _tool_parts(call: ToolCall) -> Iterator[_Part]:
    diffs = [(change.path, diff) for change in call.changes if (diff := _diff(change))]
    if diffs:
        yield from ((path, diff, "diff") for path, diff in diffs)
        yield "Arguments", call.args, "request"
    else:
        yield from _arguments(call)
    yield "Stream", call.stream, "code"
    yield "Result", call.result, "error" if call.error or call.outcome == "error" else "code"


def _arguments(call: ToolCall) -> Iterator[_Part]:
    """A script or a file's content reads badly inside JSON, so each long text gets a part of its own."""
    yield "Command", call.command, "code"
    if not isinstance(call.args, dict):
        yield "Arguments", None if call.args == call.command else call.args, "code"
        return
    rest = {name: value for name, value in call.args.items() if not call.command or value != call.command}
    long = {name: value for name, value in rest.items() if isinstance(value, str) and "\n" in value}
    short = {name: value for name, value in rest.items() if name not in long}
    yield "Arguments", short or None, "request" if call.command else "code"
    yield from ((name, value, "code") for name, value in long.items())


def _diff(change: FileChange) -> str:
    hunks = (
        ["@@", *(f"-{line}" for line in old.splitlines()), *(f"+{line}" for line in new.splitlines())]
        for old, new, _ in change.edits
    )
    return change.diff or "\n".join(line for hunk in hunks for line in hunk)
