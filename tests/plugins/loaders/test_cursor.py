import hashlib
import json
import tracemalloc

from agentrewind.plugin import FileChange
from support.log_formats import PROJECT, SESSION, at, bubble, cursor_chat, cursor_database, run_in
from support.logs import Log, sessions, write

WORKSPACE = {"workspaceIdentifier": {"uri": {"fsPath": PROJECT}}}


def chat_of(tmp_path, bubbles, rows=(), **fields):
    rows = cursor_chat(SESSION, bubbles, **WORKSPACE, **fields) | dict(rows)
    return Log(cursor_database(tmp_path / "state.vscdb", rows))


def key_of(content):
    return f"composer.content.{hashlib.sha256(content.encode()).hexdigest()}"


def edit(path, before, after):
    ids = {"beforeContentId": key_of(before), "afterContentId": key_of(after)}
    return bubble("edit_file_v2", {"relativeWorkspacePath": path}, ids)


def test_order_is_the_chat_s_own_and_unlisted_rows_go_by_time(tmp_path):
    listed = [{"type": 1, "text": text, "createdAt": at(second)} for text, second in (("a", 2), ("b", 1), ("d", 9))]
    rows = {
        f"bubbleId:{SESSION}:stray": {"type": 1, "text": "c", "createdAt": at(5)},
        f"bubbleId:{SESSION}:null": None,
        f"bubbleId:{SESSION}:bytes": json.dumps({"type": 1, "text": "e"}).encode(),
        f"bubbleId:{SESSION}:future": {"type": 9},
    }
    log = chat_of(tmp_path, listed, rows)
    assert log.prompts == ["a", "b", "c", "d", "e"]
    assert log.skipped == {"row that is not a JSON object": 1, "message of unknown type '9'": 1}


def test_drafts_are_no_sessions_but_inline_chats_and_rows_without_a_chat_are(tmp_path):
    rows = {
        "composerData:draft": {"fullConversationHeadersOnly": [{"bubbleId": "gone"}]},
        "composerData:inline": {"conversation": [{"type": 1, "text": "Old", "bubbleId": "x"}]},
        "bubbleId:orphan:x": {"type": 1, "text": "Lost"},
    }
    log = Log(cursor_database(tmp_path / "state.vscdb", rows))
    assert [(session.id, session.meta.title) for session in log.sessions] == [("inline", "Old"), ("orphan", "Lost")]
    assert (log.prompts, log.skipped) == (["Old", "Lost"], {})


def test_bubbles_join_into_replies_and_zero_tokens_are_unknown(tmp_path):
    zero = {"type": 2, "tokenCount": {"inputTokens": 0, "outputTokens": 0}}
    bubbles = [
        zero | {"thinking": {"text": "Hm."}},
        zero | {"text": "Looking.", "toolFormerData": {"additionalData": {"status": "error"}}},
        bubble("list_dir", {}),
        {"type": 2, "text": "Done.", "tokenCount": {"inputTokens": 9, "outputTokens": 4}},
        zero | {"capabilityType": 22},
    ]
    log = chat_of(tmp_path, bubbles, modelConfig={"modelName": "gpt-5"})
    first, second = log.replies
    assert (first.reasoning, first.text, len(first.tool_calls), first.usage) == ("Hm.", "Looking.", 1, None)
    assert (second.text, second.model, second.usage.output_tokens) == ("Done.", "gpt-5", 4)
    assert log.notes == ["The conversation was compacted."]


def test_outcomes(tmp_path):
    def shell(result, **fields):
        return bubble("run_terminal_command_v2", {"command": "rm a", "cwd": "src"}, result, **fields)

    bubbles = [shell({"output": "gone"}), shell({"exitCode": 2}), shell({"rejected": True})]
    bubbles += [shell(None, userDecision="rejected"), shell(None, status="loading"), shell(None, status="error")]
    calls = chat_of(tmp_path, bubbles).calls
    assert [call.outcome for call in calls] == ["ok", "error", "refused", "refused", "unknown", "error"]
    assert (calls[0].result, calls[0].cwd, calls[1].extra["exitCode"]) == ("gone", f"{PROJECT}/src", 2)


def test_edits_have_whole_files_and_only_a_new_file_is_created(tmp_path):
    bubbles = [edit("new", "", "1"), edit("new", "1", "2"), edit("empty", "", "1")]
    states = {f"file://{PROJECT}/new": {"isNewlyCreated": True, "firstEditBubbleId": "b999"}}
    log = chat_of(tmp_path, bubbles, {key_of("1"): "1", key_of("2"): b"2"}, originalFileStates=states)
    assert [call.changes for call in log.calls] == [
        [FileChange(path="new", action="create", after="1")],
        [FileChange(path="new", action="edit", before="1", after="2")],
        [FileChange(path="empty", action="write", before="", after="1")],
    ]
    assert [call.category for call in log.calls] == ["write", "edit", "write"]


def test_older_edits_use_the_original_file_once_and_then_their_diffs(tmp_path):
    replace = json.dumps({"file_path": "a b", "old_string": "x", "new_string": "y"})
    bubbles = [
        bubble("search_replace", {}, {}, rawArgs=replace),
        bubble("edit_file", {"relativeWorkspacePath": "a b"}, {"diff": {"chunks": [{"diffString": "  k\n- y\n+ z"}]}}),
        bubble("delete_file", {"relativeWorkspacePath": "c"}, {}),
        bubble("read_file_v2", {"targetFile": "d"}, {"contents": "1\n", "totalLinesInFile": 2}),
        bubble("read_file_v2", {"targetFile": "d"}, {"contents": "1\n", "totalLinesInFile": 90}),
    ]
    states = {f"file://{PROJECT}/a%20b": {"content": "k\nx\n"}, f"file://{PROJECT}/c": {"contentKey": "ofsContent:c"}}
    assert [
        call.changes for call in chat_of(tmp_path, bubbles, {"ofsContent:c": "C"}, originalFileStates=states).calls
    ] == [
        [FileChange(path="a b", action="edit", before="k\nx\n", edits=[("x", "y", False)])],
        [FileChange(path="a b", action="edit", diff="@@\n k\n-y\n+z\n")],
        [FileChange(path="c", action="delete", before="C")],
        [FileChange(path="d", action="read", before="1\n")],
        [],
    ]


def test_a_subagent_is_rolled_in_under_its_task(tmp_path):
    rows = cursor_chat(
        "main", [bubble("task_v2", {}, {"agentId": "sub"}), bubble("grep", {})], subagentComposerIds=["sub"]
    )
    path = cursor_database(tmp_path / "state.vscdb", rows | cursor_chat("sub", [bubble("list_dir", {})]))
    task, inner, _ = Log(path).calls
    assert (inner.name, inner.lane, inner.parent) == ("list_dir", "sub", task.began)
    assert [session.id for session in sessions(path, subagents=False)] == ["main", "sub"]


def test_the_project_comes_from_wherever_that_version_kept_it(tmp_path):
    def header(id):
        return {"composerId": id, "workspaceIdentifier": {"uri": {"fsPath": f"/{id}"}}}

    rows = {key: row for id in "abc" for key, row in cursor_chat(id, [{"type": 1, "text": "Hi"}]).items()}
    items = {"composer.composerHeaders": {"allComposers": [header("stale") | {"composerId": "a"}, header("b")]}}
    table = {"composerHeaders(composerId, value)": [("a", header("a"))]}
    path = cursor_database(tmp_path / "globalStorage/state.vscdb", rows, items, table)
    workspace = write(tmp_path / "workspaceStorage/1/workspace.json", {"folder": "file:///c%3A/my%20app"}).parent
    cursor_database(workspace / "state.vscdb", {}, {"composer.composerData": {"allComposers": [{"composerId": "c"}]}})
    assert [session.meta.project for session in sessions(path)] == ["/a", "/b", "c:/my app"]


def test_tokens_and_keys_reach_no_output(cli, home):
    keys = {"blobEncryptionKey": "CANARY-1", "speculativeSummarizationEncryptionKey": "CANARY-2"}
    pointers = {"beforeContentId": f"composerData:{SESSION}", "afterContentId": "cursorAuth/accessToken"}
    bubbles = [
        {"type": 1, "text": "Tidy up"} | keys,
        bubble("edit_file_v2", {"relativeWorkspacePath": "a"} | keys, pointers, additionalData=keys),
        bubble("task_v2", {}, {"state": [keys]}),
    ]
    rows = cursor_chat(SESSION, bubbles, **keys) | {"cursorAuth/accessToken": "CANARY-3"}
    path = home / ".config/Cursor/User/globalStorage/state.vscdb"
    cursor_database(path, rows, {"cursorAuth/refreshToken": "CANARY-4"})
    log = Log(path)
    assert len(log.calls) == 2
    assert "CANARY" not in repr([log.meta, log.events, log.skipped])
    commands = [["inspect", path, "--show-rollback"], ["doctor", path], ["context", path], ["rollback", path]]
    for command in (*commands, ["logs"], ["stats", path], ["grep", ".", path]):
        result = cli(*command, "--json", status=None)
        assert json.loads(result.stdout), result.stderr
        assert "CANARY" not in result.stdout + result.stderr
    exported = cli("export", path).stdout
    assert "edit_file_v2" in exported
    assert "CANARY" not in exported


def test_memory_does_not_grow_with_a_chat(tmp_path):
    bubbles = [bubble("grep", {}, {"output": "x" * 50_000})] * 400
    [session] = sessions(cursor_database(tmp_path / "state.vscdb", cursor_chat(SESSION, bubbles)))
    tracemalloc.start()
    calls = sum(event.kind == "tool_call" for event in session.events())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (calls, peak < 5_000_000) == (400, True)


def said(role, *blocks):
    return {"role": role, "message": {"content": list(blocks)}}


def test_a_transcript_has_calls_of_unknown_outcome_and_its_subagents(tmp_path):
    task = {"type": "tool_use", "name": "Task", "input": {"prompt": "Tidy up"}}
    delete = {"type": "tool_use", "name": "Delete", "input": {"path": "a"}}
    records = [said("assistant", {"type": "text", "text": "[REDACTED]"}, task, delete), {"type": "turn_ended"}]
    write(tmp_path / "main/subagents/sub.jsonl", run_in("cursor-transcript"))
    log = Log(write(tmp_path / "main/main.jsonl", records))
    assert [(call.name, call.lane, call.outcome) for call in log.calls] == [
        ("Task", "0", "unknown"),
        ("Shell", "sub", "unknown"),
        ("Delete", "0", "unknown"),
    ]
    assert (log.calls[2].changes, log.replies[0].text, log.skipped) == ([FileChange(path="a", action="delete")], "", {})


def test_a_plain_text_transcript(tmp_path):
    source = (
        "user:\n<user_query>\nTidy up\n</user_query>\n\nassistant:\n[Thinking] Hm.\nOn it.\n"
        "[Tool call] Shell\n  command: rm a\nrm b\n  description: Remove\n\n[Tool result] Shell\n\n"
        "assistant:\n[Tool call] Write\n  path: c.yml\n  contents: top:\n  path: inner\n"
    )
    log = Log(write(tmp_path / "chat.txt", source))
    assert (log.prompts, log.replies[0].reasoning, log.replies[0].text) == (["Tidy up"], "Hm.", "On it.")
    assert log.calls[0].command == "rm a\nrm b"
    assert log.calls[1].changes == [FileChange(path="c.yml", action="write")]


def test_a_prompt_that_is_only_in_the_editor_s_tree_and_a_declined_call(tmp_path):
    tree = {"root": {"children": [{"type": "paragraph", "children": [{"text": "Tidy "}, {"text": "up"}]}]}}
    declined = bubble("edit_file", {}, status="error", error='{"clientVisibleErrorMessage": "User rejected the edit"}')
    log = Log(
        cursor_database(tmp_path / "a", cursor_chat(SESSION, [{"type": 1, "richText": json.dumps(tree)}, declined]))
    )
    assert (log.prompts, log.calls[0].outcome) == (["Tidy up"], "refused")


def test_a_plain_transcript_without_its_start(tmp_path):
    log = Log(
        write(tmp_path / "a", "alf a line\n[Tool call] Shell\n  command: rm a\n\nuser:\n<user_query>Go</user_query>")
    )
    assert (log.calls[0].command, log.prompts) == ("rm a", ["Go"])
    assert log.skipped == {"start of the transcript, which is cut off": 1}


def test_a_folder_of_transcripts_lists_no_sub_agent_and_counts_it_once(cli, tmp_path):
    for name in ("main/main.jsonl", "main/subagents/child.jsonl"):
        write(tmp_path / "logs" / name, run_in("cursor-transcript"))
    assert [row["id"] for row in cli.json("logs", tmp_path / "logs")] == ["main"]
    assert cli.json("stats", tmp_path / "logs")["counts"]["toolCalls"] == 2
