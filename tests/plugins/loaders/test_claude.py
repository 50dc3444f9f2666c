import tracemalloc

import pytest

from agentrewind.plugin import FileChange
from support.log_formats import PROJECT, SESSION, claude, claude_call, claude_result, run_in
from support.logs import Log, sessions, write

RM = {"command": "rm a.py"}


def log_of(tmp_path, *records):
    return Log(write(tmp_path / "projects/p" / f"{SESSION}.jsonl", list(records)))


def block(uuid, text, **usage):
    return claude("assistant", [{"type": "text", "text": text}], uuid, message={"id": "m", "usage": usage})


def test_the_lines_of_one_reply_count_once_at_their_largest(tmp_path):
    cache = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    cache["cache_creation"] = {"ephemeral_1h_input_tokens": 100}
    lines = [block("a", "One.", output_tokens=2, **cache), block("b", "Two.", output_tokens=9, **cache)]
    [reply] = log_of(tmp_path, *lines, lines[0]).replies[:1]
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_write_1h_tokens) == (321, 9, 100)
    assert log_of(tmp_path, *lines).replies[0].text == "One.\n\nTwo."


def test_copied_records_and_progress_add_nothing(tmp_path):
    progress = {"type": "progress", "data": {"message": claude_call("nested", "Bash", RM)}}
    filler = [claude("user", f"Prompt {number}", f"f{number}") for number in range(100)]
    log = log_of(tmp_path, *run_in("claude"), progress, *filler, *run_in("claude"))
    assert (len(log.calls), len(log.prompts), log.counts["output_tokens"], log.skipped) == (1, 101, 7, {})


def test_results_pair_by_id_in_any_order(tmp_path):
    refusal = claude_result("b", "The user doesn't want to proceed with this tool use.", is_error=True)
    results = [
        claude_result("c", [{"type": "text", "text": "fine"}]),
        refusal,
        claude_result("a", "Exit code 2", is_error=True),
    ]
    calls = log_of(tmp_path, *(claude_call(id, "Bash", RM) for id in "abcd"), *results).calls
    assert [call.outcome for call in calls] == ["error", "refused", "ok", "unknown"]
    assert (calls[0].extra["exitCode"], calls[2].result) == (2, "fine")


def test_only_what_was_typed_is_a_prompt(tmp_path):
    log = log_of(
        tmp_path,
        claude("user", "<ide_opened_file>a</ide_opened_file>First", "a", parentUuid="root"),
        claude("user", "Second", "b", parentUuid="root"),
        claude("user", "Caveat", "c", isMeta=True),
        claude("user", "<command-name>/compact</command-name>", "d"),
        {"type": "system", "subtype": "compact_boundary", "uuid": "e"},
        claude("user", "So far", "f", isCompactSummary=True),
        claude("user", "<bash-input>rm b</bash-input>", "g"),
        claude("user", "<bash-stdout>gone</bash-stdout><bash-stderr></bash-stderr>", "h"),
    )
    assert log.prompts == ["First", "Second"]
    assert [note.split(".")[0] for note in log.notes] == [
        "The conversation was rewound",
        "/compact",
        "The conversation was compacted",
    ]
    assert [(call.command, call.result, call.by_user) for call in log.calls] == [("rm b", "gone", True)]


PATCH = [{"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": ["-old", "+new"]}]


@pytest.mark.parametrize(
    ("details", "known"),
    [
        ({"type": "create"}, {"action": "create"}),
        ({"type": "update", "originalFile": "old"}, {"action": "write", "before": "old"}),
        (
            {"originalFile": None, "structuredPatch": PATCH},
            {"action": "write", "diff": "@@ -1,1 +1,1 @@\n-old\n+new\n"},
        ),
        (None, {"action": "write"}),
    ],
)
def test_what_a_write_replaced(tmp_path, details, known):
    call = claude_call("c", "Write", {"file_path": "/a", "content": "new"})
    [found] = log_of(tmp_path, call, claude_result("c", "Done", toolUseResult=details)).calls
    assert found.changes == [FileChange(path="/a", after="new", **known)]


@pytest.mark.parametrize(
    ("shown", "details", "content"),
    [
        ("", {"file": {"content": "a\n", "startLine": 1, "numLines": 2, "totalLines": 2}}, ["a\n"]),
        ("", {"file": {"content": "a\n", "startLine": 1, "numLines": 2, "totalLines": 9}}, []),
        ("     1→a\n     2→\n\n<system-reminder>x</system-reminder>", None, ["a\n"]),
        ("5\ta", None, []),
    ],
)
def test_only_a_whole_read_gives_a_file_s_content(tmp_path, shown, details, content):
    log = log_of(
        tmp_path, claude_call("c", "Read", {"file_path": "/a"}), claude_result("c", shown, toolUseResult=details)
    )
    assert [change.before for change in log.calls[0].changes] == content


@pytest.mark.parametrize("name", ["00ff@v1", "../../secret"])
def test_a_backup_is_offered_only_from_its_own_folder(tmp_path, name):
    backup = write(tmp_path / "file-history" / SESSION / "00ff@v1", "old")
    write(tmp_path / "secret", "x")
    index = {"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": {"a.py": {"backupFileName": name}}}}
    [call] = log_of(tmp_path, index, claude_call("c", "Bash", RM), claude_result("c", "")).calls
    found = [(change.path, change.backup) for change in call.changes]
    assert found == ([(f"{PROJECT}/a.py", str(backup))] if name == backup.name else [])


@pytest.mark.parametrize("place", [None, "agent-x.jsonl", f"{SESSION}/subagents/workflows/w/agent-x.jsonl"])
def test_each_generation_of_subagents_is_rolled_in(tmp_path, place):
    child = [
        claude("user", "Look", "sub", 2, isSidechain=True),
        claude_call("inner", "Bash", RM, 3, isSidechain=True, parentUuid="sub"),
    ]
    if place:
        write(tmp_path / "projects/p" / place, child)
    done = claude_result("task", "Done", 4, toolUseResult={"agentId": "x"})
    task = claude_call("task", "Task", {"prompt": "Look"}, 1)
    log = log_of(tmp_path, task, *([] if place else child), done, claude_call("last", "Bash", RM, 5))
    assert [(call.call_id, call.parent) for call in log.calls] == [
        ("task", None),
        ("inner", log.calls[0].began),
        ("last", None),
    ]
    assert log.counts["output_tokens"] == 21


def test_a_call_without_a_result_does_not_pull_the_log_into_memory(tmp_path):
    pairs = [(claude_call(str(id), "Bash", RM), claude_result(str(id), "x" * 100_000)) for id in range(400)]
    [session] = sessions(
        write(tmp_path / "log", [claude_call("lost", "Bash", RM), *(x for pair in pairs for x in pair)])
    )
    tracemalloc.start()
    calls = sum(event.kind == "tool_call" for event in session.events())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (calls, peak < 20_000_000) == (401, True)
