"""Nothing outside the project is touched, nothing from the log is run, and nothing is lost."""

import errno
import os
import random
import time
from pathlib import Path

import pytest

from agentrewind_cli.errors import RewindError
from agentrewind_cli.workspace import swapping
from support.workshop import commit, git, put, rollback, snapshot

OUTSIDE = {"file": "agent\n"}


@pytest.fixture
def outside(work):
    folder = work.root.with_name("project-twin")
    put(folder, OUTSIDE)
    (work.root / "door").symlink_to(folder)
    (work.root / "pointer").symlink_to(folder / "file")
    return folder


@pytest.mark.parametrize("path", ["../project-twin/file", "{outside}/file", "x/../../project-twin/file", "door/file"])
@pytest.mark.parametrize("action", ["create", "update", "mv {} in", "mv in {}", "mv {}.gone {}", "rm {}.gone"])
def test_paths_that_lead_outside(work, outside, path, action):
    path = path.format(outside=outside)
    work.put({"in": "agent\n"} if action == "mv {} in" else {})
    if " " in action:
        file = {"content": "planted\n", "startLine": 1, "numLines": 2, "totalLines": 2}
        work.tool("Read", {"file_path": f"{path}.gone"}, details={"file": file})
        work.tool("Bash", {"command": action.format(path, path)})
    else:
        details = {"type": action, "content": "agent\n", "originalFile": "planted\n"}
        work.tool("Write", {"file_path": path, "content": "agent\n"}, details=details)
    before = work.files
    assert "outside the project" in " ".join(work.undo(status=1)["left"].values())
    assert (snapshot(outside), work.files) == (OUTSIDE, before)


def test_a_link_to_a_file_outside_is_not_written_through(work, outside):
    work.write("pointer", "edited\n")
    assert "symbolic link" in work.undo(status=1)["left"]["pointer"]
    assert snapshot(outside) == {"file": "edited\n"}


def test_a_hard_link_outside_keeps_its_content(work, outside):
    work.put({"a": "old\n"})
    work.write("a", "new\n")
    os.link(work.root / "a", outside / "twin")
    work.undo()
    assert (work.files["a"], snapshot(outside)["twin"]) == ("old\n", "new\n")


def test_a_link_inside_the_project_is_followed(work):
    work.put({"AGENTS.md": "old\n"})
    (work.root / "CLAUDE.md").symlink_to("AGENTS.md")
    work.edit("CLAUDE.md", "old", "new")
    work.undo()
    assert work.files == {"AGENTS.md": "old\n", "CLAUDE.md": Path("AGENTS.md")}


def test_revert_does_not_follow_a_folder_that_became_a_link(work, outside):
    work.write("d/new", "agent\n")
    work.undo()
    (work.root / "d").symlink_to(outside)
    assert list(rollback("--revert", status=1)["left"]) == ["d/new"]
    assert snapshot(outside) == OUTSIDE


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", "sub/.GIT/config", ".rewind/run/meta.json"])
def test_gits_and_our_own_files_are_not_written(work, name):
    work.put({name: "planted\n"})
    work.write(name, "harmless\n")
    work.undo(status=1)
    assert (work.root / name).read_text() == "harmless\n"


def test_the_log_itself_is_not_written(work):
    work.path = work.root / "log.jsonl"
    work.tool("Edit", {"file_path": "log.jsonl", "old_string": "planted", "new_string": '"Tidy up."'})
    before = work.log.read_bytes()
    assert "outside the project" in " ".join(work.undo(status=1)["left"].values())
    assert work.path.read_bytes() == before


def test_no_command_of_the_log_or_the_repository_is_run(work, tmp_path):
    mark = tmp_path / "ran"
    commit(work.root, {"a": "1\n", "b.big": "2\n", ".gitattributes": "*.big filter=f\n"})
    git(work.root, "config", "filter.f.smudge", f"touch {mark}")
    git(work.root, "config", "core.fsmonitor", f"touch {mark}")
    work.bash("rm a b.big")
    work.tool("Bash", {"command": f"touch {mark}; rm $(touch {mark}) '`touch {mark}`'; sed -i 'e touch {mark}' c"})
    assert "b.big" in work.undo(status=1)["left"]
    assert work.files["a"] == "1\n"
    assert not mark.exists()


def test_a_write_that_fails_puts_everything_back(work, monkeypatch):
    work.put({"a": "old\n", "b": "old b\n"})
    work.write("b", "new\n")
    work.write("a", "new\n")
    save, written = swapping.save, []

    def fill_up(source, path, **options):
        save(source, path, **options)
        written.append(path)
        if [each.is_relative_to(work.root) for each in written].count(True) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(swapping, "save", fill_up)
    with pytest.raises(RewindError, match=r"No space left.*Nothing was changed"):
        work.undo()
    assert work.files == {"a": "new\n", "b": "new\n"}


def test_nothing_is_changed_without_a_backup(work, cli, tmp_path):
    work.write("a", "new\n")
    put(tmp_path, {"state": "not a folder"})
    result = cli("rollback", work.log, "--apply", "--yes", env={"XDG_STATE_HOME": tmp_path / "state"}, status=2)
    assert "Cannot keep a backup" in result.stderr
    assert work.files == {"a": "new\n"}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_kill_at_any_moment_loses_nothing(work, cli, home, seed):
    work.put({f"{folder}/{n}": f"{folder} {n}\n" for folder in ("edited", "moved", "removed") for n in range(25)})
    start = work.files
    for n in range(25):
        work.edit(f"edited/{n}", "edited", "changed")
        work.write(f"new/{n}", f"new {n}\n")
        work.read(f"removed/{n}")
    work.bash("mv moved there; rm -r removed")
    end, chance = work.files, random.Random(seed)

    # The moment is tied to progress, which a busy machine cannot shift.
    state = home / ".local/state/agentrewind/rollback"
    touched = work.root / chance.choice(sorted({*start, *end}))
    existed, blobs = inode(touched), chance.randrange(100)
    child = cli.start("rollback", work.log, "--apply", "--yes", stdout=None)
    while child.poll() is None:
        if len(list(state.glob("*/*"))) > blobs if seed % 3 == 0 else inode(touched) != existed:
            child.kill()
        time.sleep(0.0002)
    child.communicate()

    files = {name: text for name, text in work.files.items() if not name.endswith(".tmp")}
    assert all(text in (start.get(name), end.get(name)) for name, text in files.items())
    if seed % 2:
        work.undo()
        assert work.files == start
    if list(state.glob("*/manifest.json")):
        rollback("--revert")
    assert work.files == end


def inode(path):
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return False
