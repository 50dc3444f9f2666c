import os
import shutil
import stat

import pytest

from agentrewind_cli.workspace import listing
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.ids import blob_id
from support.agents import stored_bytes
from support.file_runs import edit_journal, record_steps, repository
from support.tracked_runs import TrackedRun, shell
from support.trees import picture
from support.workshop import git


def assert_stands_alone(folder, real):
    """Git works in the folder with the real repository out of its reach."""
    assert os.fsencode(real) not in stored_bytes(folder)
    real.rename(away := real.with_name("away"))
    shell(folder, "git fsck; git status; git commit -qam More --allow-empty; git gc -q; git worktree repair")
    assert git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir").split() == [f"{folder}", f"{folder}/.git"]
    away.rename(real)


def test_each_step_finds_the_files_exactly(arw, home):
    repository(arw.folder, "echo 1 > a; echo .env > .gitignore; echo x > .env; chmod 600 .env; ln -s a link; mkdir e")
    run, pictures = TrackedRun(arw.folder), []
    for script in "echo 2 >> a; git commit -qam Two", "mkdir ro; : > ro/a; chmod 555 ro; rm link", ":":
        pictures.append(picture(arw.folder))
        run.step(script)
    run.end()
    before = picture(arw.folder, with_change_times=True)

    for step, expected in enumerate(pictures):
        assert arw.json("checkout", "run", home / str(step), "--step", step)["step"] == step
        assert picture(home / str(step)) == expected
    (home / "end").mkdir()
    assert "Wrote 4 files" in arw("checkout", "run", home / "end").stdout

    assert picture(home / "end") == pictures[-1] and picture(arw.folder, with_change_times=True) == before
    assert [git(home / name, "log", "--format=%s").split() for name in "01"] == [["Start"], ["Two", "Start"]]
    for taken in home / "end", arw.folder / "a":
        assert "is not empty" in arw("checkout", "run", taken, status=2).stderr
    assert "has no step 3" in arw("checkout", "run", home / "3", "--step", 3, status=2).stderr
    assert not (home / "3").exists()


def test_worktrees_submodules_and_borrowed_objects_do_not_lead_back(arw, home):
    real = arw.folder / "real"
    real.mkdir()
    repository(real / "origin", "echo 1 > a")
    shell(
        real,
        """git clone -q --shared origin app; cd app; git -c protocol.file.allow=always submodule -q add ../origin sub
        git config -f .gitmodules submodule.sub.url none; git commit -qam Sub; git remote remove origin
        git config --remove-section submodule.sub; git -C sub remote remove origin
        rm -r .git/logs .git/modules/sub/logs
        git worktree add -q ../outside; git worktree add -q inside; git config core.hooksPath "$PWD/hooks"
        git config core.worktree "$PWD"; : > .git/index.lock""",
    )
    TrackedRun(real / "app").step("echo 2 >> a").end()

    arw("checkout", "run", out := home / "out", cwd=real / "app")

    assert [line.split()[0] for line in git(out, "worktree", "list").splitlines()] == [f"{out}", f"{out}/inside"]
    assert git(out / "inside", "rev-parse", "--git-common-dir") == f"{out}/.git"
    assert git(out / "sub", "rev-parse", "--show-toplevel") == f"{out}/sub"
    assert_stands_alone(out, real)


@pytest.mark.parametrize("script", ["echo 2 >> a; git commit -qam Two", "echo 2 >> a"])
def test_a_linked_worktree_becomes_a_repository(cli, upstream, home, script):
    real = cli.folder / "real"
    real.mkdir()
    shell(repository(real / "main", "echo 1 > a"), "git worktree add -qb side ../side")
    record_steps(cli, upstream, [script, "true"], cwd=real / "side")

    cli("checkout", "run", home / "start", "--step", 0, cwd=real / "side")
    cli("checkout", "run", home / "end", "--step", 1, cwd=real / "side")

    assert git(home / "start", "status", "--short", "--branch") == "## side"
    assert git(home / "start", "log", "--format=%s") == "Start"
    assert git(home / "end", "log", "--format=%H") == git(real / "side", "log", "--format=%H")
    assert_stands_alone(home / "end", real)


def test_packs_that_no_snapshot_holds_come_from_the_project(arw, home, monkeypatch):
    real = repository(arw.folder / "real", "head -c 300000 /dev/urandom > a; echo .venv > .gitignore")
    shell(real, "git gc -q; mkdir .venv; : > .venv/pyvenv.cfg")
    monkeypatch.setattr(listing, "HEAVY_FOLDER", listing.Weight(2000, 200_000))
    TrackedRun(real).step("echo 2 > b").end()

    assert arw.json("checkout", "run", home / "out", cwd=real)["leftOut"] == [".venv/"]
    assert_stands_alone(home / "out", real)


@pytest.fixture
def received(arw, home):
    """A session that came in a bundle with its files, on a machine that has never seen them."""
    repository(arw.folder, "echo 1 > a; echo '*.log' > .gitignore; echo 1 > old.log")
    run = TrackedRun(arw.folder).step("echo 2 >> a; mkdir d; echo n > d/new; echo log > b.log; git commit -qam Two")
    run.step("echo 3 >> a; ln -s a link").end()
    patch = arw("changes", "run").stdout
    arw("pack", "run", home / "run.rewind", "--workspace")
    arw("pack", "run", home / "bare.rewind")
    shutil.rmtree(SnapshotStore().path.parent)
    (home / "elsewhere").mkdir()
    arw.folder = home / "elsewhere"
    arw("unpack", home / "run.rewind", home / "session")
    return patch


def test_a_bundle_with_its_files_can_be_read_anywhere(arw, home, received):
    assert arw("changes", home / "run.rewind").stdout == received
    assert [line["step"] for line in arw.json("blame", home / "session", "a")["lines"]] == [None, 0, 1]
    arw("checkout", home / "session", home / "out")
    assert sorted(picture(home / "out")) == [".", ".gitignore", "a", "d", "d/new", "link"]
    assert "Pass --trust" in arw("bisect", home / "session", "--check", "! grep 3 a", status=2).stderr
    assert arw.json("bisect", home / "session", "--check", "! grep 3 a", "--trust")["step"] == 1
    assert "missing or damaged here" in arw("changes", home / "bare.rewind", status=2).stderr


def test_a_secret_that_the_run_wrote_stays_out_of_a_bundle_and_no_patch_is_made_without_it(arw, home):
    TrackedRun(arw.folder).step("echo 1 > a").step("echo DEBUG=1 > .env").end()
    arw("pack", "run", home / "run.rewind", "--workspace")
    shutil.rmtree(SnapshotStore().path.parent)

    assert "+++ b/a" in arw("changes", home / "run.rewind", "--to", 0).stdout
    assert "does not hold all the files" in arw("changes", home / "run.rewind", status=2).stderr


def test_a_strangers_journal_writes_nothing_outside_and_nothing_that_git_would_run(arw, home, received):
    file = {"mode": stat.S_IFREG | 0o6755, "id": blob_id(b"n\n"), "size": 2}
    journal = (home / "session" / "workspace.jsonl").read_text()

    def with_changes(*changes):
        (home / "session" / "workspace.jsonl").write_text(journal)
        entry = {"snapshot": "0", "step": 1, "changes": [{"path": path, "after": after} for path, after in changes]}
        edit_journal(home / "session", lambda entries: entries.append(entry))

    with_changes((".GIT", {"mode": stat.S_IFDIR, "id": "0"}), (".GIT/config", file), ("link/x", file), ("run", file))
    arw("checkout", home / "session", home / "out")
    assert sorted(picture(home / "out")) == [".", ".gitignore", "a", "d", "d/new", "link", "run"]
    assert stat.S_IMODE((home / "out" / "run").stat().st_mode) == 0o755

    with (store := SnapshotStore()).writing():
        outward = {"mode": stat.S_IFLNK, "id": store.put(b"../elsewhere")}
    store.close()
    for change in ("way", outward), ("pipe", file | {"mode": stat.S_IFIFO}), ("/abs", file), ("a", file | {"id": "1"}):
        with_changes(change)
        for words in ["changes"], ["checkout", home / "refused"]:
            assert arw(words[0], home / "session", *words[1:], status=2).stderr.count("\n") == 1
    assert not (home / "refused").exists()
