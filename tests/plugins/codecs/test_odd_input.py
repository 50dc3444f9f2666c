"""A codec may read odd input in part, but never raises."""

from copy import deepcopy

import pytest

from agentrewind.plugin import Body, Overrides, Prompt, PromptMessage, Reply, ToolRequest, ToolSpec, Usage
from support.codecs import CODECS, ask, read, sse

REPLY = Reply(
    text="Grüße 🙂",
    tool_calls=[ToolRequest(name="look", args={"x": "é"}, id="c1")],
    usage=Usage(input_tokens=10, output_tokens=5, cache_read_tokens=4),
    model="m",
)
ODD_VALUES = (None, True, -1, 1e400, "", "\ud83d", [], [None], [[]], {}, {"type": []})


def written(name, stream, reply=REPLY):
    codec = CODECS[name]
    return codec.write_reply(codec.write_request(Prompt(model="m", stream=stream)), reply).body


def mutants(value):
    """Copies of a JSON value, each with one place in it replaced by an odd value."""
    yield from ODD_VALUES
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for mutant in mutants(value[key]):
            copy = deepcopy(value)
            copy[key] = mutant
            yield copy


def assert_well_typed(reply):
    texts = (reply.text, reply.reasoning, reply.model, reply.stop_reason, reply.error)
    assert all(isinstance(text, str) for text in (*texts, *(call.name + call.id for call in reply.tool_calls)))
    assert reply.usage is None or (reply.usage.input_tokens or 0) >= 0


@pytest.mark.parametrize("name", CODECS)
def test_a_stream_cut_at_any_byte(name):
    data = written(name, stream=True).data
    for end in range(len(data)):
        assert read(name, data[:end]).text in ("", REPLY.text)
        assert not CODECS[name].is_final(data[:end])
    whole = read(name, data)
    assert (whole.text, whole.tool_calls, whole.usage) == (REPLY.text, REPLY.tool_calls, REPLY.usage)
    assert CODECS[name].is_final(data)


@pytest.mark.parametrize("name", CODECS)
def test_a_last_frame_that_is_longer_than_the_tail(name):
    data = written(name, True, Reply(text="word " * 20_000)).data
    ends = [at + 1 for at in range(len(data)) if data[at - 1 : at + 1] in (b"\n\n", b"\r\n")]
    assert [end for end in ends if CODECS[name].is_final(data[:end][-65536:])] == [len(data)]


@pytest.mark.parametrize("name", CODECS)
def test_answers_with_a_value_of_the_wrong_type(name):
    for body in mutants(written(name, stream=False).json()):
        assert_well_typed(read(name, body))
        assert read(name, body, 500).error
    events = [Body(line[6:]).json() for line in written(name, True).data.splitlines() if line.startswith(b"data: {")]
    for position, event in enumerate(events):
        for mutant in mutants(event):
            assert_well_typed(read(name, sse(*events[:position], mutant)))


@pytest.mark.parametrize("name", CODECS)
def test_requests_with_a_value_of_the_wrong_type(name):
    codec, overrides = CODECS[name], Overrides(system="New.", model="n", tool_results={"c1": "New."})
    messages = [
        PromptMessage(role="system", content="Old."),
        PromptMessage(role="assistant", content="Wait.", tool_calls=REPLY.tool_calls),
        PromptMessage(role="tool", content="Old.", tool_call_id="c1"),
    ]
    body = codec.write_request(Prompt(model="m", messages=messages, tools=[ToolSpec(name="look")])).body.json()
    for mutant in (b"\xff", b"[" * 100_000, *mutants(body)):
        request = ask(name, mutant)
        assert codec.recognises(request)
        prompt = codec.read_request(codec.override(request, overrides))
        assert all(isinstance(message.role + message.content + message.name, str) for message in prompt.messages)
        assert codec.read_response(request, codec.write_reply(request, REPLY)).text == REPLY.text
