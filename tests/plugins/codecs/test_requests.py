"""Reading requests, and changing them for a fork."""

import pytest

from agentrewind.plugin import Overrides, PromptMessage, ToolRequest
from support.codecs import CODECS, ask, post

PNG = "A" * 16000
MARK = {"type": "ephemeral"}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1; cch=a112b;"}
SCHEMA = {"type": "object", "properties": {"x": {"type": "integer"}}}
LOOK = {"name": "look", "description": "Looks."}

CHAT = {
    "model": "m",
    "messages": [
        {"role": "developer", "content": "Be kind."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "What is this?"},
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
            ],
        },
        {
            "role": "assistant",
            "content": "Wait.",
            "reasoning_content": "Hm.",
            "tool_calls": [{"id": "c1", "function": {"name": "look", "arguments": '{"x": 1}'}}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": '{"seen":"cat"}'},
    ],
    "tools": [{"type": "function", "function": {**LOOK, "parameters": SCHEMA}}],
    "seed": 1,
}
RESPONSES = {
    "model": "m",
    "instructions": "Be kind.",
    "input": [
        {"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{**LOOK, "parameters": SCHEMA}]}]},
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "What is this?"},
                {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
            ],
        },
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "gAAA"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": '{"x": 1}'},
        {"type": "function_call_output", "call_id": "c1", "output": '{"seen":"cat"}'},
    ],
    "seed": 1,
}
ANTHROPIC = {
    "model": "m",
    "system": [{"type": "text", "text": "Be kind.", "cache_control": MARK}],
    "messages": [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "What is this?"},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "EqQB"},
                {"type": "text", "text": "Wait."},
                {"type": "tool_use", "id": "c1", "name": "look", "input": {"x": 1}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": '{"seen":"cat"}'}]},
    ],
    "tools": [{**LOOK, "input_schema": SCHEMA}],
    "seed": 1,
}
GEMINI = {
    "system_instruction": {"parts": {"text": "Be kind."}},
    "contents": [
        {"parts": [{"text": "What is this?"}, {"inline_data": {"mime_type": "image/png", "data": PNG}}]},
        {
            "role": "model",
            "parts": [
                {"text": "Hm.", "thought": True},
                {"text": "Wait."},
                {"functionCall": {"id": "c1", "name": "look", "args": {"x": 1}}, "thoughtSignature": "Eq-_"},
            ],
        },
        {"role": "user", "parts": [{"function_response": {"id": "c1", "name": "look", "response": {"seen": "cat"}}}]},
    ],
    "tools": {"function_declarations": [{**LOOK, "parameters_json_schema": SCHEMA}]},
    "seed": 1,
}
BODIES = {
    "openai-chat": CHAT,
    "openrouter": CHAT,
    "openai-responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "gemini": GEMINI,
}
MESSAGES = [
    PromptMessage(role="system", content="Be kind."),
    PromptMessage(role="user", content="What is this?\n[image/png, 12 kB]"),
    PromptMessage(
        role="assistant",
        content="Wait.",
        reasoning="Hm.",
        tool_calls=[ToolRequest(name="look", args={"x": 1}, id="c1")],
    ),
    PromptMessage(role="tool", content='{"seen":"cat"}', tool_call_id="c1", name="look"),
]


def overridden(name, body, **overrides):
    return CODECS[name].override(ask(name, body), Overrides(**overrides)).body.json()


@pytest.mark.parametrize("name", CODECS)
def test_every_format_reads_as_the_same_prompt(name):
    prompt = CODECS[name].read_request(ask(name, BODIES[name]))
    assert prompt.messages == MESSAGES
    assert [(tool.name, tool.description, tool.parameters) for tool in prompt.tools] == [("look", "Looks.", SCHEMA)]
    assert (prompt.model, prompt.params, prompt.stream) == ("m", {"seed": 1}, False)


@pytest.mark.parametrize("name", CODECS)
def test_a_body_may_hold_only_the_newest_items(name):
    newest = {key: [] if isinstance(value, list) else value for key, value in BODIES[name].items()}
    history = next(key for key in ("messages", "input", "contents") if key in newest)
    newest[history] = BODIES[name][history][-1:]
    messages = CODECS[name].read_request(ask(name, newest)).messages
    assert [(m.role, m.content, m.tool_call_id) for m in messages if m.role != "system"] == [
        ("tool", '{"seen":"cat"}', "c1")
    ]


@pytest.mark.parametrize("name", CODECS)
def test_overrides_leave_signatures_images_and_marks_alone(name):
    codec, request = CODECS[name], ask(name, BODIES[name])
    changed = codec.override(request, Overrides(system="Be curt.", model="n", tool_results={"c1": '{"seen":"dog"}'}))
    prompt = codec.read_request(changed)
    assert (prompt.model, prompt.messages[0].content) == ("n", "Be curt.")
    assert prompt.messages[-1].content == '{"seen":"dog"}'
    back = codec.override(changed, Overrides(system="Be kind.", model="m", tool_results={"c1": '{"seen":"cat"}'}))
    assert (back.path, back.body.json()) == (request.path, BODIES[name])


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("overrides", [Overrides(), Overrides(system="Be kind.", tool_results={"other": "x"})])
def test_an_override_that_changes_nothing_keeps_the_bytes(name, overrides):
    request = ask(name, BODIES[name])
    assert CODECS[name].override(request, overrides) == request


@pytest.mark.parametrize("name", CODECS)
def test_a_system_prompt_is_added_where_there_was_none(name):
    codec = CODECS[name]
    request = codec.override(ask(name, {"messages": []}), Overrides(system="New."))
    assert codec.read_request(request).messages == [PromptMessage(role="system", content="New.")]


def test_a_later_system_message_is_not_the_system_prompt():
    history = [{"role": role, "content": role} for role in ("user", "assistant", "system")]
    messages = overridden("openai-chat", {"messages": history}, system="New.")["messages"]
    assert messages == [{"role": "system", "content": "New."}, *history]


def test_responses_keeps_its_system_prompt_in_a_message():
    body = {"input": [{"role": "developer", "content": [{"type": "input_text", "text": "Old."}]}]}
    assert overridden("openai-responses", body, system="New.") == {
        "input": [{"role": "developer", "content": [{"type": "input_text", "text": "New."}]}]
    }


def test_claude_codes_billing_block_is_no_part_of_the_system_prompt():
    body = {"system": [BILLING, {"type": "text", "text": "Old."}]}
    assert [m.content for m in CODECS["anthropic"].read_request(ask("anthropic", body)).messages] == ["Old."]
    assert overridden("anthropic", body, system="New.")["system"] == [BILLING, {"type": "text", "text": "New."}]
    assert overridden("anthropic", body, system="")["system"] == [BILLING]


def test_an_empty_system_prompt_leaves_no_empty_part():
    assert overridden("anthropic", ANTHROPIC, system="")["system"] == ""
    assert "system_instruction" not in overridden("gemini", GEMINI, system="")


def test_an_edited_result_is_no_longer_an_error():
    failed = {"type": "tool_result", "tool_use_id": "c1", "content": "No.", "is_error": True}
    body = overridden("anthropic", {"messages": [{"content": [failed]}]}, tool_results={"c1": "Yes."})
    assert body["messages"][0]["content"] == [{**failed, "content": "Yes.", "is_error": False}]


@pytest.mark.parametrize(
    ("old", "result", "new"),
    [({"output": "1"}, "two", {"output": "two"}), ({"a": 1}, "[2]", {"result": [2]}), ({"a": 1}, '{"b":2}', {"b": 2})],
)
def test_a_gemini_result_is_found_by_name_and_stays_an_object(old, result, new):
    body = {"contents": [{"parts": [{"functionResponse": {"name": name, "response": old}} for name in "fg"]}]}
    parts = overridden("gemini", body, tool_results={"f": result})["contents"][0]["parts"]
    assert [part["functionResponse"]["response"] for part in parts] == [new, old]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("openai-chat", "/openai/deployments/{}/chat/completions?api-version=1"),
        ("anthropic", "/v1/projects/p/locations/l/publishers/anthropic/models/{}:rawPredict"),
        ("gemini", "/v1/models/{}:streamGenerateContent?alt=sse"),
    ],
)
def test_a_model_in_the_path_is_changed_there(name, path):
    changed = CODECS[name].override(post(path.format("old"), {}), Overrides(model="../new?"))
    assert (changed.path, changed.body.json()) == (path.format("..%2Fnew%3F"), {})


def test_an_override_corrects_the_announced_length():
    request = ask("openai-chat", {"model": "m"}, {"content-length": "14"})
    changed = CODECS["openai-chat"].override(request, Overrides(model="longer"))
    assert changed.headers == {"content-length": str(len(changed.body.data))} != request.headers


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_written_request_reads_back(name, stream):
    codec = CODECS[name]
    prompt = codec.read_request(ask(name, BODIES[name]))
    prompt.stream, prompt.messages[2].reasoning = stream, ""
    request = codec.write_request(prompt)
    again = codec.read_request(request)
    assert codec.recognises(request)
    assert (again.model, again.messages, again.tools, again.stream) == ("m", prompt.messages, prompt.tools, stream)
    assert again.params["seed"] == 1


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses", "anthropic"])
def test_calls_without_ids_get_distinct_ones(name):
    calls = {"role": "model", "parts": [{"functionCall": {"name": tool}} for tool in "ffg"]}
    answers = {"parts": [{"functionResponse": {"name": tool, "response": {}}} for tool in "gff"]}
    prompt = CODECS["gemini"].read_request(ask("gemini", {"contents": [calls, answers] * 2}))
    messages = CODECS[name].read_request(CODECS[name].write_request(prompt)).messages
    ids = [call.id for message in messages for call in message.tool_calls]
    assert len(set(ids)) == 6
    assert [ids.index(m.tool_call_id) for m in messages if m.role == "tool"] == [2, 0, 1, 5, 3, 4]


def test_a_gemini_model_named_in_the_body_keeps_its_prefix():
    assert overridden("gemini", {"model": "models/m"}, model="models/n") == {"model": "models/n"}


def test_attachments_become_labels():
    parts = [
        {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "Hi"}},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/" + "x" * 200}},
    ]
    [message] = CODECS["anthropic"].read_request(ask("anthropic", {"messages": [{"content": parts}]})).messages
    assert message.content == f"[text/plain, Notes]\nHi\n[image, https://example.com/{'x' * 100}…]"
