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


def shown(log):
    return [
        (x.kind, getattr(x, "command", None), getattr(x, "reply", None), getattr(x, "text", "")) for x in log.events
    ]


DAY = aider(
    *(
        "% aider --message a",
        "",
        "b  ",
        "> Aider v0.86.2",
        "",
        "#### Tidy up",
        "#### all of it",
        "",
        "A plan:",
        "",
        "@ Step",
        "",
        "% A quotation",
        "",
        "Go",
    ),
    *("", "> Tokens: 9 sent, 2 received.", "% rm a", "", "rm b  ", "> Run shell commands? (Y)es/(N)o [Yes]: y"),
    *(
        "> Running rm a",
        "> Running rm b",
        "",
        "#### /clear",
        "",
        "#### Again",
        "",
        "Next",
        "",
        "> The LLM did not conform",
    ),
    *("% # 1 SEARCH/REPLACE block failed to match!", "", "old", "", "The SEARCH section must exactly match  ", ""),
    *("Sorry", "", "", "#### More", "", "Run it", "", "> rm c", "> Run shell command? (Y)es/(N)o [Yes]: n"),
).translate({ord("@"): "####", ord("%"): ">"})


def test_a_history_without_its_trailing_spaces(tmp_path):
    whole = Log(write(tmp_path / "a", DAY))
    trimmed = Log(write(tmp_path / "b", "\n".join(line.rstrip() for line in DAY.split("\n"))))
    assert shown(trimmed) == shown(whole)
    assert ([call.command for call in whole.calls], len(whole.replies)) == (["rm a", "rm b"], 4)
    assert whole.notes[-1] == "The user refused to run: rm c"
    assert [(count, "trimmed" in reason) for reason, count in trimmed.skipped.items()] == [(2, True)]


def test_a_history_without_its_start(tmp_path):
    log = Log(write(tmp_path / "a", "pi-key CANARY  \n" + DAY.partition("A plan:")[2] + run_in("aider")))
    assert [call.command for call in log.calls] == ["rm a", "rm b", "rm notes.txt"]
    assert (log.prompts, log.counts["output_tokens"]) == (["Again", "More", "Tidy up"], 9)
    assert log.skipped == {"start of the session, which is cut off": 1}
    assert "CANARY" not in repr(log.events)


def test_the_oldest_usage_and_the_uncounted_message_of_a_commit(tmp_path):
    spent = "> 12 prompt tokens, 3 completion tokens, $0.002 cost"
    [reply] = log_of(tmp_path, "#### Fix it", "", "Done", "", spent, "> Commit abc1234 Fix").replies
    assert (reply.usage.output_tokens, reply.usage.cost_usd, reply.usage.is_partial) == (3, 0.002, True)


def test_a_question_that_aider_writes_down_twice_is_one_prompt(tmp_path):
    log = log_of(tmp_path, "#### /ask Why?", "", "#### Why?", "", "Because.", "", "#### Why?", "", "I said so.")
    assert [event.text for event in log.events if event.kind == "message"] == ["/ask Why?", "Why?"]
