"""The words around the panes: what is open, where the cursor is, and which keys help here."""

from rich.text import Text

from agentrewind_cli.views.quantities import dollars
from agentrewind_cli.views.terminal import count_of, one_line
from agentrewind_cli.views.tui.catalog import Item
from agentrewind_cli.views.tui.feed import Feed
from agentrewind_cli.views.tui.timeline_pane import TimelinePane

_TITLE = 200
_KEYS = {"?": "keys", "q": "quit", "/": "search", "f": "filter", "e": "error", "x": "destructive", "]": "turn"}
_MORE_KEYS = {"a": "annotate", "Tab": "pane", "z": "zoom"}


def title(timeline: TimelinePane) -> Text:
    """The filter and the search come first, so that a long name cannot hide them."""
    session, words, query = timeline.reading.session, timeline.wanted.words, timeline.query_text
    name = (session.meta.title or session.id) if session else ""
    narrowed = filter(None, [words and f"filter: {words}", query and f"/{query}"])
    return Text.assemble(*((f"{one_line(text, 40)} · ", "yellow") for text in narrowed), one_line(name, _TITLE))


def subtitle(timeline: TimelinePane, feed: Feed) -> Text:
    reading, step = timeline.reading, timeline.current
    errors, turn = reading.summary.counts.errors, step and step.row.event.turn
    parts = [
        ("● recording" if feed.is_recording else "", "green"),
        ("following" if timeline.is_following else "", "green"),
        ("" if reading.is_done else "reading…", "yellow"),
        (f"turn {turn:,}" if turn else "", ""),
        (f"row {min(timeline.cursor + 1, timeline.count):,}/{timeline.count:,}", ""),
        (count_of(errors, "error") if errors else "", "red"),
        (dollars(reading.summary.usage), ""),
    ]
    return Text(" · ").join(Text.assemble(part) for part in parts if part[0])


def message(text: str, style: str = "") -> Text:
    return Text.assemble((f" {one_line(text)}", style))


def about(item: Item) -> Text:
    fork = "" if item.forked_at is None else f"forked at step {item.forked_at}"
    facts = filter(None, (item.about.strip(), item.state, fork, item.name))
    return _keys({"Enter": "open"}, 80) + message(" · ".join(facts))


def key_hints(width: int, *, has_hint: bool) -> Text:
    return _keys(({"Enter": "copy rollback"} if has_hint else {}) | _KEYS | _MORE_KEYS, width)


def _keys(keys: dict[str, str], width: int) -> Text:
    line = Text()
    for key, purpose in keys.items():
        if len(line) + len(key) + len(purpose) + 3 <= width:
            line.append(f" {key}", "bold cyan").append(f" {purpose} ")
    return line
