import contextlib
import os
import random
import shutil
import signal

import pytest

from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from support.agents import record
from support.snapshots import is_stored, record_script, size_on_disk

MIB = 1 << 20
LIMIT = "AGENTREWIND_SNAPSHOT_LIMIT"


@pytest.fixture(autouse=True)
def _own_copies(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


def fill(path, seed, size=MIB + 5):
    """The content cannot be compressed, and is stored in two chunks."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content := random.Random(seed).randbytes(size))
    return content


def project(cli, name):
    (folder := cli.folder / name).mkdir()
    return folder, fill(folder / "data", name)


@contextlib.contextmanager
def running(cli, id, script, *flags):
    """A recording that has run the script, and is killed when the block ends."""
    command = ["sh", "-c", f"{script}; echo ready; exec sleep 100"]
    with cli.start("record", "--id", id, *flags, "--", *command, start_new_session=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield
        finally:
            children = f"/proc/{process.pid}/task/{process.pid}/children"
            with contextlib.suppress(OSError), open(children) as file:
                pids = file.read().split()
                process.kill()
                for pid in pids:
                    os.kill(int(pid), signal.SIGKILL)
            process.kill()


def test_the_limit_drops_the_oldest_snapshots_but_no_destroyed_file(cli):
    cli.env[LIMIT] = "3.5M"
    precious, old = fill(cli.folder / "precious", 0), fill(cli.folder / "data", 1)
    record_script(cli, "destroys", "rm precious")
    shutil.rmtree(cli.store / "destroys")
    middle = fill(cli.folder / "data", 2)
    record_script(cli, "middle")
    assert is_stored(old)
    new = fill(cli.folder / "data", 3)
    assert "limit" not in record_script(cli, "new").stderr
    assert [is_stored(each) for each in (precious, old, middle, new)] == [True, False, False, True]
    assert size_on_disk() < 2.5 * MIB
    assert "missing or damaged" in cli("pack", "middle", "m.rewind", "--workspace", status=2).stderr


@pytest.mark.slow
def test_a_file_is_stored_again_after_its_snapshot_was_dropped(cli):
    cli.env[LIMIT] = "1500K"
    (first, content), (second, _) = project(cli, "first"), project(cli, "second")
    record_script(cli, "a", cwd=first)
    record_script(cli, "b", cwd=second)
    assert not is_stored(content)
    record_script(cli, "c", "rm data", cwd=first)
    assert is_stored(content)


@pytest.mark.slow
def test_needed_files_over_the_limit_are_reported_once_and_not_trimmed_again(cli):
    cli.env[LIMIT] = "900K"
    precious = fill(cli.folder / "precious", 0)
    assert record_script(cli, "a", "rm precious").stderr.count("agentrewind gc") == 1
    small = fill(cli.folder / "small", 1, 100)
    record_script(cli, "b")
    fill(cli.folder / "small", 2, 100)
    assert record_script(cli, "c").stderr.count("agentrewind gc") == 1
    assert is_stored(precious)
    assert is_stored(small)
    assert "over their limit" in cli("gc").stdout


def test_a_limit_that_is_no_size_is_refused(arw):
    assert "500M" in record_script(arw, "a", "touch ran", env={LIMIT: "lots"}, status=2).stderr
    assert not (arw.folder / "ran").exists()


@pytest.mark.slow
def test_a_running_or_killed_recording_keeps_what_it_destroyed(cli):
    other, _ = project(cli, "other")
    precious = fill(cli.folder / "precious", 0)
    tight = {"cwd": other, "env": {LIMIT: "1K"}}
    with running(cli, "killed", "rm -r precious"):
        record_script(cli, "a", **tight)
        assert cli.json("gc")["freed"]["sessions"] == 0
        assert is_stored(precious)
    shutil.rmtree(cli.store)
    fill(other / "data", 1)
    record_script(cli, "b", **tight)
    assert is_stored(precious)
    assert cli.json("gc")["freed"]["sessions"] == 1
    assert not is_stored(precious)


def test_gc_drops_only_what_nothing_uses(cli, arw):
    assert arw.json("gc")["kept"] == {"sessions": 0, "snapshotBytes": 0, "copies": 0, "copyBytes": 0}
    assert not SnapshotStore().path.exists()
    contents = {}
    for name in ("deleted", "renamed"):
        contents[name] = fill(cli.folder / "data", name)
        record_script(cli, name, "rm data")
    shutil.rmtree(cli.store / "deleted")
    (cli.folder / "tests").mkdir()
    (cli.store / "renamed").rename(cli.folder / "tests/case")
    (damaged := SnapshotStore().path.with_name("damaged-1.db")).write_text("old")

    planned = arw.json("gc", "--dry-run")
    assert is_stored(contents["deleted"])
    assert damaged.exists()
    done = arw.json("gc")
    assert (planned["freed"]["sessions"], done["freed"]["sessions"], done["kept"]["sessions"]) == (1, 1, 1)
    assert planned["freed"]["snapshotBytes"] == pytest.approx(done["freed"]["snapshotBytes"], rel=0.1)
    assert {name: is_stored(each) for name, each in contents.items()} == {"deleted": False, "renamed": True}
    assert size_on_disk() < 1.5 * MIB
    assert not damaged.exists()

    (cli.folder / "tests/case/meta.json").write_text("<<<<<<< a conflict")
    assert arw.json("gc")["freed"]["sessions"] == 0


@pytest.mark.slow
def test_a_missing_project_keeps_its_snapshots_until_it_is_forgotten(cli, arw):
    before, content = project(cli, "before")
    record_script(cli, "run", "rm data", cwd=before)
    after = before.rename(cli.folder / "after")
    assert f"gc --forget {before}" in arw("gc").stdout
    before.mkdir()  # A mount point without its disk looks like this, and so does a new clone.
    assert arw.json("gc")["missing"] == [{"path": str(before), "sessions": 1}]
    assert arw.json("gc", "--store", after / ".rewind")["missing"] == []
    assert arw.json("gc", "--forget", cli.folder)["kept"]["sessions"] == 1

    shutil.rmtree(after)
    assert arw.json("gc", "--forget", before)["missing"] == [{"path": str(after), "sessions": 1}]
    assert is_stored(content)
    assert arw.json("gc", "--forget", after)["freed"]["sessions"] == 1
    assert not is_stored(content)


@pytest.mark.slow
def test_gc_drops_a_replaced_session_a_killed_draft_and_idle_copies(cli, upstream):
    replaced = fill(cli.folder / "data", 0)
    record(cli, "ask('a')")
    kept = fill(cli.folder / "data", 1)
    record(cli, "ask('a')", "--force")
    killed = fill(cli.folder / "data", 2)
    with running(cli, "run", "true", "--force"):
        cli("gc")
        assert is_stored(killed)
    copy = cli.json("replay", "run")["workspace"]["path"]
    assert cli.json("gc", "--dry-run")["freed"]["copies"] == 1
    assert os.path.exists(copy)
    assert cli.json("gc")["freed"]["copyBytes"] > MIB
    assert not os.path.exists(copy)
    assert [is_stored(each) for each in (replaced, kept, killed)] == [False, True, False]


@pytest.mark.slow
def test_an_unpacked_copy_does_not_hide_the_original(cli):
    original, content = project(cli, "original")
    record_script(cli, "run", "rm data", cwd=original)
    cli("pack", "run", "../x.rewind", "--workspace", cwd=original)
    (elsewhere := cli.folder / "elsewhere").mkdir()
    cli("unpack", "../x.rewind", ".rewind", cwd=elsewhere)
    shutil.rmtree(elsewhere / ".rewind")
    assert cli.json("gc", cwd=elsewhere)["freed"]["sessions"] == 0
    assert is_stored(content)
