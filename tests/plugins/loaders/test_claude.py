import tracemalloc

import pytest

from agentrewind.plugin import FileChange
from support.log_formats import PROJECT, SESSION, START, at, claude, claude_call, claude_result, run_in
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


def reply(id, second=0, stop="end_turn", **usage):
    message = {"id": id, "model": "m", "stop_reason": stop, "usage": {"output_tokens": 7} | usage}
    return claude("assistant", "Done.", id, second, message)


def queue(operation, content=None, **fields):
    return {"type": "queue-operation", "operation": operation, "content": content, "sessionId": SESSION} | fields


def attached(prompt, **fields):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} | fields}


@pytest.mark.parametrize(
    ("records", "prompts"),
    [
        ([queue("remove"), reply("r")], ["Wait"]),
        ([queue("remove", "Wait", reason="absorbed_mid_turn"), attached("Wait"), reply("r")], ["Wait"]),
        ([attached("Wait"), queue("remove", "Wait"), reply("r")], ["Wait"]),
        ([queue("remove", "Wait"), reply("r"), attached("Wait")], ["Wait"]),
        ([queue("dequeue"), claude("user", "Wait", "u")], ["Wait"]),
        ([queue("enqueue", "Wait"), queue("remove"), queue("remove"), attached("Wait")], ["Wait", "Wait"]),
        ([queue("popAll", "Wait"), reply("r")], []),
        ([queue("remove", "Wait"), attached("Wait", origin={"kind": "peer"}), reply("r")], []),
    ],
)
def test_a_queued_prompt_is_shown_once(tmp_path, records, prompts):
    log = log_of(tmp_path, queue("enqueue", "Wait"), *records)
    assert (log.prompts, log.notes) == (prompts, [])


def test_a_prompt_that_stayed_in_the_queue_is_a_note(tmp_path):
    log = log_of(tmp_path, reply("r"), queue("enqueue", "Wait"), queue("enqueue", "<task-notification>"))
    assert (log.prompts, log.notes) == ([], ["Queued, and not sent: Wait"])


def test_the_origin_of_a_message_decides_whether_it_is_a_prompt(tmp_path):
    skill = "<command-message>fix</command-message><command-name>/fix</command-name><command-args>it</command-args>"
    log = log_of(
        tmp_path,
        claude("user", skill, "a"),
        claude("user", "Carry on", "b", origin={"kind": "auto-continuation"}),
        claude("user", "From my phone", "c", isMeta=True, origin={"kind": "channel"}),
        claude("user", "From an agent", "d", isMeta=True, origin={"kind": "peer"}),
    )
    assert log.prompts == ["/fix it", "From my phone"]


@pytest.mark.parametrize(
    ("result", "fields"),
    [
        ("The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse git", {}),
        ("The user doesn't want to. The user provided the following reason for the rejection:  Use git", {}),
        ("Use git", {"toolDenialKind": "permission-rule", "holdsPersonsWords": True}),
    ],
)
def test_what_was_typed_when_declining_is_a_prompt(tmp_path, result, fields):
    log = log_of(tmp_path, claude_call("c", "Bash", RM), claude_result("c", result, is_error=True, **fields))
    assert (log.calls[0].outcome, log.prompts) == ("refused", ["Use git"])


@pytest.mark.parametrize(("stop", "tokens", "partial"), [(None, 2, True), (None, 300, False), ("end_turn", 2, False)])
def test_the_first_count_of_a_stream_is_partial(tmp_path, stop, tokens, partial):
    assert log_of(tmp_path, reply("r", stop=stop, output_tokens=tokens)).replies[0].usage.is_partial == partial


def test_iterations_that_are_billed_apart_are_calls_of_their_own(tmp_path):
    steps = [{"type": "message", "output_tokens": 7}, {"type": "advisor_message", "model": "big", "output_tokens": 50}]
    line = reply("r", iterations=steps, speed="fast", server_tool_use={"web_search_requests": 2})
    replies = log_of(tmp_path, line, line).replies
    found = [(each.model, each.usage.output_tokens, each.usage.tier, each.usage.web_searches) for each in replies]
    assert found == [("m", 7, "fast", 2), ("big", 50, "", 0)]


COMPACTION = {"type": "system", "subtype": "compact_boundary", "uuid": "compaction"}


@pytest.mark.parametrize(
    ("name", "after", "searches"),
    [
        ("Bash", [claude_result("c", ""), COMPACTION], 0),
        ("WebSearch", [claude_result("c", "", toolUseResult={"searchCount": 2})], 2),
        ("Agent", [claude_result("c", "", toolUseResult={"agentId": "missing"})], 0),
    ],
)
def test_a_call_whose_tokens_are_not_logged_makes_the_count_partial(tmp_path, name, after, searches):
    call = claude_call("c", name, {}, tokens=99)
    usage = log_of(tmp_path, call, *after, call).replies[0].usage
    assert (usage.is_partial, usage.web_searches) == (True, searches)


def test_a_compaction_is_counted_from_the_file_of_side_calls(tmp_path, arw):
    def side(id, **part):
        attachment = {"type": "model_call", "source": "compact", **part}
        shared = {"parentUuid": None, "isSidechain": True, "sessionId": SESSION, "timestamp": at(1)}
        return shared | {"type": "attachment", "uuid": id, "attachment": attachment}

    calls = [side("a", sent={"model": "small"}), side("b", came={"usage": {"output_tokens": 50}})]
    write(tmp_path / "projects/p" / SESSION / "subagents/model-calls/calls.jsonl.record", calls)
    replies = log_of(tmp_path, reply("r"), COMPACTION).replies
    assert [(each.model, each.usage.output_tokens, each.usage.is_partial) for each in replies] == [
        ("m", 7, False),
        ("small", 50, False),
    ]
    assert [row["id"] for row in arw.json("logs", tmp_path / "projects")] == [SESSION]
    assert arw.json("stats", tmp_path / "projects")["usage"]["outputTokens"] == 57


@pytest.mark.parametrize(
    ("start", "duration", "model", "tokens", "partial"),
    [
        ({}, 9000, "m[1m]", 107, False),
        ({}, 1000, "m", 7, True),
        ({}, 9000, "renamed", 7, True),
        ({"parentUuid": "cut off"}, 9000, "m", 7, True),
        ({"forkedFrom": {"sessionId": "other"}}, 9000, "m", 7, True),
    ],
)
def test_the_running_totals_add_side_calls_unless_they_are_inherited(tmp_path, start, duration, model, tokens, partial):
    spent = {model: {"outputTokens": 67}, "small": {"outputTokens": 40}}
    state = {"type": "cost-state", "startTime": START, "totalDuration": duration, "modelUsage": spent}
    log = log_of(tmp_path, claude("user", "Go", "u", **start), reply("r", 8), COMPACTION, state)
    assert (log.counts["output_tokens"], any(each.usage.is_partial for each in log.replies)) == (tokens, partial)
    assert Log(log.sessions[0].path, subagents=False).counts["output_tokens"] == 7
