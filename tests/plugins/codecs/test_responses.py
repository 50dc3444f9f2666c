"""Reading answers: each way in which a real host departs from the plain case."""

import json

import pytest

from agentrewind.plugin import Reply, ToolRequest, Usage
from support.codecs import CODECS, post, read, sse


def delta(index=0, **fields):
    return {"choices": [{"index": index, "delta": fields}]}


def fragment(name=None, arguments="", **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}, **fields}]}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": piece} for piece in deltas)


@pytest.mark.parametrize(
    "stream",
    [
        'data: {"choices": [{"delta": {"content": "a\u2028é"}}]}\r\n\r\n',
        'data:{"choices": [{"delta": {"content": "a\u2028é"}}]}\r\r',
        ': PROCESSING\n\n:\n\nid: 1\ndata: {"choices":\ndata: [{"delta": {"content": "a\u2028é"}}]}\n\n',
        '\ufeffdata: {"choices": [{"delta": {"content": "a\u2028é"}}]}',
        '\n   \n{"choices": [{"message": {"content": "a\u2028é"}}]}',
    ],
)
def test_framing(stream):
    reply = read("openai-chat", stream)
    assert (reply.text, reply.error) == ("a\u2028é", "")


def test_only_the_first_choice_counts():
    chunks = [{"id": "", "choices": []}, delta(1, content="x"), delta(content="a"), {"choices": [{"index": 0}]}]
    assert read("openai-chat", sse(*chunks, delta(1, content="y"), delta(content="b"))).text == "ab"


@pytest.mark.parametrize(
    "chunks",
    [
        [
            fragment("f", id="a", index=0),
            fragment("g", "{", id="b", index=1),
            fragment(None, '{"x": 1}', index=0),
            fragment(None, "}", index=1),
        ],
        [fragment("f", '{"x": 1}', id="a"), fragment("g", "{}", id="b")],
        [fragment("f", '{"x"', id="a"), fragment(None, ": 1}"), fragment("g", id="b")],
        [fragment("f", '{"x": 1}', id="a", index=0), fragment("g", "{}", id="b", index=0)],
        [
            fragment("f", '{"x"', id="a", index=0),
            fragment("f", ": 1}", id="a", index=0),
            fragment("g", id="b", index=1),
        ],
        [fragment("f", {"x": 1}, id="a", index=0), fragment("g", None, id="b", index=1)],
    ],
    ids=["interleaved", "no index", "pieces with no index", "one index", "repeated name", "parsed arguments"],
)
def test_tool_call_fragments(chunks):
    assert read("openai-chat", sse(*chunks)).tool_calls == [
        ToolRequest(name="f", args={"x": 1}, id="a"),
        ToolRequest(name="g", args={}, id="b"),
    ]


def test_calls_with_an_empty_id_and_no_index_stay_apart():
    stream = sse(*(fragment("f", json.dumps({"x": x}), id="") for x in (1, 2)))
    assert [call.args for call in read("openai-chat", stream).tool_calls] == [{"x": 1}, {"x": 2}]


def test_the_old_function_call():
    stream = sse(delta(function_call={"name": "f", "arguments": "{"}), delta(function_call={"arguments": "}"}))
    assert read("openai-chat", stream).tool_calls == [ToolRequest(name="f", args={})]


@pytest.mark.parametrize(
    "message",
    [
        {"content": "Yes.", "reasoning_content": "Hm."},
        {"content": "Yes.", "reasoning": "Hm.", "reasoning_details": [{"text": "Hm."}]},
        {"content": "Yes.", "reasoning_details": [{"summary": "Hm."}, {"data": "gAAA"}]},
        {"content": [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "Yes."}]},
    ],
)
def test_reasoning_is_not_text(message):
    for body in ({"choices": [{"message": message}]}, sse(delta(**message))):
        reply = read("openai-chat", body)
        assert (reply.text, reply.reasoning) == ("Yes.", "Hm.")


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openai-chat", {"choices": [{"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}]}),
        ("openai-responses", {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}),
    ],
)
def test_a_refusal_is_shown_but_is_not_text(name, body):
    reply = read(name, body)
    assert (reply.text, reply.reasoning, reply.stop_reason) == ("", "No.", "refusal")


COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([{"usage": {**COUNTS, "completion_tokens": 1}}, {"usage": COUNTS}, {"usage": None}], {}),
        ([{"x_groq": {"usage": COUNTS}}], {}),
        ([{"usage": {**COUNTS, "total_tokens": 40}}], {"output_tokens": 30}),
        ([{"usage": {**COUNTS, "total_tokens": 40, "prompt_audio_seconds": 2}}], {"input_tokens": 35}),
        ([{"usage": {**COUNTS, "total_tokens": 15, "completion_tokens_details": {"reasoning_tokens": 9}}}], {}),
        ([{"usage": {**COUNTS, "prompt_cache_hit_tokens": 4}}], {"cache_read_tokens": 4}),
        ([{"usage": {**COUNTS, "cost": 0.25}}], {"cost_usd": 0.25}),
        ([{"usage": {**COUNTS, "cost": {"total_cost": 0.25}}}], {"cost_usd": 0.25}),
    ],
)
def test_chat_usage(chunks, expected):
    assert read("openai-chat", sse(*chunks)).usage == Usage(**{"input_tokens": 10, "output_tokens": 5, **expected})


def test_a_responses_stream_that_was_cut_keeps_what_arrived():
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": ""}
    events = [
        {"type": "response.created", "response": {"model": "m", "output": []}},
        {"type": "response.output_item.done", "output_index": 0, "item": {"type": "web_search_call"}},
        {"type": "response.output_text.delta", "output_index": 1, "delta": "Hel"},
        {"type": "keepalive"},
        {"type": "response.output_text.delta", "output_index": 1, "delta": "lo"},
        {"type": "response.output_item.added", "output_index": 2, "item": call},
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": '{"x'},
    ]
    reply = read("openai-responses", sse(*events, named=True))
    assert (reply.text, reply.model, reply.usage) == ("Hello", "m", None)
    assert reply.tool_calls == [ToolRequest(name="f", args='{"x', id="c")]


def test_a_last_responses_event_may_leave_out_the_items():
    call = {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "[1]"}
    last = {"output": [], "incomplete_details": {"reason": "max_output_tokens"}, "usage": {"input_tokens": 3}}
    stream = sse(
        {"type": "response.output_item.done", "output_index": 0, "item": call},
        {"type": "response.incomplete", "response": last},
    )
    reply = read("openai-responses", stream)
    assert reply.tool_calls == [ToolRequest(name="exec", args="[1]", id="c")]
    assert (reply.stop_reason, reply.usage.input_tokens) == ("max_output_tokens", 3)


def test_an_anthropic_stream():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 1}
    later = {"input_tokens": 2, "cache_read_input_tokens": None, "output_tokens": 9}
    events = [
        {"type": "message_start", "message": {"usage": {**usage, "cache_creation": {"ephemeral_1h_input_tokens": 7}}}},
        *block(0, {"type": "thinking"}, {"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta"}),
        *block(1, {"type": "server_tool_use", "name": "search"}, {"type": "input_json_delta", "partial_json": "{}"}),
        {"type": "ping"},
        *block(2, {"type": "text", "text": "It "}, {"type": "text_delta", "text": "is"}),
        *block(3, {"type": "text"}, {"type": "citations_delta"}, {"type": "text_delta", "text": " so."}),
        *block(4, {"type": "tool_use", "id": "c", "name": "f"}, {"type": "input_json_delta", "partial_json": ""}),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": later},
    ]
    reply = read("anthropic", sse(*events, named=True))
    assert (reply.text, reply.reasoning, reply.stop_reason) == ("It is so.", "Hm.", "tool_use")
    assert reply.tool_calls == [ToolRequest(name="f", args={}, id="c")]
    assert reply.usage == Usage(
        input_tokens=322, output_tokens=9, cache_read_tokens=20, cache_write_tokens=300, cache_write_1h_tokens=7
    )


def test_both_kinds_of_gemini_stream():
    counts = {"promptTokenCount": 10, "toolUsePromptTokenCount": 2, "thoughtsTokenCount": 5}
    chunks = [
        {**candidate({"text": "Hm.", "thought": True}), "usageMetadata": {"promptTokenCount": 99}},
        {**candidate({"text": "Yes."}, {"executableCode": {"code": "1"}}), "usageMetadata": counts},
        {**candidate({"functionCall": {"name": "f"}}, finishReason="STOP"), "usageMetadata": {"trafficType": "X"}},
    ]
    for body in (sse(*chunks, end="\r\n\r\n"), json.dumps(chunks, indent=2)):
        reply = read("gemini", body)
        assert (reply.text, reply.reasoning, reply.tool_calls) == ("Yes.", "Hm.", [ToolRequest(name="f", args={})])
        assert reply.usage == Usage(input_tokens=12, output_tokens=5)
    assert read("gemini", json.dumps(chunks)[:-20]).text == "Yes."


def test_a_blocked_gemini_prompt_is_an_answer():
    reply = read("gemini", {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 4}})
    assert (reply.error, reply.stop_reason, reply.usage) == ("", "SAFETY", Usage(input_tokens=4))


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (400, {"error": {"message": "No."}}, "No."),
        (400, {"code": "x", "error": "No."}, "No."),
        (401, {"detail": "No."}, "No."),
        (500, {"object": "error", "message": "No."}, "No."),
        (429, [{"error": {"code": 429, "message": "No."}}], "No."),
        (429, {"error": {"message": "Provider failed", "metadata": {"raw": "No."}}}, "Provider failed: No."),
        (503, "upstream connect error\n", "upstream connect error"),
        (502, "", "HTTP 502"),
        (200, {"error": {"message": "No."}}, "No."),
        (200, "database is down", "The response is neither JSON nor a stream: database is down"),
    ],
)
def test_error_bodies(status, body, error):
    assert {read(name, body, status).error for name in CODECS} == {error}


SAID = {
    "openai-chat": sse(delta(content="Hi")),
    "openai-responses": sse({"type": "response.output_text.delta", "delta": "Hi"}, named=True),
    "anthropic": sse(*block(0, {"type": "text", "text": "Hi"}), named=True),
    "gemini": sse(candidate({"text": "Hi"}), end="\r\n\r\n"),
}


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("openai-chat", sse({"error": {"message": "No."}}, {"usage": COUNTS}, "[DONE]")),
        ("openai-chat", b"event: error\ndata: No.\n\n"),
        ("openai-responses", sse({"type": "error", "message": "No."}, named=True)),
        ("openai-responses", sse({"type": "response.failed", "response": {"error": {"message": "No."}}})),
        ("anthropic", sse({"type": "error", "error": {"message": "No."}}, named=True)),
        ("gemini", b'{\n  "error": {\n    "message": "No."\n  }\n}\n'),
    ],
)
def test_an_error_inside_a_stream(name, ending):
    reply = read(name, SAID[name] + ending)
    assert (reply.text, reply.error) == ("Hi", "No.")


@pytest.mark.parametrize(
    ("name", "tail", "final"),
    [
        ("openai-chat", b"data:[DONE]\r\n\r\n", True),
        ("openai-chat", b"event: error\ndata: {}\n\n", True),
        ("openai-chat", sse(delta(content="data: [DONE]\n\n")), False),
        ("openrouter", sse({"error": {"message": "Usage follows."}}), False),
        ("openai-responses", sse({"type": "response.failed"}, named=True), True),
        ("openai-responses", sse({"type": "response.completed"}), False),
        ("openai-responses", sse({"type": "response.completed"}, "[DONE]"), True),
        ("anthropic", sse({"type": "error"}, named=True), True),
        ("anthropic", sse({"type": "content_block_delta", "text": "event: message_stop\n\n"}, named=True), False),
        ("gemini", sse({"promptFeedback": {"blockReason": "SAFETY"}}), True),
        ("gemini", sse(candidate({"text": '"finishReason" "promptTokenCount"'})), False),
        ("gemini", b'[{\n  "candidates": [\n    {}\n  ]', False),
    ],
)
def test_the_last_frame(name, tail, final):
    assert CODECS[name].is_final(SAID.get(name, b"") + tail) is final


def test_a_gemini_stream_without_alt_sse_is_written_as_an_array():
    body = CODECS["gemini"].write_reply(post("/v1/models/m:streamGenerateContent", {}), Reply(text="Hi")).body
    assert [chunk["candidates"][0]["content"]["parts"] for chunk in body.json()] == [[{"text": "Hi"}]]
    assert CODECS["gemini"].is_final(body.data)
