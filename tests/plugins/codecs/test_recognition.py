import subprocess
import sys

import pytest

from support.codecs import CODECS, codec_for, post

MESSAGES = {"model": "m", "messages": []}
VERTEX = "/v1/projects/p/locations/global/publishers"


@pytest.mark.parametrize(
    ("route", "path", "body", "name"),
    [
        ("openai", "/chat/completions", b"not JSON", "openai-chat"),
        ("groq", "/openai/v1/chat/completions/", MESSAGES, "openai-chat"),
        ("gemini", "/v1beta/openai/chat/completions", MESSAGES, "openai-chat"),
        ("azure", "/openai/deployments/d/chat/completions?api-version=1", {}, "openai-chat"),
        ("openrouter", "/chat/completions", MESSAGES, "openrouter"),
        ("mine", "/api/v1/chat/completions", MESSAGES, "openrouter"),
        ("openrouter", "/responses", {"input": "Hi"}, "openai-responses"),
        ("chatgpt.com", "/backend-api/codex/responses", {"input": []}, "openai-responses"),
        ("anthropic", "/v1/messages?beta=true", MESSAGES, "anthropic"),
        ("anthropic", "/messages", MESSAGES, "anthropic"),
        ("mine", "/anthropic/v1/messages", MESSAGES, "anthropic"),
        ("vertex", f"{VERTEX}/anthropic/models/claude@1:streamRawPredict", {}, "anthropic"),
        ("gemini", "/v1/models/m:generateContent", {}, "gemini"),
        ("vertex", f"{VERTEX}/google/models/m:streamGenerateContent?alt=sse", {}, "gemini"),
        ("gemini", "/v1beta/tunedModels/t:generateContent", {"contents": []}, "gemini"),
    ],
)
def test_a_model_turn_is_known_by_its_request(route, path, body, name):
    assert codec_for(post(path, body, route)).name == name
    assert codec_for(post(path, body, route, "GET")) is None


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"model": "m", "input": "Hi"}),
        ("/v1/responses/input_tokens", {"model": "m", "input": "Hi"}),
        ("/v1/responses/compact", {"model": "m", "input": "Hi"}),
        ("/v1/responses/resp_1/cancel", {}),
        ("/v1/conversations", {}),
        ("/v1/threads/t/messages", MESSAGES),
        ("/v1/messages/count_tokens", MESSAGES),
        ("/v1/messages/batches", {}),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", MESSAGES),
        (f"{VERTEX}/mistralai/models/m:rawPredict", MESSAGES),
        ("/v1beta/models/m:countTokens", {"contents": []}),
        ("/v1beta/models/m:batchEmbedContents", {}),
        ("/v1beta/cachedContents", {"contents": []}),
        ("/v1internal:generateContent", {"model": "m", "request": {"contents": []}}),
        ("/channels/1/messages", {"content": "Hi"}),
        ("/surveys/1/responses", {"answers": []}),
    ],
)
def test_other_requests_are_left_alone(path, body):
    assert codec_for(post(path, body, "mine")) is None


@pytest.mark.parametrize(
    ("name", "path", "model"),
    [
        ("openai-chat", "/openai/deployments/my%20gpt/chat/completions?api-version=1", "my gpt"),
        ("anthropic", f"{VERTEX}/anthropic/models/claude@1:rawPredict", "claude@1"),
        ("gemini", f"{VERTEX}/google/models/flash:streamGenerateContent?alt=sse", "flash"),
    ],
)
def test_the_model_may_be_in_the_path(name, path, model):
    assert CODECS[name].read_request(post(path, {})).model == model


def test_loading_the_codecs_imports_no_library():
    program = """
import sys, urllib.parse, agentrewind.plugin
before = set(sys.modules)
from agentrewind_plugins.codecs import agentrewind_codecs
agentrewind_codecs()
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert sorted(imported) == ["agentrewind_cli", "agentrewind_plugins"]
