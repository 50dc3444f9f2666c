import sys
from collections.abc import Callable
from itertools import chain, islice

import click
from msgspec.structs import astuple

from agentrewind_cli.analysis.changed_files import ChangedFile
from agentrewind_cli.analysis.effects.destruction import with_hints
from agentrewind_cli.analysis.entries import FINGERPRINT_DIGITS, entries
from agentrewind_cli.analysis.steps import RowFilter, with_turns
from agentrewind_cli.analysis.timeline import folded, timeline
from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, filter_options, json_option, session_choice
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.annotations import read_annotations
from agentrewind_cli.store.own_folders import state_folder
from agentrewind_cli.views.terminal import print_json_list, say


@click.command("inspect")
@session_choice
@filter_options
@click.option("--site", default="", metavar="TEXT", help="Only steps whose site contains this.")
@click.option("--errors", is_flag=True, help="Only steps that failed.")
@click.option("--live", is_flag=True, help="Only steps that a fork did not take from its parent.")
@click.option("--from", "first", type=STEP, help="The first step to show.")
@click.option("--to", "last", type=STEP, help="The last step to show.")
@click.option("--turn", type=click.IntRange(min=1), metavar="N", help="Only the user's Nth prompt and what followed.")
@click.option("--destructive", is_flag=True, help="Only steps that destroyed or overwrote something.")
@click.option("--show-rollback", is_flag=True, help="Say how to undo each step that changed files.")
@click.option("--full-fingerprint", is_flag=True, help="Show all 64 digits of each request's hash.")
@click.option("--no-header", is_flag=True, help="Leave out the column names.")
@json_option
@gathered(wanted=RowFilter)
def command(
    which: SessionChoice, wanted: RowFilter, show_rollback: bool, full_fingerprint: bool, no_header: bool, as_json: bool
) -> int:
    """Show a session's steps, with the time, input, output, cost and changed files of each.

    SESSION is an id, a path, a bundle or a log. The default is the latest recording. `agentrewind tool` and
    `agentrewind context` show one step in full.
    """
    if wanted.first is not None and wanted.last is not None and wanted.first > wanted.last:
        raise RewindError(f"--from {wanted.first} is after --to {wanted.last}.", "Swap them.")
    session = _with_snapshots(which.open())
    rows = with_turns(timeline(session, installed()))
    rows = with_hints(rows, session.meta) if show_rollback else rows
    digits = FINGERPRINT_DIGITS if as_json or not sys.stdout.isatty() else 0
    found = entries(
        wanted.apply(rows if "entropy" in wanted.kinds else folded(rows)),
        thinking=wanted.thinking,
        rollback=show_rollback,
        fingerprint=_fingerprint(64 if full_fingerprint else digits),
        annotations=read_annotations(session),
        files=_files(session),
    )
    # Read the first entry now, so that a damaged session prints its error and no heading.
    if not (opening := list(islice(found, 1))):
        say(_why_empty(session, is_filtered=any(astuple(wanted))))
    found = chain(opening, found)
    if as_json:
        print_json_list(found)
    elif opening or not sys.stdout.isatty():
        from agentrewind_cli.views.timeline import print_timeline

        print_timeline(session, found, header=not no_header, rollback=show_rollback)
    return 0


def _with_snapshots(session: Session) -> Session:
    """Most logs have no hooks, and then nothing more is imported."""
    if session.meta.origin != "log" or not (state_folder() / "snapshots" / "logs").exists():
        return session
    from agentrewind_cli.workspace.hooks.hooked import with_hook_snapshots

    return with_hook_snapshots(session)


def _files(session: Session) -> dict[int, list[ChangedFile]]:
    if session.meta.workspace is None:
        return {}
    from agentrewind_cli.workspace.history.step_files import files_by_step

    return files_by_step(session, say)


def _fingerprint(digits: int) -> Callable[[Event], str | None]:
    if not digits:
        return lambda event: None
    from agentrewind_cli.engine.matching import Fingerprints

    fingerprints = Fingerprints(installed())
    return lambda event: (fingerprints.of(event) or "")[:digits] or None


def _why_empty(session: Session, *, is_filtered: bool) -> str:
    if is_filtered:
        return f"No step of {session.id} passes these filters."
    if session.meta.origin == "log":
        return f"{session.path} is a {session.meta.source} log, but it holds no message and no call."
    return f"{session.id} has no steps: no call reached the recorder."
