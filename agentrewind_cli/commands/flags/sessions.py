"""Options that many commands share, and the opening of the session that they name."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from agentrewind_cli.commands.flags.running import name_of
from agentrewind_cli.session.events import EVENT_TYPES, Category
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.suggestions import note_command, note_session
from agentrewind_cli.views.terminal import one_line, say

if TYPE_CHECKING:
    from concurrent.futures import Executor


_F = TypeVar("_F", bound=Callable[..., Any])
_REASONS_SHOWN = 5

CATEGORIES = (*get_args(Category), "message")
STEP = click.IntRange(min=0)
STEP.name = "step"


def _noted(context: click.Context, parameter: click.Parameter, store: str | None) -> str | None:
    """Every command that opens a session has --store, and its suggestions need its command line."""
    note_command(context)
    return store


store_option = click.option(
    "--store",
    metavar="DIR",
    callback=_noted,
    help="Where sessions are kept.  [default: $AGENTREWIND_STORE, or the nearest .rewind]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
executor_option = click.option(
    "--executor", metavar="dask://HOST:PORT", help="Run the jobs on this cluster. Sessions travel as bundles."
)
index_option = click.option(
    "--index", type=click.IntRange(min=0), metavar="N", help="Where several match, the Nth of them, from 0."
)
_session_option = click.option("--session", "session_id", metavar="ID", help="Choose one where a file holds several.")
_pick_option = click.option(
    "--pick", type=click.IntRange(min=1), metavar="N", help="Take row N of `agentrewind logs`, or of a file's sessions."
)


def selector_options(command: _F) -> _F:
    """Adds the parameters `store`, `session_id` and `pick`."""
    return store_option(_session_option(_pick_option(command)))


def session_argument(command: _F) -> _F:
    """Adds `selector`, an optional SESSION that defaults to `latest`, and the selector options."""
    return click.argument("selector", metavar="[SESSION]", required=False)(selector_options(command))


def filter_options(command: _F) -> _F:
    """Adds `kinds`, `categories` and `thinking`, as `RowFilter` takes them."""
    options = (
        _list_option("--kind", "kinds", tuple(EVENT_TYPES), "Only these kinds of event"),
        _list_option("--filter", "categories", CATEGORIES, "Only these categories"),
        click.option("--include-thinking", "thinking", is_flag=True, help="Include the model's reasoning."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _list_option(flag: str, name: str, choices: Sequence[str], purpose: str) -> Callable[[_F], _F]:
    def split(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
        words = (word.strip() for value in values for word in value.split(","))
        return tuple(click.Choice(choices, case_sensitive=False).convert(word, parameter, context) for word in words)

    text = f"{purpose}: {', '.join(choices)}."
    return click.option(flag, name, multiple=True, metavar="A,B", callback=split, help=text)


def open_selected(
    selector: str | None, store: str | None, session_id: str | None = None, pick: int | None = None
) -> Session:
    """The session that the options name. What reading it had to skip is said when the command ends."""
    within = selection_words(None, None, session_id, pick)
    note_session(selector, selector, within)
    session = finder(store, say).one(selector, session_id=session_id, pick=pick)
    if (name := name_of(session, selector)) != selector:
        note_session(selector, name, [])
    if context := click.get_current_context(silent=True):
        context.call_on_close(lambda: say_skipped(session.id, session.skipped))
    return session


def selection_words(selector: str | None, store: str | None, session_id: str | None, pick: int | None) -> list[str]:
    """The arguments that select the same session in another command."""
    flags = {"--store": store, "--session": session_id, "--pick": pick}
    named = [] if selector is None else [selector]
    return named + [word for flag, value in flags.items() if value is not None for word in (flag, str(value))]


def say_skipped(name: str, skipped: Mapping[str, int]) -> None:
    if total := sum(skipped.values()):
        reasons = sorted(skipped, key=lambda reason: -skipped[reason])
        shown = [f"{one_line(reason, 80)} ({skipped[reason]})" for reason in reasons[:_REASONS_SHOWN]]
        more = ", and others" * (len(reasons) > _REASONS_SHOWN)
        say(f"Skipped {total} record{'s' * (total > 1)} of {name}: {', '.join(shown)}{more}.")


def cluster_named(url: str | None) -> "Executor | None":
    """It stays connected until the command ends."""
    if url is None:
        return None
    from agentrewind_cli.executors import cluster_at

    return click.get_current_context().with_resource(cluster_at(url, say))
