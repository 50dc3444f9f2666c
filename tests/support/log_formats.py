"""Builds the records of each log format, and one small run in all of them."""

import json
import sqlite3
from contextlib import closing

from support.logs import write

SESSION = "11111111-2222-4333-8444-555555555555"
PROJECT = "/proj/app"
START = 1_767_225_600_000


def at(second):
    return f"2026-01-01T00:{second // 60:02}:{second % 60:02}.000Z"


def claude(kind, content, uuid, second=0, message=(), **fields):
    body = {"role": kind, "content": content, **dict(message)}
    shared = {"uuid": uuid, "parentUuid": None, "sessionId": SESSION, "cwd": PROJECT, "timestamp": at(second)}
    return {"type": kind, "message": body} | shared | fields


def claude_call(id, name, args, second=0, tokens=7, **fields):
    message = {"id": f"msg-{id}", "model": "claude-x", "usage": {"input_tokens": 3, "output_tokens": tokens}}
    block = {"type": "tool_use", "id": id, "name": name, "input": args}
    return claude("assistant", [block], f"ask-{id}", second, message, **fields)


def claude_result(id, content, second=0, is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}
    return claude("user", [block], f"result-{id}", second, **fields)


def codex(envelope, second=0, **payload):
    return {"timestamp": at(second), "type": envelope, "payload": payload}


def codex_call(id, name, args, second=0):
    return codex("response_item", second, type="function_call", name=name, arguments=json.dumps(args), call_id=id)


def codex_output(id, output, second=0):
    return codex("response_item", second, type="function_call_output", call_id=id, output=output)


def codex_tokens(last, total):
    info = {"last_token_usage": {"output_tokens": last}, "total_token_usage": {"output_tokens": total}}
    return codex("event_msg", type="token_count", info=info)


def gemini(id, kind, content="", second=0, **fields):
    return {"id": id, "timestamp": at(second), "type": kind, "content": content} | fields


def gemini_call(id, name, args, output, status="success", **fields):
    result = [{"functionResponse": {"id": id, "name": name, "response": {"output": output}}}]
    return {"id": id, "name": name, "args": args, "status": status, "result": result} | fields


GEMINI_HEADER = {"sessionId": SESSION, "projectHash": "0" * 64, "startTime": at(0), "kind": "main"}


def bubble(name, params, result=None, status="completed", **fields):
    data = {"name": name, "params": json.dumps(params), "status": status} | fields
    return {"type": 2, "toolFormerData": data | ({} if result is None else {"result": json.dumps(result)})}


def cursor_chat(id, bubbles, **fields):
    """The rows of a chat. The keys of its bubbles sort against its order."""
    names = [f"b{999 - position}" for position in range(len(bubbles))]
    composer = {"name": "Tidy up", "createdAt": START, "fullConversationHeadersOnly": [{"bubbleId": x} for x in names]}
    rows = {f"bubbleId:{id}:{name}": {"bubbleId": name} | x for name, x in zip(names, bubbles, strict=True)}
    return dict(sorted(rows.items())) | {f"composerData:{id}": composer | fields}


def database(path, tables):
    """`tables` maps a definition such as `t(a, b)` to rows. Objects are stored as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA journal_mode = WAL")
        for definition, rows in tables.items():
            connection.execute(f"CREATE TABLE {definition}")
            for row in rows:
                values = [json.dumps(value) if isinstance(value, dict | list) else value for value in row]
                connection.execute(
                    f"INSERT INTO {definition.split('(')[0]} VALUES ({','.join('?' * len(row))})", values
                )
    return path


def cursor_database(path, rows, items=(), more=()):
    columns = "(key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)"
    return database(
        path, {f"cursorDiskKV{columns}": rows.items(), f"ItemTable{columns}": dict(items).items(), **dict(more)}
    )


def opencode_tool(name, args, output="", **metadata):
    state = {"status": "completed", "input": args, "output": output, "metadata": metadata}
    return {"type": "tool", "tool": name, "callID": f"call-{name}", "state": state}


def opencode_database(path, sessions, revert=None):
    """`sessions` maps an id and its parent's to messages, each an object and its parts."""
    rows = [(id, parent, PROJECT, "Tidy up", revert, START, START) for id, parent in sessions]
    messages, parts = [], []
    for (session, _), own in sessions.items():
        for message, pieces in own:
            id = f"msg_{len(messages)}"
            messages.append((id, session, START + len(messages), message))
            parts += [(f"prt_{position}", id, piece) for position, piece in enumerate(pieces)]
    tables = {
        "session(id, parent_id, directory, title, revert, time_created, time_updated)": rows,
        "message(id, session_id, time_created, data)": messages,
        "part(id, message_id, data)": parts,
    }
    return database(path, tables)


def span(id, attributes, start=0, parent="", trace="t1", **fields):
    def value(plain):
        return (
            {"intValue": str(plain)}
            if isinstance(plain, int)
            else {"stringValue": plain if isinstance(plain, str) else json.dumps(plain)}
        )

    pairs = [{"key": key.replace("~", "gen_ai."), "value": value(plain)} for key, plain in attributes.items()]
    times = {"startTimeUnixNano": str((START + start) * 10**6), "endTimeUnixNano": str((START + start + 5) * 10**6)}
    return {"traceId": trace, "spanId": id, "parentSpanId": parent, "name": id, "attributes": pairs} | times | fields


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def atif(*steps, **fields):
    numbered = [{"step_id": number, "source": "agent", "message": ""} | step for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "session_id": SESSION, "agent": {"name": "a"}, "steps": numbered} | fields


def atif_call(name, args, **result):
    call = {"tool_call_id": "c", "function_name": name, "arguments": args}
    return {"tool_calls": [call], "observation": {"results": [{"source_call_id": "c", **result}]}}


def aider(*lines):
    marked = [f"{line}  " if line.startswith(("> ", "#### ")) else line for line in lines]
    return "\n".join(["", "# aider chat started at 2026-01-01 00:00:00", "", *marked, ""])


def continue_call(id, name, args, output, status="done", **state):
    call = {"id": id, "function": {"name": name, "arguments": json.dumps(args)}}
    state = {"toolCallId": id, "toolCall": call, "status": status, "output": [{"content": output}]} | state
    return {"message": {"role": "assistant", "content": "", "toolCalls": [call]}, "toolCallStates": [state]}


def run_in(name, prompt="Tidy up"):
    """The records of a run with one prompt, one `rm notes.txt`, and 7 output tokens where the format has usage."""
    args = {"command": "rm notes.txt"}
    opencode = [
        ({"role": "user"}, [{"type": "text", "text": prompt}]),
        ({"role": "assistant", "tokens": {"output": 5, "reasoning": 2}}, [opencode_tool("bash", args, exit=0)]),
    ]
    sent = [{"role": "user", "parts": [{"type": "text", "content": prompt}]}]
    return {
        "claude": [claude("user", prompt, "u"), claude_call("c", "Bash", args), claude_result("c", "")],
        "codex": [
            codex("session_meta", id=SESSION, cwd=PROJECT, timestamp=at(0)),
            codex("event_msg", type="user_message", message=prompt),
            codex_call("c", "shell_command", args),
            codex_tokens(7, 7),
        ],
        "cursor": cursor_chat(
            SESSION,
            [{"type": 1, "text": prompt}, bubble("run_terminal_cmd", args) | {"tokenCount": {"outputTokens": 7}}],
            workspaceIdentifier={"uri": {"fsPath": PROJECT}},
        ),
        "cursor-transcript": [
            {
                "role": "user",
                "message": {"content": [{"type": "text", "text": f"<user_query>\n{prompt}\n</user_query>"}]},
            },
            {
                "role": "assistant",
                "message": {
                    "content": [{"type": "tool_use", "name": "Shell", "input": args | {"working_directory": PROJECT}}]
                },
            },
        ],
        "gemini": [
            GEMINI_HEADER,
            gemini("u", "user", prompt),
            gemini(
                "g",
                "gemini",
                tokens={"output": 5, "thoughts": 2},
                toolCalls=[gemini_call("c", "run_shell_command", args, "")],
            ),
        ],
        "opencode": {
            "info": {"id": "ses_1", "title": "Tidy up", "directory": PROJECT},
            "messages": [{"info": info, "parts": parts} for info, parts in opencode],
        },
        "opencode-database": {("ses_1", None): opencode},
        "aider": aider(f"#### {prompt}", "", "Run it.", "", "> Tokens: 1k sent, 7 received.", "> Running rm notes.txt"),
        "continue": {
            "sessionId": SESSION,
            "workspaceDirectory": f"file://{PROJECT}",
            "history": [{"message": {"role": "user", "content": prompt}}, continue_call("c", "Bash", args, "")],
            "usage": {"completionTokens": 7},
        },
        "atif": atif(
            {"source": "user", "message": prompt}, atif_call("bash", args) | {"metrics": {"completion_tokens": 7}}
        ),
        "otlp": [
            export(span("m", {"~operation.name": "chat", "~input.messages": sent, "~usage.output_tokens": 7})),
            export(
                span("c", {"~operation.name": "execute_tool", "~tool.name": "bash", "~tool.call.arguments": args}, 9)
            ),
        ],
    }[name]


def write_run(name, path, records=None):
    records = run_in(name) if records is None else records
    return {"cursor": cursor_database, "opencode-database": opencode_database}.get(name, write)(path, records)
