"""Each suggested command is run by a shell, as a user would paste it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support.agents import agent, record
from support.forks import CONVERSATION, Relay, echo
from support.upstream import Upstream

slow = pytest.mark.slow
STORE = "--store", "my runs"


@pytest.fixture
def follow(cli):
    def run(command, status=0):
        done = subprocess.run(command, shell=True, env=cli._environment({}), capture_output=True, text=True, input="")
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        return done

    return run


def line_end(text, name):
    return re.findall(rf"agentrewind {name} .*", text)[-1]


def quoted(text):
    return re.search(r"`(agentrewind [^`]*)`", text)[1]


def test_going_live_keeps_the_program_the_store_and_the_upstream(cli, upstream, follow):
    record(cli, "ask('old')", *STORE)
    cli.env["SHOP_API_KEY"] = secret = "k8Zq31mPw0vLx7Tr"
    program = *agent("ask('new ' + sys.argv[1]); assert sys.argv[2][6:] == os.environ['SHOP_API_KEY']", "b.py"), "it's"
    flags = *STORE, "--upstream", f"openai={upstream.url}/other"

    report = cli("replay", *flags, "--", *program, f"--key={secret}", status=3).stderr

    assert secret not in report
    assert "Went live" in follow(line_end(report, "replay")).stderr
    assert upstream.requests[-1].path == "/other/chat/completions"
    assert upstream.bodies[-1]["messages"][0]["content"] == "new it's"


@slow
def test_the_advice_of_an_error_names_the_session_and_the_store(cli, upstream, follow):
    follow(line_end(record(cli, "ask('first')", *STORE).stderr, "replay"))
    cli("record", *STORE, "--", *agent("ask('second')", "later.py"))

    assert "first" in follow(quoted(cli("tool", "run", *STORE, status=2).stderr)).stdout
    assert "first" in follow(line_end(cli("replay", "run", *STORE, "--", "true", status=3).stderr, "inspect")).stdout
    for command in cli.json("doctor", "run", *STORE)["nextCommands"]:
        follow(command)


@slow
def test_a_fork_of_a_strangers_session_replays_with_the_users_command(cli, upstream, follow):
    record(cli, "ask('hello')")
    cli("pack", "run", "run.rewind")
    forked = cli.json("fork", "run.rewind", *STORE, "--", *agent("ask('hello')", "mine.py"))

    assert len(forked["nextCommands"]) == 3
    for command in forked["nextCommands"]:
        follow(command)


@slow
def test_forks_that_are_suggested_go_to_the_host_that_the_user_chose(cli, upstream, follow):
    upstream.answer = Relay(turns=3, fault=1)
    record(cli, CONVERSATION, *STORE)
    other = Upstream()
    try:
        other.answer = Relay(turns=3, fault=None)
        flags = *STORE, "--base-url", f"{other.url}/v1", "--model", "n"
        for command in cli.json("bisect", "run", "--goal-contains", "solved", *flags)["nextCommands"]:
            follow(command)
        changed = agent(CONVERSATION.replace("plain", "bold"), "bold.py")
        follow(line_end(cli("fork", "run", "--step", 2, *flags, "--", *changed, status=3).stderr, "fork"))
    finally:
        other.stop()

    assert len(upstream.requests) == 3
    assert {body["model"] for body in other.bodies} == {"n"}
    assert other.bodies[-1]["messages"][0]["content"] == "bold"


@slow
def test_a_search_is_followed_up_in_its_own_store(cli, upstream, follow):
    upstream.answer = echo
    record(cli, CONVERSATION, *STORE)
    found = cli.json("search", "run", "--step", 0, "--candidate", "a::bold", "--goal-contains", "bold", *STORE)
    for command in found["nextCommands"][:2]:
        follow(command)

    promote = line_end(cli("search", "report", found["searchPath"]).stdout, "search promote")
    case = json.loads(follow(f"{promote} --json").stdout)["replay"]

    follow(case["inspectCommand"])
    follow(case["contextCommand"])
    assert "my runs" in case["verifyCommand"]


@slow
def test_an_import_is_shown_from_the_store_that_it_went_to(cli, follow):
    Path("log.jsonl").write_text('{"type":"user","sessionId":"s","uuid":"1","message":{"role":"user","content":"Hi"}}')
    imported = follow(quoted(cli("pack", "log.jsonl", "out.rewind", *STORE, status=2).stderr))

    assert "Hi" in follow(line_end(imported.stderr, "inspect")).stdout
    assert not cli.store.exists()
