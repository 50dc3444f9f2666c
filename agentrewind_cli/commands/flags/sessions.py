"""Options that many commands share, and the opening of the session that they name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, get_args

import click

from agentrewind_cli.commands.flags import Decorator, gathered
from agentrewind_cli.commands.flags.running import name_of
from agentrewind_cli.session.events import EVENT_TYPES, Category
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.suggestions import note_command, note_session
from agentrewind_cli.views.terminal import count_of, one_line, say

if TYPE_CHECKING:
    from concurrent.futures import Executor

_REASONS_SHOWN = 5

CATEGORIES = (*get_args(Category), "message")
STEP = click.IntRange(min=0)
STEP.name = "step"


def _noted(context: click.Context, parameter: click.Parameter, store: str | None) -> str | None:
    """Remembers the command line, for suggested commands. Every command that opens a session has --store."""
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
    "--executor", metavar="dask://HOST:PORT", help="Run the jobs on this cluster. Sessions are sent as bundles."
)
index_option = click.option(
    "--index", type=click.IntRange(min=0), metavar="N", help="If several match, take number N, counting from 0."
)


class SessionChoice(NamedTuple):
    """The arguments with which the user chose one session."""

    selector: str | None = None
    store: str | None = None
    session_id: str | None = None
    pick: int | None = None

    def open(self) -> Session:
        return open_selected(*self)

    def words(self) -> list[str]:
        """Returns the arguments that select the same session in another command."""
        flags = {"--store": self.store, "--session": self.session_id, "--pick": self.pick}
        named = [] if self.selector is None else [self.selector]
        return named + [word for flag, value in flags.items() if value is not None for word in (flag, str(value))]


selector_options = gathered(
    store_option,
    click.option("--session", "session_id", metavar="ID", help="Choose this session from a file that holds several."),
    click.option(
        "--pick",
        type=click.IntRange(min=1),
        metavar="N",
        help="Take row N of `agentrewind logs`, or of a file's sessions.",
    ),
)
session_choice = gathered(
    click.argument("selector", metavar="[SESSION]", required=False), selector_options, gathered(which=SessionChoice)
)


def _list_option(flag: str, name: str, choices: Sequence[str], purpose: str) -> Decorator:
    def split(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
        words = (word.strip() for value in values for word in value.split(","))
        return tuple(click.Choice(choices, case_sensitive=False).convert(word, parameter, context) for word in words)

    text = f"{purpose}: {', '.join(choices)}."
    return click.option(flag, name, multiple=True, metavar="A,B", callback=split, help=text)


filter_options = gathered(
    _list_option("--kind", "kinds", tuple(EVENT_TYPES), "Only these kinds of event"),
    _list_option("--filter", "categories", CATEGORIES, "Only these categories"),
    click.option("--include-thinking", "thinking", is_flag=True, help="Include the model's reasoning."),
)


def open_selected(
    selector: str | None, store: str | None, session_id: str | None = None, pick: int | None = None
) -> Session:
    """Opens the session that the options name. When the command ends, any skipped records are reported."""
    note_session(selector, selector, SessionChoice(session_id=session_id, pick=pick).words())
    session = finder(store, say).one(selector, session_id=session_id, pick=pick)
    if (name := name_of(session, selector)) != selector:
        note_session(selector, name, [])
    if context := click.get_current_context(silent=True):
        context.call_on_close(lambda: say_skipped(session.id, session.skipped))
    return session


def say_skipped(name: str, skipped: Mapping[str, int]) -> None:
    if total := sum(skipped.values()):
        reasons = sorted(skipped, key=lambda reason: -skipped[reason])
        shown = [f"{one_line(reason, 80)} ({skipped[reason]})" for reason in reasons[:_REASONS_SHOWN]]
        more = ", and others" if len(reasons) > _REASONS_SHOWN else ""
        say(f"Skipped {count_of(total, 'record')} of {name}: {', '.join(shown)}{more}.")


def cluster_named(url: str | None) -> "Executor | None":
    """Connects to the cluster. It stays connected until the command ends."""
    if url is None:
        return None
    from agentrewind_cli.executors import cluster_at

    return click.get_current_context().with_resource(cluster_at(url, say))
