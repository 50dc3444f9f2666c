"""Makes a bundle's later snapshots from its first one and its journal. A stranger may have written both."""

import stat
from collections.abc import Sequence

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import GIT_FOLDER, ROOT_PATH, FileState, JournalEntry, PathChange, Workspace
from agentrewind_cli.session.limits import MAX_DEPTH
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.packing.receiving import receive_opened
from agentrewind_cli.workspace.packing.rules import is_git_path, leads_outside
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.trees import children, put_listing, read_listing


def with_rebuilt_snapshots(
    session: Session, workspace: Workspace, journal: Sequence[JournalEntry], store: SnapshotStore
) -> list[JournalEntry]:
    """They have no git state. They may name contents that the bundle lacks, such as those of ignored files."""
    receive_opened(session)
    snapshot, entries = workspace.start, []
    with store.writing():
        if not store.keeps(session.meta.uid, [snapshot]):
            raise SnapshotError("The first snapshot was not received.")
        for entry in journal:
            if entry.snapshot and not entry.inherited:
                changes = [change for change in entry.changes if not is_git_path(change.path)]
                if odd := next((change.path for change in changes if not _is_plain(change, store)), None):
                    raise RewindError(f"The bundle of {session.id} is refused, because {odd!r} is not safe to write.")
                snapshot = with_changes(store, snapshot, changes)
                entries.append(replace(entry, snapshot=snapshot, changes=[], outside=[]))
    return entries


def with_changes(store: SnapshotStore, snapshot: str, changes: Sequence[PathChange]) -> str:
    """Returns the id of a snapshot that has these changes too. Call it inside `store.writing()`."""
    states = {(ROOT_PATH, *each.path.split("/")): each.after for each in changes if each.path != ROOT_PATH}
    return _applied(store, read_listing(store, snapshot), states)


def _is_plain(change: PathChange, store: SnapshotStore) -> bool:
    if (state := change.after) is None:
        return True
    if change.path.count("/") > MAX_DEPTH or not (0 <= state.mode < 1 << 16 and abs(state.modified) < 1 << 63):
        return False
    if stat.S_ISLNK(state.mode):
        return not (store.has(state.id) and leads_outside(change.path, store.read(state.id)))
    return state.is_folder or (stat.S_ISREG(state.mode) and 0 <= state.size < 1 << 63)


def _applied(
    store: SnapshotStore, listing: dict[str, FileState], states: dict[tuple[str, ...], FileState | None]
) -> str:
    """Returns the id of the listing with these new states, each under the names that lead to it."""
    by_name: dict[str, dict[tuple[str, ...], FileState | None]] = {}
    for names, state in states.items():
        by_name.setdefault(names[0], {})[names[1:]] = state
    for name, below in by_name.items():
        old = listing.pop(name, None)
        new = below.pop((), old)
        # Only git's state, which no bundle has, keeps the id that the journal gives it. Nothing goes below a link.
        if new and new.is_folder and new.id and name != GIT_FOLDER:
            new = replace(new, id=_applied(store, children(store, old), below))
        if new:
            listing[name] = new
    return put_listing(store, listing)
