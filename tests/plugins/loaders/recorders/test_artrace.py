import base64
import gzip
import json
from pathlib import Path

import pytest

from support.logs import Log
from support.recorders import QUESTION, completion, of_kind

pytestmark = pytest.mark.in_process

METADATA = {"id": "trace-1-0", "name": "Parcels", "createdAt": 1_780_000_000_000, "tags": ["demo"]}


def span(kind, name, *events, status="ok", **fields):
    """Each event is its type and its data."""
    listed = [{"type": type, "name": type, "attributes": {}, "data": data} for type, data in events]
    times = {"startTime": 1_780_000_000_000, "endTime": 1_780_000_000_020}
    return {"name": name, "kind": kind, "status": status, "events": listed} | times | fields


def numbered(spans):
    return [{"id": f"span-{position}"} | each for position, each in enumerate(spans)]


def document(spans, checkpoints=()):
    whole = {"version": "1.0.0", "metadata": METADATA, "spans": numbered(spans), "checkpoints": list(checkpoints)}
    return json.dumps(whole, indent=2).encode()


def lines(spans, checkpoints=()):
    records = [{"version": "1.2.0", "format": "artrace-json-v1", "metadata": METADATA}]
    for each in numbered(spans):
        records += [{"_kind": "span"} | each]
        records += [{"_kind": "checkpoint"} | point for point in checkpoints if point["spanId"] == each["id"]]
    return "\n".join(map(json.dumps, [*records, {"kind": "footer"}])).encode()


def written(data):
    Path("t.artrace.json").write_bytes(data)
    return "t.artrace.json"


RUN = [
    span("llm_call", "openai-chat-completion", ("request", QUESTION), ("response", {"raw": completion("Hé")})),
    span("tool_call", "t", ("request", {"name": "track", "arguments": {"id": 7}}), ("annotation", {"content": "Old."})),
    span("routing_decision", "route", ("response", {"source": "a", "target": ["b", "c"]})),
]
POINT = {"id": "cp-0", "spanId": "span-0", "state": {"variables": {"n": 1}, "memory": {"entries": []}}}
ENCODINGS = {
    "lines": lines,
    "gzipped lines": lambda *parts: gzip.compress(lines(*parts)),
    "document": document,
    "compact document": lambda *parts: json.dumps(json.loads(document(*parts))).encode(),
    "base64": lambda *parts: base64.b64encode(gzip.compress(document(*parts))),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_run(cli, encoding):
    path = written(ENCODINGS[encoding](RUN, [POINT]))
    call, point, tool, remark, route = cli.json("inspect", path)
    assert (call["text"], call["usage"]["outputTokens"], call["durationMs"]) == ("Hé", 2, 20)
    assert (point["value"], tool["name"], tool["args"]) == ({"n": 1}, "track", {"id": 7})
    assert (remark["text"], route["text"]) == ("Old.", "a -> b, c")
    log = Log(path)
    assert (log.sessions[0].id, log.meta.title, log.meta.tags, log.skipped) == ("trace-1-0", "Parcels", ["demo"], {})


@pytest.mark.parametrize("encoding", ["lines", "document", "base64"])
def test_a_large_cut_file_keeps_its_whole_spans(cli, encoding):
    steps = [span("tool_call", f"t{n}", ("response", {"output": str(n**n)})) for n in range(600)]
    data = ENCODINGS[encoding](steps)
    log = Log(written(data[: len(data) * 9 // 10]))
    assert [call.result for call in log.calls[:500]] == [str(n**n) for n in range(500)]
    assert log.skipped


def test_streams_are_put_together(cli):
    def fragment(**delta):
        return {"index": 0, "delta": "", "toolCallDelta": {"index": 0} | delta}

    openai = [
        {"index": 0, "delta": "Wait."},
        {"index": 1, "delta": "Another choice."},
        fragment(id="c1", function={"name": "track", "arguments": '{"id"'}),
        fragment(function={"arguments": ":7}"}),
    ]
    anthropic = [
        {"index": 0, "delta": "Wait."},
        {"index": 1, "delta": "", "toolCallDelta": {"type": "tool_use", "id": "c2", "name": "track", "input": {}}},
        {"index": 1, "delta": '{"id":7}'},
    ]
    spans = [
        span("llm_call", name, ("request", QUESTION), ("response", {"chunks": x, "aggregatedContent": "mixed"}))
        for name, x in (("openai-chat-completion", openai), ("anthropic-message", anthropic))
    ]
    rows = cli.json("inspect", written(lines(spans)))
    assert [row["text"] for row in of_kind(rows, "model_call")] == ["Wait.", "Wait."]
    assert [(row["name"], row["args"]) for row in of_kind(rows, "tool_call")] == [("track", {"id": 7})] * 2


def test_framework_spans_and_failures(cli):
    asked = {"content": "", "toolCalls": [{"id": "c1", "name": "track", "arguments": {"id": 7}}]}
    spans = [
        span("agent_step", "chain", ("request", {"inputs": 1})),
        span("llm_call", "chat", ("response", asked), parentId="span-0"),
        span("tool_call", "track", ("response", {"output": "here"})),
        span("tool_call", "pay", ("error", {"message": "declined"}), status="error"),
        span("llm_call", "openai-chat-completion", ("request", QUESTION), status="in_progress"),
        span("future", "x"),
    ]
    result = cli("inspect", written(lines(spans)), "--json")
    _, call, tool, failed, lost = json.loads(result.stdout)
    assert call["nested"]
    assert (tool["args"], tool["result"], failed["errorMessage"]) == ({"id": 7}, "here", "declined")
    assert lost["errorMessage"] == "The call never ended."
    assert "span of unknown type 'future'" in result.stderr


def test_a_newer_major_version_asks_for_an_upgrade(cli):
    assert "upgrade" in cli("inspect", written(document(RUN).replace(b"1.0.0", b"2.0.0")), status=2).stderr
