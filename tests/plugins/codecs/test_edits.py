"""Appending to the system prompt, replacing text and adding a user message, in each built-in format."""

import pytest

from agentrewind.plugin import Overrides, Prompt, PromptMessage, ToolRequest, ToolSpec
from agentrewind_plugins.bedrock.converse import ConverseCodec
from agentrewind_plugins.bedrock.invoke import InvokeCodec
from support.codecs import CODECS, ask

ALL = {**CODECS, "converse": ConverseCodec(), "invoke": InvokeCodec()}
SCHEMA = {"type": "object", "properties": {"name": {"type": "string", "description": "a text", "enum": ["text"]}}}
PROMPT = Prompt(
    model="text-1",
    tools=[ToolSpec(name="text_tool", description="Finds text.", parameters=SCHEMA)],
    messages=[
        PromptMessage(role="system", content="Write text."),
        PromptMessage(role="user", content="My text."),
        PromptMessage(role="assistant", tool_calls=[ToolRequest(id="text_1", name="text_tool", args={"name": "text"})]),
        PromptMessage(role="tool", content="Some text.", tool_call_id="text_1", name="text_tool"),
        PromptMessage(role="assistant", content="Done."),
        PromptMessage(role="user", content="Again."),
    ],
)
MARK = {"cache_control": {"type": "ephemeral"}}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cc_entrypoint=cli; cch=ab12c;"}


def edited(name, body, **overrides):
    return CODECS[name].override(ask(name, body), Overrides(**overrides)).body.json()


@pytest.mark.parametrize("name", ALL)
def test_a_replacement_reaches_all_texts_and_no_name_or_id(name):
    codec, new = ALL[name], 'a "word"\n'

    read = codec.read_request(codec.override(codec.write_request(PROMPT), Overrides(replacements=(("text", new),))))

    system, user, call, result, *_ = read.messages
    assert (read.model, system.content, user.content) == ("text-1", f"Write {new}.", f"My {new}.")
    assert call.tool_calls == [ToolRequest(id="text_1", name="text_tool", args={"name": new})]
    assert "word" in result.content and (result.role, result.tool_call_id) == ("tool", "text_1")
    parameter = {"type": "string", "description": f"a {new}", "enum": ["text"]}
    schema = SCHEMA | {"properties": {"name": parameter}}
    assert read.tools == [ToolSpec(name="text_tool", description=f"Finds {new}.", parameters=schema)]


@pytest.mark.parametrize("name", ALL)
def test_a_user_message_follows_the_tool_results(name):
    codec = ALL[name]
    request = codec.write_request(PROMPT)

    messages = codec.read_request(codec.override(request, Overrides(say="Stop.", say_after=4))).messages

    assert messages.pop(4) == PromptMessage(role="user", content="Stop.")
    assert messages == codec.read_request(request).messages


@pytest.mark.parametrize("name", ["anthropic", "converse", "invoke"])
@pytest.mark.parametrize("after", [2, 4, 6])
def test_turns_still_alternate(name, after):
    body = ALL[name].override(ALL[name].write_request(PROMPT), Overrides(say="Stop.", say_after=after)).body.json()

    assert [turn["role"] for turn in body["messages"]] == ["user", "assistant", "user", "assistant", "user"]
    assert body["messages"][after - 2]["content"][-1]["text"] == "Stop."


@pytest.mark.parametrize("name", ALL)
def test_text_is_appended_to_no_system_prompt(name):
    codec = ALL[name]
    request = codec.write_request(Prompt(model="m", messages=PROMPT.messages[1:2]))

    read = codec.read_request(codec.override(request, Overrides(append_system="Be kind.")))

    assert read.messages == [PromptMessage(role="system", content="Be kind."), PROMPT.messages[1]]


def test_claude_codes_blocks_marks_and_signed_thinking_stay():
    system = [BILLING, {"type": "text", "text": "You are a cli.", **MARK}]
    thinking = {"type": "thinking", "thinking": "The cli...", "signature": "cli"}
    body = {"system": system, "messages": [{"role": "assistant", "content": [thinking]}], "metadata": {"text": "cli"}}

    sent = edited("anthropic", body, append_system="Be kind.", replacements=(("cli", "tool"),))

    new = [BILLING, {"type": "text", "text": "You are a tool.", **MARK}, {"type": "text", "text": "Be kind."}]
    assert sent == body | {"system": new}


def test_codex_gets_the_text_in_its_developer_item():
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "exec"}]}
    rules, more = {"type": "input_text", "text": "Rules."}, {"type": "input_text", "text": "Be kind."}
    reasoning = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Rules."}]}
    items = [tools, {"role": "developer", "content": [rules]}, {"role": "user", "content": "Hi"}, reasoning]

    sent = edited("openai-responses", {"input": items}, append_system="Be kind.")

    assert sent == {"input": [tools, {"role": "developer", "content": [rules, more]}, *items[2:]]}
    assert edited("openai-responses", {"input": items}, replacements=(("Rules", "Laws"),))["input"][-1] == reasoning


def test_another_agents_message_is_not_the_models_own_turn():
    task = {"type": "agent_message", "content": [{"type": "input_text", "text": "Count."}]}

    prompt = CODECS["openai-responses"].read_request(ask("openai-responses", {"input": [task]}))

    assert prompt.messages == [PromptMessage(role="user", content="Count.")]


def test_a_plain_input_becomes_a_list():
    sent = edited("openai-responses", {"input": "Hi"}, say="Stop.", say_after=1)

    assert [(item["role"], item["content"][0]["text"]) for item in sent["input"]] == [("user", "Hi"), ("user", "Stop.")]


def test_a_part_that_loses_all_its_text_is_dropped():
    parts = [{"type": "text", "text": "A reminder."}, {"type": "text", "text": "Hi"}]

    sent = edited("anthropic", {"messages": [{"role": "user", "content": parts}]}, replacements=(("A reminder.", ""),))

    assert sent["messages"][0]["content"] == parts[1:]
