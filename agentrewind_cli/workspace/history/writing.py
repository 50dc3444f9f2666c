"""Writes one path of a snapshot into a folder that is being filled."""

import os
import shutil
import stat
from pathlib import Path

from agentrewind_cli.session.journal import ROOT_PATH, FileState
from agentrewind_cli.workspace.history.moments import WorkspaceHistory
from agentrewind_cli.workspace.scratch.syncing import set_mode_and_time


def write_path(history: WorkspaceHistory, folder: Path, path: str, state: FileState) -> bool:
    """Returns False if no snapshot holds the path. The caller gives a folder its mode and time, once it is filled.

    Nothing is overwritten, so no write can follow a link, even where the file system takes two names for one.
    """
    place = folder / path
    if state.is_folder:
        if state.id and path != ROOT_PATH:
            place.mkdir(0o700)
        return bool(state.id)
    if not state.id:
        if not (history.root and _is_unchanged(history.root / path, state)):
            return False
        shutil.copyfile(history.root / path, place)
    elif stat.S_ISLNK(state.mode):
        os.symlink(os.fsdecode(history.read(state)), place)
    else:
        with place.open("xb") as file:
            file.write(history.read(state))
    set_mode_and_time(str(place), state.mode, state.modified)
    return True


def _is_unchanged(real: Path, state: FileState) -> bool:
    """A file that was too large for a snapshot may still be in the project."""
    try:
        status = real.lstat()
    except OSError:
        return False
    is_same = (status.st_mode, status.st_size, status.st_mtime_ns) == (state.mode, state.size, state.modified)
    return is_same and stat.S_ISREG(state.mode) and os.access(real, os.R_OK)
