"""Snapshots and scratch copies, with no program between them."""

import os
import random
import subprocess
from itertools import pairwise

import pytest

from agentrewind_cli.session.journal import JournalEntry
from agentrewind_cli.workspace import listing
from agentrewind_cli.workspace.listing import FolderTooLarge, Walker, Weight
from agentrewind_cli.workspace.scratch.copying import Past, ScratchCopy
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.taking import Snapshotter
from agentrewind_cli.workspace.snapshots.trees import changes_between
from support.trees import change_at_random, picture
from support.workshop import commit, git, put


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def take(snapshotter, **options):
    with snapshotter.store.writing():
        return snapshotter.store_changes(snapshotter.look(**options))


def copy_of(root, past, mounts="overlays"):
    copy = ScratchCopy(root, past, [], mounts)
    copy.close()
    return copy


def without_folder_times(found):
    return {path: (mode, None if content is None else time, content) for path, (mode, time, content) in found.items()}


@pytest.mark.parametrize("mounts", ["overlays", "none"])
@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 24))])
def test_every_snapshot_restores_exactly_and_the_real_folder_is_never_written(root, seed, mounts):
    chance = random.Random(seed)
    for _ in range(12):
        change_at_random(root, chance)
    snapshotter = Snapshotter(SnapshotStore(), str(root), [])
    if seed % 3 == 0:
        snapshotter.watcher.close()
    moments = [(take(snapshotter), picture(root))]
    for _ in range(8):
        for _ in range(chance.randint(1, 4)):
            change_at_random(root, chance)
        moments.append((take(snapshotter), picture(root)))
    real = picture(root, with_change_times=True)
    pairs = pairwise(moments)
    journal = [JournalEntry(changes=changes_between(snapshotter.store, old, new)) for (old, _), (new, _) in pairs]

    assert take(snapshotter, everywhere=True) == moments[-1][0]
    for snapshot, expected in chance.sample(moments, len(moments)):
        copy = copy_of(root, Past(whole_snapshot=snapshot), mounts)
        assert (picture(copy.path), copy.lost, copy.problem) == (expected, [], "")
        change_at_random(copy.path, chance)  # The next run uses the same copy.
    undone = copy_of(root, Past(journal=journal), mounts)
    assert without_folder_times(picture(undone.path)) == without_folder_times(moments[0][1])
    for entry, (_, expected) in zip(journal, moments[1:], strict=True):
        undone.place(entry.changes, bytes)
        assert without_folder_times(picture(undone.path)) == without_folder_times(expected)
    assert picture(root, with_change_times=True) == real


def test_a_later_recording_sees_an_edit_that_kept_the_size_and_the_time(root):
    put(root, {"a": "old"})
    first = Snapshotter(SnapshotStore(), str(root), [])
    before = take(first)
    with first.store.writing():
        first.save_cache()
    status = (root / "a").stat()
    put(root, {"a": "new"})
    os.utime(root / "a", ns=(status.st_atime_ns, status.st_mtime_ns))

    after = take(Snapshotter(SnapshotStore(), str(root), []))

    assert [change.path for change in changes_between(first.store, before, after)] == ["a"]


def test_more_events_than_the_watcher_can_queue(root):
    put(root, {"a": "", "b": "", "quiet/c": "old"})
    snapshotter = Snapshotter(SnapshotStore(), str(root), [])
    before = take(snapshotter)
    for _ in range(9000):
        os.utime(root / "a")
        os.utime(root / "b")
    put(root, {"quiet/c": "new"})

    assert "quiet/c" in [change.path for change in changes_between(snapshotter.store, before, take(snapshotter))]


@pytest.mark.parametrize("is_repository", [True, False])
def test_only_environments_and_heavy_ignored_folders_are_borrowed(root, monkeypatch, is_repository):
    monkeypatch.setattr(listing, "HEAVY_FOLDER", Weight(5, 1000))
    many = {f"{folder}/{number}": "" for folder in ("build/deep", "src", "nested/out") for number in range(9)}
    put(root, many | {"cache/one": "", "data/big": "x" * 2000, "env/pyvenv.cfg": "", "web/node_modules/x/index.js": ""})
    put(root, {".gitignore": "build/\ncache/\ndata/\n", "nested/.gitignore": "out/\n", "HEAD": "not of git"})
    git(root / "nested", "init")
    if is_repository:
        git(root, "init")

    (walker := Walker(str(root), [], Weight(200, 1 << 20))).walk(str(root))

    borrowed = {os.path.relpath(path, root) for path in walker.borrowed}
    assert borrowed == {"build", "data", "env", "nested/out", "web/node_modules"}


def test_a_folder_over_the_limit_is_refused(root):
    put(root, {f"src/{number}": "" for number in range(9)})

    with pytest.raises(FolderTooLarge):
        Walker(str(root), [], Weight(8, 1000)).walk(str(root))


def test_a_commit_in_the_copy_is_undone_for_the_next_run_and_never_reaches_the_repository(root):
    head = commit(root, {"a": "one"})
    real = picture(root, with_change_times=True)

    copy = copy_of(root, Past(), "none")
    commit(type(root)(copy.path), {"a": "two"})
    subprocess.run(["git", "gc", "--quiet", "--prune=now"], cwd=copy.path, check=True)

    assert copy.written() == [".git", "a"]
    assert git(copy_of(root, Past(), "none").path, "rev-parse", "HEAD") == head
    assert picture(root, with_change_times=True) == real
