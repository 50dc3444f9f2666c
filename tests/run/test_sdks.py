"""The official SDKs and curl, unmodified."""

import shutil

import pytest

from support.agents import agent, events
from support.installs import node_packages

pytestmark = pytest.mark.slow

PYTHON = {
    "openai": """
        from openai import OpenAI
        client, messages = OpenAI(), [{"role": "user", "content": "Hi"}]
        print(client.chat.completions.create(model="m", messages=messages).choices[0].message.content)
        stream = client.chat.completions.create(model="m", messages=messages, stream=True)
        print("".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices))
        print(client.responses.create(model="m", input="Hi").output_text)
        stream = client.responses.create(model="m", input="Hi", stream=True)
        print("".join(event.delta for event in stream if event.type == "response.output_text.delta"))
    """,
    "anthropic": """
        from anthropic import Anthropic
        client, request = Anthropic(), dict(model="m", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
        print(client.messages.create(**request).content[0].text)
        with client.messages.stream(**request) as stream:
            print("".join(stream.text_stream))
    """,
    "google-genai": """
        from google import genai
        client = genai.Client()
        print(client.models.generate_content(model="m", contents="Hi").text)
        print("".join(chunk.text or "" for chunk in client.models.generate_content_stream(model="m", contents="Hi")))
    """,
}
NODE = """
import OpenAI from "openai";
const client = new OpenAI();
console.log((await client.responses.create({ model: "m", input: "Hi" })).output_text);
let text = "";
const messages = [{ role: "user", content: "Hi" }];
for await (const chunk of await client.chat.completions.create({ model: "m", messages, stream: true }))
  text += chunk.choices[0]?.delta.content ?? "";
console.log(text);
"""


def round_trip(cli, upstream, command):
    recorded = cli("record", "--id", "run", "--", *command).stdout
    calls = len(upstream.requests)
    no_provider = dict.fromkeys(upstream.env)

    assert cli("replay", "latest", env=no_provider).stdout == recorded
    assert len(upstream.requests) == calls
    steps = [event for event in events(cli) if event.numbered]
    assert [(event.kind, event.end) for event in steps] == [("model_call", "complete")] * calls
    return recorded


@pytest.mark.parametrize("sdk", PYTHON)
def test_python_sdk_in_a_grandchild(cli, upstream, sdk):
    output = round_trip(cli, upstream, ["sh", "-c", '"$@"; exit $?', "sh", *agent(PYTHON[sdk])])

    assert output.splitlines() == [f"answer {n + 1}" for n in range(PYTHON[sdk].count("print("))]


def test_node_sdk(cli, upstream):
    (cli.folder / "node_modules").symlink_to(node_packages("openai@6"))
    (cli.folder / "agent.mjs").write_text(NODE)

    assert round_trip(cli, upstream, ["node", "agent.mjs"]) == "answer 1\nanswer 2\n"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("flags", ["", "--http2", "--http1.0", "-H 'Expect: 100-continue'", "--compressed"])
def test_curl(cli, upstream, flags):
    body = '{"model": "m", "stream": true, "messages": [{"role": "user", "content": "Hi"}]}'
    script = f"curl -sSf {flags} \"$OPENAI_BASE_URL/chat/completions\" -d '{body}'"

    assert round_trip(cli, upstream, ["sh", "-c", script]).endswith("data: [DONE]\n\n")
    assert upstream.requests[0].body.text == body
