"""`agentrewind FILE` and flags with no command: another way to type `inspect`, `logs`, `tui` or `doctor`."""

import contextlib
import io
import os
import re
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from agentrewind_cli.analysis.steps import RowFilter
from agentrewind_cli.commands import inspect_cmd, logs_cmd
from agentrewind_cli.commands.flags.sessions import SessionChoice
from agentrewind_cli.commands.table import ALIASES, SUMMARIES, load_command
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.selectors import LATEST, finder, nth
from agentrewind_cli.store.session_filter import SessionFilter, parse_sources
from agentrewind_cli.store.sources import FoundLog
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import say

_SHORTEST_PREFIX = 4


class _Context(click.Context):
    @property
    def command_path(self) -> str:
        return self.find_root().command_path


class _Nameless(click.Command):
    context_class = _Context


@click.command(cls=_Nameless, params=list(inspect_cmd.command.params))
@click.option("--tui", is_flag=True, help="Browse it in the terminal.")
@click.option("--cursor", is_flag=True, help="With no file, look only at Cursor's chats.")
@click.option("--list-sessions", is_flag=True, help="List the logs on this machine, or the sessions in the file.")
@logs_cmd.limit_option
@logs_cmd.all_option
@click.option("--self-check-network", is_flag=True, help="Show that reading opens no socket.")
def command(
    tui: bool,
    cursor: bool,
    list_sessions: bool,
    limit: int | None,
    everything: bool,
    self_check_network: bool,
    **options: Any,
) -> Any:
    """Show a log's steps, as `inspect` does. The default is the newest log on this machine.

    Here --show-rollback also saves the undo as rollback_ID.md in the current folder.
    """
    which, as_json = SessionChoice(*(options[name] for name in SessionChoice._fields)), options["as_json"]
    filters = {name: options[name] for name in RowFilter.__struct_fields__}
    if self_check_network:
        return _run("doctor", which, "--self-check-network", *(["--json"] if as_json else []))
    if list_sessions or ((limit or everything) and not (which.selector or which.pick or which.session_id)):
        if any(value for name, value in filters.items() if name != "thinking"):
            raise RewindError("A filter for steps does not apply to a list of sessions.", "Leave it out.")
        if which.selector:
            logs = finder(which.store, say).logs_in(which.selector)
            return logs_cmd.show(logs, SessionFilter(), limit, everything, as_json, ["inspect", which.selector])
        return logs_cmd.show(_logs(cursor), SessionFilter(), limit, everything, as_json, ["--cursor"] if cursor else [])
    if limit or everything:
        raise RewindError("--limit and --all are for a list of sessions.", "Add --list-sessions, or use --to N.")
    which = _chosen(which, cursor)
    if tui and as_json:
        raise RewindError("--tui and --json exclude each other.", "Give one of them.")
    if tui:
        return click.get_current_context().invoke(load_command("tui"), **filters, **which._asdict())
    status = click.get_current_context().invoke(inspect_cmd.command, **options | which._asdict())
    if options["show_rollback"]:
        _save_rollback(which)
    return status


def check_words(words: list[str]) -> None:
    """Raises a helpful error for a mistyped or misplaced command, which would otherwise look like a missing file."""
    first = words[0]
    if first.startswith("-"):
        values = {word for flag, word in pairwise(words) if _takes_value(flag)}
        for name in (word for word in words if word in SUMMARIES or word in ALIASES):
            if name not in values and not os.path.exists(name):
                raise RewindError(
                    f"Options go after the command {name!r}.", f"Run `agentrewind {name} --help` to see its own."
                )
    elif re.fullmatch(r"[\w-]*", first) and not _names_a_session(first):
        close = get_close_matches(first, [*SUMMARIES, *ALIASES], 1)
        fix = f"Did you mean `agentrewind {close[0]}`?" if close else "Run `agentrewind --help` to see the commands."
        raise RewindError(f"There is no command, file, session or log called {first!r}.", fix)


def _takes_value(flag: str) -> bool:
    return any(flag in each.opts and not each.is_flag for each in command.params if isinstance(each, click.Option))


def _names_a_session(word: str) -> bool:
    """A short word is more often a typing mistake than the start of an id, so it must be a whole id."""
    find = finder(None, say)
    if word == LATEST or os.path.exists(word) or (word and is_session(find.store.path / word)):
        return True
    if len(word) < _SHORTEST_PREFIX:
        return False
    ids = [path.name for path in find.store.session_paths()] + [log.entry.id for log in find.logs()]
    return any(id.startswith(word) for id in ids)


def _run(name: str, which: SessionChoice, *flags: str) -> Any:
    """Runs another command on the same session."""
    return load_command(name).main([*flags, *which.words()], f"agentrewind {name}", standalone_mode=False)


def _logs(cursor: bool) -> list[FoundLog]:
    return finder(None, say).logs(parse_sources(["cursor"], installed().loaders) if cursor else ())


def _chosen(which: SessionChoice, cursor: bool) -> SessionChoice:
    """Narrows the choice to one log. It is chosen once, because a running agent may change the newest."""
    if which.session_id is not None or (which.selector is not None and which.pick):
        return which
    if which.selector is not None:
        if (count := len(finder(which.store, say).all(which.selector))) > 1:
            say(f"This is the newest of {count} sessions. --list-sessions shows them, and --pick N opens another.")
        return which._replace(pick=1)
    if not (logs := _logs(cursor)):
        raise RewindError(f"No {'Cursor' if cursor else 'agent'} log is in its usual place.", "Give the log's path.")
    entry = nth(logs, which.pick or 1, "--list-sessions shows").entry
    return SessionChoice(str(entry.path), which.store, entry.id)


def _save_rollback(which: SessionChoice) -> None:
    session = finder(which.store, say).one(which.selector, session_id=which.session_id, pick=which.pick)
    out = Path("rollback_" + re.sub(r"[^\w.-]", "_", session.id)[:120] + ".md")
    # The output is hidden, because `inspect` has just shown the hints.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        _run("rollback", which, "--out", str(out))
    selection = which._replace(store=None).words()
    say(f"Saved the undo as {out}. `{suggested('rollback', *selection, '--apply')}` can apply it.")
