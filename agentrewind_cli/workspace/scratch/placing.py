"""Puts what a wrapped tool wrote into a scratch copy, while the program runs there."""

import contextlib
import os
import stat
from collections.abc import Iterable, Sequence

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import FileState, PathChange
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.scratch.janitor import remove_tree
from agentrewind_cli.workspace.scratch.rewinding import real_path
from agentrewind_cli.workspace.scratch.syncing import set_mode_and_time


def place_changes(changes: Sequence[PathChange], root: str, copy: str, contents: Contents) -> set[str]:
    """Gives each path in the `copy` of `root` its state after the change. Returns the real paths that it could not."""
    lost: set[str] = set()
    listed: list[PathChange] = []
    for change in changes:
        try:
            listed += _with_git_files(change, contents)
        except RewindError:
            lost.add(real_path(root, change.path))
    files = {real_path(root, each.path): each.after for each in listed if each.after and not each.after.is_folder}
    lost |= contents.lacking(files)
    placed = []
    for change in listed:
        real, place = real_path(root, change.path), real_path(copy, change.path)
        # The program may have made a link that leads out of the copy.
        if real not in lost and os.path.realpath(os.path.dirname(place)) == os.path.dirname(place):
            try:
                _place(place, change.after, contents)
                placed.append((place, change.after))
            except OSError:
                lost.add(real)
    for place, state in reversed(placed):
        with contextlib.suppress(OSError):
            if state and stat.S_IFMT(os.lstat(place).st_mode) == stat.S_IFMT(state.mode):
                set_mode_and_time(place, state.mode, state.modified)
    return lost


def _with_git_files(change: PathChange, contents: Contents) -> Iterable[PathChange]:
    from agentrewind_cli.workspace.snapshots.trees import changes_inside

    yield change
    for inner in changes_inside(contents.store, change) if change.is_git_state and change.after else ():
        yield from _with_git_files(inner, contents)


def _place(place: str, state: FileState | None, contents: Contents) -> None:
    status = os.lstat(place) if os.path.lexists(place) else None
    if status and stat.S_ISDIR(status.st_mode):
        if state and state.is_folder:
            return os.chmod(place, 0o700)
        remove_tree(place)
    elif status and not (state and stat.S_ISREG(state.mode) and stat.S_ISREG(status.st_mode) and status.st_nlink == 1):
        os.unlink(place)
    elif status:
        os.chmod(place, 0o600)
    if state is None:
        return None
    os.makedirs(os.path.dirname(place), exist_ok=True)
    if state.is_folder:
        return os.mkdir(place, 0o700)
    if stat.S_ISLNK(state.mode):
        return os.symlink(os.fsdecode(b"".join(contents.chunks(state.id))), place)
    # The program may have the file open or mapped, so it stays the same file and is never empty in between.
    with open(place, "r+b" if os.path.exists(place) else "xb") as file:
        file.writelines(contents.chunks(state.id))
        file.truncate()
    return None
