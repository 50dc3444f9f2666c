"""Changes that no pair of hooks encloses: commands that run on or are interrupted, rollbacks, and forked sessions."""

import time

import pytest

from agentrewind_cli.analysis.effects.shell import leaves_a_job
from support.hooked_agent import HookedAgent
from support.working_day import make_repository

LINES = "".join(f"line {number}\n" for number in range(12))
REJECTED = "The user doesn't want to proceed with this tool use."


@pytest.fixture
def agent(arw):
    make_repository(arw.folder)
    (arw.folder / "long.txt").write_text(LINES)
    arw("hooks", "install", "claude")
    return HookedAgent(arw.folder)


def write(arw, *names, text="new\n"):
    for name in names:
        (arw.folder / name).write_text(text)


def left_alone(arw, agent, *flags):
    undone = arw.json("rollback", agent.log, *flags, "--apply", "--yes", status=1)
    return {each["path"]: each["reason"] for each in undone["leftAlone"]}


def test_a_background_command_gets_only_what_its_script_explains(arw, agent):
    (step,) = agent.ask(("Bash", {"command": "rm scratch.txt; echo > out.txt; echo > late.txt; ./serve"}))
    agent.hook("PreToolUse", tool_use_id=f"t{step}")
    agent.hook("PostToolUse", tool_use_id=f"t{step}")
    agent.result(step, "Command did not complete within its 1s timeout and was moved to the background (ID: b1).")
    write(arw, "out.txt", "whose.txt")
    later = agent.shell("sh -c 'touch $0' made.txt")
    agent.answer()
    (arw.folder / "scratch.txt").unlink()
    write(arw, "late.txt")
    agent.row("user", "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>")
    agent.hook("UserPromptSubmit")
    write(arw, "mine.txt")
    changes = arw.json("changes", agent.log)
    files = {each["path"]: each["steps"] for each in changes["files"]}
    assert files == {"made.txt": [later], "out.txt": [step], "scratch.txt": [step]}
    assert "late.txt, whose.txt" in changes["notes"][0]
    left = left_alone(arw, agent)
    assert left.keys() == {"late.txt", "whose.txt"} and f"checkout {agent.id} DIR --step {step}" in left["late.txt"]
    names = sorted(path.name for path in arw.folder.glob("*.txt"))
    assert names == ["late.txt", "long.txt", "mine.txt", "scratch.txt", "whose.txt"]


def test_the_last_command_was_interrupted_while_it_ran(arw, agent):
    (step,) = agent.ask(("Bash", {"command": "rm scratch.txt; sed -i s/a/b/ *.py long.txt; make"}))
    agent.hook("PreToolUse", tool_use_id=f"t{step}")
    (arw.folder / "scratch.txt").unlink()
    write(arw, "calc.py", "long.txt", "whose.txt")
    agent.result(
        step, REJECTED, {"toolDenialKind": "user-rejected", "toolCallEnded": "stopped_during_run"}, is_error=True
    )
    time.sleep(0.02)
    write(arw, "long.txt", text="Mine.\n")
    assert left_alone(arw, agent).keys() == {"long.txt", "whose.txt"}
    assert (arw.folder / "scratch.txt").exists() and "def add" in (arw.folder / "calc.py").read_text()
    assert (arw.folder / "long.txt").read_text() == "Mine.\n"


def test_a_session_that_goes_on_after_a_rollback(arw, agent):
    command = "echo a >> long.txt; echo n > n.txt"
    agent.shell(command)
    arw("rollback", agent.log, "--apply", "--yes")
    again = agent.shell(command)
    files = arw.json("changes", agent.log)["files"]
    assert [(each["path"], each["added"], each["steps"]) for each in files] == [
        ("long.txt", 1, [again]),
        ("n.txt", 1, [again]),
    ]
    assert "stays" not in arw("rollback", agent.log, "--apply", "--yes").stderr
    assert (arw.folder / "long.txt").read_text() == LINES and not (arw.folder / "n.txt").exists()


def test_a_fork_is_undone_with_its_first_steps_and_around_a_later_edit(arw, agent):
    settings = arw.folder / ".claude" / "settings.local.json"
    agent.shell("sed -i 's/line 1$/one/' long.txt")
    fork, hooks = agent.fork(), settings.read_text()
    (step,) = fork.ask(("Bash", {"command": "git clean -fdx"}))
    fork.hook("PreToolUse", tool_use_id=f"t{step}")
    fork.settings = settings.rename(arw.folder.with_name("loaded.json"))
    fork.hook("PostToolUse", tool_use_id=f"t{step}")
    fork.result(step)
    write(arw, "long.txt", text=(arw.folder / "long.txt").read_text() + "mine\n")
    assert "matches nothing.*" in arw("rollback", fork.log, "--path", "nothing.*").stderr
    arw("rollback", fork.log, "--apply", "--yes")
    assert (arw.folder / "long.txt").read_text() == LINES + "mine\n" and settings.read_text() == hooks


@pytest.mark.slow
def test_the_preview_and_bisect_name_what_each_step_did(arw, agent):
    (arw.folder / ".git" / "info" / "exclude").write_text(".claude\nkey\n")
    write(arw, "key")
    removal, addition = agent.shell("rm key scratch.txt"), agent.shell("echo a >> long.txt; chmod +x calc.py")
    found = arw.json("bisect", agent.log, "--check", "test -e key", "--isolation", "copy")
    assert [each["path"] for each in found["files"]] == ["scratch.txt", "key"]
    (arw.folder / "long.txt").unlink()
    assert {each["step"]: each["rollback"] for each in arw.json("rollback", agent.log)["steps"]} == {
        removal: "The snapshots undo this.",
        addition: "The snapshots undo this, except for what is left alone.",
    }


def test_a_job_may_change_files_after_the_last_snapshot(arw, agent):
    step = agent.shell("rm long.txt; true &")
    agent.answer()
    (arw.folder / "scratch.txt").unlink()
    changes = arw.json("changes", agent.log)
    assert [each["path"] for each in changes["files"]] == ["long.txt"]
    assert f"scratch.txt: nothing shows whether step {step} or" in changes["notes"][0]
    assert left_alone(arw, agent).keys() == {"scratch.txt"}


def test_a_session_that_goes_on_beside_its_fork_keeps_its_steps(arw, agent):
    first = agent.shell("rm scratch.txt")
    agent.fork().shell("rm long.txt")
    agent.answer()
    assert [(each["path"], each["steps"]) for each in arw.json("changes", agent.log)["files"]] == [
        ("scratch.txt", [first])
    ]


def test_which_scripts_leave_a_job():
    leaving = ["npm run dev &", "nohup ./serve >log 2>&1 & sleep 1", "a & wait; b &", "bash -c 'a &'"]
    others = ["a && b 2>&1", "curl 'x?a=1&b=2'", "a & b & wait", "a &> log", "cat <<E\na & b\nE"]
    assert [script for script in (*leaving, *others) if leaves_a_job(script)] == leaving
