"""Options of the commands that read many sessions at once, and the files that they select."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import click

from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import selector_options
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.store.session_filter import RECORDED, SessionFilter, parse_project, parse_since, parse_sources
from agentrewind_cli.store.sources import SessionFile, source_path
from agentrewind_cli.views.terminal import say


class SessionsChoice(NamedTuple):
    """The arguments with which the user chose many sessions."""

    selectors: Sequence[str]
    everything: bool
    within: SessionFilter
    store: str | None = None
    session_id: str | None = None
    pick: int | None = None


def _session_filter(sources: Sequence[str], project: str, since: str | None = None) -> SessionFilter:
    return SessionFilter(
        since=None if since is None else parse_since(since, datetime.now()),
        sources=parse_sources(sources, [*installed().loaders, RECORDED]) if sources else (),
        project=parse_project(project),
    )


session_filter_options = gathered(
    click.option("--source", "sources", multiple=True, metavar="A,B", help="Only these tools, such as claude."),
    click.option("--project", default="", metavar="DIR", help="Only this folder (try .), or a part of its name."),
    click.option("--since", metavar="WHEN", help="Only since then: 12h, 7d, yesterday or 2026-03-01."),
    within=_session_filter,
)
sessions_choice = gathered(
    click.argument("selectors", metavar="[SESSION]...", nargs=-1),
    click.option("--all", "everything", is_flag=True, help="Add the whole store and every log to what is named."),
    session_filter_options,
    selector_options,
    gathered(which=SessionsChoice),
)


def selected(which: SessionsChoice, *, rollouts: bool = False) -> dict[SessionFile, bool]:
    """Maps each selected file to True if the user named it directly. Such a file must be readable.

    If nothing is named, the store and every log are selected, or with `--store` only that store. With `rollouts`, a
    store includes the forks of its searches and bisections.
    """
    selectors, everything, within, store, session_id, pick = which
    find = finder(store, say)
    files: dict[SessionFile, bool] = {}
    if session_id is not None or pick is not None:
        if len(selectors) > 1:
            raise RewindError("--session and --pick choose within one file.", "Name only that file.")
        session = find.one(selectors[0] if selectors else None, session_id=session_id, pick=pick)
        files[SessionFile(source_path(session), session.id)] = True
    else:
        for selector in selectors:
            found = find.locate(selector)
            files |= dict.fromkeys(found, len(found) == 1)
            if rollouts and (whole := find.store_named(selector)):
                files = dict.fromkeys(map(SessionFile, whole.rollout_paths()), False) | files
    if everything or not files:
        paths = find.store.session_paths()[::-1] + (find.store.rollout_paths() if rollouts else [])
        if everything or store is None:
            paths += [log.entry.path for log in find.logs(within.sources, subagents=True) if within.has_log(log)]
        files = dict.fromkeys(map(SessionFile, paths), False) | files
    if not files and (within == SessionFilter() or (store is not None and not everything)):
        no_logs = ", and no agent's log on this machine" if store is None else ""
        problem = f"There is no session in {find.store.path}{no_logs}."
        raise RewindError(problem, "Name a session, a log or a folder of logs.")
    return {file: is_named for file, is_named in files.items() if not (file.id and SessionFile(file.path) in files)}
