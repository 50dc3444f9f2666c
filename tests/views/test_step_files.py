"""`inspect` shows the user's prompt and the files that each step changed."""

import shutil

import pytest

import agentrewind
from agentrewind.plugin import Prompt, PromptMessage
from agentrewind_cli.analysis.user_prompts import typed_prompt
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from support.file_runs import record_steps, repository

REMINDER = "<system-reminder>\nContext\n</system-reminder>"


@pytest.mark.parametrize(
    ("messages", "typed"),
    [
        ([("user", f"{REMINDER}\n{REMINDER}\nFix it\n{REMINDER}"), ("system", "# Environment")], "Fix it"),
        ([("user", "Fix it"), ("assistant", ""), ("tool", "ok"), ("user", REMINDER)], ""),
        ([("user", "Fix it"), ("user", "<environment_context>\n<cwd>/a</cwd>\n</environment_context>")], "Fix it"),
        ([("user", "# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\nBe kind.\n</INSTRUCTIONS>")], ""),
        ([("user", "<session_context>\nThis is the Gemini CLI.\n</session_context>\nFix it")], "Fix it"),
        ([("user", "<task>Why is <system-reminder> there?</task>")], "<task>Why is <system-reminder> there?</task>"),
        ([("user", "<system-reminder> is never closed")], "<system-reminder> is never closed"),
    ],
)
def test_an_agents_context_is_not_the_users_prompt(messages, typed):
    assert typed_prompt(Prompt(messages=[PromptMessage(role=role, content=text) for role, text in messages])) == typed


def test_a_steps_row_has_its_prompt_and_its_files(cli, arw, upstream, terminal):
    repository(cli.folder, "echo 1 > a; echo 1 > b; echo '*.log' > .gitignore")
    record_steps(cli, upstream, ["touch a; : > x.log", "echo 2 > a; rm b; mkdir d; : > d/c; git commit -qam Two"])
    files = [
        {"path": "a", "status": "modified"},
        {"path": "b", "status": "deleted"},
        {"path": "d/c", "status": "added"},
    ]
    words = "modified a; deleted b; added d/c"

    rows = [row for row in arw.json("inspect", "run") if row["kind"] == "model_call"]

    assert [(row.get("prompt"), row.get("files")) for row in rows] == [
        ("Do the task", None),
        (None, files),
        (None, None),
    ]
    assert f"\t{words}\n" in arw("inspect", "run").stdout and f"\n      {words}\n" in terminal("inspect", "run")
    assert [file.path for file in agentrewind.open_session("run").model_calls[1].files] == ["a", "b", "d/c"]
    shutil.rmtree(SnapshotStore().path.parent)
    assert [row["files"] for row in arw.json("inspect", "run") if "files" in row] == [files]
