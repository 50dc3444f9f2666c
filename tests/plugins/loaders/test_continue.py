from agentrewind.plugin import FileChange
from support.log_formats import continue_call
from support.logs import Log, write


def log_of(tmp_path, *history, **fields):
    return Log(write(tmp_path / "session.json", {"sessionId": "s", "history": list(history)} | fields))


def test_a_call_is_joined_from_its_message_its_state_and_its_tool_message(tmp_path):
    old = continue_call("b", "builtin_run_terminal_command", {"command": "rm b"}, "", status="canceled")
    old["toolCallState"] = old.pop("toolCallStates")[0]
    bare = {"message": continue_call("c", "Bash", {"command": "rm c"}, "")["message"]}
    answer = {"message": {"role": "tool", "toolCallId": "c", "content": "gone"}}
    log = log_of(tmp_path, continue_call("a", "Bash", {"command": "rm a"}, "no", status="errored"), old, bare, answer)
    assert [(call.command, call.outcome) for call in log.calls] == [
        ("rm a", "error"),
        ("rm b", "refused"),
        ("rm c", "ok"),
    ]
    assert log.calls[2].result == "gone"


def test_file_contents(tmp_path):
    whole = {"fileUri": "file:///p/a", "editingFileContents": "old", "newFileContents": "new"}
    log = log_of(
        tmp_path,
        continue_call("a", "multi_edit", {"filepath": "a"}, "", processedArgs=whole),
        continue_call("b", "Write", {"filepath": "b", "content": "y"}, "Wrote b\nDiff:\n--- b\n@@ -1 +1 @@\n-x\n+y"),
        continue_call("c", "Write", {"filepath": "c", "content": "y"}, "Successfully created file: c"),
        continue_call("d", "Read", {"filepath": "d"}, "Content of d:\nall\n"),
    )
    assert [change for call in log.calls for change in call.changes] == [
        FileChange(path="/p/a", action="edit", before="old", after="new"),
        FileChange(path="b", action="write", after="y", diff="@@ -1 +1 @@\n-x\n+y"),
        FileChange(path="c", action="create", after="y"),
        FileChange(path="d", action="read", before="all\n"),
    ]


def test_session_usage_is_not_added_to_message_usage(tmp_path):
    replies = [
        {"message": {"role": "assistant", "usage": {key: x}}}
        for key, x in (("completion_tokens", 3), ("completionTokens", 1))
    ]
    log = log_of(tmp_path, *replies, usage={"completionTokens": 4, "totalCost": 2.0})
    assert [(reply.usage.output_tokens, reply.usage.cost_usd) for reply in log.replies] == [(3, 1.5), (1, 0.5)]


def test_the_tokens_of_replies_that_a_compaction_removed(tmp_path):
    summary = {"message": {"role": "assistant"}, "conversationSummary": "So far"}
    reply = {"message": {"role": "assistant", "usage": {"completion_tokens": 3}}}
    assert log_of(tmp_path, summary, reply, usage={"completionTokens": 40}).counts["output_tokens"] == 40
    assert log_of(tmp_path, summary, reply).replies[1].usage.is_partial
