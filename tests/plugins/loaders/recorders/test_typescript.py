import io
import json
import tarfile

import pytest

from support.agents import agent
from support.logs import Log
from support.recorders import QUESTION, completion, ts_blob, ts_call, ts_session

pytestmark = pytest.mark.in_process

ASK = [{"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"id":7}'}}]
RESULT = {"city": "Malmö"}


@pytest.fixture
def run(cli):
    history = [
        *QUESTION["messages"],
        {"role": "assistant", "content": {"content": None, "tool_calls": ASK}},
        {"role": "tool", "content": {"content": "Malmö", "tool_call_id": "c1"}},
    ]
    chunks = [{"offsetMs": n, "data": {"choices": [{"delta": {"content": x}}]}} for n, x in enumerate(["In ", "Malmö"])]
    return ts_session(
        cli.folder / "theirs" / "demo",
        {"kind": "entropy", "source": "uuid", "value": "u-1"},
        ts_call(response={"raw": completion(None, ASK)}, callSite="plan", lane="0.1", provenance="recorded"),
        {"kind": "tool_call", "name": "track", "args": {"id": 7}, "result": {"deep": [ts_blob(RESULT)]}},
        {"kind": "note", "text": "Nearly done."},
        ts_call({"model": "m", "messages": history}, stream=ts_blob(chunks), response={}),
        {"kind": "session_end", "ok": False},
        blobs=[RESULT, chunks],
        parent="first",
        forkedAtStep=2,
    )


def bundle(folder, *more):
    with tarfile.open("demo.rewind", "w:gz", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            archive.add(path, path.relative_to(folder).as_posix())
        for entry in more:
            archive.addfile(entry, io.BytesIO())
    return "demo.rewind"


@pytest.mark.parametrize("form", [str, bundle, lambda folder: folder.parent, lambda folder: folder / "events.jsonl"])
def test_a_session_keeps_its_steps_in_every_form(cli, run, form):
    rows = cli.json("inspect", form(run))
    kinds = [(0, "entropy"), (1, "model_call"), (2, "tool_call"), (2, "note"), (3, "model_call")]
    assert [(row["step"], row["kind"]) for row in rows] == kinds
    assert [rows[1][key] for key in ("site", "lane", "provenance", "toolCalls")] == [
        "plan",
        "0.1",
        "recorded",
        ["track"],
    ]
    assert rows[2]["result"] == {"deep": [RESULT]}
    assert (rows[4]["text"], rows[4]["streamed"]) == ("In Malmö", True)


def test_the_other_reading_commands_take_it(cli, run):
    assert cli.json("context", run, "--step", 3)[2]["toolCallId"] == "c1"
    assert cli.json("entropy", run)["value"] == "u-1"
    [listed] = cli.json("list", run.parent)
    assert [listed[key] for key in ("id", "parent", "forkedAtStep", "exitStatus")] == ["demo", "first", 2, 1]
    assert cli.json("doctor", run)["counts"]["modelCalls"] == 2
    assert cli.json("doctor", run.parent)["ok"]


def test_anthropic_requests_streams_and_failures_are_rebuilt(cli):
    frames = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 4, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hal"}},
    ]
    stream, request = [{"offsetMs": 1, "data": frame} for frame in frames], QUESTION | {"system": "Be brief."}
    folder = ts_session(
        cli.folder / "s",
        ts_call(request, response={"content": [{"type": "text", "text": "Hi"}], "usage": {"outputTokens": 2}}),
        ts_call(request, stream=stream),
        ts_call(request, stream=stream, error={"name": "Error", "message": "reset"}),
        ts_call(request, error={"message": '429 {"type":"error","error":{"message":"Slow down"}}'}),
        ts_call(request, error={"message": "Connection error."}),
        provider="anthropic",
    )
    calls, rows = Log(folder).events, cli.json("inspect", folder)
    assert calls[1].request.body.json() == request | {"stream": True}
    assert [call.end for call in calls] == ["complete", "client-closed", "upstream-closed", "complete", "unreachable"]
    assert [(row["text"], row["error"]) for row in rows[:3]] == [("Hi", False), ("Hal", False), ("Hal", True)]
    assert (rows[0]["usage"]["outputTokens"], rows[3]["status"]) == (2, 429)
    assert "Slow down" in rows[3]["errorMessage"]


def test_a_custom_codecs_calls_are_read_but_do_not_replay(cli):
    usage = {"inputTokens": 1, "outputTokens": 2, "costUsd": 0.5}
    calls = [ts_call(QUESTION | {"system": "S"}, response={"content": x}, usage=usage) for x in ("Hi", {"text": "Ho"})]
    folder = ts_session(cli.folder / "s", *calls, provider="mine")
    rows = cli.json("inspect", folder)
    assert [(row["text"], row["usage"]) for row in rows] == [("Hi", usage), ("Ho", usage)]
    assert [message["content"] for message in cli.json("context", folder, "--step", 0)] == ["S", "Hi"]
    assert "does not hold the traffic" in cli("replay", folder, "--", "true", status=2).stderr


def test_an_import_replays(cli):
    cli("import", ts_session(cli.folder / "s", ts_call(response={"raw": completion()})), "--id", "run")
    assert cli("replay", "run", "--", *agent("print(ask('Hi'))")).stdout == "Hello\n"


def test_damage_is_said(cli, run):
    (run / "blobs" / ts_blob(RESULT)["__agentrewind_blob"]).write_text('"other"')
    outside = {"kind": "tool_call", "name": "x", "result": {"__agentrewind_blob": "../meta.json"}}
    with (run / "events.jsonl").open("a") as file:
        file.write(f'{json.dumps(outside)}\n{{"kind":"future"}}\n{{"kind":"no')
    log = Log(run)
    assert "changed after the run" in log.notes[0]
    assert log.calls[1].result == outside["result"]
    assert log.skipped == {
        "blob that is missing or damaged": 2,
        "event of unknown type 'future'": 1,
        "line that is not a JSON object": 1,
    }
    assert "upgrade" in cli("inspect", ts_session(cli.folder / "new", schemaVersion=2), status=2).stderr


@pytest.mark.parametrize(("name", "kind"), [("../x", tarfile.REGTYPE), ("/x", tarfile.REGTYPE), ("x", tarfile.SYMTYPE)])
def test_a_bundle_with_a_link_or_a_way_out_is_refused(cli, run, name, kind):
    entry = tarfile.TarInfo(name)
    entry.type = kind
    assert "link or leads out" in cli("import", bundle(run, entry), status=2).stderr
    assert not cli.store.exists()


def test_a_cut_bundle_is_refused(cli, run):
    path = cli.folder / bundle(run)
    path.write_bytes(path.read_bytes()[:-300])
    assert "damaged bundle" in cli("inspect", path, status=2).stderr
