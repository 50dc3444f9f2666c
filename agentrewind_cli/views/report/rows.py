"""A timeline's rows as the page shows them."""

import json
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from agentrewind_cli.analysis.context import SYSTEM_ROLES, message_count, prompt_ends
from agentrewind_cli.analysis.cost import Spend, is_paid
from agentrewind_cli.analysis.entries import TimelineEntry, action_of, as_text, entry_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import KIND_NAMES, ROOT_LANE, JsonStruct
from agentrewind_cli.session.placeholders import restore
from agentrewind_cli.views.parts import Role, diff_of, parts_with
from agentrewind_cli.views.report.texts import Texts
from agentrewind_cli.views.terminal import one_line

_GIST = 160
_ONE_LINE = 60

Style = Literal["prose", "code", "diff", "error", "thought", "request"]
"""The page folds a `thought` and a long `request`. The conversation view leaves `request` parts out."""
_Part = tuple[str, Any, Style]
_STYLES: dict[Role, Style] = {
    "error": "error", "change": "diff", "command": "code", "arguments": "code", "stream": "code", "result": "code",
    "reasoning": "thought", "text": "prose", "tool request": "request", "request": "request", "response": "request",
    "value": "code",
}  # fmt: skip
"""The roles that the page shows, in its order."""


class ReportRow(JsonStruct, kw_only=True):
    """`gist`, `rollback` and the second item of each part are numbers in the report's table of texts."""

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


def report_row(row: Row, texts: Texts, registry: Registry, project: str) -> ReportRow:
    """Paths in the gist are relative to the folder `project`."""
    event, entry = row.event, entry_of(row, thinking=True, rollback=True)
    kind = "thinking" if entry.thinking else KIND_NAMES[entry.kind].word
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
        # A message that was taken from a request has no `ended` tick.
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
    if len(jsonio.dumps(value)) <= _ONE_LINE:
        return json.dumps(value, ensure_ascii=False)
    return jsonio.pretty(value).decode().rstrip()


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
    parts = parts_with(row, _STYLES)
    has_diff = any(part.role == "change" for part in parts)
    is_decoded = bool(row.prompt or row.reply)
    hidden = {"error": entry.error_is_in_result, "command": has_diff, "request": is_decoded, "response": is_decoded}
    for role, label, value in (part for part in parts if not hidden.get(part.role)):
        if role == "arguments" and has_diff:
            yield label, entry.args, "request"
        elif role == "arguments":
            yield from _arguments(value, entry)
        elif role == "change":
            yield label, diff_of(value), "diff"
        elif role in ("request", "response"):
            yield label, _body(value.body.data), "request"
        elif role == "tool request":
            yield f"Asks for {label}", value, "request"
        else:
            labels = {"reasoning": "Reasoning", "text": "", "value": entry.key or label}
            yield labels.get(role, label), value, "error" if role == "result" and row.error else _STYLES[role]
    if is_decoded and (prompt := prompt_ends(row, registry)):
        system = (message.content for message in prompt.messages if message.role in SYSTEM_ROLES)
        yield "System prompt", next(system, ""), "request"
        yield "User's prompt", entry.prompt if entry.prompt != entry.input.strip() else "", "request"
        yield "Last input", entry.input, "request"
        yield "Tools offered", msgspec.to_builtins(prompt.tools) or None, "request"
        yield "Settings", prompt.params or None, "request"


def _body(data: bytes) -> str:
    try:
        return restore(data.decode(), {})
    except UnicodeError:
        return f"[{len(data)} bytes that are not text]"


def _arguments(args: Any, entry: TimelineEntry) -> Iterator[_Part]:
    """A script or a file's content is hard to read inside JSON, so each text of several lines gets its own part."""
    if not isinstance(args, dict):
        yield "Arguments", args, "code"
        return
    long = {name: value for name, value in args.items() if isinstance(value, str) and "\n" in value}
    short = {name: value for name, value in args.items() if name not in long}
    yield "Arguments", short or None, "request" if entry.command else "code"
    yield from ((name, value, "code") for name, value in long.items())
