import json
import re
import subprocess
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest

from agentrewind.plugin import HttpCall, Reply, ToolRequest
from support.agents import agent, record
from support.installs import node_packages
from support.log_formats import claude, claude_call, claude_result
from support.logs import Log, write
from support.recorders import KEY
from support.sessions import agent_run, chat, exchange, user, write_session
from support.upstream import Answer

pytestmark = pytest.mark.in_process


def exported(cli, session):
    return json.loads(cli("export", session, "--format", "aimock").stdout)["fixtures"]


def test_every_shape_of_answer_loads(cli):
    blocks = [{"type": "toolCall", "name": "a", "arguments": {"x": 1}}, {"type": "text", "text": "After."}]
    responses = [
        {"content": {"ok": True}, "usage": {"promptTokenCount": 4, "candidatesTokenCount": 2, "cost": 0.5}},
        {"content": "ignored", "blocks": blocks},
        {"toolCalls": [{"name": "b", "arguments": '{"y":2}', "id": "c2"}], "reasoning": "Hm."},
        {"error": {"message": "Slow down"}, "status": 429},
        {"audio": "AAAA", "content": "spoken"},
        {"embedding": [0.5]},
    ]
    fixtures = [{"match": {"userMessage": "Hi"}, "response": response} for response in responses]
    log = Log(write(Path("f.json"), {"fixtures": [*fixtures, {"match": {}}]}))
    assert [(reply.text, reply.reasoning, reply.error) for reply in log.replies] == [
        ('{"ok":true}', "", ""),
        ("After.", "", ""),
        ("", "Hm.", ""),
        ("", "", "Slow down"),
    ]
    assert (log.replies[0].usage.input_tokens, log.replies[0].usage.cost_usd) == (4, 0.5)
    assert [(call.name, call.args) for call in log.calls] == [("a", {"x": 1}), ("b", {"y": 2})]
    assert [event.site for event in log.events if event.kind == "http"] == ["audio", "embedding"]
    assert (log.prompts, log.skipped) == (["Hi"], {"fixture without a response": 1})
    assert exported(cli, "f.json")[3]["response"] == responses[3]


def test_a_folder_that_the_recorder_wrote_is_one_run_in_order_of_time(cli):
    for provider, second, text in (("openai", 1, "first"), ("anthropic", 2, "second")):
        name = f"recorded/{provider}-2026-01-01T00-00-0{second}-000Z-0123abcd.json"
        write(Path(name), {"fixtures": [{"match": {}, "response": {"content": text}}]})
    assert [row["text"] for row in cli.json("inspect", "recorded")] == ["first", "second"]


def test_rules_have_the_turn_and_whether_a_tool_has_answered_in_it(cli):
    write_session(cli.store / "run", agent_run(("look", {"id": 7}, "gold"), "Found.", ("pay", {}, "ok"), "Paid."))
    fixtures = exported(cli, "run")
    assert [tuple(fixture["match"].values()) for fixture in fixtures] == [
        ("Refund order 7.", "gpt-4o", 0, False),
        ("Refund order 7.", "gpt-4o", 1, True),
        ("Go on.", "gpt-4o", 2, False),
        ("Go on.", "gpt-4o", 3, True),
    ]
    assert fixtures[0]["response"]["toolCalls"] == [{"name": "look", "arguments": '{"id":7}', "id": "call_0"}]
    assert "content" not in fixtures[0]["response"]
    write(Path("again.json"), {"fixtures": fixtures})
    assert exported(cli, "again.json") == fixtures


def test_a_log_gets_the_rules_that_its_requests_would_have(cli):
    records = [claude("user", "Tidy", "u1"), claude_call("a", "Bash", {"command": "ls"}), claude_result("a", "x")]
    records += [claude_call("b", "Bash", {"command": "pwd"}), claude_result("b", "/"), claude("user", "More", "u2")]
    path = write(Path("log.jsonl"), [*records, claude_call("c", "Bash", {"command": "id"})])
    rules = [tuple(fixture["match"].values()) for fixture in exported(cli, path)]
    assert rules == [("Tidy", 0, False), ("Tidy", 1, True), ("More", 2, False)]


def test_calls_that_one_rule_would_confuse_are_told_apart(cli):
    def system(text):
        return {"role": "system", "content": text}

    refused = exchange("/chat/completions", {"model": "gpt-4o", "messages": [user("Hi")]}, {}, status=429)
    calls = [refused, chat([user("Hi")], "a"), chat([user("Hi there")], "b"), chat([user(f"Try {KEY} at once")], "c")]
    calls += [chat([system(name), user("Vote")], name) for name in ("Ann", "Bob")]
    write_session(cli.store / "run", [*calls, exchange("/embeddings", {}, {}, kind=HttpCall)])
    report = cli.json("export", "run", "--out", "fixtures.json")
    fixtures = json.loads(Path("fixtures.json").read_text())["fixtures"]
    keys = ("userMessage", "systemMessage", "sequenceIndex")
    assert [tuple(map(fixture["match"].get, keys)) for fixture in fixtures] == [
        ("Hi there", None, None),
        ("Hi", None, 0),
        ("Hi", None, None),
        (" at once", None, None),
        ("Vote", "Ann", None),
        ("Vote", "Bob", None),
    ]
    assert fixtures[1]["response"]["status"] == 429
    assert report["leftOut"] == {"request that is not a model call": 1}


@contextmanager
def aimock(*flags):
    """The real server, on a port of its own choice."""
    program = node_packages("@copilotkit/aimock@1.44.0") / ".bin" / "llmock"
    with subprocess.Popen([program, "--port", "0", *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[1] for line in server.stdout if (found := re.search(r"listening on (\S+)", line)))
        finally:
            server.terminate()


QUESTIONS = f"questions = ['Where are my parcels?', 'And with {KEY} as the key?', 'Where are my parcels?']\n"
AGENTS = {
    "chat": """
        from openai import OpenAI
        client, history = OpenAI(), []
        for question in questions:
            history.append({"role": "user", "content": [{"type": "text", "text": x} for x in ("Note.", question)]})
            while True:
                said = client.chat.completions.create(model="m", messages=history).choices[0].message
                history.append(said.model_dump(exclude_none=True))
                calls = said.tool_calls or []
                print(said.content or "", [(c.id, c.function.name, json.loads(c.function.arguments)) for c in calls])
                if not calls:
                    break
                history += [{"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in calls]
    """,
    "responses": """
        from openai import OpenAI
        client, history = OpenAI(), []
        for question in questions:
            history.append({"role": "user", "content": question})
            while True:
                said = client.responses.create(model="m", input=history)
                history += [item.model_dump(exclude_none=True) for item in said.output]
                calls = [item for item in said.output if item.type == "function_call"]
                print(said.output_text, [(c.call_id, c.name, json.loads(c.arguments)) for c in calls])
                if not calls:
                    break
                history += [{"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls]
    """,
    "anthropic": """
        from anthropic import Anthropic
        client, history = Anthropic(), []
        for question in questions:
            history.append({"role": "user", "content": question})
            while True:
                with client.messages.stream(model="m", max_tokens=9, messages=history) as stream:
                    text, said = "".join(stream.text_stream), stream.get_final_message()
                history.append({"role": "assistant", "content": said.content})
                calls = [block for block in said.content if block.type == "tool_use"]
                print(text, [(c.id, c.name, c.input) for c in calls], said.usage.output_tokens)
                if not calls:
                    break
                results = [{"type": "tool_result", "tool_use_id": c.id, "content": "ok"} for c in calls]
                history.append({"role": "user", "content": [*results, {"type": "text", "text": "A reminder."}]})
    """,
    "gemini": """
        from google import genai
        client, history = genai.Client(http_options={"api_version": "v1beta"}), []
        for question in questions:
            history.append({"role": "user", "parts": [{"text": question}]})
            while True:
                said = client.models.generate_content(model="m", contents=history)
                history.append(said.candidates[0].content)
                calls = said.function_calls or []
                print("".join(part.text or "" for part in history[-1].parts), [(c.name, c.args) for c in calls])
                if not calls:
                    break
                parts = [{"function_response": {"name": c.name, "response": {"ok": 1}}} for c in calls]
                history.append({"role": "user", "parts": parts})
    """,
}


def scripted(upstream):
    """After one refusal, each question takes two parallel tool calls, then another, then an answer."""

    def answer(request):
        number = len(upstream.requests)
        if number == 1:
            return Answer(b'{"error":{"message":"Slow down"}}', 429)
        count = (2, 1, 0)[(number - 2) % 3]
        calls = [ToolRequest(name="track", args={"n": number, "of": n}, id=f"call_{number}_{n}") for n in range(count)]
        return Reply(text="" if count == 1 else f"Answer {number}.", tool_calls=calls)

    return answer


@pytest.mark.slow
@pytest.mark.parametrize("strict_turns", ["0", "1"])
@pytest.mark.parametrize("sdk", AGENTS)
def test_the_real_aimock_serves_an_exported_tool_run(cli, upstream, monkeypatch, sdk, strict_turns):
    upstream.answer = scripted(upstream)
    if sdk == "gemini":  # Its SDK does not retry.
        upstream.requests.append(None)
    source = QUESTIONS + textwrap.dedent(AGENTS[sdk])
    recorded = record(cli, source).stdout
    assert len(recorded.splitlines()) == 9
    cli("export", "run", "--out", "fixtures.json")
    assert KEY not in Path("fixtures.json").read_text()
    monkeypatch.setenv("AIMOCK_STRICT_TURN_INDEX", strict_turns)
    with aimock("--fixtures", "fixtures.json", "--strict", "--validate-on-load") as url:
        env = {name: value.replace(upstream.url, url) for name, value in upstream.env.items()}
        served = subprocess.run(agent(source), env=env, capture_output=True, text=True)
    assert served.stdout == recorded, served.stderr
    assert len(upstream.requests) == 10


@pytest.mark.slow
def test_what_the_real_aimock_records_loads(cli, upstream):
    upstream.answer = scripted(upstream)
    upstream.requests.append(None)
    Path("fixtures").mkdir()
    with aimock("--fixtures", "fixtures", "--record", "--provider-openai", upstream.url) as url:
        env = upstream.env | {"OPENAI_BASE_URL": f"{url}/v1"}
        subprocess.run(agent(QUESTIONS + textwrap.dedent(AGENTS["chat"])), env=env, check=True)
    log = Log("fixtures/recorded")
    assert [len(reply.tool_calls) for reply in log.replies] == [2, 1, 0] * 3
    assert len(log.prompts) == 3
