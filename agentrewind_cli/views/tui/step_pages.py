"""What the detail pane says of a step, of the state at it, and of its session."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from agentrewind_cli.analysis.effects.destruction import hint_of
from agentrewind_cli.analysis.entries import TimelineEntry, entry_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ROOT_LANE, Checkpoint
from agentrewind_cli.store.annotations import Annotation
from agentrewind_cli.store.sources import address
from agentrewind_cli.views.details import arguments, readable
from agentrewind_cli.views.parts import StepPart, diff_of, line_diff, parts_with
from agentrewind_cli.views.quantities import dollars, duration, local_time, tokens
from agentrewind_cli.views.terminal import Span, count_of, one_line
from agentrewind_cli.views.tui.feed import FeedRow, SessionPass, sections

_SECTION_STYLES = {"Error": "red", "Command": "yellow", "Thinking": "dim italic"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_PROVENANCE = {"recorded": "replayed from the parent", "stub": "made up by a fork"}
_SEVERITIES = {"error": "red", "warning": "yellow"}
_LONGEST_JSON = 100_000


def step_page(row: Row, annotations: Sequence[Annotation]) -> Iterator[Span]:
    entry = entry_of(row)
    if entry.step >= 0:
        yield f"Step {entry.step} ", "bold"
    yield one_line(entry.name or entry.source or entry.role or entry.model or entry.kind.replace("_", " ")), "bold cyan"
    yield f"  {' · '.join(filter(None, _facts(entry)))}\n", "dim"
    for annotation in annotations if row.event.numbered else ():
        author = annotation.author and f"by {annotation.author}"
        about = [annotation.severity, author, *(f"#{tag}" for tag in annotation.tags)]
        yield f"* {annotation.text}", _SEVERITIES.get(annotation.severity, "cyan")
        yield f"  {' '.join(filter(None, about))}\n", "dim"
    # These come first, so that a small screen shows them without scrolling.
    if hint := hint_of(row):
        yield from (("Rollback: ", "bold"), (f"{hint.text}\n", "green" if hint.restorable else "yellow"))
    for change in parts_with(row, ["change"]):
        yield f"\nChange to {one_line(change.label)}\n", "bold"
        yield from _coloured(diff_of(change.value).splitlines())
    for section in sections(row):
        yield f"\n{one_line(section.label)}\n", "bold"
        yield _text(section).rstrip("\n") + "\n", _SECTION_STYLES.get(section.label, "")


def _facts(entry: TimelineEntry) -> list[str | None]:
    return [
        entry.outcome if entry.outcome != "unknown" else "no result",
        "typed by the user" if entry.by_user else "",
        "seen only in model traffic" if entry.observed else "",
        _PROVENANCE.get(entry.provenance),
        f"turn {entry.turn}" if entry.turn else "",
        f"lane {entry.lane}" if entry.lane != ROOT_LANE else "",
        f"site {entry.site}" if entry.site not in ("", entry.name) else "",
        local_time(entry.time, "%Y-%m-%d %H:%M:%S"),
        duration(entry.duration_ms),
        tokens(entry.usage),
        dollars(entry.usage),
    ]


def _text(section: StepPart) -> str:
    role, label, value = section
    if role in ("arguments", "tool request"):
        return arguments(value)
    # A tool's result is often JSON inside a string.
    is_text_result = label in ("Result", "Tool result") and isinstance(value, str)
    if is_text_result and len(value) < _LONGEST_JSON and value.startswith(("{", "[")):
        value = jsonio.try_loads(value, value)
    return readable(value)


def _coloured(lines: Iterable[str]) -> Iterator[Span]:
    return ((f"{line}\n", _DIFF_STYLES.get(line[:1], "")) for line in lines)


def state_page(steps: Sequence[FeedRow], position: int) -> Iterator[Span]:
    """The latest checkpoint of each name, with what changed since the one before it."""
    found: dict[str, list[Checkpoint]] = {}
    for step in reversed(steps[: position + 1]):
        if isinstance(event := step.row.event, Checkpoint):
            found.setdefault(event.name, []).append(event)
    if not found:
        yield "No checkpoint was saved at or before this step.\n", ""
        yield "A recorded program saves one with `agentrewind checkpoint` or the SDK's checkpoint().", "dim"
    for latest, *earlier in found.values():
        yield f"Checkpoint {one_line(latest.name)}", "bold"
        yield f"  step {latest.step}" + (f", against step {earlier[0].step}\n" if earlier else "\n"), "dim"
        state = readable(latest.state) or "null"
        if earlier:
            yield from _coloured(line_diff(readable(earlier[0].state), state))
        else:
            yield state.rstrip() + "\n", ""
        yield "\n", ""


def session_page(reading: SessionPass, warnings: Iterable[str]) -> Iterator[Span]:
    if reading.problem:
        yield f"{reading.problem}\n\n", "red"
    if (session := reading.session) is None:
        return
    meta, counts, usage = session.meta, reading.summary.counts, reading.summary.usage
    numbers = {"model call": counts.model_calls, "tool call": counts.tool_calls, "error": counts.errors}
    fields = {
        "Session": session.id,
        "Title": meta.title,
        "Source": meta.source or meta.origin,
        "Fork of": meta.parent and f"{meta.parent.id}, at step {meta.parent.step}",
        "Began": local_time(meta.created_at),
        "Command": shlex.join(meta.command),
        "Exit": meta.exit_status if meta.finished else "not finished",
        "Holds": ", ".join(count_of(number, noun) for noun, number in numbers.items()),
        "Tokens": tokens(usage),
        "Cost": dollars(usage),
        "Tags": ", ".join(meta.tags),
        "Project": meta.project,
        "Path": address(session),
        "Skipped": ", ".join(f"{reason} ({count})" for reason, count in dict(session.skipped).items()),
    }
    for name, value in fields.items():
        if value not in (None, ""):
            yield from ((name.ljust(9), "bold"), (f"{value}\n", ""))
    yield from ((f"{warning}\n", "yellow") for warning in warnings)
