import os
import random
import shutil
import stat
import subprocess

import pytest

import agentrewind
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from support.file_runs import edit_journal, record_steps, repository, scripted
from support.tracked_runs import TrackedRun, shell
from support.trees import change_at_random, picture
from support.workshop import git


def as_git_sees(root):
    """Each file's and link's content, and whether it can be run."""
    files = picture(root, left_out=(".rewind", ".git")).items()
    return {name: (stat.S_ISLNK(mode), mode & 0o100, data) for name, (mode, _, data) in files if data is not None}


def apply(patch, folder, *flags):
    done = subprocess.run(["git", "apply", *flags], input=patch, cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def copy_of(root, target):
    return shutil.copytree(root, target, symlinks=True, ignore=shutil.ignore_patterns(".rewind"))


def listed(report):
    return {file["path"]: (file["status"], file["steps"]) for file in report["files"]}


def test_the_patch_takes_every_kind_of_file_from_the_start_to_the_end(cli, home):
    (home / ".gitconfig").write_text("[diff]\nnoprefix = true\nexternal = false\n[color]\nui = always\n")
    repository(
        cli.folder,
        r"""printf 'a\r\nb\r\n' > crlf; printf 'no end' > open; printf '\0\1' > binary; : > empty; echo x > run
        echo f > file; mkdir folder; echo f > folder/in; ln -s open link; ln -s folder way; echo t > turned""",
    )
    start = copy_of(cli.folder, home / "start")
    TrackedRun(cli.folder).step(
        r"""printf 'a\r\nc\r\n' > crlf; printf ' yet' >> open; printf '\0\2\377' > binary; rm empty; : > new-empty
        chmod +x run; printf 'caf\351\n' > "$(printf 'latin\351')"; echo q > 'a "b"	\c '; echo n > 'new
line'"""
    ).step(
        """rm file; mkdir file; echo f > file/in; rm -r folder; echo f > folder; ln -sfn crlf link
        rm way; mkdir way; echo w > way/in; rm turned; ln -s open turned; git add -A; git commit -qm More"""
    ).end()

    apply(cli("changes", "run", text=False).stdout, start)

    assert as_git_sees(start) == as_git_sees(cli.folder)
    files = listed(cli.json("changes", "run"))
    assert (files["file"], files["file/in"], files["run"]) == (("deleted", [1]), ("added", [1]), ("modified", [0]))
    assert os.fsdecode(b"latin\xe9") in files and not any(".git" in name for name in files)


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 24))])
def test_random_changes_apply_and_check_out(cli, home, seed):
    chance = random.Random(seed)
    for _ in range(25):
        change_at_random(cli.folder, chance)
    run, pictures = TrackedRun(cli.folder), []
    for _ in range(4):
        pictures.append(picture(cli.folder, left_out=(".rewind", ".git")))
        for _ in range(5):
            change_at_random(cli.folder, chance)
        run.snapshot()
    run.end()
    step = chance.randrange(4)

    agentrewind.checkout("run", home / "then", step=step)
    assert picture(home / "then", left_out=(".git",)) == pictures[step]

    shell(home / "then", "find . -name .git -prune -exec rm -r {} +; find . -mindepth 1 -type d -empty -delete")
    apply(agentrewind.changes("run", first=step).patch, home / "then", "--allow-empty")
    assert as_git_sees(home / "then") == as_git_sees(cli.folder)


def test_ranges_of_steps_and_the_list(arw):
    repository(arw.folder, "echo 1 > a")
    TrackedRun(arw.folder).step("echo 2 >> a; echo t > temp").step("touch a").step("echo 3 >> a; rm temp").step().end()

    assert listed(arw.json("changes", "run")) == {"a": ("modified", [0, 2])}
    assert listed(arw.json("changes", "run", "--to", 1)) == {"a": ("modified", [0]), "temp": ("added", [0])}
    assert " 2\n+3\n" in arw("changes", "run", "--from", 2, "--to", 2).stdout
    assert arw("changes", "run", "--stat").stdout == "status\tpath\tadded\tremoved\tsteps\nmodified\ta\t2\t0\t0,2\n"
    nothing = arw("changes", "run", "--from", 3)
    assert (nothing.stdout, nothing.stderr) == ("", "agentrewind: No file changed.\n")
    assert "has no step 4: its steps are 0 to 3." in arw("changes", "run", "--to", 4, status=2).stderr
    assert "is after" in arw("changes", "run", "--from", 2, "--to", 1, status=2).stderr


def test_a_worktree_inside_the_project_is_left_out(arw):
    repository(arw.folder, "echo 1 > a; git add a")
    TrackedRun(arw.folder).step("git commit -q --allow-empty -m One; git worktree add -q trees/x; echo 2 > a").end()

    assert list(listed(arw.json("changes", "run"))) == ["a"]


def test_what_git_ignored_then_is_left_out_and_what_it_tracked_is_not(arw):
    repository(arw.folder, "echo '*.log' > .gitignore; echo 1 > kept.log; git add -f kept.log; echo 1 > gone.log")
    shell(arw.folder, "mkdir .git/info; echo mine > .git/info/exclude")
    TrackedRun(arw.folder).step(
        """echo 2 | tee kept.log new.log mine later; rm gone.log; echo out/ >> .gitignore; mkdir out cache; : > out/a
        echo '*' > cache/.gitignore; : > cache/a; git init -q inner; : > inner/own.log; mkdir -p node_modules/a"""
    ).end()
    shell(arw.folder, "echo later > .gitignore; git rm -q -f --cached kept.log")

    report = arw.json("changes", "run")

    assert sorted(listed(report)) == [".gitignore", "inner/own.log", "kept.log", "later"]
    assert report["leftOut"] == ["node_modules/"] and "lacks node_modules/" in arw("changes", "run").stderr


def test_a_file_that_no_snapshot_holds_is_named(arw, home):
    TrackedRun(arw.folder).step("truncate -s 101M large; echo a > small").end()

    result = arw("changes", "run")
    assert "+++ b/small" in result.stdout and "The patch lacks large" in result.stderr
    (arw.folder / "large").unlink()
    assert arw.json("checkout", "run", home / "out")["leftOut"] == ["large"]


def test_the_patch_of_a_subfolder_applies_anywhere_in_its_repository(cli, upstream, home):
    repository(cli.folder, "mkdir app; echo 1 > app/a; echo '*.log' > .gitignore")
    copies = [copy_of(cli.folder, home / name) for name in ("one", "two")]
    record_steps(cli, upstream, ["echo 2 >> a; : > b.log"], "--workspace", ".", cwd=cli.folder / "app")

    found = agentrewind.changes(next(cli.folder.glob("**/.rewind/run")))

    assert ([file.path for file in found.files], found.prefix) == (["a"], "app/")
    apply(found.patch, copies[0])
    apply(found.patch, copies[1] / "app")
    assert [(each / "app" / "a").read_text() for each in copies] == ["1\n2\n"] * 2


@pytest.mark.slow
def test_a_fork_has_its_own_patch_and_one_from_its_parent(cli, arw, upstream, home, level):
    repository(cli.folder, "echo 0 > a")
    start = copy_of(cli.folder, home / "start")
    record_steps(cli, upstream, ["echo 1 >> a", "echo old > b; echo old >> a"])
    upstream.answer = scripted(["", 'echo "$PWD" > c; ln -s "$PWD/a" link; echo new >> a'])
    cli("fork", "run", "--step", 1, "--id", "child")

    apply(agentrewind.changes("child").patch, start)
    report = arw.json("changes", "run", "child")
    compared = arw.json("diff", "run", "child")
    assert "- file b deleted (+0 -1)" in arw("diff", "run", "child").stdout
    assert arw.json("changes", "run", "child", "--from", 1, "--to", 0)["files"] == []
    apply(agentrewind.changes("run", "child").patch, cli.folder)

    assert as_git_sees(start) == as_git_sees(cli.folder)
    assert (start / "c").read_text() == f"{cli.folder}\n" and (start / "link").readlink() == cli.folder / "a"
    added = ("added", [1])
    assert listed(report) == {"a": ("modified", [0, 1]), "b": ("deleted", []), "c": added, "link": added}
    assert compared["files"] == report["files"]


def test_diff_compares_only_the_files_that_the_runs_changed(arw):
    TrackedRun(arw.folder).step("echo 1 > out").end()
    (arw.store / "run").rename(arw.store / "first")
    (arw.folder / "yours").write_text("An edit between the runs.")
    TrackedRun(arw.folder).step("echo 2 > out").end()

    report = arw.json("diff", "first", "run", "--exit-code", status=1)

    assert (report["changes"], list(listed(report))) == ([], ["out"])
    assert list(listed(arw.json("changes", "first", "run"))) == ["out", "yours"]
    shutil.rmtree(SnapshotStore().path.parent)
    assert "The files are not compared" in arw("diff", "first", "run", "--exit-code").stderr


def test_the_file_that_holds_the_recordings_output_is_no_change(cli):
    with open("out.txt", "w") as output:
        assert cli.start("record", "--id", "run", "--", "sh", "-c", "echo 1 | tee a", stdout=output).communicate()

    assert listed(cli.json("changes", "run")) == {"a": ("added", [])}


def test_a_terminal_gets_no_control_character_and_no_binary_data(cli, terminal):
    TrackedRun(cli.folder).step(r"printf '\033]0;title\007\n' > text; printf '\0' > binary").end()

    shown = terminal("changes", "run")

    assert "+\\x1b]0;title\\x07\n" in shown and "Binary file" in shown and "literal" not in shown
    assert "\x1b]" not in terminal("blame", "run", "text")


def test_a_run_that_was_killed_says_that_its_end_is_unknown(arw):
    TrackedRun(arw.folder).step("echo 1 > a").step("echo 2 > b").end(is_killed=True)

    assert "stopped before its end" in arw("changes", "run").stderr
    assert "notes" not in arw.json("changes", "run", "--to", 0)


def lose_the_store(arw):
    shutil.rmtree(SnapshotStore().path.parent)


def lose_a_file(arw):
    with (store := SnapshotStore()).writing():
        store.query("DELETE FROM objects WHERE id = ?", bytes.fromhex(git(arw.folder, "hash-object", "a")))
    store.close()
    (arw.folder / "a").unlink()


def lose_the_journal(arw):
    (arw.store / "run" / "workspace.jsonl").unlink()


def leave_the_workspace(arw):
    edit_journal(arw.store / "run", lambda entries: entries[0]["changes"][-1].update(path="../a"))


def record_without(arw):
    shutil.rmtree(arw.store / "run")
    arw("record", "--id", "run", "--no-workspace", "--", "true")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lose_the_store, "missing or damaged here"),
        (lose_a_file, "missing or damaged here"),
        (lose_the_journal, "journal of run is incomplete"),
        (leave_the_workspace, "not a path that a journal can have"),
        (record_without, "has no snapshots"),
    ],
)
def test_without_whole_snapshots_every_command_refuses(arw, home, damage, reason):
    TrackedRun(arw.folder).step("echo 1 > a; echo 2 > b").end()
    damage(arw)

    for words in ["changes"], ["blame", "a"], ["checkout", home / "new" / "out"], ["bisect", "--check", "false"]:
        result = arw(words[0], "run", *words[1:], status=2)
        assert reason in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
    assert not (home / "new").exists()
    arw("inspect", "run")


def test_a_log_and_a_fork_that_ran_nothing_are_refused(cli, upstream, work):
    record_steps(cli, upstream, ["echo 1 > a"])
    cli("fork", "run", "--step", 0, "--no-run", "--id", "child")

    assert "is a log, and has no snapshots" in cli("changes", work.log, status=2).stderr
    assert "ran no program" in cli("changes", "child", status=2).stderr
