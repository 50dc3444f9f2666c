"""Which rows destroyed or overwrote something."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import ToolCall

if TYPE_CHECKING:
    from agentrewind_cli.analysis.effects.hints import Hint


def with_hints(rows: Iterable[Row], folder: str) -> Iterator[Row]:
    """Each row's hint then knows what earlier steps showed, as `rollback` does. `folder` is where the agent worked."""
    from agentrewind_cli.analysis.effects.steps import Hints

    hints = Hints(folder)
    for row in rows:
        row.hint = hints.follow(row.event)
        yield row


def hint_of(row: Row) -> "Hint | None":
    if row.hint:
        return row.hint
    call = row.event
    if not isinstance(call, ToolCall) or not (call.command or call.changes):
        return None
    from agentrewind_cli.analysis.effects.hints import hint_for

    return hint_for(call)


def destruction_of(hint: "Hint | None") -> list[str]:
    """Such as `rm`, `git reset --hard` or `edit`. Making a new file has an undo, but destroys nothing."""
    return [label for label in hint.labels if label != "create"] if hint else []
