import json

import pytest

from agentrewind.plugin import FileChange
from support.log_formats import PROJECT, at, codex, codex_call, codex_output, codex_tokens
from support.logs import Log, write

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
