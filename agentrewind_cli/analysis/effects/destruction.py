"""The rollback hints of a timeline's rows, which show what each row destroyed or overwrote."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import ToolCall
from agentrewind_cli.session.meta import Meta

if TYPE_CHECKING:
    from agentrewind_cli.analysis.effects.hints import Hint


def with_hints(rows: Iterable[Row], meta: Meta) -> Iterator[Row]:
    """Give each row a hint that uses what earlier steps showed, and the session's snapshots."""
    from agentrewind_cli.analysis.effects.steps import Hints

    hints = Hints(meta.project, has_snapshots=meta.workspace is not None and not meta.workspace.in_copy)
    for row in rows:
        row.hint = hints.follow(row.event)
        yield row


def hint_of(row: Row) -> "Hint | None":
    """Without `with_hints`, this is the hint of the call alone, which is enough for its labels."""
    if row.hint:
        return row.hint
    call = row.event
    if not isinstance(call, ToolCall) or not (call.command or call.changes):
        return None
    from agentrewind_cli.analysis.effects.hints import hint_for

    return hint_for(call)


def destruction_of(hint: "Hint | None") -> list[str]:
    """Labels such as `rm`, `git reset --hard` or `edit`. `create` is left out, because it destroys nothing."""
    return [label for label in hint.labels if label != "create"] if hint else []
