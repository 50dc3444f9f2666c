import sys
from collections.abc import Sequence
from pathlib import Path

import click

from agentrewind_cli.analysis.listing import Overview, overviews, store_overviews
from agentrewind_cli.commands.flags.sessions import json_option, store_option
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.selectors import finder, store_at
from agentrewind_cli.views.quantities import dollars, local_time, partial_mark, short_ids, tokens
from agentrewind_cli.views.suggestions import completed
from agentrewind_cli.views.terminal import print_json, print_table, say

_TSV = "id provider created origin models tools entropy errors tokens path"


@click.command("list")
@click.argument("folder", metavar="[STORE]", required=False)
@store_option
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only sessions with this tag. Repeatable.")
@json_option
def command(folder: str | None, store: str | None, tags: tuple[str, ...], as_json: bool) -> None:
    """List the sessions in a store, newest first.

    STORE may also be a log, a folder of logs, a bundle or one session.
    """
    find = finder(store, say)
    listed = _store_to_list(folder) if folder else Store.find(store)
    sessions = store_overviews(find, listed) if listed else list(overviews(find.all(folder), say))
    found = [each for each in sessions if all(tag in each.tags for tag in tags)]
    if as_json:
        print_json(found)
    elif not found:
        advice = "" if sessions else " Make one with `agentrewind record -- CMD`, or see `agentrewind logs`."
        tagged = " with that tag" if sessions else ""
        say(f"No sessions{tagged} in {listed.path if listed else folder}.{completed(advice)}")
    elif sys.stdout.isatty():
        _print_for_people(found)
    else:
        print_table(_TSV.split(), map(_record, found))


def _store_to_list(folder: str) -> Store | None:
    path = Path(folder).expanduser()
    if store := store_at(path):
        return store
    return Store(path) if path.is_dir() and all(entry.name.startswith(".") for entry in path.iterdir()) else None


def _origin(each: Overview) -> str:
    return each.origin if each.forked_at_step is None else f"{each.origin}@{each.forked_at_step}"


def _record(each: Overview) -> list[object]:
    counts = each.counts
    numbers = counts.model_calls, counts.tool_calls, counts.entropy_draws, counts.errors
    return [each.id, each.provider, each.created_at, _origin(each), *numbers, tokens(each.usage), each.path]


def _print_for_people(found: Sequence[Overview]) -> None:
    from agentrewind_cli.views.grid import Cell, Column, print_grid

    ids = short_ids(each.id for each in found)
    is_mixed = any(each.origin not in ("record", "log") for each in found)

    def row(each: Overview) -> list[Cell]:
        status = f"exit {each.exit_status}" if each.exit_status else ""
        used = f"{each.usage.tokens}{partial_mark(each.usage)}" if each.usage.tokens else ""
        numbers = each.counts.model_calls, each.counts.tool_calls, each.counts.errors or "", used
        about = " ".join([*each.tags, each.title])
        opening = [
            ids[each.id] if each.origin == "log" else each.id,
            local_time(each.created_at),
            each.provider,
            _origin(each) if is_mixed else "",
        ]
        return [*opening, *map(str, numbers), dollars(each.usage), status if each.finished else "unfinished", about]

    columns = [
        Column("id", "bold"),
        Column("created", "dim"),
        Column("provider", expendable=2),
        Column("origin"),
        Column("models", align="right"),
        Column("tools", align="right"),
        Column("errors", "red", "right", expendable=1),
        Column("tokens", align="right", expendable=4),
        Column("cost", align="right", expendable=1),
        Column("status", "yellow"),
        Column("about", least=12, expendable=3),
    ]
    print_grid(columns, map(row, found))
