"""The Bedrock plugin, with no SDK."""

import struct
import time
from zlib import crc32

import pytest
from hypothesis import given, strategies

from agentrewind.plugin import (
    Body,
    Overrides,
    Prompt,
    PromptMessage,
    Reply,
    Request,
    Response,
    RewindError,
    ToolRequest,
    ToolSpec,
    Usage,
)
from agentrewind_plugins.bedrock import eventstream
from agentrewind_plugins.bedrock.converse import ConverseCodec
from agentrewind_plugins.bedrock.invoke import InvokeCodec
from agentrewind_plugins.bedrock.provider import Bedrock
from support.agents import record, replay_report, stored_bytes
from support.codecs import post
from support.upstream import RESET, Answer, codec_for

KEYS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "secret"}
SIGNED = (
    "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260101/eu-west-1/bedrock/aws4_request, SignedHeaders=host, Signature=0"
)
SECRET = "ghp_" + "a1B2c3D4e5" * 3
INVOKED = {"anthropic_version": "bedrock-2023-05-31", "messages": [{"role": "user", "content": "Hi"}]}
REPLY = Reply(
    text="Hé",
    tool_calls=[ToolRequest(id="t1", name="f", args={"a": 1})],
    usage=Usage(input_tokens=10, output_tokens=5, cache_read_tokens=4),
    stop_reason="tool_use",
)


def message(payload, headers):
    """Written from the format's description, apart from the plugin's own writer."""
    if isinstance(headers, dict):
        headers = b"".join(
            struct.pack(f">B{len(k)}sBH", len(k), k.encode(), 7, len(v)) + v.encode() for k, v in headers.items()
        )
    data = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    data += struct.pack(">I", crc32(data)) + headers + payload
    return data + struct.pack(">I", crc32(data))


def delta(text):
    return message(b'{"contentBlockIndex":0,"delta":%b}' % text.encode(), {":event-type": "contentBlockDelta"})


@given(strategies.lists(strategies.tuples(strategies.binary(), strategies.binary())), strategies.binary())
def test_any_bytes_are_split_and_joined_again(messages, rest):
    data = b"".join(message(*each) for each in messages) + rest

    for codec in ConverseCodec(), InvokeCodec():
        frames = codec.split(data, {})
        assert codec.join(frames) == data and len(frames) == len(messages) + bool(rest)


@pytest.mark.parametrize("action", ["converse", "converse-stream", "invoke", "invoke-with-response-stream"])
def test_a_written_reply_reads_back_and_is_final_only_at_its_end(action):
    request = post(f"/model/a.b%3A0/{action}", INVOKED, "bedrock")
    codec = codec_for(request)

    response = codec.write_reply(request, REPLY)

    reply, data = codec.read_response(request, response), response.body.data
    assert (reply.text, reply.tool_calls, reply.usage, reply.stop_reason) == (
        "Hé",
        REPLY.tool_calls,
        REPLY.usage,
        "tool_use",
    )
    assert codec.read_request(request).model == "a.b:0"
    assert [end for end in range(len(data) + 1) if codec.is_final(data[5:end])] == [len(data)] * ("stream" in action)


def test_a_stream_that_fails_keeps_what_arrived():
    data = b"".join(map(delta, ['{"reasoningContent":{"text":"Hm"}}', '{"reasoningContent":{"text":"m."}}']))
    data += message(b'{"message":"Slow down"}', {":exception-type": "throttlingException"})

    reply = ConverseCodec().read_response(post("/model/m/converse-stream", {}), Response(status=200, body=Body(data)))

    assert (reply.reasoning, reply.error) == ("Hmm.", "throttlingException: Slow down") and ConverseCodec().is_final(
        data
    )


def test_a_request_is_written_read_and_overridden():
    messages = [
        PromptMessage(role="system", content="Old"),
        PromptMessage(role="user", content="Hi"),
        PromptMessage(role="assistant", tool_calls=REPLY.tool_calls),
        PromptMessage(role="tool", content="boom", tool_call_id="t1", name="f", is_error=True),
    ]
    tools = [ToolSpec(name="f", description="d", parameters={"type": "object"})]
    prompt = Prompt(model="arn:x/y", messages=messages, tools=tools, params={"toolChoice": {"any": {}}}, stream=True)
    codec = ConverseCodec()

    request = codec.write_request(prompt)
    changed = codec.read_request(codec.override(request, Overrides(system="New", model="z", tool_results={"t1": "ok"})))

    assert codec.read_request(request) == prompt and request.path == "/model/arn%3Ax%2Fy/converse-stream"
    assert [each.content for each in changed.messages] == ["New", "Hi", "", "ok"]
    assert (changed.model, changed.messages[-1].is_error) == ("z", False)


@pytest.mark.parametrize("ending", ["error header", "cut in a frame"])
def test_a_secret_in_an_odd_frame_is_not_on_disk(cli, upstream, in_place, ending):
    chunks = [delta('{"text":"Hi"}'), message(b"", {":error-code": "Bad", ":error-message": f"not {SECRET}"})]
    if ending == "cut in a frame":
        chunks[1] = delta(f'{{"text":"{SECRET} and more"}}')[:-9]
    upstream.answer = lambda request: Answer([*chunks, RESET], headers={"content-type": eventstream.CONTENT_TYPE})
    source = """
        import http.client
        try:
            send(os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] + "/model/m/converse-stream", {}).read()
        except http.client.IncompleteRead as error:
            open("got", "wb").write(error.partial)
    """

    record(cli, source, "--upstream", f"bedrock={upstream.url}")
    (cli.folder / "got").unlink()
    replay_report(cli)

    assert (cli.folder / "got").read_bytes() == b"".join(chunks) and SECRET.encode() not in stored_bytes(cli.store)


def test_the_signature_is_the_one_that_botocore_makes(monkeypatch):
    monkeypatch.setattr(time, "gmtime", lambda: time.strptime("2026-01-02", "%Y-%m-%d"))
    headers = {"authorization": SIGNED, "host": "127.0.0.1:1", "content-type": "application/json"}
    request = Request(method="POST", path="/model/a%3A0/converse?b=x%20y&a=", headers=headers, body=Body(b"{}"))
    url = Bedrock().url(Bedrock.default_upstream, request, {"AWS_REGION": "us-east-1"})

    authorization = Bedrock().prepare(request, url, KEYS).headers["authorization"]

    assert url == "https://bedrock-runtime.eu-west-1.amazonaws.com" + request.path
    assert authorization.endswith("Signature=c6d879cf4fb62f99aa2803d579956c13c4181eeca074a35a06c5e16a2ac061d8")


def test_a_region_cannot_name_another_host():
    request = Request(method="POST", path="/", headers={"authorization": SIGNED.replace("eu-west-1", "a.test#")})

    with pytest.raises(RewindError, match="region"):
        Bedrock().url(Bedrock.default_upstream, request, {})


@pytest.mark.parametrize(
    ("environ", "config", "redirects"),
    [
        ({}, "", False),
        (KEYS, "not a settings file", True),
        (KEYS | {"AWS_BEARER_TOKEN_BEDROCK": "x"}, "", False),
        (KEYS | {"AWS_ENDPOINT_URL": "http://localhost:4566"}, "", False),
        (KEYS, "[default]\nuse_fips_endpoint = true", False),
        ({"AWS_PROFILE": "p"}, "[profile p]\naws_access_key_id = a\naws_secret_access_key = b", True),
        ({"AWS_PROFILE": "p"}, "[profile p]\naws_access_key_id = a\naws_secret_access_key = b\nrole_arn = r", False),
    ],
)
def test_a_program_is_redirected_only_if_that_changes_nothing(home, environ, config, redirects):
    (home / ".aws").mkdir()
    (home / ".aws" / "config").write_text(config)

    assert Bedrock().redirects({"HOME": str(home), **environ}) is redirects


def test_a_replay_of_other_traffic_leaves_aws_keys_alone(cli, upstream):
    record(cli, "ask('Hi'); print(os.environ['AWS_ACCESS_KEY_ID'])", env=KEYS)

    assert replay_report(cli, env=KEYS).stdout == "AKIDEXAMPLE\n"
