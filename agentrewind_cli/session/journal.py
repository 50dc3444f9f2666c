"""What a session says about files: paths and hashes, and never a file's content."""

import stat
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from agentrewind_cli.session.structs import JsonStruct

ROOT_PATH = "."
GIT_FOLDER = ".git"

Author = Literal["step", "other", "unknown"]


class FileState(JsonStruct, kw_only=True):
    """One file, link or folder at one moment."""

    mode: int
    """The type and the permissions, as `stat` gives them."""
    modified: int = 0
    """Unix nanoseconds."""
    size: int = 0
    id: str = ""
    """Git's blob id of the content or of the link's target, or the id of a folder's listing. Empty if not kept."""
    lf_id: str = ""
    """If the content has CRLF line ends, this is its blob id with LF line ends, which is how git may hold it."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class PathChange(JsonStruct, kw_only=True):
    """A missing state means that nothing was there. A `.git` folder is one change, with nothing listed below it."""

    path: str
    before: FileState | None = None
    after: FileState | None = None
    by_tool: bool = False
    """A wrapped tool wrote this path outside the workspace. No re-run writes it again, so it is not put back."""
    is_log: bool = False
    """This path outside the workspace is the log of a conversation that a coding agent's command continues."""
    variable: str = ""
    depth: int = 0
    """This path outside the workspace has its last `depth` parts below the folder that `variable` stood for."""
    project_depth: int = 0
    """Which part of this path outside the workspace, counted from its end, is the name of the workspace's folder."""

    @property
    def is_state_folder(self) -> bool:
        """Outside the workspace: whether `before` lists the names that a library's folder held."""
        return bool(self.before and self.before.is_folder and self.before.id and not self.after)

    @property
    def is_git_state(self) -> bool:
        return self.path.rpartition("/")[2] == GIT_FOLDER and any(
            state.is_folder for state in (self.before, self.after) if state
        )


class JournalEntry(JsonStruct, kw_only=True):
    """What changed between two snapshots."""

    snapshot: str = ""
    step: int | None = None
    """The step that the changes belong to. It is missing for those before the first step."""
    since: int | None = None
    """If steps went by without a snapshot, the changes may belong to any step from this one on. -1 is the start."""
    author: Author = "step"
    """Only a log's hooks tell other authors: `other` made the changes after the step, and `unknown` may be either."""
    call: int | None = None
    """The `began` of the wrapped tool call that made the changes."""
    tick: int | None = None
    """The `began` or the `ended` of the call at which the snapshot was taken. The last snapshot has none."""
    inherited: bool = False
    """An earlier recording made these changes. This run started in a copy in which they were undone.

    It is also set for the files of a coding agent that were kept before it started, and that it may not have changed.
    """
    changes: list[PathChange] = []
    """Their paths are relative to the workspace, with `/` between the parts."""
    outside: list[PathChange] = []
    """The first states of paths outside the workspace. Each path is absolute, or begins with `~/`.

    A folder with an `after` is git's state, which a worktree or a submodule keeps outside its own folder.
    """


class Workspace(JsonStruct, kw_only=True):
    """The folder of which a recording took snapshots."""

    root: str
    """It is relative to the command's folder, or to `~`."""
    folder: str | None = None
    """The command's folder, relative to the workspace. It is missing if that folder is outside."""
    start: str
    end: str = ""
    """The ids of the first and the last snapshot. There is no last one if the snapshots stopped before the run did."""
    in_copy: bool = False
    """The run worked in a scratch copy, so it changed none of the user's files."""
    sessions_before: str = ""
    """In a copy, the store had the sessions that were created before this time. Otherwise that is `createdAt`."""
    outputs: list[str] = []
    """The files in the workspace to which the user's shell sent the output. The program itself did not write them."""
    packed: bool = False
    """The snapshots came in a bundle. They have no ignored files, and they fill in what today's folder lacks."""


def net_changes(changes: Iterable[PathChange]) -> list[PathChange]:
    """Joins changes that follow each other into one for each path. A folder comes before what it holds."""
    joined: dict[str, PathChange] = {}
    for change in changes:
        joined[change.path] = replace(joined.get(change.path, change), after=change.after)
    return sorted(joined.values(), key=lambda change: change.path.split("/"))


def is_inside_path(path: str) -> bool:
    """Whether a path from a journal stays inside the folder that it is relative to."""
    return path == ROOT_PATH or ("\0" not in path and not {"", ".", ".."} & set(path.split("/")))
