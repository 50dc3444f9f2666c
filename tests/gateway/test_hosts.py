"""A key goes only to its own host, and a vault's secrets only to the host that saw them."""

import json
from pathlib import Path

import pytest

from support.agents import record
from support.log_formats import span
from support.recorders import ts_call, ts_session
from support.upstream import Upstream

TOKEN = "ghp" + "_Jd83kLm0PqRs7TuVw2XyZa4BcDe6FgHi9JkL"
COMMANDS = [["compare", "run"], ["fork", "run", "--no-run"], ["fork", "run"]]


@pytest.fixture
def other():
    server = Upstream()
    yield server
    server.stop()


@pytest.fixture
def recorded(cli, upstream):
    source = f"""
        ask("The tool printed {TOKEN}")
        headers = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
        send(os.environ["OPENAI_BASE_URL"] + "/files", None, headers)
    """
    record(cli, source)
    upstream.requests.clear()


def keys(server):
    return {request.headers.get("authorization") for request in server.requests}


def prompts(server):
    return {body["messages"][0]["content"] for body in server.bodies if body}


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_an_address_alone_gets_no_key_and_no_secret(cli, recorded, other, command):
    said = cli(*command, "--base-url", f"{other.url}/v1").stderr

    assert keys(other) == {None} and prompts(other) == {"The tool printed [redacted:2]"}
    assert "gets no key" in said and "gets placeholders" in said


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_the_recorded_host_gets_both(cli, upstream, recorded, command):
    cli(*command, "--base-url", f"{upstream.url}/v1")

    assert keys(upstream) == {f"Bearer {cli.env['OPENAI_API_KEY']}"}
    assert prompts(upstream) == {f"The tool printed {TOKEN}"}


@pytest.mark.slow
def test_a_host_gets_the_key_that_is_named_with_it(cli, recorded, other):
    cli("compare", "run", "--base-url", f"{other.url}/v1", "--provider", "openai")
    assert keys(other) == {f"Bearer {cli.env['OPENAI_API_KEY']}"}

    other.requests.clear()
    cli("fork", "run", "--base-url", f"{other.url}/v1", "--api-key-env", "MINE", env={"MINE": "its-own-key-01"})
    assert keys(other) == {"Bearer its-own-key-01", None} and TOKEN not in str(prompts(other))


@pytest.mark.slow
def test_a_forks_descendants_remember_what_its_host_may_not_have(cli, upstream, recorded, other):
    cli("fork", "run", "--base-url", f"{other.url}/v1", "--id", "child")

    cli("fork", "child", "--id", "grandchild", env={"OPENAI_BASE_URL": None})
    cli("compare", "grandchild", env={"OPENAI_BASE_URL": None})
    assert len(other.requests) == 5 and keys(other) == {None} and TOKEN not in str(prompts(other))

    cli("compare", "grandchild")
    assert prompts(upstream) == {f"The tool printed {TOKEN}"}


@pytest.mark.slow
def test_a_new_host_in_the_variables_gets_the_key_but_not_the_secrets(cli, recorded, other):
    cli("fork", "run", env={"OPENAI_BASE_URL": f"{other.url}/v1"})

    assert keys(other) == {f"Bearer {cli.env['OPENAI_API_KEY']}"} and TOKEN not in str(prompts(other))


def trace():
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
    attributes |= {"gen_ai.input.messages": said("user", TOKEN), "gen_ai.output.messages": said("assistant", "ok")}
    Path("trace.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span("a", attributes)]}]}]}))
    return "trace.json"


def other_recorders_session():
    question = {"model": "m", "messages": [{"role": "user", "content": TOKEN}]}
    return ts_session(Path("theirs"), ts_call(question, response={"content": "ok"}))


@pytest.mark.slow
@pytest.mark.parametrize("make", [trace, other_recorders_session])
def test_no_host_is_guessed_for_a_file_that_names_none(cli, upstream, make):
    path = make()
    cli("import", path, "--id", "imported")

    for command in (["compare", path], ["compare", "imported"], ["fork", "imported", "--no-run"]):
        assert "does not say which host" in cli(*command, status=2).stderr
    assert upstream.requests == []

    cli("compare", path, "--provider", "openai")
    assert prompts(upstream) == {"[redacted:1]"}
