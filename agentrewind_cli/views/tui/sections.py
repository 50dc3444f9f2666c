"""The parts of a step as the detail pane shows them. A search looks through exactly these."""

from collections.abc import Iterator
from typing import Any

from agentrewind_cli.analysis.entries import as_text
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.placeholders import restore
from agentrewind_cli.views.parts import StepPart, parts_of


def sections(row: Row) -> Iterator[StepPart]:
    """Changes to files are left out, because the pane shows them above the sections."""
    for role, label, value in parts_of(row):
        if role == "tool request":
            label, value = f"Calls {label}", value or "no arguments"
        elif role == "request":
            value = restore(f"{value.method} {value.route}{value.path}\n{value.body.text}", {})
        elif role == "response":
            value = restore(f"{value.status}\n{value.body.text}", {})
        repeats_error = role == "result" and value == row.error
        if role != "change" and not repeats_error and value not in (None, "", [], {}):
            yield StepPart(role, label, value)


def searchable(row: Row) -> str:
    """All the text of a step, in lower case. Strings are not written as JSON, so a search needs no escapes."""
    event = row.event
    names = [row.model, event.site, getattr(event, "name", ""), getattr(event, "source", "")]
    waiting: list[Any] = [*filter(None, names), *(section.value for section in sections(row))]
    texts = []
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list):
            waiting += item
        else:
            texts.append(as_text(item))
    return "\n".join(texts).lower()
