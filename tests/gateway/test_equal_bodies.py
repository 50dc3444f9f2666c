"""Requests that another client, or another release of an SDK, writes in another way."""

import gzip
import json
import sys
import zlib
from pathlib import Path

import brotli
import pytest
import zstandard

from agentrewind.plugin import Body, Reply, Request, ToolRequest
from agentrewind_cli.gateway.http.encoding import decompressed
from support.agents import record, replay_report
from support.installs import python_with
from support.upstream import prompt_of

pytestmark = pytest.mark.usefixtures("in_place")

BODY = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]}).encode()
PACKED = {
    "identity": BODY,
    "gzip": gzip.compress(BODY),
    "deflate": zlib.compress(BODY),
    "zstd": zstandard.compress(BODY),
    "br": brotli.compress(BODY),
    "gzip, br": brotli.compress(gzip.compress(BODY)),
}


def test_a_compressed_body_matches_a_plain_one_and_is_counted(cli, upstream):
    source = f"""
        for encoding, body in {PACKED!r}.items():
            body, headers = (body, {{"content-encoding": encoding}}) if os.getenv("PACKS") else ({BODY!r}, {{}})
            print(send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers).read())
    """
    recorded = record(cli, source).stdout

    replayed = replay_report(cli, env={"PACKS": 1})

    assert replayed.stdout == recorded and replayed.report["forgiven"] == {"compression": 5}


@pytest.mark.parametrize(
    ("encoding", "data"),
    [("br", PACKED["br"][:-1]), ("br", BODY), ("gzip, lz4", PACKED["gzip"])],
    ids=["cut short", "not packed", "unknown encoding"],
)
def test_a_body_that_cannot_be_decoded_stays_as_it_is(encoding, data):
    request = Request(method="POST", path="/", headers={"content-encoding": encoding}, body=Body(data))
    assert decompressed(request) == request


TOOL_LOOPS = """
import os
import anthropic, openai
from google import genai
from google.genai import types

assert os.environ["OPENAI_BASE_URL"] and os.environ["ANTHROPIC_BASE_URL"]
step = int(os.environ["STEP"])
schema = {"type": "object", "properties": {"order_id": {"type": "integer"}}}

messages = [{"role": "user", "content": "Where are they?"}]
create = openai.OpenAI().chat.completions.create
tools = [{"type": "function", "function": {"name": "find", "parameters": schema}}]
asked = create(model="gpt-4o", messages=messages, tools=tools).choices[0].message
results = [{"role": "tool", "tool_call_id": call.id, "content": call.function.name} for call in asked.tool_calls]
print(create(model="gpt-4o", messages=[*messages, asked.model_dump(), *results[::step]], tools=tools).id)

create = anthropic.Anthropic().messages.create
options = {"model": "claude-sonnet-4-5", "max_tokens": 9, "tools": [{"name": "find", "input_schema": schema}]}
blocks = create(messages=messages, **options).content
results = [{"type": "tool_result", "tool_use_id": use.id, "content": str(use.input)} for use in blocks[1:]]
history = [{"role": "assistant", "content": [block.model_dump() for block in blocks]}]
print(create(messages=[*messages, *history, {"role": "user", "content": results[::step]}], **options).id)

address = {"base_url": os.environ["GOOGLE_GEMINI_BASE_URL"]}
client = genai.Client(api_key=os.environ["GEMINI_API_KEY"], http_options=address)
tool = types.Tool(function_declarations=[{"name": "find", "description": "Finds.", "parameters": schema}])
config = types.GenerateContentConfig(tools=[tool], system_instruction="Be brief.", temperature=1)
first = client.models.generate_content(model="gemini-2.5-pro", contents="Where are they?", config=config)
parts = [types.Part.from_function_response(name=call.name, response=call.args) for call in first.function_calls]
contents = ["Where are they?", first.candidates[0].content, types.Content(role="user", parts=parts[::step])]
print(client.models.generate_content(model="gemini-2.5-pro", contents=contents, config=config).text)
"""


@pytest.mark.slow
def test_a_recording_survives_an_upgrade_of_the_official_sdks(cli, upstream):
    calls = [ToolRequest(name=name, args={"order_id": len(name)}) for name in ("find", "trace")]

    def answer(request):
        is_answered = prompt_of(request).messages[-1].role == "tool"
        return "At the depot." if is_answered else Reply(text="Let me look.", tool_calls=calls)

    upstream.answer = answer
    Path("agent.py").write_text(TOOL_LOOPS)
    old = python_with("openai==1.57.0", "anthropic==0.40.0", "google-genai==1.5.0")
    recorded = cli("record", "--id", "run", "--", old, "agent.py", env={"STEP": 1}).stdout

    replayed = replay_report(cli, "--", sys.executable, "agent.py", env={"STEP": -1})

    assert replayed.stdout == recorded
    assert (replayed.report["forgiven"]["spelling"], replayed.report["forgiven"]["tool result order"]) == (4, 3)
