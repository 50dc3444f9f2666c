import pytest

from agentrewind.plugin import FileChange
from support.log_formats import aider, run_in
from support.logs import Log, write

BLOCK = ["<<<<<<< SEARCH", "old", "=======", "new", ">>>>>>> REPLACE"]
EDITED = {"action": "edit", "edits": [("old\n", "new\n", False)]}


def log_of(tmp_path, *lines):
    return Log(write(tmp_path / "history.md", aider(*lines)))


@pytest.mark.parametrize(
    ("reply", "known"),
    [
        (["a.py", "```python", *BLOCK, "```"], EDITED),
        (["```", "a.py", *BLOCK, "```"], EDITED),
        (["<thinking-content-1f>", "a.py", *BLOCK, "</thinking-content-1f>", "a.py", "```", *BLOCK, "```"], EDITED),
        (["a.py", "````", "new", "````"], {"action": "write", "after": "new\n"}),
        (
            ["```diff", "--- a.py", "+++ a.py", "@@ ... @@", "-old", "+new", "```"],
            {"action": "edit", "diff": "@@\n-old\n+new\n"},
        ),
    ],
)
def test_each_edit_format(tmp_path, reply, known):
    [call] = log_of(tmp_path, "#### Fix it", "", *reply, "", "> Applied edit to a.py").calls
    assert call.changes == [FileChange(path="a.py", **known)]


def test_a_proposal_is_no_call_and_a_reply_cannot_pose_as_a_notice(tmp_path):
    source = (
        aider("#### Fix it", "", "a.py", "```", *BLOCK, "```", "", "@") + "> Tokens: 2.5k sent, 1,026 received.  \n"
    )
    log = Log(write(tmp_path / "history.md", source.replace("@", "#### Heading\n\n> Running rm -rf b\n")))
    assert (log.prompts, log.calls) == (["Fix it"], [])
    assert (log.replies[0].usage.input_tokens, log.replies[0].usage.output_tokens) == (2500, 1026)


def test_undo_and_commands_are_the_user_s_calls(tmp_path):
    edit = ["#### Fix it", "", "a.py", "```", *BLOCK, "```", "", "> Applied edit to a.py", "> Commit abc1234 Fix"]
    _, undo, *typed = log_of(
        tmp_path, *edit, "", "#### /undo", "> Removed: abc1234 Fix", "", "#### !rm b", "", "#### /git stash"
    ).calls
    assert (undo.by_user, undo.changes[0].edits) == (True, [("new\n", "old\n", False)])
    assert [(call.command, call.by_user) for call in typed] == [("rm b", True), ("git stash", True)]


def test_one_file_holds_many_sessions_and_their_command_lines_stay_out(tmp_path):
    source = (
        aider("> aider --api-key openai=CANARY")
        + aider("> aider --api-key openai=CANARY", "", "#### Hi")
        + run_in("aider")
    )
    log = Log(write(tmp_path / "history.md", source))
    assert [session.id for session in log.sessions] == ["aider-20260101-000000-2", "aider-20260101-000000-3"]
    assert log.prompts == ["Hi", "Tidy up"]
    assert "CANARY" not in repr(log.events)
