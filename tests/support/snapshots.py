"""A look into the snapshot store of the test's HOME."""

import contextlib

from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.ids import blob_id


def is_stored(content):
    with contextlib.closing(SnapshotStore()) as store:
        return store.is_whole(blob_id(content))


def size_on_disk():
    return sum(path.stat().st_size for path in SnapshotStore().path.parent.glob("store.db*"))


def record_script(cli, id, script="true", *flags, **options):
    return cli("record", "--id", id, *flags, "--", "sh", "-c", script, **options)
