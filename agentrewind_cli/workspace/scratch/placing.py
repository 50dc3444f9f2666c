"""Puts what a recorded tool wrote into a scratch copy, while the program runs there."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import GIT_FOLDER, ROOT_PATH, FileState, PathChange
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.scratch.janitor import remove_tree
from agentrewind_cli.workspace.scratch.rewinding import real_path
from agentrewind_cli.workspace.scratch.syncing import set_mode_and_time

Relocate = Callable[[bytes], bytes]
"""Puts today's folders in place of the recorded ones, so that no file in a copy leads back to the real project."""
_LARGEST_TEXT = 16 << 20


def place_changes(
    changes: Sequence[PathChange], root: str, copy: str, contents: Contents, relocate: Relocate
) -> set[str]:
    """Gives each path in the `copy` of `root` its state after the change. Returns the real paths that it could not."""
    repositories = [change for change in changes if change.is_git_state and change.after and change.after.is_folder]
    plain = [change for change in changes if not any(change is each for each in repositories)]
    lost = _lacking(plain, root, contents)
    lost |= _place_all(
        [each for each in plain if real_path(root, each.path) not in lost], root, copy, contents, relocate
    )
    for change in repositories:
        real, place = real_path(root, change.path), real_path(copy, change.path)
        if not place_git_state(change, real, place, contents, relocate):
            lost.add(real)
    return lost


def place_git_state(change: PathChange, real: str, place: str, contents: Contents, relocate: Relocate) -> bool:
    """Git's files only make sense together, so none is placed if one is missing. Returns whether it has worked."""
    whole = replace(change, path=ROOT_PATH)
    try:
        inside = list(_git_files(whole, contents))
    except RewindError:
        return False
    return not (_lacking(inside, real, contents) or _place_all([whole, *inside], real, place, contents, relocate))


def place_times(changes: Sequence[PathChange], copy: str, *, with_modes: bool = False) -> None:
    for change in reversed(changes):
        place, state = real_path(copy, change.path), change.after
        with contextlib.suppress(OSError):
            if state and is_direct(place) and stat.S_IFMT(mode := os.lstat(place).st_mode) == stat.S_IFMT(state.mode):
                set_mode_and_time(place, state.mode if with_modes else mode, state.modified)


def is_direct(place: str) -> bool:
    """Whether no link leads to the path. The program may have made one that leads out of its copy."""
    return os.path.realpath(folder := os.path.dirname(place)) == folder


def _git_files(folder: PathChange, contents: Contents) -> Iterator[PathChange]:
    from agentrewind_cli.workspace.snapshots.trees import changes_inside, with_git_files

    store = contents.store
    changes = (each for change in changes_inside(store, folder) for each in with_git_files(store, change))
    # The process that would remove a lock is long gone.
    return (change for change in changes if not change.path.endswith((".lock", ".pid")))


def _lacking(changes: Sequence[PathChange], root: str, contents: Contents) -> set[str]:
    files = (each for each in changes if each.after and not each.after.is_folder)
    return contents.lacking({real_path(root, each.path): each.after for each in files if each.after})


def _place_all(changes: Sequence[PathChange], root: str, copy: str, contents: Contents, relocate: Relocate) -> set[str]:
    placed, lost = [], set()
    for change in changes:
        if is_direct(place := real_path(copy, change.path)):
            try:
                _place(place, change.after, contents, relocate)
                placed.append(change)
            except OSError:
                lost.add(real_path(root, change.path))
    place_times(placed, copy, with_modes=True)
    return lost


def _place(place: str, state: FileState | None, contents: Contents, relocate: Relocate) -> None:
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
    chunks = contents.chunks(state.id)
    if state.size <= _LARGEST_TEXT:
        data = b"".join(chunks)
        chunks = [data if b"\0" in data else relocate(data)]
    if stat.S_ISLNK(state.mode):
        return os.symlink(os.fsdecode(b"".join(chunks)), place)
    if GIT_FOLDER + os.sep in place:  # A git that runs in the background must never read half of a file.
        return replace_file(Path(place), b"".join(chunks), 0o600)
    # The program may have the file open or mapped, so it stays the same file and is never empty in between.
    with open(place, "r+b" if os.path.exists(place) else "xb") as file:
        file.writelines(chunks)
        file.truncate()
    return None
