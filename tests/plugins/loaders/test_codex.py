import json

import pytest

from agentrewind.plugin import FileChange
from support.log_formats import PROJECT, at, codex, codex_call, codex_output, codex_tokens
from support.logs import Log, discover, write

PARENT, CHILD = "01900000-0000-7000-8000-000000000000", "01900000-5000-7000-8000-000000000000"
PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch"


def meta(id=PARENT, **fields):
    return codex("session_meta", id=id, cwd=PROJECT, timestamp=at(0), **fields)


def user(text):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def log_of(tmp_path, *records):
    return Log(write(tmp_path / "rollout.jsonl", [meta(), *records]))


def test_the_oldest_layout(tmp_path):
    shell = codex_call("c", "shell", {"command": ["bash", "-lc", "rm a"]})["payload"]
    patch = codex_call("p", "shell", {"command": ["apply_patch", PATCH]})["payload"]
    context = user("<environment_context><cwd>/old</cwd></environment_context>")
    head = [{"id": "x", "timestamp": at(0), "instructions": None}, {"record_type": "state"}]
    log = Log(write(tmp_path / "log", [*head, context, user("Tidy up"), shell, patch]))
    assert (log.meta.project, log.prompts, log.skipped) == ("/old", ["Tidy up"], {})
    assert [(call.category, call.command, call.cwd) for call in log.calls] == [
        ("bash", "rm a", "/old"),
        ("edit", None, "/old"),
    ]


def test_what_is_logged_twice_counts_once(tmp_path):
    log = log_of(
        tmp_path,
        codex("response_item", **user("# AGENTS.md instructions")),
        codex("response_item", **user("Tidy up")),
        codex("event_msg", type="item_completed", item=user("Tidy up") | {"type": "UserMessage"}),
        codex("event_msg", type="agent_message", message="Done."),
        codex("response_item", **user("Done.") | {"role": "assistant"}),
        codex("token_usage_record", usage={"output_tokens": 7}),
        *[codex_tokens(7, 7)] * 2,
        codex("event_msg", type="token_count", info=None),
        codex("compacted", replacement_history=[user("Tidy up")]),
    )
    assert (log.prompts, [reply.text for reply in log.replies]) == (["Tidy up"], ["Done."])
    assert (log.counts["output_tokens"], log.notes) == (7, ["The conversation was compacted."])


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        (json.dumps({"output": "no", "metadata": {"exit_code": 1}}), "error"),
        ("Exit code: 1\nWall time: 1s\nOutput:\nno", "error"),
        ("Chunk ID: a\nProcess exited with code 0\nOutput:\nExit code: 1", "ok"),
        ("Chunk ID: a\nProcess running with session ID 5\nOutput:\n", "unknown"),
        ("exec command rejected by user", "refused"),
        ("Wall time: 1.6 seconds\naborted by user", "unknown"),
        ("unable to locate image at `a.png`", "error"),
    ],
)
def test_each_way_of_stating_an_exit(tmp_path, output, outcome):
    log = log_of(tmp_path, codex_call("c", "exec_command", {"cmd": "rm a"}), codex_output("c", output))
    assert log.calls[0].outcome == outcome


@pytest.mark.parametrize("success", [True, False])
def test_a_patch_that_was_applied_keeps_the_old_files(tmp_path, success):
    changes = {
        "/a": {"type": "delete", "content": "old"},
        "/b": {"type": "update", "unified_diff": "", "move_path": "/c"},
    }
    [call] = log_of(
        tmp_path,
        codex("response_item", type="custom_tool_call", name="apply_patch", input=PATCH, call_id="p"),
        codex("event_msg", type="patch_apply_end", call_id="p", success=success, changes=changes),
        codex_output("p", "Finished"),
    ).calls
    done = [
        FileChange(path="/a", action="delete", before="old"),
        FileChange(path="/b", action="edit", diff="", moved_to="/c"),
    ]
    assert call.changes == (done if success else [])


def test_code_mode_is_one_call_with_all_of_its_commands(tmp_path):
    source = """await tools.exec_command({cmd: "rm a", workdir: 'src'}); tools.exec_command({"cmd": "rm b"})"""
    [call] = log_of(
        tmp_path, codex("response_item", type="custom_tool_call", name="exec", input=source, call_id="c")
    ).calls
    assert (call.category, call.command) == ("bash", "(\ncd src\nrm a\n)\nrm b")


@pytest.mark.parametrize("copies", [True, False])
def test_a_subagent_adds_only_its_own_work(tmp_path, copies):
    def turn(id, command, tokens, total):
        started = codex("event_msg", type="task_started", turn_id=id)
        return [started, codex_call(command, "exec_command", {"cmd": command}), codex_tokens(tokens, total)]

    parent = [meta(), *turn(PARENT, "first", 100, 100)]
    source = {"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}}
    own = turn(CHILD, "second", 5, 105 if copies else 5)
    child = write(tmp_path / "rollout-2026-01-01-b.jsonl", [meta(CHILD, source=source), *parent * copies, *own])
    assert Log(child).counts["output_tokens"] == 5
    log = Log(write(tmp_path / "rollout-2026-01-01-a.jsonl", parent))
    assert ([call.command for call in log.calls], log.counts["output_tokens"]) == (["first", "second"], 105)


def completed(kind, **item):
    return codex("event_msg", type="item_completed", item={"type": kind, **item})


def script(id, source="await tools.exec_command({cmd: 'make'})"):
    return codex("response_item", type="custom_tool_call", name="exec", input=source, call_id=id)


def printed(id, *values, header="Script completed"):
    texts = [f"{header}\nWall time 0.1 seconds\nOutput:\n", *map(json.dumps, values)]
    return codex_output(id, [{"type": "input_text", "text": text} for text in texts])


def answer(text, second=0):
    return codex("response_item", second, **user(text) | {"role": "assistant"})


def usage_record(id, tokens):
    return codex("token_usage_record", response_id=id, usage={"output_tokens": tokens})


@pytest.mark.parametrize("is_reported", [True, False])
def test_a_script_fails_with_its_command_and_shows_plain_output(tmp_path, is_reported):
    ran = completed("CommandExecution", command=["sh", "-c", "make"], status="failed", exit_code=2)
    results = [{"status": "fulfilled", "value": {"exit_code": code, "output": f'"{code}"\n'}} for code in (2, 0)]
    [call] = log_of(tmp_path, script("c"), *[ran] * is_reported, printed("c", results, {"other": 1})).calls
    assert (call.outcome, call.extra["exitCode"], call.result) == ("error", 2, '"2"\n"0"\n{"other": 1}')


@pytest.mark.parametrize(("kind", "ran", "outcome"), [("CommandExecution", 1, "error"), ("FileChange", 0, "refused")])
def test_a_declined_script_is_refused_unless_a_part_of_it_ran(tmp_path, kind, ran, outcome):
    before = [completed("CommandExecution", command=["sh", "-c", "rm a"], exit_code=0)] * ran
    log = log_of(tmp_path, script("c"), *before, completed(kind, status="declined"), printed("c"))
    assert log.calls[0].outcome == outcome


def test_a_command_that_ends_later_belongs_to_the_script_that_started_it(tmp_path):
    log = log_of(
        tmp_path,
        script("slow"),
        printed("slow", {"session_id": 5, "output": ""}),
        script("long", "await work()"),
        completed("CommandExecution", command=["sh", "-c", "make"], process_id="5", exit_code=3),
        printed("long", header="Script running with cell ID 9"),
        codex_call("w", "wait", {"cell_id": "9"}),
        completed("CommandExecution", command=["sh", "-c", "rm a"], exit_code=0),
        printed("w"),
    )
    assert [(call.command, call.outcome) for call in log.calls[:2]] == [("make", "error"), ("rm a", "ok")]


def test_each_response_counts_once_wherever_it_is_stated(tmp_path):
    log = log_of(
        tmp_path,
        *(answer("One"), usage_record("a", 1), codex_tokens(1, 1)),
        *(usage_record("b", 20), usage_record("b", 20), codex("compacted"), codex_tokens(0, 1)),
        *(answer("Two"), codex_tokens(300, 301), usage_record("c", 300)),
        *(answer("Three"), codex_tokens(4000, 4301)),
    )
    counted = [(reply.text, reply.usage.output_tokens, reply.usage.is_partial) for reply in log.replies]
    assert counted == [("One", 1, False), ("", 20, False), ("Two", 300, False), ("Three", 4000, False)]


def test_a_compaction_whose_tokens_were_not_logged_makes_the_count_partial(tmp_path):
    assert log_of(tmp_path, answer("One"), codex_tokens(1, 1), codex("compacted")).replies[0].usage.is_partial


def test_the_tier_and_the_searches_are_billed(tmp_path):
    def settings(**tier):
        return codex("event_msg", type="thread_settings_applied", thread_settings={"model": "m", **tier})

    search = codex("response_item", type="web_search_call", id="s", action={"type": "search"})
    first = [settings(service_tier="priority"), codex("turn_context", model="m"), search, codex_tokens(1, 1)]
    log = log_of(tmp_path, *first, settings(), answer("Two"), codex_tokens(1, 2))
    assert [(reply.usage.tier, reply.usage.web_searches) for reply in log.replies] == [("priority", 1), ("", 0)]


def test_the_stated_kind_of_a_part_decides_whether_it_was_typed(tmp_path):
    def part(text, kind):
        return codex(
            "response_item", **user(text), internal_chat_message_metadata_passthrough={"content_item_kinds": [kind]}
        )

    log = log_of(tmp_path, part("Plain advice", "hooks.context"), part("<my_tag>a</my_tag>", "user.text"))
    assert log.prompts == ["<my_tag>a</my_tag>"]


@pytest.mark.parametrize(("payload", "task"), [("Count them", "Count them"), ("gAAAAABx-_9=", "[encrypted]")])
def test_a_subagent_s_task_is_its_prompt(tmp_path, payload, task):
    def sent(kind):
        parts = [{"text": f"Message Type: {kind}\nSender: /root\nPayload:\n"}, {"encrypted_content": payload}]
        return codex("response_item", type="agent_message", content=parts)

    bookkeeping = [codex("inter_agent_communication_metadata"), codex("response_item", type="additional_tools")]
    log = log_of(tmp_path, *bookkeeping, sent("NEW_TASK"), sent("MESSAGE"))
    assert (log.prompts, len(log.events), log.skipped) == ([task], 2, {})


def rollout(home, second, ids, *records):
    return write(home / f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-0{second}-{ids}.jsonl", list(records))


def test_a_review_is_a_subagent_and_is_not_listed(tmp_path, arw):
    review = [
        completed("EnteredReviewMode", user_facing_hint="current changes"),
        completed("UserMessage", content="Review the changes."),
        completed("ExitedReviewMode"),
        answer("Fine."),
        completed("AgentMessage", content="Fine."),
    ]
    parent = rollout(tmp_path, 0, PARENT, meta(), *review)
    work = [codex("response_item", **user("Review the changes.")), answer("Fine."), codex_tokens(5, 5)]
    rollout(tmp_path, 1, CHILD, meta(CHILD, parent_thread_id=PARENT, source={"subagent": "review"}), *work)
    rollout(tmp_path, 2, "old", meta("old", source={"subagent": "review"}), *work)
    log = Log(parent)
    assert (log.prompts, len(log.replies), log.counts["output_tokens"]) == (["/review current changes"], 1, 5)
    arw.env["CODEX_HOME"] = str(tmp_path / ".codex")
    for where in ([], [parent.parent]):
        assert [row["id"] for row in arw.json("logs", *where)] == [PARENT]
        assert arw.json("stats", *where)["usage"]["outputTokens"] == 10


def test_a_reverted_thread_is_one_session_under_its_last_name(tmp_path, arw):
    def turn(command, tokens):
        return [codex_call(command, "exec_command", {"cmd": command}, tokens), codex_tokens(tokens, tokens)]

    old = rollout(tmp_path, 0, PARENT, meta(), *turn("first", 1))
    base = meta(history_base={"thread_id": PARENT})
    new = rollout(tmp_path, 1, f"{PARENT}_{CHILD}", base, codex_tokens(1, 1), *turn("second", 20))
    write(tmp_path / ".codex/session_index.jsonl", [{"id": PARENT, "thread_name": name} for name in ("Old", "New")])
    for log in map(Log, (old, new)):
        assert ([call.command for call in log.calls], log.counts["output_tokens"]) == (["first", "second"], 21)
        assert log.notes[0].startswith("The conversation was rewound")
    assert Log(new, subagents=False).counts["output_tokens"] == 20
    assert [(entry.id, entry.path, entry.title) for entry in discover("codex", tmp_path)] == [(PARENT, new, "New")]
    assert len(arw.json("logs", old.parent)) == 1
    assert arw.json("stats", old.parent)["usage"]["outputTokens"] == 21


def test_a_log_without_its_start_keeps_its_id_model_and_folder(tmp_path):
    rest = [
        codex_call("c", "exec_command", {"cmd": "ls"}),
        codex_tokens(1, 9),
        codex("turn_context", model="m", cwd="/p"),
    ]
    log = Log(rollout(tmp_path, 0, PARENT, *rest))
    assert (log.sessions[0].id, log.replies[0].model, log.calls[0].cwd) == (PARENT, "m", "/p")
    assert log.counts["output_tokens"] == 1


def test_a_fork_without_its_start_still_leaves_out_the_copy(tmp_path):
    old, own = (codex("event_msg", type="task_started", turn_id=id) for id in (PARENT, CHILD))
    records = [codex_tokens(1, 1), old, codex_tokens(20, 21), own, answer("Mine"), codex_tokens(300, 321)]
    assert Log(rollout(tmp_path, 0, CHILD, *records)).counts["output_tokens"] == 300


def test_when_a_command_was_left_running_or_interrupted(tmp_path):
    running = "Chunk ID: a\nProcess running with session ID 5\nOutput:\n"
    outputs = {"ended": running, "open": running, "stopped": "Wall time: 1.6 seconds\naborted by user"}
    outputs["unasked"] = outputs["stopped"]
    records = []
    for id, output in outputs.items():
        records += [codex_call(id, "exec_command", {"cmd": "make"}), codex_output(id, output)]
    records += [codex("event_msg", type="exec_command_end", call_id=id, exit_code=137) for id in ("ended", "stopped")]
    times = {
        call.call_id: {key for key in call.extra if key.endswith("At")} for call in log_of(tmp_path, *records).calls
    }
    assert times == {
        "ended": {"backgroundAt", "backgroundEndedAt"},
        "open": {"backgroundAt"},
        "stopped": {"interruptedAt"},
        "unasked": set(),
    }
