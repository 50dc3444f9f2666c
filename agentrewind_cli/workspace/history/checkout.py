"""Writes the files of one moment of a session into a new folder."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli import progress
from agentrewind_cli.errors import RewindError, explain
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.journal import GIT_FOLDER, FileState
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.history.git_folders import GitFolders
from agentrewind_cli.workspace.history.ignoring import ignored_at, place_in_repository
from agentrewind_cli.workspace.history.moments import WorkspaceHistory, open_history
from agentrewind_cli.workspace.history.writing import write_path
from agentrewind_cli.workspace.listing import path_and_above
from agentrewind_cli.workspace.packing.rules import is_git_path, leads_outside
from agentrewind_cli.workspace.scratch.janitor import remove_tree
from agentrewind_cli.workspace.scratch.syncing import set_mode_and_time
from agentrewind_cli.workspace.snapshots.trees import everything_in, root_state


class Checkout(JsonStruct, kw_only=True):
    """`step` is null for the end. `files` counts the files and links, without git's own.

    `leftOut` has what no snapshot holds, such as `node_modules/`. `notes` says what else is missing or unsure.
    """

    dir: str
    step: int | None
    files: int
    left_out: list[str] = []
    notes: list[str] = []


def check_out(session: Session, folder: Path, step: int | None = None) -> Checkout:
    """Writes the files as the step found them, or as the run left them. After an error, nothing is left."""
    with open_history(session) as history:
        snapshot = history.before(step)
        states = dict(everything_in(history.store, root_state(history.store, snapshot)))
        if history.session.meta.foreign or history.workspace.packed:
            states = _safe_part(history, snapshot, states)
        if step is None:
            history.note_lacking()
        with _new_folder(folder) as target:
            paths = progress.counted(states.items(), "Writing files")
            missing = {path for path, state in paths if not write_path(history, target, path, state)}
            git = GitFolders(history, target, step)
            for path in (path for path in states if path.rpartition("/")[2] == GIT_FOLDER):
                missing -= git.make_independent(path, missing)
            for path, state in reversed(states.items()):
                if state.is_folder and os.path.isdir(target / path):
                    set_mode_and_time(str(target / path), state.mode, state.modified)
        if GIT_FOLDER not in states and place_in_repository(history.root):
            history.note("The workspace is only a subfolder of its repository, so the checkout has no git state.")
        files = [path for path, state in states.items() if not (state.is_folder or is_git_path(path))]
        left_out = sorted(f"{path}/" if states[path].is_folder else path for path in missing)
        return Checkout(
            dir=str(target), step=step, files=len(set(files) - missing), left_out=left_out, notes=history.notes
        )


def _safe_part(history: WorkspaceHistory, snapshot: str, states: Mapping[str, FileState]) -> dict[str, FileState]:
    """Git would run the hooks and obey the settings of a stranger. A bundle has no ignored files."""
    safe = {path: state for path, state in states.items() if not is_git_path(path)}
    if len(safe) < len(states):
        history.note(f"{history.name} came from elsewhere, so the checkout has no git state.")
    absent = [path for path, state in safe.items() if state.id and not history.store.has(state.id)]
    for path in ignored_at(history, snapshot, absent):
        del safe[path]
    for path, state in safe.items():
        if stat.S_ISLNK(state.mode) and leads_outside(path, history.read(state)):
            raise RewindError(f"{history.name} came from elsewhere, and its link {path!r} leads out of the checkout.")
        safe[path] = replace(state, mode=state.mode & ~(stat.S_ISUID | stat.S_ISGID))
    return safe


@contextlib.contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """The folder is filled where it is, because it may be a mount or the user's current folder."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise RewindError(f"{folder} is not empty, so name a new or an empty folder.")
    target = Path(os.path.realpath(folder))
    made = [path for path in path_and_above(str(target)) if not os.path.lexists(path)]
    try:
        target.mkdir(0o700, parents=True, exist_ok=True)
        yield target
    except BaseException as error:
        with contextlib.suppress(OSError):
            for path in target.iterdir():
                remove_tree(str(path)) if path.is_dir() and not path.is_symlink() else path.unlink()
            for each in made:
                os.rmdir(each)
        if isinstance(error, OSError):
            raise RewindError(f"Nothing was checked out: {explain(error)}") from None
        raise
