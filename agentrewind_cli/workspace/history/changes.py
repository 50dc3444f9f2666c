"""The files that differ between two moments, of one session or of two, and the patch between them."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from agentrewind_cli import progress
from agentrewind_cli.analysis.changed_files import ChangedFile, PatchedFile, status_of
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.journal import FileState, PathChange
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.history.ignoring import ignored_at, place_in_repository
from agentrewind_cli.workspace.history.moments import (
    StepEdit,
    WorkspaceHistory,
    as_file,
    changes_a_file,
    is_unkept,
    open_history,
)
from agentrewind_cli.workspace.history.own_edits import own_changes
from agentrewind_cli.workspace.history.patches import Blob, patch_between
from agentrewind_cli.workspace.hooks.hooked import HookedLog, with_hook_snapshots
from agentrewind_cli.workspace.packing.rules import is_git_path
from agentrewind_cli.workspace.snapshots.trees import changes_between


class Changes(JsonStruct, kw_only=True):
    """Paths are relative to the workspace. If that is a subfolder of a repository, the patch puts `prefix` before them.

    `leftOut` has the paths that changed and that no snapshot holds. `notes` says what else is missing or unsure.
    """

    files: list[PatchedFile]
    prefix: str = ""
    left_out: list[str] = []
    notes: list[str] = []


class _Side(NamedTuple):
    history: WorkspaceHistory
    snapshot: str
    steps: Mapping[str, list[int]]
    """The steps that changed each path."""


def changes_of(
    session: Session, other: Session | None = None, first: int | None = None, last: int | None = None
) -> tuple[Changes, bytes]:
    """Returns what steps `first` to `last` changed, and the patch.

    With `other`, the patch leads from the session's files to the other's. Then `first` is a step of the session, `last`
    is one of the other, and each stands for the end if it is None.
    """
    if other is not None:
        return _between_sessions(session, other, first, last, only_touched=False)
    if first is not None and last is not None and first > last:
        raise RewindError(f"The first step, {first}, is after the last one, {last}.", "Swap them.")
    with open_history(with_hook_snapshots(session, until_today=True)) as history:
        old, new = history.start if first is None else history.before(first), history.after(last)
        edits = [each for each in history.edits if first is None or each.position >= first]
        edits = [each for each in edits if last is None or each.position <= last]
        undone = history.session.undone(last) if isinstance(history.session, HookedLog) else {}
        changes, mixed = own_changes(history, edits, undone)
        new = edits[-1].new if edits else new
        history.note_lacking(first, last)
        if mixed := sorted(set(mixed) - ignored_at(history, new, mixed)):
            names = ", ".join(mixed)
            history.note(f"The patch lacks {names}, where the steps' edits cannot be told from those of somebody else.")
        _note_unknown(history, edits, new)
        steps = {path: sorted({*own} - {*undone.get(path, ())}) for path, own in _steps_by_path(edits).items()}
        return _compared(_Side(history, old, {}), _Side(history, new, steps), changes)


def differences_in_work(session: Session, other: Session) -> Changes:
    """Compares the last files of two sessions, but only those that one of the runs changed."""
    return _between_sessions(session, other, None, None, only_touched=True)[0]


def files_of(history: WorkspaceHistory, edit: StepEdit) -> list[ChangedFile]:
    """Returns the files that one edit changed. Those that git ignores come last, and only the deleted ones.

    All are named if there are no others.
    """
    changes = {change.path: change for change in edit.changes if changes_a_file(change)}
    ignored = set(history.workspace.outputs)
    with contextlib.suppress(RewindError):  # The list is only a help, and can do without git.
        ignored |= ignored_at(history, edit.new, changes)
    deleted = [path for path in changes if path in ignored and not as_file(changes[path].after)]
    others = [path for path in changes if path not in ignored]
    shown = [*others, *deleted] if others else list(changes)
    return [ChangedFile(path=path, status=status_of(changes[path])) for path in shown]


def _note_unknown(history: WorkspaceHistory, edits: Sequence[StepEdit], snapshot: str) -> None:
    paths: dict[int, set[str]] = {}
    for edit in (edit for edit in edits if edit.author == "unknown"):
        first = edit.position if edit.since is None else edit.since
        paths.setdefault(first, set()).update(change.path for change in edit.changes if changes_a_file(change))
    for step, own in sorted(paths.items()):
        if names := ", ".join(sorted(own - ignored_at(history, snapshot, own))):
            history.note(
                f"The patch lacks changes to {names}: nothing shows whether step {step} or somebody else made them. "
                f"`agentrewind checkout {history.name} DIR --step {step}` has the earlier versions."
            )


def _between_sessions(
    session: Session, other: Session, first: int | None, last: int | None, *, only_touched: bool
) -> tuple[Changes, bytes]:
    with open_history(session) as a:
        earlier = (edit for edit in a.edits if first is None or edit.position < first)
        old = _Side(a, a.before(first), _steps_by_path(earlier))
        with open_history(other) as b:
            earlier = (edit for edit in b.edits if last is None or edit.position <= last)
            new = _Side(b, b.after(last), _steps_by_path(earlier))
            changes = changes_between(b.store, old.snapshot, new.snapshot)
            if only_touched:
                changes = [change for change in changes if change.path in old.steps or change.path in new.steps]
            return _compared(old, new, changes)


def _compared(old: _Side, new: _Side, changes: Sequence[PathChange]) -> tuple[Changes, bytes]:
    outputs = {*old.history.workspace.outputs, *new.history.workspace.outputs}
    named = {change.path: change for change in changes if changes_a_file(change) and change.path not in outputs}
    borrowed = {f"{change.path}/": change for change in changes if _is_borrowed_on_one_side(change)}
    # A path is judged by the rules of the last moment at which it was there.
    gone = {path for path, change in named.items() if not as_file(change.after)}
    gone |= {path for path, change in borrowed.items() if not _is_borrowed(change.after)}
    ignored = ignored_at(old.history, old.snapshot, gone)
    ignored |= ignored_at(new.history, new.snapshot, (named.keys() | borrowed.keys()) - gone)
    unkept = {path for path, change in named.items() if is_unkept(change.before) or is_unkept(change.after)}
    shown = [change for path, change in named.items() if path not in ignored and path not in unkept]
    prefix = place_in_repository(old.history.root or new.history.root)
    patch = patch_between(
        _blobs(old.history, prefix, {change.path: change.before for change in shown}),
        _blobs(new.history, prefix, {change.path: change.after for change in shown}),
    )
    files = []
    for change in (change for change in shown if prefix + change.path in patch.counts):
        added, removed = patch.counts[prefix + change.path] or (None, None)
        steps, base_steps = new.steps.get(change.path, []), old.steps.get(change.path, [])
        status = status_of(change)
        files.append(
            PatchedFile(
                path=change.path, status=status, steps=steps, base_steps=base_steps, added=added, removed=removed
            )
        )
    notes = list(dict.fromkeys([*old.history.notes, *new.history.notes]))
    left_out = sorted((unkept | borrowed.keys()) - ignored)
    return Changes(files=files, prefix=prefix, left_out=left_out, notes=notes), patch.data


def _blobs(history: WorkspaceHistory, prefix: str, states: Mapping[str, FileState | None]) -> Iterator[Blob]:
    for path, state in progress.counted(states.items(), "Reading files"):
        if file := as_file(state):
            yield Blob(prefix + path, file.mode, history.read(file))


def _steps_by_path(edits: Iterable[StepEdit]) -> dict[str, list[int]]:
    steps: dict[str, set[int]] = {}
    for edit in (edit for edit in edits if edit.author == "step"):
        for change in filter(changes_a_file, edit.changes):
            steps.setdefault(change.path, set()).update([] if edit.step is None else [edit.step])
    return {path: sorted(own) for path, own in steps.items()}


def _is_borrowed(state: FileState | None) -> bool:
    return state is not None and state.is_folder and not state.id


def _is_borrowed_on_one_side(change: PathChange) -> bool:
    return _is_borrowed(change.before) != _is_borrowed(change.after) and not is_git_path(change.path)
