"""What a recording's snapshots show, and its journal does not list."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.session.journal import GIT_FOLDER, ROOT_PATH, FileState, JournalEntry, PathChange, Workspace
from agentrewind_cli.workspace.listing import MODE, MODIFIED, SIZE, Walker, is_folder
from agentrewind_cli.workspace.rollback.histories import is_git_folder
from agentrewind_cli.workspace.scratch.contents import todays_id
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.trees import children, joined, root_state

BYTECODE = "__pycache__"


def completed(
    journal: Sequence[JournalEntry], workspace: Workspace, last_step: int, store: SnapshotStore
) -> list[JournalEntry]:
    """Adds Python's bytecode and the times of folders to each entry. Raises SnapshotError."""
    entries, old = [], root_state(store, workspace.start)
    for entry in (*journal, JournalEntry(snapshot=workspace.end, step=last_step)):
        if entry.snapshot and not entry.inherited:
            new, listed = root_state(store, entry.snapshot), {change.path for change in entry.changes}
            more = (each for each in _unlisted(store, ROOT_PATH, old, new) if each.path not in listed)
            entry, old = replace(entry, changes=[*entry.changes, *more]), new
        entries.append(entry)
    return entries


def borrowed_folders(store: SnapshotStore, snapshot: str) -> list[str]:
    states = _outside_git(store, ROOT_PATH, root_state(store, snapshot))
    return [path for path, state in states if state.is_folder and not state.id]


def changed_since(store: SnapshotStore, snapshot: str, root: Path, left_out: Collection[str]) -> list[str]:
    """Returns the files that are not as in the snapshot, apart from git's files and bytecode."""
    states = dict(_outside_git(store, ROOT_PATH, root_state(store, snapshot)))
    walker, changed = Walker(str(root), left_out), []
    walker.borrowed.update(str(root / path) for path, state in states.items() if state.is_folder and not state.id)
    walker.walk(str(root))
    for folder, listing in walker.listings.items():
        for name, stamp in listing.items():
            state = states.pop(path := Path(folder, name).relative_to(root).as_posix(), None)
            if state is None or state.mode != stamp[MODE]:
                changed.append(path)
            elif not is_folder(stamp) and (state.size, state.modified) != (stamp[SIZE], stamp[MODIFIED]):
                changed += [] if state.id and state.id == todays_id(os.path.join(folder, name)) else [path]
    paths = {*changed, *states} - {ROOT_PATH}
    return sorted(path for path in paths if not {GIT_FOLDER, BYTECODE} & set(path.split("/")))


def _unlisted(store: SnapshotStore, path: str, old: FileState | None, new: FileState | None) -> Iterator[PathChange]:
    if old == new or is_git_folder(path):
        return
    if any(state and state.is_folder and not state.id for state in (old, new)):
        return
    if BYTECODE in path.split("/") or (old and new and old.is_folder and new.is_folder):
        yield PathChange(path=path, before=old, after=new)
    before, after = children(store, old), children(store, new)
    for name in sorted(before.keys() | after.keys()):
        yield from _unlisted(store, joined(path, name), before.get(name), after.get(name))


def _outside_git(store: SnapshotStore, path: str, state: FileState) -> Iterator[tuple[str, FileState]]:
    yield path, state
    for name, child in children(store, state).items():
        if name != GIT_FOLDER:
            yield from _outside_git(store, joined(path, name), child)
