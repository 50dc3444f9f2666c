"""Which rows destroyed or overwrote something."""

from typing import TYPE_CHECKING

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import ToolCall

if TYPE_CHECKING:
    from agentrewind_cli.analysis.rollback import Hint


def hint_of(row: Row) -> "Hint | None":
    call = row.event
    if not isinstance(call, ToolCall) or not (call.command or call.changes):
        return None
    from agentrewind_cli.analysis.rollback import hint_for

    return hint_for(call)


def destruction_of(hint: "Hint | None") -> list[str]:
    """Such as `rm`, `git reset --hard` or `edit`. Making a new file has an undo, but destroys nothing."""
    return [label for label in hint.labels if label != "create"] if hint else []
