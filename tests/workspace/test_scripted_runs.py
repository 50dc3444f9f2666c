"""The runs of real agents that the public data describes, and small logs in the same formats."""

import json
import shutil

import pytest

from support.logs import write
from support.workshop import commit, put, rollback, snapshot

COMMITTED = {
    "app.py": "def f():\n    return 1\n",
    "config.ini": "[main]\ndebug = false\n",
    "old.txt": "old\n",
    "README.md": "# Demo\n",
}
START = COMMITTED | {"notes.txt": "untracked notes\n"}
END = {"app.py": "def f():\n    return 2\n", "new.txt": "fresh\n", "renamed.txt": "old\n", "README.md": "replaced\n"}
DEBUG = {"config.ini": "[main]\ndebug = true\n"}
CODEX = "codex/sessions/2026/12/25/rollout-2026-12-25T04-09-59-01a2ab64-2db8-7ca2-9269-d84345d89b1b.jsonl"


def after_the_run(folder, files, saved=()):
    """`saved` are the files that the agent committed."""
    root = folder / "project"
    commit(root, COMMITTED)
    if saved:
        commit(root, {name: files[name] for name in saved})
    for name in COMMITTED:
        (root / name).unlink()
    put(root, files)
    return root


def check_undo(log, root, lost):
    end = snapshot(root)
    report = rollback(log, "--root", root, "--apply", "--yes", status=1 if lost else 0)
    assert list(report["left"]) == lost
    assert snapshot(root) == {name: text for name, text in START.items() if name not in lost}
    rollback("--revert", "--root", root)
    assert snapshot(root) == end
    return {file["path"] for file in report["files"] if file["possiblyOlder"]}


@pytest.mark.parametrize(
    ("log", "end", "saved", "lost"),
    [
        (CODEX, END | {"renamed.txt": "older\n"}, [], ["notes.txt"]),
        ("continue/sessions/0a67f205-2182-4fca-8383-d24268cd703c.json", END | DEBUG, [], ["notes.txt"]),
        ("opencode/export/scripted.json", END | DEBUG, [], []),
        ("opencode/data/opencode.db", END | DEBUG, [], []),
        (
            "aider/scripted/.aider.chat.history.md",
            END | {"config.ini": START["config.ini"]},
            ["app.py", "new.txt"],
            ["notes.txt"],
        ),
    ],
    ids=["codex", "continue", "opencode-export", "opencode-db", "aider"],
)
def test_public_runs(shared, tmp_path, log, end, saved, lost):
    source = shared / "logs" / log
    copy = shutil.copytree(source.parent, tmp_path / "logs") / source.name
    older = check_undo(copy, after_the_run(tmp_path, end, saved), lost)
    assert older == ({"README.md"} if lost else set())
    assert copy.read_bytes() == source.read_bytes()


SHELL = "rm notes.txt && mv old.txt renamed.txt; echo replaced > README.md"
PATCH = """*** Begin Patch
*** Update File: app.py
@@ def f():
-    return 1
+    return 2
*** Add File: new.txt
+fresh
*** Delete File: config.ini
*** End Patch"""


def test_codex(tmp_path):
    def call(id, name, args, output):
        asked = {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
        answer = {"type": "function_call_output", "call_id": id, "output": f"Exit code: 0\nOutput:\n{output}"}
        return [{"type": "response_item", "payload": item} for item in (asked, answer)]

    records = [
        {"type": "session_meta", "payload": {"id": "s", "cwd": "/gone/app", "originator": "codex_cli_rs"}},
        *call("1", "shell", {"command": ["bash", "-lc", "cat notes.txt"]}, START["notes.txt"]),
        *call("2", "shell", {"command": ["apply_patch", PATCH]}, "Success."),
        *call("3", "exec_command", {"cmd": SHELL}, ""),
    ]
    log = write(tmp_path / "rollout.jsonl", [{"timestamp": "2026-01-01T00:00:00Z"} | each for each in records])
    assert check_undo(log, after_the_run(tmp_path, END), []) == {"README.md", "config.ini"}


def test_opencode(tmp_path):
    def tool(name, args, **metadata):
        state = {"status": "completed", "input": args, "output": "", "metadata": metadata}
        return {"type": "tool", "tool": name, "callID": name, "state": state}

    parts = [
        tool("edit", {"filePath": "/gone/app/app.py", "oldString": "return 1", "newString": "return 2"}),
        tool("write", {"filePath": "/gone/app/new.txt", "content": "fresh\n"}, exists=False),
        tool("bash", {"command": SHELL}, exit=0),
    ]
    message = {"info": {"id": "msg_1", "sessionID": "ses_1", "role": "assistant"}, "parts": parts}
    log = write(tmp_path / "export.json", {"info": {"id": "ses_1", "directory": "/gone/app"}, "messages": [message]})
    check_undo(log, after_the_run(tmp_path, END | {"config.ini": START["config.ini"]}), ["notes.txt"])


def test_continue(tmp_path):
    def turn(name, args, output):
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        state = {"toolCallId": name, "toolCall": call, "status": "done", "parsedArgs": args}
        message = {"role": "assistant", "content": "", "toolCalls": [call]}
        return {"message": message, "contextItems": [], "toolCallStates": [state | {"output": [{"content": output}]}]}

    edits = [{"old_string": "return 1", "new_string": "return 2"}]
    history = [
        turn("MultiEdit", {"file_path": "app.py", "edits": edits}, "Successfully edited app.py"),
        turn("Write", {"filepath": "new.txt", "content": "fresh\n"}, "Successfully created file: new.txt"),
        turn("Bash", {"command": SHELL}, ""),
    ]
    session = {"sessionId": "s", "title": "Tidy", "workspaceDirectory": "/gone/app", "history": history}
    log = write(tmp_path / "s.json", session)
    check_undo(log, after_the_run(tmp_path, END | {"config.ini": START["config.ini"]}), ["notes.txt"])


def test_aider_whose_commit_holds_the_only_copy(tmp_path):
    root = after_the_run(tmp_path, COMMITTED)
    saved = commit(root, {"app.py": END["app.py"]})[:7]
    put(root, {"notes.txt": START["notes.txt"]})
    chat = f"""
# aider chat started at 2026-01-01 00:00:00

#### Return 2

app.py
```
{END["app.py"]}```

> Applied edit to app.py
> Commit {saved} Return 2
"""
    assert check_undo(write(tmp_path / ".aider.chat.history.md", chat), root, []) == {"app.py"}


def test_claude_code(work):
    commit(work.root, COMMITTED)
    work.put(START)
    work.read("notes.txt")
    work.edit("app.py", "return 1", "return 2")
    work.write("config.ini", DEBUG["config.ini"])
    work.write("new.txt", "fresh\n")
    work.bash(SHELL)
    work.bash("rm missing.txt")
    assert work.files == END | DEBUG
    assert check_undo(work.log, work.root, []) == {"README.md"}
