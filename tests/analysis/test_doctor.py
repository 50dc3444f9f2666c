import json
from pathlib import Path

import pytest

from agentrewind_cli.analysis.doctor.report import verdict
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import ModelCall, Note, Response, ToolCall
from support.codecs import body_of, post, sse
from support.sessions import write_session

KEY = "sk-proj-" + "Zq81mXv0Lr47TbNw" * 3


def found(session):
    problems = verdict(session.path, installed()).problems
    assert not any(KEY in problem.message for problem in problems)
    return [(Path(problem.file).name, problem.line, problem.check) for problem in problems]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def test_a_healthy_session(arw, refund):
    report = arw.json("doctor", "refund")
    assert (report["ok"], report["problems"], report["provider"], report["schemaVersion"]) == (True, [], "openai", 1)
    assert [(step["step"], step["messages"]) for step in report["modelSteps"]] == [(1, 2), (2, 4), (4, 6)]
    assert [(step["name"], step["error"]) for step in report["toolSteps"]] == [("lookup", False), ("pay", True)]
    assert "no problem in refund" in arw("doctor", "latest").stdout


def test_other_line_ends_and_unknown_fields_are_fine(refund):
    edit(refund.path / "meta.json", "{", '{"later": 1,')
    for path in (refund.path / "meta.json", refund.path / "events.jsonl"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert found(refund) == []


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [('"step":0', '"step":"0"', 1), ('"text":"routing"', '"text":', 3), ('"name":"pay",', "", 5), ('"live"', '"x"', 1)],
)
def test_a_bad_line_is_placed(refund, old, new, line):
    edit(refund.path / "events.jsonl", old, new)
    changed = ("meta.json", line_of(refund.path / "meta.json", "eventsHash"), "hash")
    assert found(refund) == [("events.jsonl", line, "format"), changed]


def test_an_unfinished_run_with_a_torn_line(arw):
    session = write_session(arw.store / "killed", [Note(text="a")], finish=False)
    with (session.path / "events.jsonl").open("a") as file:
        file.write('{"kind":')
    finished = line_of(session.path / "meta.json", "finished")
    assert found(session) == [("meta.json", finished, "unfinished"), ("events.jsonl", 2, "unfinished")]


def test_a_changed_or_missing_blob_is_placed_at_its_event(arw):
    session = write_session(
        arw.store / "big", [Note(), ToolCall(name="t", args={"blob": "x"}, result="word " * 60_000)]
    )
    assert found(session) == []
    (blob,) = (session.path / "blobs").iterdir()
    edit(blob, "word", "ward")
    assert found(session) == [("events.jsonl", 2, "hash")]
    blob.unlink()
    assert found(session) == [("events.jsonl", 2, "hash")]
    assert not arw.json("doctor", "big", status=1)["ok"]


def test_secrets_in_clear_wherever_they_are(arw):
    deltas = [{"choices": [{"delta": {"content": KEY[start : start + 7]}}]} for start in range(0, len(KEY), 7)]
    response = Response(status=200, headers={"content-type": "text/event-stream"}, body=body_of(sse(*deltas)))
    events = [
        ToolCall(name="t", result={"found": KEY}),
        ModelCall(request=post("/chat/completions", {"messages": []}), response=response),
        ToolCall(name="t", result="word " * 60_000 + KEY),
    ]
    session = write_session(arw.store / "leaky", events, command=["run", KEY])
    places = [("meta.json", line_of(session.path / "meta.json", KEY)), ("events.jsonl", 1), ("events.jsonl", 2)]
    assert found(session) == [(*place, "secret") for place in [*places, ("events.jsonl", 3)]]


def test_the_environment_and_the_configuration_name_secrets(cli, refund):
    (cli.folder / "agentrewind.toml").write_text('[redaction]\npatterns = ["routin."]\n')
    write_session(cli.store / "env", [Note(text="q81mXv0Lr47TbNwz")])
    report = cli.json("doctor", status=1, env={"MY_TOKEN": "q81mXv0Lr47TbNwz"})
    assert [problem["message"][21:] for problem in report["problems"]] == ["(env:MY_TOKEN)", "(pattern:1)"]


def test_a_store_is_checked_past_any_damage(arw, refund):
    assert arw.json("doctor", ".rewind")["ok"]
    (write_session(arw.store / "broken").path / "meta.json").write_text('{\n"a":\n')
    edit(write_session(arw.store / "future").path / "meta.json", '"formatVersion": 1', '"formatVersion": 9')
    (write_session(arw.store / "searches/s/rollout").path / "events.jsonl").unlink()
    report = arw.json("doctor", status=1)
    verdicts = {each["id"]: each["ok"] for each in report["sessions"]}
    assert verdicts == {"broken": False, "future": False, "refund": True, "rollout": False}
    assert ".rewind/broken/meta.json:3: not valid JSON" in arw("doctor", "broken", status=1).stdout
    assert "upgrade" in arw("doctor", "future", status=2).stderr


def test_an_empty_store_is_not_healthy(arw):
    assert "no session" in arw("doctor", status=2).stderr


def test_the_schema_command(arw):
    assert {"meta", "events", "bundle", "inspect"} <= set(arw.json("schema"))
    assert json.loads(arw("schema", "meta").stdout)["required"] == ["format", "formatVersion"]
    assert "events" in arw("schema", "../meta", status=2).stderr
