"""A transcript to read. Recorded text is always fenced, so it can add no link, image or HTML to a page."""

from collections.abc import Iterable, Iterator
from typing import Any

from agentrewind_cli.analysis.entries import TimelineEntry, entry_of
from agentrewind_cli.analysis.summary import Summary
from agentrewind_cli.analysis.timeline import folded
from agentrewind_cli.analysis.transcript import transcript
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ROOT_LANE
from agentrewind_cli.session.model import Session
from agentrewind_cli.views import quantities
from agentrewind_cli.views.export import Export
from agentrewind_cli.views.markdown import block, code, prose
from agentrewind_cli.views.terminal import count_of, one_line, plain

_TITLES = {"model_call": "Model", "http": "Request", "entropy": "Draw", "checkpoint": "Checkpoint", "note": "Note"}
_NAME_WIDTH = 200


def render(export: Export) -> Iterator[bytes]:
    summary, annotations = Summary(), export.annotations()
    yield _paragraphs(_opening(export.session))
    for row in transcript(folded(export.rows(history=False))):
        summary.see(row)
        entry = entry_of(row, thinking=export.thinking)
        if entry.thinking and not export.thinking:
            continue
        yield _paragraphs([_heading(entry), _facts(entry), *_body(entry)])
        # A prompt taken from a request has no end of its own, and shares the step of its call.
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
    else:
        title = _TITLES.get(entry.kind) or ("User's command" if entry.by_user else "Tool")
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


def _body(entry: TimelineEntry) -> Iterator[str]:
    yield from _section("Reasoning", entry.reasoning)
    yield from _section("", entry.text)
    if entry.tool_calls:
        yield f"Asks for {', '.join(map(_name, entry.tool_calls))}."
    yield from _section("", entry.command, "sh") if entry.command else _section("", entry.args)
    yield from _section("", entry.value)
    yield from _section("Result", entry.result)
    if entry.error and not (isinstance(entry.result, str) and entry.error_message in entry.result):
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
