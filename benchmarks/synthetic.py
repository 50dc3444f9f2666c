"""Made-up logs of a given size, in the shapes and proportions of real ones."""

import json
import random
import re
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import count, cycle
from pathlib import Path
from typing import Any

_START = 1_780_000_000
_dice = random.Random(1)
_SOURCE = "".join(f'    total_{n} = price("item {_dice.randrange(9999)}") * {n}  # per unit\n' for n in range(4000))


def claude_log(config: Path, megabytes: int) -> Path:
    session = _id()
    path = config / "projects" / "-srv-app" / f"{session}.jsonl"
    path.parent.mkdir(parents=True)
    with path.open("w") as file:
        parent = None
        for number, record in enumerate(_claude_records()):
            head = {"parentUuid": parent, "isSidechain": False, "cwd": "/srv/app", "sessionId": session}
            tail = {"uuid": (parent := _id()), "timestamp": _time(number), "version": "2.1.98", "gitBranch": "main"}
            file.write(json.dumps(head | record | tail, separators=(",", ":")) + "\n")
            if number % 30 == 0 and file.tell() >= megabytes * 1e6:
                break
    return path


def repeated_claude_log(logs: list[Path], config: Path, megabytes: int) -> Path:
    """Those logs end to end, again and again, with new ids each time."""
    path = config / "projects" / "-srv-app" / f"{_id()}.jsonl"
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        for number, log in enumerate(cycle(logs)):
            text = re.sub(rb'"(?:msg|req|toolu)_|"(?=[0-9a-f]{8}-)', rb"\g<0>%d" % number, log.read_bytes())
            file.write(text.replace(b'"isSidechain":true', b'"isSidechain":false').rstrip() + b"\n")
            if file.tell() >= megabytes * 1e6:
                break
    return path


def _claude_records() -> Iterator[dict[str, Any]]:
    for turn in count():
        if turn % 10 == 0:
            yield {"type": "user", "message": {"role": "user", "content": f"Fix the totals, part {turn}."}}
        name, arguments, output, details = _tool_use(turn)
        blocks = (
            {"type": "text", "text": _text(200)},
            {"type": "tool_use", "id": f"toolu_{turn}", "name": name, "input": arguments},
        )
        for written, block in enumerate(blocks, 1):
            usage = {"input_tokens": 4, "cache_creation_input_tokens": 900, "cache_read_input_tokens": 30_000}
            message = {"id": f"msg_{turn}", "role": "assistant", "model": "claude-sonnet-4-5", "content": [block]}
            usage["output_tokens"] = 60 * written
            yield {"type": "assistant", "requestId": f"req_{turn}", "message": {**message, "usage": usage}}
        result = {"type": "tool_result", "tool_use_id": f"toolu_{turn}", "content": output}
        yield {"type": "user", "message": {"role": "user", "content": [result]}, "toolUseResult": details}


def _tool_use(turn: int) -> tuple[str, dict[str, str], str, dict[str, Any]]:
    path, text = f"/srv/app/module_{turn % 200}.py", _text(int(_dice.expovariate(1 / 3000)))
    if turn % 3 == 0:
        command = f"rm -rf build/{turn}" if turn % 60 == 0 else f"pytest tests/test_{turn}.py -q | tail"
        return "Bash", {"command": command}, text, {"stdout": text, "stderr": "", "interrupted": False}
    if turn % 3 == 1:
        return "Read", {"file_path": path}, text, {"type": "text", "file": {"filePath": path, "content": text}}
    edit = {"file_path": path, "old_string": text[:80], "new_string": _text(80)}
    return "Edit", edit, "The file has been updated.", {"filePath": path, "originalFile": text}


def cursor_database(folder: Path, megabytes: int) -> Path:
    path = folder / "state.vscdb"
    with closing(sqlite3.connect(path)) as database:
        for table in ("ItemTable", "cursorDiskKV"):
            database.execute(f"CREATE TABLE {table} (key TEXT UNIQUE, value BLOB)")
        while path.stat().st_size < megabytes * 1e6:
            with database:
                rows = ((key, json.dumps(value)) for key, value in _cursor_chat())
                database.executemany("INSERT INTO cursorDiskKV VALUES (?, ?)", rows)
    return path


def _cursor_chat() -> Iterator[tuple[str, dict[str, Any]]]:
    chat, headers = _id(), []
    for number in range(200):
        bubble: dict[str, Any] = {"type": 2 if number % 20 else 1, "text": _text(200), "createdAt": _time(number)}
        if number % 2:
            call = {"name": "run_terminal_command_v2", "toolCallId": _id(), "status": "completed"}
            call |= {"params": json.dumps({"command": f"make {number}"}), "result": json.dumps({"output": _text(9000)})}
            bubble["toolFormerData"] = call
        headers.append({"bubbleId": _id(), "type": bubble["type"]})
        yield f"bubbleId:{chat}:{headers[-1]['bubbleId']}", bubble
    yield f"composerData:{chat}", {"name": "Fix it", "createdAt": _START * 1000, "fullConversationHeadersOnly": headers}


def _text(size: int) -> str:
    start = _dice.randrange(len(_SOURCE) // 2)
    return _SOURCE[start : start + size]


def _id() -> str:
    return str(uuid.UUID(int=_dice.getrandbits(128), version=4))


def _time(seconds: int) -> str:
    return datetime.fromtimestamp(_START + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
