"""Options of the commands that read many sessions at once, and the files that they select."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import click

from agentrewind_cli.commands.flags.sessions import selector_options
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.store.opened_bundle import source_path
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.store.session_filter import RECORDED, SessionFilter, parse_project, parse_since, parse_sources
from agentrewind_cli.store.sources import SessionFile
from agentrewind_cli.views.terminal import say

_F = TypeVar("_F", bound=Callable[..., Any])

_source = click.option("--source", "sources", multiple=True, metavar="A,B", help="Only these tools, such as claude.")
_project = click.option("--project", default="", metavar="DIR", help="Only this folder (try .), or a part of its name.")
_since = click.option("--since", metavar="WHEN", help="Only since then: 12h, 7d, yesterday or 2026-03-01.")
_selectors = click.argument("selectors", metavar="[SESSION]...", nargs=-1)
_all = click.option("--all", "everything", is_flag=True, help="Add the whole store and every log to what is named.")


def scope_options(command: _F) -> _F:
    """Adds `sources`, `project` and `since`, as `scope_of` takes them."""
    return _source(_project(_since(command)))


def sessions_argument(command: _F) -> _F:
    """Adds the parameters of `selected`."""
    return _selectors(_all(scope_options(selector_options(command))))


def scope_of(sources: Sequence[str], project: str, since: str | None) -> SessionFilter:
    return SessionFilter(
        since=None if since is None else parse_since(since, datetime.now()),
        sources=parse_sources(sources, [*installed().loaders, RECORDED]) if sources else (),
        project=parse_project(project),
    )


def selected(
    selectors: Sequence[str],
    everything: bool,
    store: str | None,
    session_id: str | None,
    pick: int | None,
    rollouts: bool = False,
    **scope: Any,
) -> tuple[dict[SessionFile, bool], SessionFilter]:
    """Each place once, with whether it was named by itself, so that it must be readable.

    Naming nothing selects the store and every log, or with `--store` that store alone. With `rollouts`, a store
    includes the forks of its searches and bisections.
    """
    find, within = finder(store, say), scope_of(**scope)
    places: dict[SessionFile, bool] = {}
    if session_id is not None or pick is not None:
        if len(selectors) > 1:
            raise RewindError("--session and --pick choose within one file.", "Name only that file.")
        session = find.one(selectors[0] if selectors else None, session_id=session_id, pick=pick)
        places[SessionFile(source_path(session), session.id)] = True
    else:
        for selector in selectors:
            found = find.locate(selector)
            places |= dict.fromkeys(found, len(found) == 1)
            if rollouts and (whole := find.store_named(selector)):
                places = dict.fromkeys(map(SessionFile, whole.rollout_paths()), False) | places
    if everything or not places:
        paths = find.store.session_paths()[::-1] + (find.store.rollout_paths() if rollouts else [])
        if everything or store is None:
            paths += [log.entry.path for log in find.logs(within.sources) if within.has_log(log)]
        places = dict.fromkeys(map(SessionFile, paths), False) | places
    if not places and (within == SessionFilter() or (store is not None and not everything)):
        where = f"in {find.store.path}" + ", and no agent's log on this machine" * (store is None)
        raise RewindError(f"There is no session {where}.", "Name a session, a log or a folder of logs.")
    return {
        place: named for place, named in places.items() if not (place.id and SessionFile(place.path) in places)
    }, within
