"""A log with the snapshots of hooks: whose change is whose, and what happens when a snapshot is missing."""

import os
import subprocess
import time

import pytest

from agentrewind_cli.store.locks import locked
from support.hooked_agent import HookedAgent
from support.snapshots import is_stored
from support.trees import picture
from support.working_day import git, make_repository

LINES = "".join(f"line {number}\n" for number in range(12))


@pytest.fixture
def agent(arw):
    make_repository(arw.folder)
    (arw.folder / "long.txt").write_text(LINES)
    arw("hooks", "install", "claude")
    return HookedAgent(arw.folder)


def changed(arw, agent):
    return {each["path"]: each["steps"] for each in arw.json("changes", agent.log)["files"]}


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_the_users_edits_between_steps_are_nobodys_step(arw, agent, home):
    folder, head = arw.folder, git(arw.folder, "rev-parse", "HEAD")
    agent.prompt()
    first = agent.shell("sed -i 's/line 1$/one/' long.txt && rm scratch.txt && git commit -qm A README.md")
    edit(folder / "long.txt", "line 6", "mine")
    (folder / "mine.txt").write_text("Mine.\n")
    os.utime(folder / "calc.py", (1, 1))
    git(folder, "status")
    (folder / "sub").mkdir()
    agent.cwd = folder / "sub"
    second = agent.shell("sed -i 's/line 10/ten/' ../long.txt && git commit -qm B --allow-empty")

    assert changed(arw, agent) == {"long.txt": [first, second], "scratch.txt": [first]}
    assert "mine" not in arw("changes", agent.log).stdout
    blamed = {line["text"]: line["step"] for line in arw.json("blame", agent.log, "long.txt")["lines"]}
    assert (blamed["one"], blamed["mine"], blamed["ten"]) == (first, None, second)
    assert [row["step"] for row in arw.json("inspect", agent.log) if row.get("files")] == [first, second]
    arw("checkout", agent.log, home / "then", "--step", second)
    assert (home / "then" / "long.txt").read_text() == LINES.replace("line 1\n", "one\n").replace("line 6", "mine")
    for check, verdict in (("! grep ten long.txt", ("step", second)), ("test ! -e mine.txt", ("between-steps", None))):
        found = arw.json("bisect", agent.log, "--check", check, "--isolation", "copy", status=None)
        assert (found["verdict"], found["step"]) == verdict

    assert "stays: long.txt, mine.txt" in arw("rollback", agent.log, "--apply", "--yes").stderr
    assert (folder / "long.txt").read_text() == LINES.replace("line 6", "mine")
    assert (folder / "scratch.txt").exists() and (folder / "mine.txt").exists()
    assert git(folder, "rev-parse", "HEAD") == head


def test_parallel_calls_and_another_agent(arw, agent):
    folder, other = arw.folder, HookedAgent(arw.folder)
    write, script = agent.ask(
        ("Write", {"file_path": str(folder / "new" / "a.txt"), "content": "a"}), ("Bash", {"command": "make"})
    )
    (theirs,) = other.ask(("Bash", {"command": "echo b > b.txt; ./unknown"}))
    with agent.running(script):
        (folder / "made.txt").write_text("made\n")
        with agent.running(write), other.running(theirs):
            (folder / "new").mkdir()
            for name in ("new/a.txt", "b.txt", "whose.txt"):
                (folder / name).write_text(name)
    assert changed(arw, agent) == {"made.txt": [script], "new/a.txt": [write]}
    assert changed(arw, other) == {"b.txt": [theirs]}
    assert "whose.txt" in arw("changes", other.log).stderr
    undone = arw.json("rollback", agent.log, "--apply", "--yes", status=1)
    assert [each["path"] for each in undone["leftAlone"]] == ["whose.txt"]
    assert [(folder / name).exists() for name in ("new", "made.txt", "b.txt", "whose.txt")] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.slow
def test_edits_while_the_agent_asks_for_permission_stay(arw, agent):
    declined, allowed = agent.ask(("Bash", {"command": "rm -r ."}), ("Bash", {"command": "make"}))
    agent.hook("PreToolUse", tool_use_id=f"t{declined}")
    (arw.folder / "first.txt").write_text("Mine.\n")
    agent.result(declined, "The user doesn't want to proceed with this tool use.", is_error=True)
    with agent.running(allowed, duration_ms=1):
        time.sleep(0.02)
        (arw.folder / "second.txt").write_text("Mine.\n")
        time.sleep(2.05)
        (arw.folder / "made.txt").write_text("made\n")
    assert changed(arw, agent) == {"made.txt": [allowed]}
    arw("rollback", agent.log, "--apply", "--yes")
    assert sorted(path.name for path in arw.folder.glob("*.txt")) == [
        "first.txt",
        "long.txt",
        "scratch.txt",
        "second.txt",
    ]


def test_a_command_that_runs_on_does_not_take_the_users_edits(arw, agent):
    (server,) = agent.ask(("Bash", {"command": "./serve > out.log"}))
    with agent.running(server):
        agent.answer()
        for name in ("out.log", "mine.txt"):
            (arw.folder / name).write_text(name)
        agent.prompt()
    assert changed(arw, agent) == {}
    assert "mine.txt: no snapshot shows" in arw("rollback", agent.log, "--apply", "--yes", status=1).stdout
    assert (arw.folder / "mine.txt").exists() and (arw.folder / "out.log").exists()


@pytest.mark.slow
def test_a_hook_does_not_wait_for_a_busy_store(arw, agent, home):
    agent.prompt()
    (step,) = agent.ask(("Bash", {"command": "make"}))
    with locked(home / ".local/state/agentrewind/snapshots/lock", exclusive=True):
        agent.hook("PreToolUse", tool_use_id=f"t{step}")
    assert arw.json("hooks status")["logs"][0]["lacking"] == [{"step": step, "reason": "the snapshot store was busy"}]


def test_a_step_without_a_snapshot_is_named(arw, agent, home):
    good = agent.shell("rm scratch.txt")
    (lock := home / ".local/state/agentrewind/snapshots/lock").unlink()
    lock.mkdir()
    bad = agent.shell("rm long.txt")
    lock.rmdir()
    (arw.folder / "mine.txt").write_text("Mine.\n")
    agent.answer()
    (log,) = arw.json("hooks status")["logs"]
    assert [each["step"] for each in log["lacking"]] == [bad] and "cannot be used" in log["lacking"][0]["reason"]
    assert f"Step {bad} lacks a snapshot" in arw("changes", agent.log).stderr
    assert changed(arw, agent) == {"scratch.txt": [good]}
    assert "No snapshot shows" in arw("checkout", agent.log, home / "then", "--step", bad, status=2).stderr
    assert f"step {bad}: it lacks a snapshot" in arw("rollback", agent.log, "--apply", "--yes", status=1).stdout
    assert (arw.folder / "scratch.txt").exists() and (arw.folder / "mine.txt").exists()


def test_the_size_limit_keeps_a_destroyed_file_and_gc_drops_it_with_the_log(arw, agent):
    before = picture(arw.folder)
    agent.shell("rm scratch.txt")
    agent.answer()
    elsewhere = HookedAgent(arw.folder)
    elsewhere.cwd = arw.folder.with_name(f"{arw.folder.name}-other")
    elsewhere.cwd.mkdir()
    elsewhere.environ = {"AGENTREWIND_SNAPSHOT_LIMIT": "1K"}
    elsewhere.answer()
    assert not is_stored(LINES.encode())
    assert arw.json("gc")["freed"]["sessions"] == 0
    arw("rollback", agent.log, "--apply", "--yes")
    assert picture(arw.folder) == before
    agent.log.unlink()
    assert arw.json("gc")["freed"]["sessions"] == 1 and not is_stored(b"Only here.\n")


def test_a_worktrees_commit_is_in_its_checkouts_and_named_by_rollback(arw, agent, home):
    git(arw.folder, "worktree", "add", "-q", tree := home / "tree")
    subprocess.run(["cp", "-r", ".claude", tree], cwd=arw.folder, check=True)
    agent = HookedAgent(tree)
    step = agent.shell("git rm -q calc.py && git commit -qm Remove")
    arw("checkout", agent.log, home / "then", "--step", step)
    assert git(home / "then", "log", "--format=%s") == "Start\n"
    assert "commits and index" in arw("rollback", agent.log, "--root", tree, "--apply", "--yes", status=1).stdout
    assert (tree / "calc.py").exists()


def test_hooks_do_nothing_in_a_rerun(cli, agent, home):
    script = """echo '{"session_id": "'$NAME'"}' | python -E -m agentrewind_cli.hook claude prompt"""
    cli("record", "--id", "run", "--", "sh", "-c", script, env={"NAME": "recorded"})
    cli("replay", "run", "--isolation", "copy", env={"NAME": "replayed"})
    (marks,) = home.rglob("log-*.jsonl")
    assert len(marks.read_text().splitlines()) == 2 and marks.stat().st_mode & 0o777 == 0o600


def test_single_steps_odd_names_and_a_project_behind_a_link(arw, agent, home):
    (link := home / "link").symlink_to(arw.folder)
    agent, odd = HookedAgent(link), arw.folder / os.fsdecode(b"caf\xe9")
    first = agent.shell("touch \"$(printf 'caf\\351')\"")
    (second,) = agent.ask(("Write", {"file_path": str(link / "calc.py"), "content": ""}))
    with agent.running(second):
        (arw.folder / "calc.py").write_text("")
    end = picture(arw.folder)
    arw("rollback", agent.log, "--only-step", first, "--apply", "--yes")
    assert not odd.exists() and (arw.folder / "calc.py").read_text() == ""
    arw("rollback", agent.log, "--step", second, "--apply", "--yes")
    assert "def add" in (arw.folder / "calc.py").read_text()
    for _ in range(2):
        arw("rollback", agent.log, "--revert")
    assert picture(arw.folder) == end


def test_an_agent_that_was_killed_in_a_call(arw, agent, home):
    (step,) = agent.ask(("Bash", {"command": "make clean"}))
    agent.hook("PreToolUse", tool_use_id=f"t{step}")
    (arw.folder / "scratch.txt").unlink()
    undone = arw.json("rollback", agent.log, "--apply", "--yes", status=1)
    assert {each["path"] for each in undone["leftAlone"]} == {"scratch.txt", f"step {step}"}
    arw("checkout", agent.log, home / "then", "--step", step)
    assert (home / "then" / "scratch.txt").read_text() == "Only here.\n"
