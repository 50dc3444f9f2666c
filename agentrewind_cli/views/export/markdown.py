"""A transcript to read. Recorded text is always fenced, so it can add no link, image or HTML to a page."""

from collections.abc import Iterable, Iterator
from typing import Any

from agentrewind_cli.analysis.entries import TimelineEntry, entry_of
from agentrewind_cli.analysis.summary import Summary
from agentrewind_cli.analysis.timeline import Row, folded
from agentrewind_cli.analysis.transcript import transcript
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import KIND_NAMES, ROOT_LANE
from agentrewind_cli.session.model import Session
from agentrewind_cli.views import quantities
from agentrewind_cli.views.export import Export
from agentrewind_cli.views.markdown import block, code, prose
from agentrewind_cli.views.parts import Role, parts_with
from agentrewind_cli.views.terminal import count_of, one_line, plain

_ROLES: tuple[Role, ...] = ("reasoning", "text", "command", "arguments", "value", "result")
_PART_TITLES = {"reasoning": "Reasoning", "result": "Result"}
_NAME_WIDTH = 200


def render(export: Export) -> Iterator[bytes]:
    summary, annotations = Summary(), export.annotations()
    yield _paragraphs(_opening(export.session))
    for row in transcript(folded(export.rows(history=False))):
        summary.see(row)
        entry = entry_of(row, thinking=export.thinking)
        if entry.thinking and not export.thinking:
            continue
        yield _paragraphs([_heading(entry), _facts(entry), *_body(row, entry)])
        # A message taken from a request has no `ended` tick. The annotations of its step belong to the model call.
        for annotation in annotations.get(entry.step, []) if row.event.numbered and row.event.ended >= 0 else []:
            yield _paragraphs(_section("Annotation", annotation.text))
    counts, usage = summary.counts, summary.usage
    totals = [count_of(counts.model_calls, "model call"), count_of(counts.tool_calls, "tool call")]
    yield _paragraphs(["## Total", _joined([*totals, quantities.tokens(usage), quantities.dollars(usage)])])


def _opening(session: Session) -> list[str]:
    meta = session.meta
    facts = {"Session": session.id, "Source": meta.source, "Project": meta.project, "Started": meta.created_at}
    listed = (f"- {name}: {_name(value)}" for name, value in (facts | {"Tags": ", ".join(meta.tags)}).items() if value)
    return [f"# {_name(meta.title or session.id)}", "\n".join(listed)]


def _heading(entry: TimelineEntry) -> str:
    if entry.kind == "message":
        title = "Thinking" if entry.thinking else prose(one_line(entry.role, _NAME_WIDTH).title())
    elif entry.kind == "http":
        title = "Request"
    else:
        title = "User's command" if entry.by_user else KIND_NAMES[entry.kind].word.title()
    name = entry.model or entry.name or entry.source or entry.endpoint
    return f"## Step {max(entry.step, 0)}: {title} {_name(name) if name else ''}".rstrip()


def _facts(entry: TimelineEntry) -> str:
    facts = [
        entry.time or "",
        f"lane {_name(entry.lane)}" if entry.lane != ROOT_LANE else "",
        quantities.duration(entry.duration_ms),
        quantities.tokens(entry.usage),
        quantities.dollars(entry.usage),
        f"status {entry.status}" if entry.kind == "http" and entry.status else "",
        "refused" if entry.outcome == "refused" else "",
        "**destructive**" if entry.destructive else "",
    ]
    return _joined(facts)


def _body(row: Row, entry: TimelineEntry) -> Iterator[str]:
    hidden = {"reasoning": not entry.reasoning, "arguments": bool(entry.command), "value": entry.draws is not None}
    for role, _, value in parts_with(row, _ROLES):
        if not hidden.get(role):
            yield from _section(_PART_TITLES.get(role, ""), value, "sh" if role == "command" else "text")
    if entry.tool_calls:
        yield f"Asks for {', '.join(map(_name, entry.tool_calls))}."
    if entry.error and not entry.error_is_in_result:
        yield from _section("Error", entry.error_message)
    elif entry.error:
        yield "It failed."


def _section(title: str, value: Any, language: str = "text") -> list[str]:
    if value is None or value == "":
        return []
    text, language = (value, language) if isinstance(value, str) else (jsonio.pretty(value).decode(), "json")
    return [f"{title}:" if title else "", "\n".join(block(plain(text).rstrip("\n"), language))]


def _name(text: str) -> str:
    return code(one_line(text, _NAME_WIDTH))


def _joined(facts: Iterable[str]) -> str:
    return " · ".join(filter(None, facts))


def _paragraphs(texts: Iterable[str]) -> bytes:
    return "".join(f"{text}\n\n" for text in texts if text).encode()
