"""A changed file, as `inspect`, `diff` and `changes` publish it."""

from typing import Literal

from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.journal import PathChange

FileStatus = Literal["added", "modified", "deleted"]


class ChangedFile(JsonStruct, kw_only=True):
    """The path is relative to the workspace."""

    path: str
    status: FileStatus


class PatchedFile(ChangedFile, kw_only=True):
    """`steps` changed the file. For two sessions, those are the second one's, and `baseSteps` are the first one's.

    `added` and `removed` count lines. They are null for a binary file.
    """

    steps: list[int]
    base_steps: list[int] = []
    added: int | None
    removed: int | None


def status_of(change: PathChange) -> FileStatus:
    """A file that takes a folder's place is added, and one that gives way to a folder is deleted."""
    if change.before is None or change.before.is_folder:
        return "added"
    return "deleted" if change.after is None or change.after.is_folder else "modified"
