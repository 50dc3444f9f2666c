import hashlib

import pytest

from agentrewind.plugin import FileChange
from support.log_formats import GEMINI_HEADER, SESSION, gemini, gemini_call, run_in
from support.logs import Log, write

TOKENS = {"input": 100, "cached": 60, "output": 5, "thoughts": 2}


def log_of(tmp_path, *records):
    return Log(write(tmp_path / "session.jsonl", [GEMINI_HEADER, *records]))


def shell(id, output="", **fields):
    return gemini_call(id, "run_shell_command", {"command": "rm a"}, output, **fields)


@pytest.mark.parametrize("between", [0, 40])
def test_a_reply_written_again_counts_once(tmp_path, between):
    others = [gemini(f"i{number}", "info") for number in range(between)]
    again = gemini("g", "gemini", tokens=TOKENS, toolCalls=[shell("c")])
    log = log_of(tmp_path, gemini("g", "gemini", tokens=TOKENS), *others, again, again)
    [reply] = log.replies
    assert (reply.usage.input_tokens, reply.usage.cache_read_tokens, reply.usage.output_tokens) == (100, 60, 7)
    assert [call.outcome for call in log.calls] == ["ok"]


def test_what_was_rewound_still_happened(tmp_path):
    log = log_of(
        tmp_path, *run_in("gemini")[1:], {"$rewindTo": "u"}, {"$set": {"messages": []}}, gemini("v", "user", "No")
    )
    assert (log.prompts, len(log.calls)) == (["Tidy up", "No"], 1)
    assert log.notes == ["The conversation was rewound. What ran before this still ran."]


@pytest.mark.parametrize("is_appended", [False, True])
def test_a_compaction_repeats_nothing(tmp_path, is_appended):
    summary = gemini("s", "user", "<state_snapshot>So far</state_snapshot>")
    kept = [summary, gemini("t", "gemini", "Got it."), gemini("u2", "user", "Tidy up")]
    update = [*kept, {"$patch": {"removeIds": ["u", "g"]}}] if is_appended else [{"$set": {"messages": kept}}]
    log = log_of(tmp_path, *run_in("gemini")[1:], *update, gemini("again", "user", "Tidy up"))
    assert (log.prompts, len(log.replies), log.skipped) == (["Tidy up", "Tidy up"], 1, {})
    assert log.notes == ["The conversation was compacted."]


def test_a_shortened_copy_does_not_replace_a_result(tmp_path):
    whole, short = (gemini("g", "gemini", toolCalls=[shell("c", output)]) for output in ("whole", "masked"))
    assert log_of(tmp_path, whole, {"$set": {"messages": [short]}}).calls[0].result == "whole"


def test_context_and_results_are_not_prompts_and_a_shell_escape_is_the_user_s(tmp_path):
    escape = "I ran the following shell command:\n```sh\nrm b\n```\n\nThis produced the following result:\n```\nok\n```"
    said = ["<session_context>\nHi", shell("c")["result"], escape]
    log = log_of(tmp_path, *(gemini(str(id), "user", content) for id, content in enumerate(said)))
    assert (log.prompts, [(call.command, call.by_user) for call in log.calls]) == ([], [("rm b", True)])


def test_outcomes(tmp_path):
    calls = [
        shell("a", "<untrusted_context>\nOutput: (empty)\nExit Code: 3\n</untrusted_context>"),
        shell("b", "[Operation Cancelled] Reason: User denied execution.", status="cancelled"),
        shell("c", "Command was cancelled by user", status="cancelled"),
        shell("d", result=shell("a", "Exit Code: 3")["result"] + shell("d", "Output: fine")["result"]),
        shell("e", status="cancelled", result=None),
    ]
    found = log_of(tmp_path, gemini("g", "gemini", toolCalls=calls)).calls
    assert [call.outcome for call in found] == ["error", "refused", "unknown", "ok", "refused"]
    assert (found[0].result, found[3].result) == ("Output: (empty)\nExit Code: 3", "Output: fine")


def test_file_contents(tmp_path):
    def written(id, **shown):
        shown |= {"filePath": "/p/a", "newContent": "new"}
        return gemini_call(id, "write_file", {"file_path": "a", "content": "asked"}, "", resultDisplay=shown)

    calls = [
        written("a", originalContent="", isNewFile=True),
        written("b", originalContent="", isNewFile=False),
        gemini_call("c", "read_file", {"file_path": "b"}, "all"),
        gemini_call("d", "read_file", {"file_path": "b"}, "\nIMPORTANT: The file content has been truncated.\n"),
        gemini_call("e", "read_file", {"file_path": "b", "start_line": 3}, "some"),
    ]
    assert [call.changes for call in log_of(tmp_path, gemini("g", "gemini", toolCalls=calls)).calls] == [
        [FileChange(path="/p/a", action="create", after="new")],
        [FileChange(path="/p/a", action="write", before="", after="new")],
        [FileChange(path="b", action="read", before="all")],
        [],
        [],
    ]


def test_an_old_document_with_a_subagent(tmp_path):
    task = gemini("t", "gemini", toolCalls=[gemini_call("d", "invoke_agent", {}, "", agentId="sub")])
    path = write(tmp_path / "chats/session.json", GEMINI_HEADER | {"messages": [task]})
    write(tmp_path / "chats" / SESSION / "sub.jsonl", [GEMINI_HEADER | {"sessionId": "sub"}, *run_in("gemini")[1:]])
    outer, inner = Log(path).calls
    assert (inner.command, inner.lane, inner.parent) == ("rm notes.txt", "sub", outer.began)
    assert len(Log(path, subagents=False).calls) == 1


@pytest.mark.parametrize(("project", "file"), [("/my app", "/my app/src/a.py"), ("C:\\app", "C:\\app\\a.py")])
def test_the_hash_confirms_a_folder_that_the_log_mentions(tmp_path, project, file):
    header = GEMINI_HEADER | {"projectHash": hashlib.sha256(project.encode()).hexdigest()}
    assert Log(write(tmp_path / "log", [header, gemini("u", "user", f"Fix {file} now")])).meta.project == project
    assert log_of(tmp_path, gemini("u", "user", f"Fix {file} now")).meta.project == ""


def test_prompts_typed_while_the_agent_works_and_messages_that_no_model_wrote(tmp_path):
    log = log_of(
        tmp_path,
        gemini("a", "user", "Tidy up\n\n<hook_context>From a hook</hook_context>"),
        gemini("b", "user", "User steering update:\n<user_input>\nKeep a\n</user_input>\nInternal instruction"),
        gemini("c", "gemini", [{"text": "[The previous response was interrupted before it completed.]"}]),
    )
    assert (log.prompts, log.replies, len(log.notes)) == (["Tidy up", "Keep a"], [], 1)


def test_the_tokens_of_a_compaction_and_of_a_search_are_missing(tmp_path):
    first, second, third = (gemini(id, "gemini", id, tokens={"output": 1}) for id in "abc")
    summary = gemini("s", "user", "<state_snapshot>So far</state_snapshot>")
    log = log_of(tmp_path, first, summary, second, third | {"toolCalls": [gemini_call("w", "web_fetch", {}, "")]})
    assert [reply.usage.is_partial for reply in log.replies] == [False, True, True]


def test_a_sub_agent_beside_its_parent_and_a_parent_without_its_start(tmp_path):
    header, *run = run_in("gemini")
    path = write(tmp_path / f"chats/session-1-{SESSION[:8]}.jsonl", [header, *run])
    write(path.with_name(f"session-2-{SESSION[:8]}.jsonl"), [header | {"kind": "subagent"}, *run])
    write(path.parent / SESSION / "child.jsonl", [header | {"kind": "subagent", "sessionId": "child"}, *run])
    assert len(Log(path).calls) == 3
    assert "child" in [call.lane for call in Log(write(path, run)).calls]
