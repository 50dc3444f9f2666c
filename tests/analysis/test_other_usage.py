"""The tokens of requests that no codec reads."""

import pytest

from agentrewind_cli.session.events import HttpCall
from support.sessions import exchange, write_session


@pytest.mark.parametrize(
    ("path", "request_body", "response", "tokens"),
    [
        ("/v1/embeddings", {"model": "m"}, {"usage": {"prompt_tokens": 7, "total_tokens": 7}}, 7),
        ("/v1/rerank", {"model": "m"}, {"usage": {"total_tokens": 7}}, 7),
        ("/v2/embed", {"model": "m"}, {"meta": {"billed_units": {"input_tokens": 7}}}, 7),
        ("/api/embed", {"model": "m"}, {"prompt_eval_count": 7}, 7),
        ("/model/m/invoke", {"inputText": "Hi"}, {"inputTextTokenCount": 7}, 7),
        ("/v1beta/models/m:embedContent", {}, {"usageMetadata": {"promptTokenCount": 7}}, 7),
        ("/v1/messages/count_tokens", {"model": "m"}, {"usage": {"input_tokens": 7}}, None),
        ("/account", {}, {"usage": {"total_tokens": 7}}, None),
        ("/v1/embeddings", {"model": "m"}, {"usage": {"prompt_tokens": "7"}, "meta": 1}, None),
        ("/v1/embeddings", {"model": "m"}, [], None),
    ],
)
def test_a_stated_usage_counts_if_a_model_was_asked(arw, path, request_body, response, tokens):
    write_session(arw.store / "run", [exchange(path, request_body, response, kind=HttpCall)])
    stats = arw.json("stats", "run")

    assert stats["usage"]["inputTokens"] == tokens
    assert [use["model"] for use in stats["models"]] == (["m"] if tokens or "embed" in path else [])
    assert stats["usage"].get("unmeteredCalls", 0) == (not tokens and "embed" in path)
