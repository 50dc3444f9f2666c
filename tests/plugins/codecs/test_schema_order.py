"""The order of the properties in an answer's schema counts. The order of other keys does not."""

import pytest

from agentrewind.plugin import Body, ModelCall, Noise, Request
from agentrewind_cli.engine.matching.matcher import Matcher
from agentrewind_cli.installed import installed
from agentrewind_cli.session.meta import Meta
from support.agents import agent
from support.engine import recording

SAID = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
ASKED = {"contents": [{"parts": [{"text": "Hi"}]}]}
CHAT, GEMINI = ("openai", "/chat/completions"), ("gemini", "/v1beta/models/m:generateContent")
FORMATS = {
    "chat": (*CHAT, lambda schema: SAID | {"response_format": {"json_schema": {"schema": schema}}}),
    "responses": ("openai", "/responses", lambda schema: {"input": "Hi", "text": {"format": {"schema": schema}}}),
    "anthropic": ("anthropic", "/v1/messages", lambda schema: SAID | {"output_config": {"format": {"schema": schema}}}),
    "gemini": (*GEMINI, lambda schema: ASKED | {"generationConfig": {"responseSchema": schema}}),
    "gemini in snake case": (*GEMINI, lambda schema: ASKED | {"generation_config": {"response_json_schema": schema}}),
}
TOOL = (*CHAT, lambda schema: SAID | {"tools": [{"function": {"name": "f", "parameters": schema}}]})


def schema(*names, **more):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, **more}


def matches(form, recorded, live, *ignored):
    route, path, body = form
    old, new = (
        ModelCall(request=Request(method="POST", route=route, path=path, body=Body.of_json(body(each))))
        for each in (recorded, live)
    )
    return Matcher(recording(old), Meta(), installed(), noise=Noise(paths=ignored), vault={}).find(new) is not None


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_only_the_order_of_properties_counts(form):
    first, second = schema("why", "verdict"), schema("verdict", "why")

    assert not matches(form, first, second)
    assert not matches(form, *({"$defs": {"default": {"anyOf": [{"items": each}]}}} for each in (first, second)))
    assert matches(form, first, dict(reversed(first.items())))
    assert matches(form, schema("a", default=first), schema("a", default=second))


def test_the_order_is_forgiven_in_a_tool_beside_a_stated_order_and_by_a_rule():
    stated = {"propertyOrdering": ["a", "b"]}

    assert matches(TOOL, schema("a", "b"), schema("b", "a"))
    assert matches(FORMATS["gemini"], schema("a", "b", **stated), schema("b", "a", **stated))
    assert matches(FORMATS["chat"], schema("a", "b"), schema("b", "a"), "$..propertyOrder")
    assert matches(FORMATS["chat"], schema("a", "b"), schema("a", "new", "b"), "$..properties.new")


@pytest.mark.slow
def test_a_replay_names_the_new_order(cli, upstream):
    def asking(*names):
        body = FORMATS["chat"][2](schema(*names))
        return agent(f"import openai; openai.OpenAI().chat.completions.create(**{body!r})")

    cli("record", "--id", "run", "--", *asking("why", "verdict"))

    cli("replay", "run")
    assert "schema.propertyOrder" in cli("replay", "run", "--", *asking("verdict", "why"), status=3).stderr
