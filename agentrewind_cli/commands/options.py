"""Options that many commands share, and the opening of the session that they name."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from agentrewind_cli.session.loader import Loader
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.selectors import Finder
from agentrewind_cli.session.store import Store
from agentrewind_cli.views.terminal import one_line, say

_F = TypeVar("_F", bound=Callable[..., Any])
_REASONS_SHOWN = 5

store_option = click.option(
    "--store", metavar="DIR", help="Where sessions are kept.  [default: $AGENTREWIND_STORE, or the nearest .rewind]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
_session_option = click.option("--session", "session_id", metavar="ID", help="Choose one where a file holds several.")
_pick_option = click.option(
    "--pick", type=click.IntRange(min=1), metavar="N", help="Take row N of `agentrewind logs`, or a file's Nth session."
)


def selector_options(command: _F) -> _F:
    """Adds the parameters `store`, `session_id` and `pick`."""
    return store_option(_session_option(_pick_option(command)))


def session_argument(command: _F) -> _F:
    """Adds `selector`, an optional SESSION that defaults to `latest`, and the selector options."""
    return click.argument("selector", metavar="[SESSION]", required=False)(selector_options(command))


def finder(store: str | None) -> Finder:
    return Finder(Store.find(store), _installed_loaders, say)


def open_selected(
    selector: str | None, store: str | None, session_id: str | None = None, pick: int | None = None
) -> Session:
    """The session that the options name. What reading it had to skip is said when the command ends."""
    session = finder(store).one(selector, session_id=session_id, pick=pick)
    if context := click.get_current_context(silent=True):
        context.call_on_close(lambda: say_skipped(session.id, session.skipped))
    return session


def say_skipped(name: str, skipped: Mapping[str, int]) -> None:
    if total := sum(skipped.values()):
        reasons = sorted(skipped, key=lambda reason: -skipped[reason])
        shown = [f"{one_line(reason, 80)} ({skipped[reason]})" for reason in reasons[:_REASONS_SHOWN]]
        more = ", and others" * (len(reasons) > _REASONS_SHOWN)
        say(f"Skipped {total} record{'s' * (total > 1)} of {name}: {', '.join(shown)}{more}.")


def _installed_loaders() -> Mapping[str, Loader]:
    from agentrewind_cli.engine.registry import installed

    return installed().loaders
