"""Codex's patches, and files that a log shows only as a command's output."""

import json

import pytest

from support.log_formats import PROJECT, codex, codex_output
from support.logs import write
from support.workshop import commit, put, rollback


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch"


def undo_codex(work, *calls, status=0):
    """Each call is a tool's name, its input and its output."""
    records = [codex("session_meta", id="s", cwd=PROJECT)]
    for number, (name, given, output) in enumerate(calls):
        id = f"c{number}"
        records.append(codex("response_item", type="custom_tool_call", name=name, input=given, call_id=id))
        records.append(codex_output(id, output))
    return rollback(write(work.path, records), "--apply", "--yes", "--root", work.root, status=status)


def shell(script, output=""):
    return "exec_command", json.dumps({"cmd": script}), f"Exit code: 0\nOutput:\n{output}"


ADD = ("apply_patch", patch("*** Add File: a\n+new"), "Success.")


@pytest.mark.parametrize(("committed", "wanted"), [("old\n", {"a": "old\n"}), ("new\n", {})])
def test_a_patch_that_adds_a_tracked_file_replaced_it(work, committed, wanted):
    commit(work.root, {"a": committed})
    work.put({"a": "new\n"})
    undo_codex(work, ADD)
    assert work.files == wanted


def test_a_hunk_is_found_below_the_line_that_it_names(work):
    work.put({"a": "def f():\n  two\ndef g():\n  two\n"})
    undo_codex(work, ("apply_patch", patch("*** Update File: a\n@@ def g():\n-  one\n+  two"), "Success."))
    assert work.files == {"a": "def f():\n  two\ndef g():\n  one\n"}


def test_a_patch_in_a_script_is_undone_without_a_record_of_it(work):
    work.put({"b": "two\n"})
    literal = json.dumps(patch("*** Update File: b\n@@\n-one\n+two"))
    undo_codex(work, ("exec", f'tools.exec_command({{cmd: "mv a b"}}); tools.apply_patch({literal})', "done"))
    assert work.files == {"a": "one\n"}


@pytest.mark.parametrize(
    ("script", "is_whole"),
    [
        ("cat 'a'", True),
        ("sed -n '1,200p' a", True),
        ("head -n 3 a", True),
        ("head -2 a", False),
        ("sed -n 1,2p a", False),
        ("sed -n '2,200p' a", False),
    ],
)
def test_a_range_that_outruns_the_file_is_a_whole_read(work, script, is_whole):
    undo_codex(work, shell(script, "one\ntwo\n"), shell("rm a"), status=int(not is_whole))
    assert work.files == ({"a": "one\ntwo\n"} if is_whole else {})


@pytest.mark.parametrize("is_tracked", [False, True])
def test_claudes_cat_brings_back_a_removed_file(work, is_tracked):
    files = {"a": "\none" if is_tracked else "one\n"}
    (commit if is_tracked else put)(work.root, files)
    work.tool("Bash", {"command": "cat a"}, "one")
    work.bash("rm a")
    assert work.undo()["files"][0]["possiblyOlder"]
    assert work.files == files


def test_a_cut_output_is_not_the_file(work):
    work.tool("Bash", {"command": "cat a"}, "one\n\n... [90 lines truncated] ...")
    work.tool("Bash", {"command": "rm a"}, "")
    work.undo(status=1)
    assert work.files == {}


def test_a_trimmed_output_does_not_make_an_edited_file_look_changed(work):
    work.put({"a": "\none\n\n"})
    work.tool("Bash", {"command": "cat a"}, "one")
    work.edit("a", "one", "two", keeps=())
    work.undo()
    assert work.files == {"a": "\none\n\n"}
