import os
import sys

import click

from agentrewind_cli.analysis.annotating import redacted
from agentrewind_cli.analysis.steps import RowFilter
from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import SessionChoice, filter_options, session_choice
from agentrewind_cli.errors import RewindError
from agentrewind_cli.progress import paused
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.selectors import SessionFinder, finder, is_fork
from agentrewind_cli.views.terminal import say


@click.command("tui")
@session_choice
@filter_options
@gathered(wanted=RowFilter)
def command(which: SessionChoice, wanted: RowFilter) -> None:
    """Browse sessions in the terminal, and follow one that is being written. Press ? for the keys.

    SESSION is an id, a path, a bundle, a log or a folder of them. The default is the latest recording, or else
    the newest log on this machine.
    """
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise RewindError("`tui` needs a terminal.", "In a pipe or a script, use `agentrewind inspect`.")
    from agentrewind_cli.views.tui.app import Browser
    from agentrewind_cli.views.tui.catalog import Catalog
    from agentrewind_cli.views.tui.filters import words_for

    find = finder(which.store, say)
    catalog = Catalog(find, _first(find, which), which.selector)
    with paused():
        Browser(catalog, redacted, words=words_for(wanted), thinking=wanted.thinking).browse()


def _first(find: SessionFinder, which: SessionChoice) -> Session:
    """Returns the session to open first. If several match, that is the newest one that is not a fork."""
    if which != SessionChoice(store=which.store):
        sessions = find.all(which.selector, session_id=which.session_id, pick=which.pick)
    elif not (sessions := find.in_store()):
        if not (logs := find.logs()):
            problem = f"There is no recording in {find.store.path}, and no agent's log in its usual place."
            raise RewindError(problem, "Give a path, or make a recording with `agentrewind demo`.")
        sessions = find.open(logs[0].file)
    return min(sessions, key=lambda session: is_fork(session.meta))
