"""Search and `verify --update` on programs whose URLs are in their code."""

import pytest

from support.agents import record, stored_bytes
from support.upstream import prompt_of

pytestmark = pytest.mark.slow

HARD_CODED = """
    import urllib.request
    def direct():
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
        urllib.request.urlopen("https://openrouter.ai/api/v1/chat/completions", body).read()
"""
MIXED = HARD_CODED + "    ask(os.environ.get('TEXT', 'Hi')); os.environ.get('DIRECT') and direct()"


def test_an_update_whose_calls_went_round_the_gateway_replaces_nothing(cli, upstream, network):
    record(cli, MIXED)
    before = stored_bytes(cli.store)

    (result,) = cli.json("verify", "--update", env={"TEXT": "New", "DIRECT": 1}, status=1)["sessions"]

    assert "--intercept openrouter.ai" in result["reason"] and stored_bytes(cli.store) == before


def test_a_search_names_such_calls_once(cli, upstream, network):
    record(cli, MIXED)

    said = cli("search", "--candidate", "a::A", "--candidate", "b::B", "--goal-regex", ".", env={"DIRECT": 1}).stderr

    assert said.count("record --intercept openrouter.ai") == 1


def test_the_judge_is_asked_at_the_path_that_the_program_used(cli, network):
    network.upstream.answer = lambda request: '{"score": 1}' if prompt_of(request).tools else "Hello"
    cli.env["OPENROUTER_API_KEY"] = "dummy-openrouter-key"
    record(cli, HARD_CODED + "    direct()", "--intercept", "openrouter.ai")

    cli("search", "--candidate", "a::A", "--judge", "Be kind.")

    assert [request.path for request in network.upstream.requests] == ["/api/v1/chat/completions"] * 3


def test_a_judge_that_lacks_a_region_is_refused_before_any_rollout(cli, upstream):
    record(cli, "ask('Hi')")
    flags = "--judge", "Be kind.", "--judge-provider", "bedrock", "--judge-model", "j"

    failed = cli("search", "--candidate", "a::A", *flags, status=2)

    assert "AWS_REGION" in failed.stderr and len(upstream.requests) == 1
