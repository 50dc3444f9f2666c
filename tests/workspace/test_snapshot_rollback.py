"""The rollback of a recording that has snapshots."""

import os
import shutil
import stat
from unittest.mock import Mock

import pytest

from agentrewind_cli.session.events import Reply, ToolRequest
from agentrewind_cli.session.journal import FileState, JournalEntry, PathChange
from agentrewind_cli.store.journal import append_to_journal, read_journal
from agentrewind_cli.workspace.snapshots import taking
from agentrewind_cli.workspace.snapshots.database import snapshots_folder
from agentrewind_cli.workspace.swapping import Swapper
from support.agents import agent, record
from support.tracked_runs import TrackedRun, exact, shell
from support.workshop import commit, git, put, rollback, snapshot

LINES = "1\n2\n3\n4\n5\n"


@pytest.fixture
def root(cli):
    put(cli.folder, {"a": LINES, "d/b": "b\n"})
    return cli.folder


def test_the_users_later_work_stays(root):
    run = TrackedRun(root).step("echo 6 >> a; rm d/b; mkdir new; echo x > new/x").end()
    shell(root, "sed -i s/1/mine/ a; echo mine > new/mine")
    assert list(run.undo(status=1)["left"]) == ["a", "new"]
    assert snapshot(root) == {"a": "mine\n2\n3\n4\n5\n6\n", "d/b": "b\n", "new/mine": "mine\n"}


def test_one_step_alone_keeps_later_edits_and_the_rest_can_follow(root):
    run = TrackedRun(root).step("sed -i s/1/x/ a").step("sed -i s/3/y/ a").step("sed -i s/5/z/ a; rm d/b").end()
    for _ in range(2):
        run.undo("--only-step", 1)
        assert snapshot(root) == {"a": "x\n2\n3\n4\nz\n"}
    run.undo()
    assert snapshot(root) == {"a": LINES, "d/b": "b\n"}


def test_one_step_is_not_taken_out_from_under_a_later_one(root):
    run = TrackedRun(root).step("sed -i s/1/x/ a").step("sed -i s/x/y/ a").end()
    assert "a change that stays" in run.undo("--only-step", 0, status=1)["left"]["a"]


def test_a_path_brings_the_other_end_of_its_move_and_its_folders(root):
    run = TrackedRun(root).step("mkdir e; mv d/b e/c; rmdir d; rm a").end()
    run.undo("--path", "c")
    assert list(exact(root)) == [".", "d", "d/b"]


def test_changes_without_a_step_of_their_own(root):
    run = TrackedRun(root).step("rm a", step=None).step().step("rm d/b", since=1).end()
    assert list(run.undo("--step", 2, status=1)["left"]) == ["d/b"]
    run.undo("--step", 1)
    assert list(snapshot(root)) == ["d/b"]
    run.undo()
    assert snapshot(root)["a"] == LINES


def test_what_has_no_kept_content_is_named(root, monkeypatch):
    monkeypatch.setattr(taking, "LARGE_FILE", 5)
    put(root, {"node_modules/m": "m"})
    run = TrackedRun(root).step("mv a moved; rm -r node_modules d; mkdir env; touch env/pyvenv.cfg").end()
    assert list(run.undo(status=1)["left"]) == ["a", "env", "moved", "node_modules"]
    assert snapshot(root) == {"moved": LINES, "d/b": "b\n", "env/pyvenv.cfg": ""}


def test_a_killed_recordings_last_changes_are_named(root):
    run = TrackedRun(root).step("rm a").end(is_killed=True)
    shell(root, "rm d/b; echo x > late")
    assert list(run.undo(status=1)["left"]) == ["d/b", "late"]
    assert snapshot(root) == {"a": LINES, "late": "x\n"}


def test_a_run_in_a_copy_changes_nothing(root):
    run = TrackedRun(root).step("rm a")
    run.meta.workspace.in_copy = True
    assert "scratch copy" in run.end().undo()["notes"][0]
    assert "a" not in snapshot(root)


def test_a_clone_gets_its_content_from_git(root, tmp_path_factory):
    commit(root)
    put(root, {"untracked": "u\n"})
    run = TrackedRun(root).step("echo x > a; rm untracked; mv d e").end()
    clone = shutil.copytree(root, tmp_path_factory.mktemp("clone") / "p", copy_function=shutil.copy)
    shutil.rmtree(snapshots_folder())
    report = run.undo("--root", clone, status=1)
    assert (list(report["left"]), snapshot(clone)) == (["untracked"], {"a": LINES, "d/b": "b\n"})
    assert "missing or damaged" in report["notes"][0]


@pytest.mark.parametrize(
    "script", ["git checkout -b objects/x; git rm a; git commit -m x", "git reset --hard HEAD~", "rm -rf .git"]
)
def test_gits_state_goes_back(root, script):
    commit(root)
    commit(root, {"c": "c\n"})
    run, start = TrackedRun(root), exact(root)
    run.step(script).end()
    shell(root, "if [ -d .git ]; then touch d/b; git status; fi")
    os.utime(root / "d/b", ns=(0, start["d/b"][1]))
    end, objects = exact(root), set(root.glob(".git/objects/*/*"))
    run.undo()
    assert exact(root) == start
    assert objects <= set(root.glob(".git/objects/*/*"))
    git(root, "fsck")
    rollback("--revert")
    assert exact(root) == end


@pytest.mark.parametrize("later", ["git commit --allow-empty -m mine", "touch mine; git add mine"])
@pytest.mark.slow
def test_gits_state_stays_if_the_user_has_changed_it(root, later):
    commit(root)
    run = TrackedRun(root).step("git rm a; git commit -m x").end()
    shell(root, later)
    state = exact(root / ".git")
    assert list(run.undo(status=1)["left"]) == [".git"]
    assert (exact(root / ".git"), snapshot(root)["a"]) == (state, LINES)


@pytest.mark.parametrize(
    ("script", "later", "left"),
    [
        ("git rm a; git commit -m x", "touch d/b; git status", []),
        ("git rm a; git commit -m x", "git commit --allow-empty -m mine", [".git"]),
        ("rm -rf .git", "git branch mine", [".git"]),
    ],
)
@pytest.mark.slow
def test_revert_takes_gits_state_whole_or_not_at_all(root, script, later, left):
    commit(root)
    run = TrackedRun(root).step(script).end()
    end = snapshot(root / ".git")
    run.undo()
    shell(root, later)
    changed = snapshot(root / ".git")
    assert list(rollback("--revert", status=len(left))["left"]) == left
    assert snapshot(root / ".git") == (changed if left else end)


def test_a_crash_while_a_link_becomes_a_folder_is_recovered_from(root, monkeypatch):
    run = TrackedRun(root).step("mv d e; ln -s e d").end()
    end = exact(root)
    with monkeypatch.context() as patch:
        patch.setattr(Swapper, "_swap_all", Mock(side_effect=MemoryError))
        with pytest.raises(MemoryError):
            run.undo()
    rollback("--revert")
    assert exact(root) == end


def test_a_new_repository_keeps_its_objects(root):
    run = TrackedRun(root).step("git init; git add a; git init d").end()
    assert list(run.undo(status=1)["left"]) == [".git"]
    assert not (root / "d/.git").exists()


@pytest.mark.slow
def test_a_moved_repository_goes_only_if_no_object_is_lost(root):
    commit(root / "d")
    run, start = TrackedRun(root), exact(root)
    run.step("cd d; git commit --allow-empty -m x").step("mv d e").end()
    assert list(run.undo(status=1)["left"]) == ["e/.git"]
    assert exact(root / "d/.git")["HEAD"] == start["d/.git/HEAD"]
    rollback("--revert")
    run.undo("--step", 1)
    assert not (root / "e").exists()


def test_a_strangers_journal_stays_inside(root, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    commit(root)
    (root / "door").symlink_to(outside)
    run = TrackedRun(root).step("rm a; git config a.b c").end(foreign=True)
    file = next(each.before for each in read_journal(run.path)[0].changes if each.path == "a")
    paths = ["door/x", "door/sub/x", ".git/hooks/pre-commit", ".GIT/config", "d/.git", "d/.git/config", ".rewind/x"]
    changes = [PathChange(path=path, before=file) for path in paths]
    changes += [PathChange(path="door/sub", before=FileState(mode=stat.S_IFDIR | 0o755, id="1"))]
    append_to_journal(run.path, JournalEntry(step=0, changes=changes))
    state = exact(root / ".git")
    assert set(run.undo("--root", root, status=1)["left"]) == {*paths, "door/sub", ".git"}
    assert (exact(root / ".git"), list(outside.iterdir())) == (state, [])


AGENT = """
    import helper, subprocess
    open("early", "w").close()
    history = [{"role": "user", "content": "Tidy up."}]
    while calls := (reply := message(history)).get("tool_calls"):
        history.append(reply)
        for call in calls:
            subprocess.run(json.loads(call["function"]["arguments"])["command"], shell=True, check=True)
            history.append({"role": "tool", "tool_call_id": call["id"], "content": "ok"})
"""


def recorded(cli, upstream, *scripts, flags=()):
    """Returns the files as the run found them."""
    calls = ([ToolRequest(id=str(n), name="bash", args={"command": script})] for n, script in enumerate(scripts))
    replies = iter([*(Reply(tool_calls=each) for each in calls), Reply(text="Done.")])
    upstream.answer = lambda request: next(replies)
    put(cli.folder, {"helper.py": ""})
    command = agent(AGENT)
    cli.store.mkdir()
    start = exact(cli.folder)
    cli("record", "--id", "run", *flags, "--", *command, env={"PYTHONDONTWRITEBYTECODE": None})
    return start


@pytest.mark.slow
def test_a_patched_file_keeps_the_users_edit_to_another_line(root, cli, upstream):
    edit = ToolRequest(id="1", name="edit_file", args={"path": "a", "old": "2\n", "new": "x\n"})
    replies = iter([Reply(tool_calls=[edit]), Reply(text="Done.")])
    upstream.answer = lambda request: next(replies)
    record(cli, 'message([{"role": "user", "content": "Go."}]); os.system("sed -i s/2/x/ a"); ask("Next?")')
    shell(root, "sed -i s/5/mine/ a")
    rollback("run", "--apply", "--yes")
    assert snapshot(root)["a"] == "1\n2\n3\n4\nmine\n"


def test_a_real_run_is_undone_byte_for_byte(root, cli, upstream, in_copy):
    commit(root, {".gitignore": "*.bin\n"})
    put(root, {"data.bin": os.urandom(3 << 20), "locked/f": "f\n"})
    (root / "locked").chmod(0o555)
    locks = "chmod 755 locked; rm locked/f; mkdir -p new/in; touch new/in/x; chmod 555 new/in new locked"
    start = recorded(cli, upstream, "rm data.bin; git rm -q a", locks)
    end = exact(root)
    assert "__pycache__" in end
    preview = cli("rollback", "run").stdout
    assert "restore  data.bin from the snapshot" in preview
    assert "restore  .git" in preview
    assert "cannot be restored" not in preview
    cli("rollback", "run", "--apply", "--yes")
    assert exact(root) == start
    cli("rollback", "--revert")
    assert exact(root) == end


@pytest.mark.slow
def test_a_model_step_includes_the_wrapped_tool_that_it_asked_for(root, cli, upstream):
    recorded(cli, upstream, "agentrewind exec -- rm a", "agentrewind exec -- rm d/b")
    step = next(entry.step for entry in read_journal(cli.store / "run") if entry.call is not None)
    assert [file["path"] for file in rollback("run", "--only-step", step - 1)["files"]] == ["a"]


@pytest.mark.slow
def test_a_damaged_journal_gives_way_to_the_traffic(root, cli, upstream):
    recorded(cli, upstream, "mv a c")
    (cli.store / "run" / "workspace.jsonl").write_text("nonsense\n")
    assert "missing or damaged" in cli("rollback", "run", "--apply", "--yes").stderr
    assert snapshot(root)["a"] == LINES


@pytest.mark.slow
def test_a_run_from_a_subfolder(root, cli):
    commit(root)
    cli("record", "--id", "run", "--", "rm", "b", "../a", cwd=root / "d")
    session = next(root.rglob(".rewind")) / "run"
    assert list(rollback(session, "--root", root / "d")["left"]) == [str(root / "a")]
    assert [file["path"] for file in rollback(session, "--root", root)["files"]] == ["a", "d/b"]
    cli("rollback", "run", "--apply", "--yes", cwd=root / "d")
    assert snapshot(root) == {"a": LINES, "d/b": "b\n"}


@pytest.mark.slow
def test_a_workspace_elsewhere(cli, tmp_path_factory):
    put(other := tmp_path_factory.mktemp("other"), {"a": LINES})
    cli("record", "--id", "run", "--workspace", other, "--", "rm", other / "a")
    rollback("run", "--apply", "--yes")
    assert snapshot(other) == {"a": LINES}
    rollback("--revert")
    assert snapshot(other) == {}
