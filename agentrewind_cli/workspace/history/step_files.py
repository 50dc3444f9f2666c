"""The files that each step changed. The journal alone tells that, so a clone without the snapshots knows it too."""

import contextlib
from collections.abc import Collection

from agentrewind_cli.analysis.changed_files import ChangedFile, status_of
from agentrewind_cli.errors import DamagedSession, RewindError, Say
from agentrewind_cli.session.journal import PathChange, net_changes
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore
from agentrewind_cli.workspace.git import ignored_paths
from agentrewind_cli.workspace.history.ignoring import ignored_at
from agentrewind_cli.workspace.history.moments import changes_a_file, open_history, root_today
from agentrewind_cli.workspace.hooks.hooked import journal_of, with_hook_snapshots


def files_by_step(session: Session, say: Say) -> dict[int, list[ChangedFile]]:
    """Git's own state, the files that it ignores and those that hold our own output are left out."""
    session = with_hook_snapshots(session)
    if session.meta.workspace is None:
        return {}
    by_step: dict[int, list[PathChange]] = {}
    try:
        journal = journal_of(session)
    except DamagedSession as error:
        say(f"{error.message} The files that each step changed are not shown.")
        return {}
    for entry in journal:
        if entry.step is not None and entry.author == "step" and not entry.inherited:
            by_step.setdefault(entry.step, []).extend(entry.changes)
    changed = {step: list(filter(changes_a_file, net_changes(changes))) for step, changes in by_step.items()}
    paths = {change.path for changes in changed.values() for change in changes}
    ignored = _ignored(session, paths) if paths else set()
    ignored.update(session.meta.workspace.outputs)
    return {
        step: [
            ChangedFile(path=restore(each.path, {}), status=status_of(each)) for each in own if each.path not in ignored
        ]
        for step, own in changed.items()
    }


def _ignored(session: Session, paths: Collection[str]) -> set[str]:
    """The snapshots' own rules count, or else today's."""
    if (root := root_today(session)) is None:
        return set()
    with contextlib.suppress(RewindError, OSError), open_history(session) as history:
        gone = {path for path in paths if history.state_at(history.end, path) is None}
        return ignored_at(history, history.end, paths) | ignored_at(history, history.start, gone)
    today = {str(root / path): path for path in paths}
    return {today[path] for path in ignored_paths(str(root), today)}
