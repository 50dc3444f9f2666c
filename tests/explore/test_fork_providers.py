"""Forks in every wire format, and forks that go to another host, key or provider."""

import json

import pytest

from agentrewind.plugin import Prompt, PromptMessage, Reply, ToolRequest, Usage
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.installed import installed
from support.agents import events, record, stored_bytes
from support.forks import CONVERSATION, PLAIN_TOOLS, SUPPORT_AGENT, echo, fork, support_desk, write_json
from support.upstream import Answer, Upstream, prompt_of

pytestmark = [pytest.mark.in_process, pytest.mark.slow]

ROUTES = {
    "openai-chat": "openai",
    "openrouter": "openrouter",
    "openai-responses": "openai",
    "anthropic": "anthropic",
    "gemini": "gemini",
}
SENDS_REQUESTS = """
    for path, body in json.load(open("requests.json")):
        send(os.environ["AGENTREWIND_URL"] + path, body).read()
"""


def replies(cli, id="child"):
    return [read_reply(event, installed()) for event in events(cli, id) if event.kind == "model_call"]


@pytest.fixture
def other():
    server = Upstream()
    yield server
    server.stop()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ROUTES)
def test_every_codec_takes_overrides_and_edits(cli, upstream, name, stream):
    call = ToolRequest(name="look_up", args={}, id="call_1")
    history = [
        PromptMessage(role="system", content="plain"),
        PromptMessage(role="user", content="go"),
        PromptMessage(role="assistant", tool_calls=[call]),
        PromptMessage(role="tool", tool_call_id="call_1", name="look_up", content="found"),
    ]
    codec = installed().named("codec")[name]
    requests = [codec.write_request(Prompt(model="m", messages=history[:n], stream=stream)) for n in (2, 4)]
    write_json(cli.folder / "requests.json", [(f"/{ROUTES[name]}{r.path}", r.body.json()) for r in requests])
    upstream.answer = lambda request: "done" if len(prompt_of(request).messages) > 2 else Reply(tool_calls=[call])
    record(cli, SENDS_REQUESTS)

    fork(cli, "--step", 0, "--tool-result", '"lost"', "--system", "bold", "--model", "n")
    sent = prompt_of(upstream.requests[2])
    assert (sent.model, sent.stream, sent.messages[0].content) == ("n", stream, "bold")
    assert "lost" in sent.messages[-1].content

    fork(cli, "--step", 1, "--reply", "mine", id="edited")
    assert replies(cli, "edited")[1].text == "mine"
    assert ("stream" in events(cli, "edited")[-1].response.headers["content-type"]) == stream
    assert len(upstream.requests) == 3


def test_another_provider_gets_its_own_key_and_never_the_programs(cli, upstream, other):
    upstream.answer = other.answer = echo
    record(cli, CONVERSATION)
    flags = "--provider", "openrouter", "--base-url", f"{other.url}/api/v1", "--api-key-env", "MINE"
    attribution = "--app-url", "https://app.example", "--app-title", "App", "--app-categories", "cli-agent"
    fork(cli, "--step", 2, *flags, *attribution, env={"MINE": "plainlookingvalue"})

    (request,) = other.requests
    assert request.path == "/api/v1/chat/completions"
    assert [request.headers[name] for name in ("authorization", "http-referer", "x-openrouter-title")] == [
        "Bearer plainlookingvalue",
        "https://app.example",
        "App",
    ]
    assert request.headers["x-openrouter-categories"] == "cli-agent"
    assert len(upstream.requests) == 3
    assert b"plainlookingvalue" not in stored_bytes(cli.store)


def test_a_base_url_alone_moves_the_steps_provider(cli, upstream, other):
    record(cli, CONVERSATION)
    fork(cli, "--step", 1, "--base-url-env", "THERE", env={"THERE": f"{other.url}/v1"})

    assert (len(upstream.requests), len(other.requests)) == (3, 2)


@pytest.mark.parametrize(("provider", "header"), [("anthropic", "x-api-key"), ("gemini", "x-goog-api-key")])
def test_a_provider_with_another_format_is_translated_both_ways(cli, upstream, provider, header):
    upstream.answer = support_desk
    record(cli, PLAIN_TOOLS + SUPPORT_AGENT)
    flags = "--id", "child", "--step", 1, "--provider", provider, "--model", "n", "--system", "escalate"
    output = cli("fork", "run", *flags).stdout

    assert "escalate done" in output
    for request in upstream.requests[3:]:
        assert request.headers[header] == cli.env[f"{provider.upper()}_API_KEY"]
        assert "authorization" not in request.headers
        assert installed().codec_for(request).name == provider
    assert cli("replay", "child").stdout == output


def test_a_translated_stream_counts_its_tokens_though_the_program_did_not_ask_for_them(cli, upstream):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    record(cli, f"send(os.environ['OPENAI_BASE_URL'] + '/chat/completions', {body}).read()")
    upstream.answer = lambda request: Reply(text="Hello", usage=Usage(input_tokens=7, output_tokens=3))

    spent = fork(cli, "--provider", "anthropic", "--model", "n")["tokensSpent"]

    assert (spent["inputTokens"], spent["outputTokens"]) == (7, 3)


def test_an_error_of_a_translated_call_keeps_its_status(cli, upstream):
    record(cli, "print(ask('hello'))")
    upstream.answer = lambda request: Answer(b'{"error": {"message": "slow down"}}', 429)
    result = cli("fork", "run", "--provider", "anthropic", "--model", "n")

    assert result.stdout == "HTTP 429\n"
    assert "slow down" in result.stderr


def test_a_loaded_file_that_holds_the_prompt_is_forked_with_no_program(cli, upstream):
    def attribute(key, value):
        return {"key": key, "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)}}

    said = [{"role": "user", "parts": [{"type": "text", "content": "hello"}]}]
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat", "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    span["attributes"] = [
        attribute("gen_ai.operation.name", "chat"),
        attribute("gen_ai.request.model", "claude-x"),
        attribute("gen_ai.input.messages", said),
    ]
    trace = write_json(cli.folder / "trace.json", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    upstream.answer = echo

    assert (
        cli("fork", trace, "--id", "child", "--system", "bold", "--provider", "anthropic").stdout == "bold/claude-x()\n"
    )
    assert upstream.requests[0].path == "/v1/messages"
    cli("doctor", "child")
