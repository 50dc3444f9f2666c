"""Stands in for the hook that never came after a session's last command."""

import contextlib
import os

from agentrewind_cli import clock
from agentrewind_cli.errors import RewindError
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.hooks.marks import Mark
from agentrewind_cli.workspace.listing import FolderTooLarge
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.taking import Snapshotter
from agentrewind_cli.workspace.snapshots.trees import changes_between


def mark_of_today(root: str, last: Mark) -> Mark | None:
    """Returns the mark that a prompt would get now. It is not written down, and nothing keeps its snapshot."""
    if not os.path.isdir(root):
        return None
    failures = contextlib.suppress(RewindError, SnapshotError, FolderTooLarge, OSError)
    with failures, contextlib.closing(SnapshotStore()) as store, store.writing():
        snapshotter = Snapshotter(store, root, roots.private_paths(os.environ), watches=False)
        snapshotter.walker.borrowed.update(os.path.join(root, path) for path in last.borrowed)
        snapshot = snapshotter.store_changes(snapshotter.look_once())
        changes = changes_between(store, last.snapshot, snapshot)
        return Mark(time=max(clock.now_ns(), last.time + 1), moment="prompt", snapshot=snapshot, changes=changes)
    return None
