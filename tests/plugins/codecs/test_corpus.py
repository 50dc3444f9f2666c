"""Real traffic that other projects recorded."""

import json
from urllib.parse import urlsplit

import pytest

from agentrewind.plugin import Overrides, Response
from support.codecs import body_of, codec_for, post


@pytest.fixture
def exchanges(shared):
    """Each exchange as (file name, the file's codec, request, response, expect)."""
    found = []
    for path in sorted(shared.glob("wire/*/*.json")):
        conversation = json.loads(path.read_bytes())
        for exchange in conversation["exchanges"]:
            sent, received, url = exchange["request"], exchange["response"], urlsplit(exchange["request"]["url"])
            target = url.path + (f"?{url.query}" if url.query else "")
            request = post(target, sent.get("body") or "", "anywhere", sent["method"])
            response = Response(status=received["status"], body=body_of(received["body"]))
            name = conversation["codec"].replace("openai-compatible", "openai-chat")
            found.append((f"{path.parent.name}/{path.stem}", name, request, response, exchange.get("expect")))
    assert len(found) > 100
    return found


@pytest.fixture
def turns(exchanges):
    return [(file, codec, sent, received) for file, _, sent, received, _ in exchanges if (codec := codec_for(sent))]


def test_every_expectation(exchanges):
    for file, name, request, response, expect in exchanges:
        if expect is None:
            continue
        codec = codec_for(request)
        reply = codec.read_response(request, response)
        assert (codec.name, reply.error) == (name, ""), file
        assert {
            "text": reply.text,
            "tool_calls": [call.name for call in reply.tool_calls],
            "input_tokens": reply.usage and reply.usage.input_tokens,
            "output_tokens": reply.usage and reply.usage.output_tokens,
        } == expect, file
        assert all(isinstance(call.args, dict) for call in reply.tool_calls), file


def test_all_else_is_an_error_or_no_model_turn(exchanges):
    for file, _, request, response, expect in exchanges:
        if expect is None and (codec := codec_for(request)):
            error = codec.read_response(request, response).error
            assert error, file
            assert not error.startswith("{"), file


def test_requests_are_read(turns):
    for file, codec, request, _ in turns:
        prompt = codec.read_request(request)
        assert prompt.model, file
        assert prompt.messages[-1].content, file
        assert all(tool.name for tool in prompt.tools), file
        assert not any("base64," in message.content for message in prompt.messages), file


def test_overrides_change_only_what_they_name(turns):
    for file, codec, request, _ in turns:
        before = codec.read_request(request)
        results = {m.tool_call_id or m.name: '{"new":1}' for m in before.messages if m.role == "tool"}
        overrides = Overrides(system="Be brief.", model="other", tool_results=results)
        changed = codec.override(request, overrides)
        after = codec.read_request(changed)
        rest = before.messages[before.messages[0].role == "system" :]
        expected = [("system", "Be brief."), *((m.role, '{"new":1}' if m.role == "tool" else m.content) for m in rest)]
        assert [(m.role, m.content) for m in after.messages] == expected, file
        assert (after.model, after.tools, after.params) == ("other", before.tools, before.params), file
        assert codec.override(changed, overrides) == changed, file


def test_a_stream_is_final_at_its_end_and_never_before(turns):
    for file, codec, request, response in turns:
        if not codec.read_request(request).stream or response.status != 200:
            continue
        data = response.body.data
        line_ends = [position + 1 for position, byte in enumerate(data.rstrip()) if byte == ord("\n")]
        assert not any(codec.is_final(data[max(0, end - 65536) : end]) for end in line_ends), file
        if "no-done" not in file:
            assert codec.is_final(data[-65536:]), file
