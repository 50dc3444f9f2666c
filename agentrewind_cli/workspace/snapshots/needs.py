"""Which contents a replay or a rollback needs, even when the whole snapshots are gone."""

from agentrewind_cli.session.journal import FileState, JournalEntry, PathChange


def needed_states(entry: JournalEntry, change: PathChange) -> list[FileState]:
    """Returns the state before the change. The one after it is needed too for a wrapped tool, and for git's state."""
    is_git_state = change.is_git_state or (change.after is not None and change in entry.outside)
    states = [change.before, change.after if entry.call is not None or is_git_state else None]
    needs_listing = is_git_state or (change.is_state_folder and change in entry.outside)
    return [state for state in states if state and state.id and (needs_listing or not state.is_folder)]
