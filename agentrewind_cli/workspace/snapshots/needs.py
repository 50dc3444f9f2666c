"""Which contents a replay or a rollback needs, even when the whole snapshots are gone."""

from pathlib import Path

from agentrewind_cli.session.journal import FileState, JournalEntry, PathChange
from agentrewind_cli.workspace.snapshots.database import SnapshotStore


def keep_needed(store: SnapshotStore, uid: str, session: Path | None, entry: JournalEntry) -> None:
    """Puts what the entry needs beyond the reach of the size limit."""
    needed = [state for change in (*entry.changes, *entry.outside) for state in needed_states(entry, change)]
    for is_listing in {state.is_folder for state in needed}:
        ids = (state.id for state in needed if state.is_folder == is_listing)
        store.keep(uid, session, ids, is_listing=is_listing, is_needed=True)


def needed_states(entry: JournalEntry, change: PathChange) -> list[FileState]:
    """Returns the state before the change. The one after it is needed too for a wrapped tool, and for git's state."""
    is_git_state = change.is_git_state or (change.after is not None and change in entry.outside)
    states = [change.before, change.after if entry.call is not None or is_git_state else None]
    needs_listing = is_git_state or (change.is_state_folder and change in entry.outside)
    return [state for state in states if state and state.id and (needs_listing or not state.is_folder)]
