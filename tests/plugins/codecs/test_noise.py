"""What each codec declares, as the matcher applies it."""

import pytest

from agentrewind.plugin import ModelCall
from agentrewind_cli.engine.matching import Fingerprints
from agentrewind_cli.installed import installed
from support.codecs import ask, post

MARK = {"cache_control": {"type": "ephemeral"}}
TEXT = {"type": "text", "text": "Hi"}


def alike(first, second):
    fingerprints = Fingerprints(installed())
    return fingerprints.of(ModelCall(request=first)) == fingerprints.of(ModelCall(request=second))


def said(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


def billed(stamp, version="2.1"):
    return {"system": [{"type": "text", "text": f"x-anthropic-billing-header: cc_version={version}; cch={stamp};"}]}


def answered(call_id):
    return {"contents": [{"parts": [{"functionResponse": {"id": call_id, "name": "f"}}]}]}


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("openai-chat", {"metadata": {"run": "1"}}, {}),
        ("openai-responses", {"prompt_cache_key": "a"}, {"prompt_cache_key": "b"}),
        ("openrouter", {"session_id": "a", **said(TEXT | MARK)}, said(TEXT)),
        ("anthropic", {"metadata": {"user_id": "a"}}, {"metadata": {"user_id": "b"}}),
        ("anthropic", billed("a112b"), billed("0f9e8")),
        ("anthropic", {"system": [TEXT | MARK], **said(TEXT)}, {"system": [TEXT], **said(TEXT | MARK)}),
        ("anthropic", {"tools": [{"name": "f", **MARK}]}, {"tools": [{"name": "f"}], **MARK}),
        ("gemini", answered("pyd_ai_" + "a" * 32), answered("pyd_ai_" + "b" * 32)),
        ("gemini", *(answered(f"adk-{digit * 8}-0000-4000-8000-{digit * 12}") for digit in "ab")),
    ],
)
def test_noise_is_left_out(name, first, second):
    assert alike(ask(name, first), ask(name, second))


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("openai-chat", {"user": "a"}, {"user": "b"}),
        ("openai-chat", {"model": "a"}, {"model": "b"}),
        ("openai-responses", {"previous_response_id": "a"}, {"previous_response_id": "b"}),
        ("anthropic", billed("a112b"), billed("a112b", "2.2")),
        ("anthropic", *(said({"type": "text", "text": f"Buffer size: cch={size};"}) for size in (1024, 2048))),
        ("anthropic", said({"type": "tool_use", "input": MARK}), said({"type": "tool_use", "input": {}})),
        ("anthropic", *({"tools": [{"input_schema": {"properties": fields}}]} for fields in (MARK, {}))),
        ("gemini", answered("call_1"), answered("call_2")),
    ],
)
def test_all_else_counts(name, first, second):
    assert not alike(ask(name, first), ask(name, second))


def test_a_newer_anthropic_sdk_matches_but_another_beta_does_not():
    old = post("/v1/messages?beta=true", {}, "anthropic", headers={"anthropic-version": "2023-06-01"})
    assert alike(old, ask("anthropic", {}, {"anthropic-version": "2026-10-21"}))
    assert not alike(old, ask("anthropic", {}, {"anthropic-beta": "context-1m"}))
