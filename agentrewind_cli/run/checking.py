"""Sets up the check on files that a re-run needs if it ignores the output of some tool."""

import contextlib
import glob
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agentrewind_cli.gateway.file_check import JournalCheck
from agentrewind_cli.gateway.files import RunFiles
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.session.journal import FileState, JournalEntry
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.workspace.following import Follower
from agentrewind_cli.workspace.roots import own_paths
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.trees import children, root_state


def add_file_check(files: RunFiles, source: Source, journal: Sequence[JournalEntry], roots: Sequence[Path]) -> None:
    """`roots` are the folders that the run may work in. The first is the recording's own workspace."""
    workspace, copy = source.session.meta.workspace, files.copy
    is_in_workspace = bool(roots) and (Path(copy.root) == roots[0] if copy else files.isolation == "none")
    if not (workspace and workspace.end and is_in_workspace):
        if source.is_coding_agent:
            source.say(
                f"The files of {source.session.id} cannot be checked, so each tool's output must be as recorded."
            )
        return
    follower = Follower(
        str(roots[0]),
        own_paths(source.session.path, roots[0], source.program.environ),
        partial(_state_in, workspace.start),
        [*map(glob.escape, restore_value(workspace.outputs, source.vault)), *source.agents_own_files],
        copy,
        may_place=source.is_trusted,
    )
    files.check = JournalCheck(source, journal, follower)
    source.rely_on_file_check()


def _state_in(snapshot: str, path: str) -> FileState | None:
    with contextlib.suppress(SnapshotError), contextlib.closing(SnapshotStore()) as store:
        state: FileState | None = root_state(store, snapshot)
        for name in path.split("/"):
            state = children(store, state).get(name)
        return state
    return None
