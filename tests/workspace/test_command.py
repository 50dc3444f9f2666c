"""The command as a user meets it."""

import os
import shutil

import pytest

from agentrewind.plugin import Reply, ToolRequest
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import ToolCall
from support.agents import record
from support.sessions import agent_run, write_session
from support.workshop import commit, put, rollback, snapshot

START = {"a.py": "a = 1\n", "docs/b.md": "b\n"}
END = {"a.py": "a = 3\n", "docs/b.md": "bee\n", "new.py": "new\n"}


@pytest.fixture
def run(work):
    """Steps 2 and 10 edit a.py, 4 writes docs/b.md, 6 is a script, and 8 creates new.py."""
    work.put(START)
    work.edit("a.py", "1", "2")
    work.write("docs/b.md", "bee\n")
    work.tool("Bash", {"command": "python migrate.py"})
    work.write("new.py", "new\n")
    work.edit("a.py", "2", "3")
    return work


def test_the_preview_changes_nothing(run, cli, home):
    result = cli("rollback", run.log)
    assert run.files == END
    assert not list(home.iterdir())
    for line in ("6  python migrate.py", "restore  a.py from the log", "remove   new.py"):
        assert line in result.stdout
    assert "Add --apply to change 3 files" in result.stderr
    report = cli.json("rollback", run.log)
    assert [step["step"] for step in report["steps"]] == [10, 8, 4, 2]
    assert report["unknownScripts"] == [{"step": 6, "command": "python migrate.py"}]
    assert (report["applied"], report["backup"]) == (False, None)


@pytest.mark.parametrize(
    ("flags", "steps", "files"),
    [
        (["--step", 8], [10, 8], {"a.py": "a = 2\n", "docs/b.md": "bee\n"}),
        (["--only-step", 4], [4], END | {"docs/b.md": "b\n"}),
        (["--only-step", 0], [], END),
        (["--path", "*.py"], [10, 8, 2], START | {"docs/b.md": "bee\n"}),
        (["--path", "docs", "--path", "./new.py"], [8, 4], START | {"a.py": "a = 3\n"}),
        (["--path", "**/*.md"], [4], END | {"docs/b.md": "b\n"}),
        (["--path", "a.py", "--step", 3], [10], END | {"a.py": "a = 2\n"}),
    ],
)
def test_narrowing(run, flags, steps, files):
    assert [step["step"] for step in run.undo(*flags)["steps"]] == steps
    assert run.files == files


def test_inspect_gives_the_hint_that_rollback_does(work, cli):
    work.put({"a": "text\n"})
    work.read("a")
    work.bash("rm a")
    row = cli.json("inspect", work.log, "--show-rollback")[-1]
    assert (row["rollback"], row["restorable"]) == (work.preview()["steps"][0]["rollback"], True)


def test_one_step_is_not_undone_beneath_a_later_one(run):
    assert list(run.undo("--only-step", 2, status=1)["left"]) == ["a.py"]
    assert run.files == END


def test_one_step_is_undone_beside_later_ones_in_the_same_file(work):
    work.put({"a": "one\ntwo\n"})
    first = work.edit("a", "one", "1")
    work.edit("a", "two", "2")
    work.undo("--only-step", first)
    assert work.files == {"a": "one\n2\n"}


def test_one_step_is_not_undone_in_a_line_that_only_looks_like_its_own(work):
    work.put({"a": "a = 1\nb = 2\n"})
    first = work.edit("a", "1", "2")
    work.edit("a", "a = 2", "a = 3")
    work.undo("--only-step", first, status=1)
    assert work.files == {"a": "a = 3\nb = 2\n"}


@pytest.mark.parametrize(("answer", "status", "files"), [("y\n", 0, START), ("\n", 1, END), ("", 2, END)])
def test_it_asks_first(run, cli, answer, status, files):
    result = cli("rollback", run.log, "--apply", input=answer, status=status)
    assert "Change 3 files" in result.stderr
    assert run.files == files


def test_reverts_go_back_one_rollback_at_a_time(run, cli):
    run.undo("--step", 8)
    middle = run.files
    run.undo()
    assert "Put 2 files back" in cli("rollback", "--revert", cwd=run.root / "docs").stderr
    assert run.files == middle
    rollback(run.log, "--revert", "--yes")
    assert run.files == END
    assert "no rollback" in cli("rollback", "--revert", status=2).stderr


def test_revert_keeps_later_work_and_its_backup(run):
    run.undo()
    run.put({"a.py": "later\n"})
    assert list(rollback("--revert", status=1)["left"]) == ["a.py"]
    assert run.files == END | {"a.py": "later\n"}
    run.put({"a.py": START["a.py"]})
    rollback("--revert")
    assert run.files == END


def test_root_stands_in_for_the_logs_folder(run, tmp_path):
    other = shutil.copytree(run.root, tmp_path / "other")
    run.undo("--root", other)
    assert (snapshot(other), run.files) == (START, END)
    rollback(run.log, "--revert")
    assert snapshot(other) == END


def test_a_project_that_is_not_here_is_previewed_but_not_changed(run, cli):
    shutil.rmtree(run.root)
    os.chdir(run.root.parent)
    cli.folder = run.root.parent
    report = run.preview()
    assert (report["root"], len(report["steps"]), report["files"]) == (None, 4, [])
    assert "--root DIR" in cli("rollback", run.log, "--apply", "--yes", status=2).stderr


@pytest.mark.parametrize("place", ["../other", "..", "vendor/library"])
@pytest.mark.slow
def test_a_project_that_the_user_is_not_in_is_changed_only_when_named(run, cli, place):
    (run.root / place).mkdir(parents=True, exist_ok=True)
    (run.root / "vendor/library/.git").mkdir(parents=True, exist_ok=True)
    refusal = cli("rollback", run.log, "--apply", "--yes", cwd=run.root / place, status=2)
    assert f"--root {run.root}" in refusal.stderr
    assert cli.json("rollback", run.log, cwd=run.root / place)["files"]
    assert run.files == END
    run.undo()
    cli("rollback", run.log, "--revert", cwd=run.root / place, status=2)
    assert run.files == START


def test_a_repository_is_one_project(run, cli):
    commit(run.root.parent)
    cli("rollback", run.log, "--apply", "--yes", cwd=run.root.parent)
    assert run.files == START


def test_a_home_folder_is_changed_only_when_named(run, monkeypatch):
    monkeypatch.setenv("HOME", str(run.root))
    with pytest.raises(RewindError, match="holds your home folder"):
        run.undo()


def test_a_log_from_windows(work):
    work.put({"src/a.py": "new\n", "c.txt": "moved\n"})
    work.tool("Edit", {"file_path": "c:\\app\\src\\a.py", "old_string": "old", "new_string": "new"})
    work.tool("Bash", {"command": "mv /c/app/b.txt c.txt"})
    work.path.write_text(work.log.read_text().replace(str(work.root), "C:\\\\app"))
    rollback(work.path, "--root", work.root, "--apply", "--yes")
    assert work.files == {"src/a.py": "old\n", "b.txt": "moved\n"}


def test_markdown_and_terminal_keep_text_as_text(work, cli):
    work.write("<b>`x`\x1b[2J\n# y", "new\n")
    work.tool("Bash", {"command": "rm a # ```"})
    result = cli("rollback", work.log, "--out", "undo.md")
    page = (cli.folder / "undo.md").read_text()
    assert "\x1b" not in result.stdout + page
    assert "## Step 4: Bash\n\n````sh\nrm a # ```\n````" in page
    assert "- remove `` <b>`x`\\x1b[2J\\n# y ``" in page


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--step", 99], "no step 99"),
        (["--step", 1, "--only-step", 2], "exclude each other"),
        (["--revert"], "whole rollback"),
        (["--out", "missing/undo.md"], "Cannot write"),
        (["--out", "LOG"], "the session itself"),
    ],
)
def test_bad_usage(run, flags, said):
    with pytest.raises(RewindError, match=said):
        run.undo(*(run.path if flag == "LOG" else flag for flag in flags))
    assert run.files == END


def test_a_recording_of_wrapped_tools(cli):
    put(cli.folder, {"a": "new\n"})
    calls = [
        ToolCall(name="read_file", args={"path": "a"}, result="old\n"),
        ToolCall(name="write_file", args={"path": "a", "content": "new\n"}),
        ToolCall(name="write_file", args={"path": "a", "content": "never written\n"}, provenance="stub"),
    ]
    write_session(cli.store / "run", calls, command=["agent"], cwd="..")
    rollback("--apply", "--yes")
    assert snapshot(cli.folder) == {"a": "old\n"}


@pytest.mark.parametrize(
    "result", ["File created successfully at: a", '{"output":"Successfully created and wrote to new file: a."}']
)
def test_a_recorded_write_that_says_it_made_the_file(cli, result):
    put(cli.folder, {"a": "new\n"})
    call = ("Write", {"file_path": "a", "content": "new\n"}, result)
    write_session(cli.store / "run", agent_run(call, "Done."), command=["agent"], cwd="..")
    rollback("--apply", "--yes")
    assert snapshot(cli.folder) == {}


def test_a_foreign_session_does_not_choose_the_folder(cli):
    put(cli.folder, {"b": "text\n"})
    write_session(cli.store / "run", agent_run(("bash", {"command": "mv a b"}, ""), "Done."), cwd="..", foreign=True)
    with pytest.raises(RewindError, match="--root"):
        rollback("run", "--apply", "--yes")
    rollback("run", "--apply", "--yes", "--root", ".")
    assert snapshot(cli.folder) == {"a": "text\n"}


def test_a_real_recording_of_wrapped_commands(cli):
    start = {"p/a": "one\n", "p/b": "two\n"}
    commit(cli.folder, start)
    script = "cd p && agentrewind exec -- rm a && agentrewind exec -- sh -c 'mv b c; date >> c'"
    cli("record", "--id", "run", "--", "sh", "-c", script)
    rollback("run", "--apply", "--yes")
    assert snapshot(cli.folder) == start


AGENT = """
    import subprocess
    history = [{"role": "user", "content": "Tidy up."}]
    while calls := (reply := message(history)).get("tool_calls"):
        history.append(reply)
        for call in calls:
            args = json.loads(call["function"]["arguments"])
            if "command" in args:
                subprocess.run(args["command"], shell=True, check=True)
            else:
                text = open(args["path"]).read()
                open(args["path"], "w").write(text.replace(args["old"], args["new"]))
            history.append({"role": "tool", "tool_call_id": call["id"], "content": "ok"})
"""


def test_a_real_recording_gets_its_secrets_back_from_the_vault(cli, upstream, home):
    secret = "sk-proj-" + "a1B2c3D4" * 6
    start = {"p/tracked": "one\ntwo\n", "p/env": f"KEY={secret}\n"}
    commit(cli.folder, {"p/tracked": start["p/tracked"]})
    put(cli.folder, start)
    calls = [
        ToolRequest(id="1", name="bash", args={"command": "sort -r p/tracked -o p/tracked"}),
        ToolRequest(id="2", name="edit_file", args={"path": "p/env", "old": f"KEY={secret}", "new": "KEY=none"}),
    ]
    replies = iter([Reply(tool_calls=calls), Reply(text="Done.")])
    upstream.answer = lambda request: next(replies)
    record(cli, AGENT, "--no-workspace")
    result = cli("rollback", "run", "--apply", "--yes")
    assert {name: snapshot(cli.folder)[name] for name in start} == start
    assert secret not in result.stdout + result.stderr
    rollback("--revert")
    (cli.store / "run" / "vault.enc").unlink()
    assert "redacted" in rollback("run", "--apply", "--yes", status=1)["left"]["p/env"]
