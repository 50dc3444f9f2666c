import pytest

from agentrewind_cli.analysis.tool_kinds import classified
from agentrewind_cli.session.events import FileChange, ToolCall

PATCH = """*** Begin Patch
*** Update File: a.py
*** Move to: b.py
@@ def f():
-    return 1
+    return 2
*** Add File: new.txt
+fresh
*** Delete File: old.txt
*** End Patch
"""


@pytest.mark.parametrize(
    ("name", "args", "command", "cwd"),
    [
        ("Bash", {"command": "ls"}, "ls", None),
        ("shell", {"command": ["bash", "-lc", "rm a"], "workdir": "/p"}, "rm a", "/p"),
        ("container.exec", {"cmd": ["rm", "a b"]}, "rm 'a b'", None),
        ("exec_command", '{"cmd": "ls"}', "ls", None),
        ("run_shell_command", "ls", "ls", None),
        ("bash", {"restart": True}, None, None),
    ],
)
def test_shell_calls(name, args, command, cwd):
    call = classified(ToolCall(name=name, args=args))
    assert (call.category, call.command, call.cwd) == ("bash", command, cwd)


@pytest.mark.parametrize(
    ("name", "args", "category", "change"),
    [
        ("Edit", {"old_string": "x", "new_string": "y"}, "edit", {"action": "edit", "edits": [("x", "y", False)]}),
        ("MultiEdit", {"edits": [{"old_string": "x"}, 3]}, "edit", {"action": "edit"}),
        ("write_file", {"content": ""}, "write", {"action": "write", "after": ""}),
        ("str_replace_editor", {"command": "create", "file_text": "x"}, "write", {"action": "write", "after": "x"}),
        ("str_replace_editor", {"command": "view"}, "read", None),
        ("delete_file", {}, "edit", {"action": "delete"}),
        ("read_file", {}, "read", {"action": "read", "before": "text"}),
        ("read_file", {"limit": 1}, "read", None),
        ("mcp__files__write", {}, "mcp", None),
        ("BashOutput", {}, "other", None),
    ],
)
def test_file_calls(name, args, category, change):
    call = classified(ToolCall(name=name, args={"path": "a", **args}, result="text"))
    assert (call.category, call.changes) == (category, [FileChange(path="a", **change)] if change else [])


def test_a_patch_names_every_file():
    assert classified(ToolCall(name="apply_patch", args=PATCH)).changes == [
        FileChange(path="a.py", action="edit", diff="@@ def f():\n-    return 1\n+    return 2\n", moved_to="b.py"),
        FileChange(path="new.txt", action="create", after="fresh\n"),
        FileChange(path="old.txt", action="delete"),
    ]


def test_a_call_that_has_a_category_is_left_alone():
    call = ToolCall(name="Bash", args={"command": "ls"}, category="other")
    assert classified(call) is call
