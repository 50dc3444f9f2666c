"""Writes small files in other recorders' formats."""

import hashlib
import json
from pathlib import Path

import yaml

KEY = "sk-proj-" + "A1b2C3d4" * 4
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
URL = "https://api.openai.com/v1/chat/completions"


def completion(text="Hello", calls=None):
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    usage = {"prompt_tokens": 3, "completion_tokens": 2}
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message}], "usage": usage}


def interaction(request=QUESTION, response=None, *, url=URL, sent=None, received=None, status=200):
    """As vcrpy writes it. A body that is not text or bytes is written as JSON."""

    def half(body, headers):
        listed = {name: [value] for name, value in {"Content-Type": "application/json", **(headers or {})}.items()}
        return body if isinstance(body, str | bytes) else json.dumps(body), listed

    body, headers = half(request, sent)
    answer, answer_headers = half(completion() if response is None else response, received)
    return {
        "request": {"method": "POST", "uri": url, "body": body, "headers": headers},
        "response": {"status": {"code": status}, "body": {"string": answer}, "headers": answer_headers},
    }


def cassette(*interactions, name="tape.yaml"):
    Path(name).write_text(yaml.safe_dump({"interactions": list(interactions), "version": 1}))
    return Path(name)


def ts_session(folder, *events, blobs=(), **meta):
    """Numbers the events as that recorder does."""
    (folder / "blobs").mkdir(parents=True)
    for value in blobs:
        (folder / "blobs" / ts_blob(value)["__agentrewind_blob"]).write_text(json.dumps(value))
    step, lines = -1, ""
    for event in ({"kind": "session_start"}, *events):
        step += event["kind"] in ("model_call", "tool_call", "entropy")
        lines += json.dumps({"step": step, "ts": 1_780_000_000_000, "lane": "0", "schemaVersion": 1} | event) + "\n"
    (folder / "events.jsonl").write_text(lines)
    about = {"id": folder.name, "createdAt": 1_780_000_000_000, "agentRewindVersion": "0.1.0", "schemaVersion": 1}
    about |= {"provider": "openai-chat", "eventsHash": hashlib.sha256(lines.encode()).hexdigest()}
    (folder / "meta.json").write_text(json.dumps(about | meta))
    return folder


def ts_blob(value):
    return {"__agentrewind_blob": hashlib.sha256(json.dumps(value).encode()).hexdigest()}


def ts_call(request=QUESTION, **fields):
    return {"kind": "model_call", "request": {"params": {}} | request, "latencyMs": 5} | fields


def of_kind(rows, kind):
    return [row for row in rows if row["kind"] == kind]
