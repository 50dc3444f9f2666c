"""The output limit and the temperature reach a provider of another format."""

import pytest

from support.agents import record
from support.forks import fork

pytestmark = [pytest.mark.in_process, pytest.mark.slow]

TURN = [{"role": "user", "content": "Hi"}]
CONVERSE = {"inferenceConfig": {"maxTokens": 7, "temperature": 0}}
SOURCES = {
    "/openai/chat/completions": {"model": "m", "messages": TURN, "max_tokens": 7, "temperature": 0},
    "/openai/responses": {"model": "m", "input": "Hi", "max_output_tokens": 7, "temperature": 0},
    "/bedrock/model/m/converse": {"messages": [{"role": "user", "content": [{"text": "Hi"}]}], **CONVERSE},
    "/gemini/v1beta/models/m:generateContent": {
        "contents": [{"parts": [{"text": "Hi"}]}],
        "generation_config": {"max_output_tokens": 7, "temperature": 0},
    },
}
TARGETS = {
    "bedrock": CONVERSE,
    "anthropic": {"max_tokens": 7, "temperature": 0},
    "openai": {"max_completion_tokens": 7, "temperature": 0},
    "gemini": {"generationConfig": {"maxOutputTokens": 7, "temperature": 0}},
}


@pytest.mark.parametrize("path", SOURCES)
def test_they_carry_over_between_any_two_formats(cli, upstream, path):
    source = f"send(os.environ['AGENTREWIND_URL'] + {path!r}, {SOURCES[path]}).read()"
    record(cli, source, "--upstream", f"bedrock={upstream.url}")
    cli.env["OTHER_KEY"] = "test-other-key-0123456789"

    for provider in (name for name in TARGETS if not path.startswith(f"/{name}/")):
        flags = "--provider", provider, "--base-url", upstream.url, "--api-key-env", "OTHER_KEY", "--model", "n"
        fork(cli, *flags, id=provider)
        assert upstream.bodies[-1].items() >= TARGETS[provider].items(), provider
