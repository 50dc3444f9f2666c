"""Deep values, and what fuzzing the parsers found."""

import json
import re
from pathlib import Path

import pytest

from agentrewind_cli.engine import jsonpath
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.protocol import binary
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import HttpCall, Response
from support.agents import record
from support.sessions import chat, user, write_session
from support.upstream import Answer

DEEP = """
    for depth in (200, 201, 600, *range(940, 1000, 3), 20_000):
        value = "[" * depth + "]" * depth
        body = '{"model": "m", "messages": [{"role": "user", "content": %s}]}' % value
        answer = send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())
        state = send(os.environ["AGENTREWIND_URL"] + "/v1/checkpoint", ('{"name": "c", "state": %s}' % value).encode())
        print(answer.status, len(answer.read()), state.status, b"more than 200 levels" in state.read())
"""


def test_traffic_of_any_depth_replays_and_values_past_the_limit_are_refused(cli, upstream):
    def call_with_deep_arguments(request):
        arguments = re.search(rb"\[\[.*\]\]", request.body.data)[0].decode()
        message = {"tool_calls": [{"id": "1", "function": {"name": "t", "arguments": arguments}}]}
        return {"choices": [{"message": message}]}

    upstream.answer = call_with_deep_arguments
    recorded = record(cli, DEEP, status=2).stdout
    assert [line.split()[2:] for line in recorded.splitlines()] == [["200", "False"]] + [["400", "True"]] * 23
    assert cli("replay", "run", status=2).stdout == recorded
    assert len(json.loads(cli("inspect", "run", "--json").stdout)) == 49


@pytest.mark.parametrize("depth", [600, 100_000])
def test_a_deep_value_in_a_session_is_named(arw, depth):
    line = '{"kind":"note","step":0,"began":0,"ended":1,"data":%s}\n' % ("[" * depth + "]" * depth)
    (write_session(arw.store / "run").path / "events.jsonl").write_text(line)
    assert "nested" in arw("inspect", "run", status=2).stderr


@pytest.mark.parametrize("field", ['"step":1' + "0" * 30, '"time":1e308', '"durationMs":NaN', '"time":Infinity'])
def test_a_number_out_of_range_is_damage(arw, field):
    events = write_session(arw.store / "run", [chat([user("Hi")])]).path / "events.jsonl"
    events.write_text(f"{events.read_text()[:-2]},{field}}}\n")
    assert "events.jsonl, line 1: Expected" in arw("stats", "run", status=2).stderr


def test_a_key_that_is_not_text_is_damage(arw):
    meta = write_session(arw.store / "run").path / "meta.json"
    meta.write_text(json.dumps(json.loads(meta.read_text()) | {"\udcff": 1}))
    assert "meta.json: " in arw("inspect", "run", status=2).stderr


def test_sessions_without_usage_can_be_compared(arw):
    for name in "ab":
        write_session(arw.store / name, [chat([user("Hi")], name, usage=None)])
    assert "a to b: 0 steps the same, 1 changed." in arw("diff", "a", "b").stdout


@pytest.mark.parametrize("text", ["a = " + "[" * 5000, "a = " + "9" * 5000], ids=["deep", "long number"])
def test_settings_that_break_the_toml_parser(arw, text):
    Path("agentrewind.toml").write_text(text)
    assert "agentrewind.toml is n" in arw("ignore", "--mask", "uuid", status=2).stderr


@pytest.mark.parametrize("pattern", ["a{99999999999999999999}", "(" * 5000], ids=["count", "deep"])
def test_patterns_that_break_the_compiler(pattern):
    with pytest.raises(RewindError, match="not a regular expression"):
        Rules([pattern])


@pytest.mark.parametrize("path", [r'$["\x"]', f"$[{'9' * 5000}]"], ids=["escape", "index"])
def test_json_paths_that_are_nearly_right(path):
    with pytest.raises(RewindError, match="not a JSON path"):
        jsonpath.parse(path)


def test_odd_response_headers_pass_through(cli, upstream):
    upstream.answer = lambda request: Answer(b"{}", 302, {"location": "http://[", "content-length": "0" * 5000 + "2"})
    source = "answer = chat('Hi'); print(answer.status, answer.headers['location'], answer.read())"
    assert record(cli, source).stdout == cli("replay", "run").stdout == "302 http://[ b'{}'\n"


def test_a_value_that_only_looks_like_bytes():
    assert binary.to_wire(binary.to_stored({"$bytes": [1]})) == {"$bytes": [1]}
    with pytest.raises(ValueError, match="not base64"):
        binary.to_stored({"$bytes": ["a"]})


@pytest.mark.parametrize(
    ("start", "unit", "count"),
    [("", "-----BEGIN PRIVATE KEY-----", 50_000), ("-----BEGIN ", "PRIVATE KEY", 100_000), ("", "\n", 150_000)],
)
@pytest.mark.slow
def test_repetition_does_not_stall_redaction(start, unit, count):
    """Each of these took a time that grew with the square of its length: here, minutes."""
    body = Body(f"{start}{unit * count} sk-abcdefghijklmnop0123 ".encode())
    response = Response(status=200, headers={"content-type": "text/event-stream"}, body=body)
    assert Redactor(Rules()).event(HttpCall(response=response)).response.body.text.endswith("[redacted:1] ")
