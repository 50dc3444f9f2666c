"""The tables and the export of OpenCode 2, alone and beside the tables of OpenCode 1."""

import pytest

from agentrewind.plugin import FileChange
from support.log_formats import PROJECT, START, database
from support.logs import Log, discover, write

COLUMNS = "id, parent_id, fork_session_id, directory, title, time_created, time_updated, tokens_output"


def session(id, second=0, output=0, parent=None, fork=None):
    return id, parent, fork, PROJECT, "Tidy up", START + 1000 * second, START + 1000 * second + 999, output


def message(kind, tick, **fields):
    return {"type": kind, "id": f"msg_{tick}", "time": {"created": START + tick}} | fields


def reply(tick, output, *content):
    return message("assistant", tick, model={"id": "m"}, tokens={"output": output}, content=list(content))


def tool(name, args, text="", **state):
    state = {"status": "completed", "input": args, "content": [{"type": "text", "text": text}]} | state
    return {"type": "tool", "id": f"call-{name}", "name": name, "state": state}


def newer(sessions, table="session_v2"):
    rows = [
        (f"{each['id']}", row[0], each["type"], position, each["time"]["created"], each | {"id": None, "type": None})
        for row, own in sessions.items()
        for position, each in enumerate(own)
    ]
    return {
        f"{table}({COLUMNS})": list(sessions),
        "session_message(id, session_id, type, seq, time_created, data)": rows,
    }


def older(sessions):
    """Each message is its tick and its output tokens."""
    rows = [
        (f"{prefix}{tick}", row[0], START + tick, {"role": "assistant", "tokens": {"output": output}} | times)
        for row, (prefix, own) in sessions.items()
        for tick, output in own
        for times in [{"time": {"created": START + tick}}]
    ]
    return {
        f"session({COLUMNS})": list(sessions),
        "message(id, session_id, time_created, data)": rows,
        "part(id, message_id, data)": [],
    }


def outputs(path):
    found = Log(path).sessions
    return {x.id: [e.reply.usage.output_tokens for e in x.events() if e.kind == "model_call"] for x in found}


DAY = [
    message("user", 1, text="Tidy up"),
    reply(2, 5, tool("shell", {"command": "false"}, metadata={"exit": 1})),
    reply(3, 5, tool("read", {"path": "a"}, "Read file a, lines 1-1\n1: old")),
    reply(4, 5, tool("write", {"path": "b", "content": "new"}, "Created file successfully: b")),
    reply(5, 5, tool("edit", {}, status="error", error={"type": "permission.rejected", "message": "Not that"})),
    reply(6, 5, tool("shell", {}, status="error", error={"message": "The user declined this tool call"})),
    message("shell", 7, command="ls", status="exited", exit=0, output={"output": "a"}),
    message("compaction", 8, status="completed", summary="So far", tokens={"output": 20}),
    message("idle", 9),
]


@pytest.mark.parametrize("form", ["database", "export"])
def test_a_day_of_work_and_the_tokens_that_only_the_session_states(tmp_path, form):
    if form == "database":
        log = Log(database(tmp_path / "log", newer({session("ses_1", output=48): DAY})))
    else:
        info = {"id": "ses_1", "location": {"directory": PROJECT}, "tokens": {"output": 48}}
        log = Log(write(tmp_path / "log", {"info": info, "messages": DAY}))
    assert (log.prompts, log.meta.project, log.skipped) == (["Tidy up"], PROJECT, {})
    assert [reply.usage.output_tokens for reply in log.replies] == [5, 5, 5, 5, 5, 20, 3]
    assert [call.outcome for call in log.calls] == ["error", "ok", "ok", "refused", "refused", "ok"]
    assert [call.command for call in log.calls if call.by_user] == ["ls"]
    assert log.calls[1].changes + log.calls[2].changes == [
        FileChange(path="a", action="read", before="old\n"),
        FileChange(path="b", action="create", after="new"),
    ]


def test_an_upgraded_database_lists_and_counts_each_session_once(home):
    first, late = session("ses_old", output=14), session("ses_late", 2)
    tables = older({first: ("msg_", [(1, 2), (2, 4)]), late: ("msg_", [(2001, 1)])})
    tables |= newer({first: [reply(1, 2), reply(3, 8)], session("ses_new", 1): [reply(1001, 16)]})
    path = database(home / ".local/share/opencode/opencode.db", tables)
    database(path.with_name("opencode-next.db"), newer({session("ses_new", 1): [reply(1001, 16)]}, "session"))
    assert outputs(path) == {"ses_old": [2, 4, 8], "ses_new": [16], "ses_late": [1]}
    assert [entry.path for entry in discover("opencode", home)] == [path] * 3
    assert outputs(path.with_name("opencode-next.db")) == {"ses_new": [16]}


def test_the_copies_of_a_fork_count_in_the_first_session_that_still_has_them(tmp_path):
    forks = {session("a", 1): ("a", [(1, 2), (1001, 4)]), session("b", 2): ("b", [(1, 2), (2001, 8)])}
    assert outputs(database(tmp_path / "1", older(forks))) == {"a": [2, 4], "b": [8]}
    copy = reply(1, 2) | {"id": "copy"}
    forks = {session("a", output=2): [reply(1, 2)], session("b", 1, 5, fork="a"): [copy, reply(1001, 4)]}
    assert outputs(database(tmp_path / "2", newer(forks))) == {"a": [2], "b": [4, 1]}


def test_a_sub_agent_a_part_in_its_own_row_and_a_waiting_prompt(home):
    tables = newer({session("a"): [reply(1, 2)], session("b", 1, parent="a"): [reply(1002, 4, tool("shell", {}))]})
    tables["session_part(message_id, ordinal, data)"] = [
        ("msg_1", 0, tool("subagent", {}, metadata={"sessionID": "b"}))
    ]
    waiting = "msg_9", "a", "user", {"text": "And then this"}, 1, START + 9
    tables["session_inbox(id, session_id, type, payload, enqueued_seq, time_created)"] = [waiting]
    log = Log(database(home / ".local/share/opencode/opencode.db", tables))
    task, inner = log.calls
    assert (inner.lane, inner.parent, log.prompts) == ("b", task.began, ["And then this"])
    assert [entry.id for entry in discover("opencode", home)] == ["a"]
