"""Which contents a replay or a rollback needs, even when the whole snapshots are gone."""

from agentrewind_cli.session.journal import FileState, JournalEntry, PathChange


def needed_states(entry: JournalEntry, change: PathChange) -> list[FileState]:
    """Returns the state before the change, and the one after it if a wrapped tool made it."""
    states = [change.before, change.after if entry.call is not None else None]
    return [state for state in states if state and state.id and (change.is_git_state or not state.is_folder)]
