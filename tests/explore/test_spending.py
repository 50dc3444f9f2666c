"""Limits on live calls, and totals that are what the provider was asked for."""

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import record
from support.forks import CONVERSATION, echo, fork
from support.upstream import Answer, codec_for, prompt_of

pytestmark = pytest.mark.in_process

EMBED = """
    def embed(text):
        send(os.environ["OPENAI_BASE_URL"] + "/embeddings", {"model": "text-embedding-3-small", "input": text}).read()
"""
SEARCH = "search", "run", "--step", 0, "--candidate", "a::again", "--goal-contains", "again"


@pytest.fixture(autouse=True)
def provider(upstream):
    embedding = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1000, "total_tokens": 1000}}
    upstream.answer = lambda request: echo(request) if codec_for(request) else embedding


@pytest.mark.parametrize(
    ("loop", "flags", "calls"),
    [
        ("ask('More')", [], 13),
        ("ask('More')", ["--max-calls", 4], 4),
        ("ask('More')", ["--max-tokens", 45], 3),
        ("embed('More')", ["--max-calls", 4], 4),
        ("embed('More')", ["--max-tokens", 1500], 3),
    ],
)
@pytest.mark.slow
def test_a_rollout_that_loops_and_swallows_errors_is_stopped(cli, upstream, loop, flags, calls):
    record(cli, EMBED + f"    again = 'again' in ask('Hi')\n    while again: {loop}")
    upstream.requests.clear()
    (node,) = cli.json(*SEARCH, *flags, "--timeout", 30, status=1)["nodes"]

    assert (len(upstream.requests), node["score"]) == (calls, None)
    assert (flags or ["--max-calls"])[0] in node["error"]


def test_calls_and_rollouts_side_by_side_share_the_tokens(cli, upstream):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        if "again" in ask("Hi"):
            list(ThreadPoolExecutor(8).map(ask, "abcdefgh"))
    """
    record(cli, source)
    upstream.requests.clear()
    others = "--candidate", "b::again b", "--candidate", "c::again c"
    report = cli.json(
        "search",
        "run",
        "--candidate",
        "base::",
        *others,
        *SEARCH[-2:],
        "--max-tokens",
        135,
        "--concurrency",
        2,
        status=1,
    )

    assert report["rollouts"] == 3 and len(upstream.requests) <= 135 / 15


def test_an_update_that_loops_is_stopped_and_replaces_nothing(cli, upstream):
    record(cli, "ask('Hi')\nfor _ in range(int(os.environ.get('MORE', 0))): ask('More')")
    upstream.requests.clear()
    (result,) = cli.json("verify", "--update", "--max-calls", 2, env={"MORE": 50}, status=1)["sessions"]

    assert "--max-calls 2" in result["reason"] and len(upstream.requests) == 2
    cli("verify")
    cli("verify", "--max-calls", 2, status=2)


def test_embeddings_are_counted_and_priced(cli):
    record(cli, EMBED + "    embed(ask('Hi'))")
    assert "1 live call (1,000 tokens" in cli("fork", "run", "--step", 0, "--reply", "other").stderr

    models = {use["model"]: use for use in cli.json("stats", ".rewind")["models"]}
    assert models["text-embedding-3-small"]["calls"] == 2
    assert models["text-embedding-3-small"]["usage"] == {"inputTokens": 2000, "outputTokens": 0, "costUsd": 0.00004}


@pytest.mark.parametrize("status", [200, 503])
def test_a_failed_call_is_no_evidence_unless_its_retry_was_answered(cli, upstream, status):
    record(cli, "ask('Hi').startswith('HTTP') and ask('Hi')\nask('Bye')")
    answers = iter([Answer(b"{}", 503), "again" if status == 200 else Answer(b"{}", status), "again"])
    upstream.answer = lambda request: next(answers)

    assert cli.json(*SEARCH, status=None)["nodes"][0]["score"] == (1 if status == 200 else None)


def test_a_stores_totals_are_what_the_provider_answered(cli, upstream):
    verdict = Reply(tool_calls=[ToolRequest(name="verdict", args={"score": 1}, id="v")])
    upstream.answer = lambda request: verdict if prompt_of(request).tools else echo(request)
    record(cli, CONVERSATION)
    fork(cli, "--step", 2)
    cli("search", "run", "--step", 1, "--candidate", "a::a", "--candidate", "b::b", "--judge", "Be brave.")
    cli("search", "promote")
    cli("bisect", "run", "--goal-contains", "never", "--max-forks", 1, status=1)

    for words in (["--store", ".rewind"], [".rewind"], ["--all", "--project", "."]):
        stats = cli.json("stats", *words)
        assert stats["counts"]["modelCalls"] == stats["usage"]["outputTokens"] / 5 == len(upstream.requests)
    assert {each["id"]: each["usage"]["outputTokens"] for each in cli.json("list")}["child"] == 5
    compared = cli.json("diff", "run", "child", status=None)
    assert compared["a"]["usage"] == compared["b"]["usage"]
    cli("doctor")
    cli("verify", "run")
