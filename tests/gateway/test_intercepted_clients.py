"""Programs whose URL is in their code. Each host is a name for a TLS server on loopback."""

import json
import shutil
import sys

import pytest

from agentrewind_cli.commands.starters import FOLDER
from support.agents import events, meta, replay_report, stored_bytes
from support.installs import python_with
from support.upstream import Answer

pytestmark = pytest.mark.slow

KEY = "sk-or-v1-0123456789abcdef0123456789abcdef"
BODY = '{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'
URL = "https://openrouter.ai/api/v1/chat/completions"
OPENAI = """
import openai, os
client = openai.OpenAI(base_url="https://openrouter.ai/api/v1", api_key=os.environ["OPENROUTER_API_KEY"])
for chunk in client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}], stream=True):
    print(chunk.choices and chunk.choices[0].delta.content or "", end="")
"""
REQUESTS = f"""
import os, requests
print(requests.post("{URL}", '{BODY}', headers={{"authorization": "Bearer " + os.environ["OPENROUTER_API_KEY"]}}).text)
"""
# Were the shim to fail, Node would go to the host directly, so it cannot look any name up.
NODE = f"""
require("dns").lookup = (host) => {{ throw new Error("looked up " + host); }};
const options = {{ method: "POST", headers: {{ authorization: "Bearer " + process.env.OPENROUTER_API_KEY }} }};
const [url, body] = ["{URL}", '{BODY}'];
"""
# The same for a Python client that ignores the proxy variables.
DIRECT = """
import _socket, http.client, os
real = _socket.getaddrinfo
def offline(host, *args):
    if not host[0].isdigit():
        raise OSError("looked up " + host)
    return real(host, *args)
_socket.getaddrinfo = offline
"""
HTTP_CLIENT = f"""{DIRECT}
connection = http.client.HTTPSConnection("openrouter.ai")
headers = {{"authorization": "Bearer " + os.environ["OPENROUTER_API_KEY"]}}
connection.request("POST", "/api/v1/chat/completions", '{BODY}', headers)
print(connection.getresponse().read().decode())
"""
HTTP2 = """
const session = require("http2").connect("https://openrouter.ai");
const request = session.request({ ":method": "POST", ":path": new URL(url).pathname, ...options.headers });
request.end(body).on("end", () => session.close()).pipe(process.stdout);
"""
CLIENTS = {
    "http.client": [sys.executable, "-c", HTTP_CLIENT],
    "http2": ["node", "-e", NODE + HTTP2],
    "openai": [sys.executable, "-c", OPENAI],
    "requests": [sys.executable, "-c", REQUESTS],
    "fetch": ["node", "-e", NODE + "fetch(url, { ...options, body }).then((it) => it.text()).then(console.log)"],
    "https": ["node", "-e", NODE + "require('https').request(url, options, (it) => it.pipe(process.stdout)).end(body)"],
    "curl": ["sh", "-c", f"curl -fsS {URL} -H \"authorization: Bearer $OPENROUTER_API_KEY\" -d '{BODY}'"],
}


def command_for(name):
    program = {"curl": "curl"}.get(name, CLIENTS[name][0])
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return CLIENTS[name]


def round_trip(cli, network, command):
    recorded = cli(
        "record", "--id", "run", "--intercept", "openrouter.ai", "--", *command, env={"OPENROUTER_API_KEY": KEY}
    )
    network.stop()
    replayed = replay_report(cli, env=dict.fromkeys(network.env))

    (request,), (call,) = network.upstream.requests, events(cli)
    assert (request.headers["host"], request.path) == ("openrouter.ai", "/api/v1/chat/completions")
    assert request.headers["authorization"] == f"Bearer {KEY}" and "proxy-authorization" not in request.headers
    assert (call.kind, call.codec, call.request.route) == ("model_call", "openrouter", "openrouter.ai")
    assert "answer 1" in recorded.stdout and "WARNING" not in recorded.stderr
    assert (replayed.stdout, replayed.report["served"], replayed.report["blocked"]) == (recorded.stdout, 1, [])
    assert meta(cli)["intercept"] == ["openrouter.ai"] and KEY.encode() not in stored_bytes(cli.store)


@pytest.mark.parametrize("name", CLIENTS)
def test_a_hard_coded_url_records_and_replays_with_the_server_stopped(cli, network, name):
    round_trip(cli, network, command_for(name))


@pytest.mark.parametrize("uses_proxy", [True, False])
def test_aiohttp(cli, network, uses_proxy):
    source = f"""{DIRECT}
import aiohttp, asyncio, os
async def main():
    headers = {{"authorization": "Bearer " + os.environ["OPENROUTER_API_KEY"]}}
    async with aiohttp.ClientSession(trust_env={uses_proxy}) as session:
        print(await (await session.post("{URL}", data='{BODY}', headers=headers)).text())
asyncio.run(main())
"""
    round_trip(cli, network, [python_with("aiohttp"), "-c", source])


@pytest.mark.parametrize("name", ["requests", "curl"])
def test_without_the_flag_the_call_goes_through_and_is_named(cli, network, name):
    result = cli("record", "--id", "run", "--", *command_for(name), env={"OPENROUTER_API_KEY": KEY})

    assert "answer 1" in result.stdout and network.reached == ["openrouter.ai:443"]
    assert "record --intercept openrouter.ai" in result.stderr and events(cli) == []


def test_nodes_own_connection_is_named_and_left_alone(cli, network):
    command_for("fetch")
    script = f"""
        require("dns").lookup = (host, options, done) => done(null, [{{ address: "127.0.0.1", family: 4 }}]);
        fetch("https://api.groq.com:{network.upstream.port}/").then((it) => console.error("status", it.status));
    """

    document = cli.json("record", "--", "node", "-e", script)

    assert document["bypassed"] == [{"host": f"api.groq.com:{network.upstream.port}", "connections": 1}]
    assert (len(network.upstream.requests), network.reached) == (1, [])


def test_pythons_own_connection_is_named_and_a_replay_refuses_it(cli, network):
    port = network.upstream.port
    script = f"""{DIRECT}
_socket.getaddrinfo = lambda host, *args: offline(host.replace("api.groq.com", "127.0.0.1"), *args)
connection = http.client.HTTPSConnection("api.groq.com", {port})
connection.request("GET", "/")
connection.getresponse()
"""

    document = cli.json("record", "--id", "run", "--", sys.executable, "-c", script)
    report = replay_report(cli, status=3).report

    assert document["bypassed"] == [{"host": f"api.groq.com:{port}", "connections": 1}]
    assert (len(network.upstream.requests), network.reached, report["drifts"][0]["kind"]) == (1, [], "network")


@pytest.mark.parametrize(
    "call",
    [
        "requests.get(URL).text",
        "urllib.request.urlopen(URL).read()",
        "subprocess.check_output([sys.executable, '-c', f'import requests; print(requests.get({URL!r}).text)'])",
    ],
)
def test_an_intercepted_call_inside_a_wrapped_tool_belongs_to_that_tool(cli, network, call):
    script = f"""
import agentrewind, requests, subprocess, sys, urllib.request
URL = "https://api.example.test/"
@agentrewind.tool
def search():
    return {call}
print(search())
"""

    recorded = cli("record", "--id", "run", "--intercept", "api.example.test", "--", sys.executable, "-c", script)

    assert "answer 1" in recorded.stdout and replay_report(cli).stdout == recorded.stdout
    assert [event.parent for event in events(cli) if event.kind == "http"] == [0]


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize("flags", [[], ["--intercept", "git.example.test"]])
def test_git_which_sends_the_token_only_when_asked(cli, network, flags):
    network.upstream.answer = lambda request: Answer(
        b"1" * 40 + b"\trefs/heads/main\n" if "refs" in request.path else b""
    )
    command = ["git", "ls-remote", "https://git.example.test/repo"]

    result = cli("record", *flags, "--", *command, env={"GIT_SSL_CAINFO": network.roots})

    assert "refs/heads/main" in result.stdout


def test_the_same_inside_a_javascript_tool(cli, network):
    command_for("fetch")
    shutil.copy(FOLDER / "agentrewind.cjs", ".")
    script = """
        const { tool, childEnv } = require("./agentrewind.cjs");
        const child = () => require("child_process").execFileSync("node", ["-e", CHILD], { env: childEnv() });
        tool("search", async () => (await (await fetch(url)).text()) + child())().then(console.log);
    """.replace("CHILD", json.dumps(NODE + "fetch(url).then((it) => it.text()).then(console.log)"))

    recorded = cli("record", "--id", "run", "--intercept", "openrouter.ai", "--", "node", "-e", NODE + script)

    assert "answer 2" in recorded.stdout and replay_report(cli).stdout == recorded.stdout
