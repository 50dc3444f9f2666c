import hashlib
import subprocess

import pytest

from agentrewind.plugin import FileChange
from support.log_formats import PROJECT, opencode_database, opencode_tool, run_in
from support.logs import Log, discover, sessions, write

USER = {"role": "user"}
ASSISTANT = {"role": "assistant", "path": {"cwd": PROJECT, "root": PROJECT}}


def log_of(tmp_path, *messages, **options):
    return Log(opencode_database(tmp_path / "opencode.db", {("ses_1", None): messages}, **options))


def test_usage_comes_from_the_message_alone(tmp_path):
    spent = {"tokens": {"input": 1, "output": 5, "reasoning": 2, "cache": {"read": 20, "write": 300}}, "cost": 0}
    log = log_of(tmp_path, (ASSISTANT | spent, [{"type": "step-finish"} | spent, {"type": "hologram"}]))
    [usage] = [reply.usage for reply in log.replies]
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd) == (321, 7, None)
    assert log.skipped == {"part of unknown type 'hologram'": 1}


def test_an_export_is_known_by_its_shape(tmp_path):
    export = {"info": {"id": "renamed"}, "messages": [{"info": ASSISTANT, "parts": [opencode_tool("bash", {})]}]}
    log = Log(write(tmp_path / "a.json", export))
    assert (log.meta.source, len(log.calls)) == ("opencode", 1)


def test_a_completed_call_may_have_failed(tmp_path):
    refused = {"type": "tool", "tool": "bash", "state": {"status": "error", "error": "The user rejected permission"}}
    log = log_of(tmp_path, (ASSISTANT, [opencode_tool("bash", {}, exit=1), opencode_tool("invalid", {}), refused]))
    assert [call.outcome for call in log.calls] == ["error", "error", "refused"]


@pytest.mark.parametrize("diff", [{"before": "old\n", "after": ""}, {"patch": "--- a\n+++ a\n@@ -1,1 +0,0 @@\n-old\n"}])
def test_a_turn_s_differences_tell_what_a_shell_command_removed(tmp_path, diff):
    prompt = USER | {"summary": {"diffs": [{"file": "a", "status": "deleted"} | diff]}}
    parts = [opencode_tool("bash", {"command": "./clean"}, exit=0), {"type": "patch", "files": [f"{PROJECT}/a"]}]
    [call] = log_of(tmp_path, (prompt, []), (ASSISTANT, parts)).calls
    assert call.changes == [FileChange(path=f"{PROJECT}/a", action="delete", before="old\n")]


def test_snapshots_tell_what_each_step_changed(tmp_path):
    repository, tree = tmp_path / "snapshot/project" / hashlib.sha1(PROJECT.encode()).hexdigest(), tmp_path / "tree"

    def git(*words):
        command = ["git", f"--git-dir={repository}", f"--work-tree={tree}", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def taken():
        git("add", "--all")
        return git("write-tree")

    def step(before, after):
        call = opencode_tool("bash", {"command": "./script"}, exit=0)
        return ASSISTANT, [{"type": "step-start", "snapshot": before}, call, {"type": "step-finish", "snapshot": after}]

    repository.mkdir(parents=True)
    write(tree / "same", "same"), write(tree / "src/a", "1")
    git("init")
    first = taken()
    write(tree / "src/a", "2"), (tree / "binary").write_bytes(b"\xff")
    second = taken()
    (tree / "src/a").rename(tree / "b")
    log = log_of(tmp_path, step(first, second), step("f" * 40, second), step(second, taken()))
    assert [call.changes for call in log.calls] == [
        [FileChange(path=f"{PROJECT}/src/a", action="write", before="1", after="2")],
        [],
        [
            FileChange(path=f"{PROJECT}/b", action="create", after="2"),
            FileChange(path=f"{PROJECT}/src/a", action="delete", before="2"),
        ],
    ]


def test_the_point_that_the_user_went_back_to_is_noted(tmp_path):
    log = log_of(tmp_path, *run_in("opencode-database")["ses_1", None] * 2, revert={"messageID": "msg_2"})
    assert [event.kind for event in log.events][2:5] == ["tool_call", "note", "message"]


def test_a_child_session_is_rolled_in_under_its_task(tmp_path):
    parent = [(ASSISTANT, [opencode_tool("task", {}, sessionId="ses_2")])]
    child = run_in("opencode-database")["ses_1", None]
    path = opencode_database(tmp_path / "opencode.db", {("ses_1", None): parent, ("ses_2", "ses_1"): child})
    task, inner = Log(path).calls
    assert (inner.lane, inner.parent) == ("ses_2", task.began)
    assert len(sessions(path, subagents=False)) == 2


def test_the_older_folder_of_files(home):
    storage, document = home / ".local/share/opencode/storage", run_in("opencode")
    write(storage / "session/project/ses_1.json", document["info"] | {"time": {"created": 1}})
    for number, message in enumerate(document["messages"]):
        write(storage / f"message/ses_1/msg_{number}.json", message["info"])
        write(storage / f"part/msg_{number}/prt_0.json", message["parts"][0])
    [entry] = discover("opencode", home)
    assert Log(entry.path).counts == {"format": "opencode", "tool_calls": 1, "shell_calls": 1, "output_tokens": 7}


@pytest.mark.parametrize(
    ("version", "model", "tokens", "output"),
    [
        ("1.2.0", "gpt-5", {"total": 60}, 50),
        ("1.2.0", "gemini-3", {"total": 90}, 80),
        ("1.0.9", "gpt-5", {}, 50),
        ("1.0.9", "gemini-3", {}, 80),
        ("1.10.0", "gpt-5", {}, 80),
    ],
)
def test_reasoning_counts_once(tmp_path, version, model, tokens, output):
    reply = ASSISTANT | {"modelID": model, "tokens": {"input": 10, "output": 50, "reasoning": 30} | tokens}
    export = {"info": {"version": version}, "messages": [{"info": reply, "parts": []}]}
    assert Log(write(tmp_path / "a.json", export)).counts["output_tokens"] == output


def test_every_step_of_a_message_counts_and_an_interrupted_one_is_partial(tmp_path):
    steps = [{"type": "step-finish", "tokens": {"output": output}} for output in (4, 5)]
    cut = ASSISTANT | {"tokens": {"output": 0}}, [{"type": "text", "text": "Half a"}]
    log = log_of(tmp_path, (ASSISTANT | {"tokens": {"output": 5}}, steps), cut)
    assert [(reply.usage.output_tokens, reply.usage.is_partial) for reply in log.replies] == [(9, False), (0, True)]


def test_a_prompt_may_be_a_task_or_a_file(tmp_path):
    task, file = {"type": "subtask", "prompt": "Review it"}, {"type": "file", "filename": "a.png"}
    assert log_of(tmp_path, (USER, [task]), (USER, [file])).prompts == ["Review it", "[a.png]"]
