"""JSON-RPC over HTTP matches without its ids, and the answers get today's."""

import json
import socket
import subprocess
import threading
import time
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from agentrewind_cli.engine.jsonrpc import Renumbering
from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.engine.redaction import Rules
from support.agents import agent, events, record, replay_report
from support.engine import decisions, http, matcher_of, table
from support.installs import python_with, slow_but
from support.servers import free_port
from support.upstream import Answer, stream


def rpc(id=None, method="tools/call", session=None, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})
    return posted(message, session)


def posted(document, session=None):
    call = http("/mcp", document)
    return replace(
        call, request=replace(call.request, noise={}, headers={"mcp-session-id": session} if session else {})
    )


@table(
    ("recorded", "asks", "steps"),
    {
        "equal calls go in order, whatever their ids": ([rpc(1), rpc(2)], [rpc(2), rpc(3)], [0, 1]),
        "an id chooses between calls that overlapped": ([[rpc(1), rpc(2)]], [rpc(2), rpc(1)], [1, 0]),
        "also once the ids have moved": ([rpc(0, "a"), [rpc(2), rpc(1)]], [rpc(1, "a"), rpc(2), rpc(3)], [0, 2, 1]),
        "random ids": ([[rpc("a"), rpc("b")], rpc("c")], [rpc("x"), rpc("y"), rpc("z")], [0, 1, 2]),
        "a session chooses": ([rpc(1, session="a"), rpc(1, session="b")], [rpc(5, session="b")], [1]),
        "another session": ([rpc(1, session="a")], [rpc(1, session="b")], [0]),
        "no session": ([rpc(1, session="a")], [rpc(1)], ["mismatch at 0"]),
        "a notification is no request": ([rpc(1)], [rpc()], ["mismatch at 0"]),
        "a cancellation": (
            [rpc(method="notifications/cancelled", requestId=1)],
            [rpc(method="notifications/cancelled", requestId=2)],
            [0],
        ),
        "a newer client": ([rpc(1, "initialize", clientInfo=1)], [rpc(1, "initialize", clientInfo=2)], [0]),
        "an answer to another question": (
            *([posted({"jsonrpc": "2.0", "id": id, "result": "yes"})] for id in (1, 2)),
            ["mismatch at 0"],
        ),
        "an id that is not JSON-RPC's": (
            *([posted({"id": id, "method": "delete", "kind": "jsonrpc"})] for id in (1, 2)),
            ["mismatch at 0"],
        ),
    },
)
def test_which_call_answers(recorded, asks, steps):
    assert decisions(Strict(matcher_of(recorded), Rules()), asks) == steps


def test_only_the_ids_of_the_envelope_are_forgiven():
    random = Random(0)

    def call(arguments, meta):
        id = random.choice([random.randrange(10**6), f"id-{random.random()}"])
        return rpc(id, name="get", arguments=arguments, _meta={"progressToken": id, "traceparent": str(id), **meta})

    for key in ("id", "requestId", "progressToken", "clientInfo", "traceparent", "_meta") * 5:
        value = random.randrange(100)
        matcher = matcher_of([call({key: value}, {"tenant": 1})])
        assert matcher.find(call({key: value}, {"tenant": 1})).forgiven == {"JSON-RPC ids", "MCP client"}
        assert matcher.find(call({key: value + 1}, {"tenant": 1})) is None
        assert matcher.find(call({key: value}, {"tenant": 2})) is None


def test_a_batch_gets_its_ids_and_a_question_of_the_server_keeps_its_own():
    ids = Renumbering()
    ids.learn(*([{"id": id, "method": "m"} for id in each] for each in ((1, 2), (2, "x"))))

    answers = ids.apply('[{"id": 2, "result": {"id": 1}}, {"id": 1, "error": {}}, {"id": 1, "method": "ping"}]')

    assert json.loads(answers) == [
        {"id": "x", "result": {"id": 1}},
        {"id": 2, "error": {}},
        {"id": 1, "method": "ping"},
    ]


@pytest.mark.usefixtures("in_place")
def test_answers_and_progress_get_the_new_ids(cli, upstream):
    def answer(request):
        asked = request.body.json()
        done = {"jsonrpc": "2.0", "id": asked["id"], "result": {"id": 1}}
        progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": asked["params"]["_meta"]}
        events = [f"id: 1\r\ndata: {json.dumps(each)}\r\n\r\n".encode() for each in (progress, done)]
        return stream(events) if asked["method"] == "streamed" else done

    upstream.answer = answer
    source = """
        for id, method in enumerate(["plain", "streamed"], int(os.environ["FIRST_ID"])):
            body = {"jsonrpc": "2.0", "id": id, "method": method, "params": {"_meta": {"progressToken": f"t{id}"}}}
            print(send(os.environ["AGENTREWIND_URL"] + "/shop/mcp", json.dumps(body).encode()).read().decode())
    """
    record(cli, source, "--upstream", f"shop={upstream.url}", env={"FIRST_ID": 1})

    replayed = replay_report(cli, env={"FIRST_ID": 99}, status=None)

    assert [line for line in replayed.stdout.splitlines() if line] == [
        '{"jsonrpc":"2.0","id":99,"result":{"id":1}}',
        "id: 1",
        'data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"t100"}}',
        "id: 1",
        'data: {"jsonrpc":"2.0","id":100,"result":{"id":1}}',
    ]
    assert (replayed.report["drifts"], replayed.report["forgiven"]) == ([], {"JSON-RPC ids": 2})


RPC_CLIENT = """
def post(**message):
    return send(os.environ["AGENTREWIND_URL"] + "/shop/mcp", json.dumps({"jsonrpc": "2.0", **message}).encode())

def last_message(answer):
    return json.loads(answer.read().decode().rpartition("data: ")[2])
"""


def event_of(**message):
    return f"data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n".encode()


@pytest.mark.usefixtures("in_place")
def test_a_head_does_not_wait_for_the_answers_of_later_calls(cli, upstream):
    is_listed = threading.Event()

    def events_for(asked):
        is_listed.wait(30) if asked["method"] == "slow" else time.sleep(0.1)
        yield event_of(id=asked["id"], result=asked["method"])
        if asked["method"] == "list":
            threading.Timer(0.2, is_listed.set).start()

    upstream.answer = lambda request: stream(events_for(request.body.json()))
    source = """
slow = post(id=1, method="slow")
others = [post(id=id, method=method) for id, method in enumerate(["quick", "list"], 2)]
print([last_message(answer)["result"] for answer in (*others, slow)])
"""
    record(cli, RPC_CLIENT + source, "--upstream", f"shop={upstream.url}")

    replayed = cli("replay", "run")

    assert replayed.stdout == "['quick', 'list', 'slow']\n" and "recorded order" not in replayed.stderr


@pytest.mark.usefixtures("in_place")
@pytest.mark.parametrize("form", slow_but(["stream", "progress", "whole", "never again"], "stream"))
@pytest.mark.slow
def test_the_answer_to_a_cancelled_request_waits_for_the_cancellation_in_a_fork(cli, upstream, form):
    is_cancelled = threading.Event()

    def events_for(id):
        if form == "progress":
            yield event_of(method="notifications/progress")
        is_cancelled.wait(30)
        yield event_of(id=id, error="cancelled")

    def answer(request):
        asked = request.body.json()
        if "id" in asked:
            return Answer(b"".join(events_for(asked["id"]))) if form == "whole" else stream(events_for(asked["id"]))
        if "method" in asked:
            is_cancelled.set()
        return "ok"

    upstream.answer = answer
    source = """
from concurrent.futures import ThreadPoolExecutor, wait
ask("first")
id = int(os.getenv("ID", 1))
call = ThreadPoolExecutor().submit(lambda: last_message(post(id=id, method="slow")))
if not wait([call], float(os.getenv("LIMIT", 0.3))).done:
    print("too slow")
    post(method="notifications/cancelled", params={"requestId": id}).read()
print(call.result()["error"])
"""
    recorded = record(cli, RPC_CLIENT + source, "--upstream", f"shop={upstream.url}")
    assert recorded.stdout == "too slow\ncancelled\n"

    if form == "never again":
        assert "waited for the rest" in cli("fork", "run", "--step", 0, env={"LIMIT": 60}, status=3).stderr
    else:
        assert cli("fork", "run", "--step", 0, "--id", "child", env={"LIMIT": 0.8, "ID": 5}).stdout == recorded.stdout
        assert cli("replay", "child").stdout == recorded.stdout


SERVER = """
import asyncio, json, sys, uuid
from typing import Annotated
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("shop")

class Consent(BaseModel):
    sure: bool

@server.tool()
async def refund(order: int, ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    return f"{order} {uuid.uuid4()}"

@server.tool()
async def upgrade(ctx: Context) -> str:
    await asyncio.sleep(0.2)
    await (ctx.notify_tools_changed() if sys.argv[3] == "auto" else ctx.session.send_tool_list_changed())
    await asyncio.sleep(0.2)
    return "upgraded"

def consent() -> Elicit[Consent]:
    return Elicit("Sure?", Consent)

@server.tool()
def close_account(given: Annotated[Consent, Resolve(consent)]) -> str:
    return f"{given.sure} {uuid.uuid4()}"

server.run(sys.argv[2], host="127.0.0.1", port=int(sys.argv[1]))
"""
CLIENT = """
import asyncio, contextlib, os, sys
from mcp import Client
from mcp.client.sse import sse_client
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types import ElicitResult

address, transport, mode = sys.argv[1:]
allocate = JSONRPCDispatcher._allocate_id
JSONRPCDispatcher._allocate_id = lambda self: allocate(self) + int(os.getenv("SHIFT", 0))
changes, progress = [], []

async def agree(context, params):
    return ElicitResult(action="accept", content={"sure": True})

async def on_message(message):
    changes.append(type(message).__name__)

async def on_progress(done, total, message):
    progress.append(done)

async def main():
    server = sse_client(f"{address}/sse") if transport == "sse" else f"{address}/mcp"
    async with Client(server, mode=mode, elicitation_callback=agree, message_handler=on_message) as client:
        async with client.listen(tools_list_changed=True) if mode == "auto" else contextlib.nullcontext() as stream:
            print([tool.name for tool in (await client.list_tools()).tools])
            calls = (client.call_tool("refund", {"order": n}, progress_callback=on_progress) for n in range(3))
            print([result.structured_content for result in await asyncio.gather(*calls)], progress)
            print((await client.call_tool("close_account")).content[0].text)
            ask("Shall we upgrade?")
            change = asyncio.ensure_future(anext(stream)) if stream else None
            for tool in (None, "upgrade"):
                await (client.call_tool(tool) if tool else asyncio.sleep(0.3))
                print("changed:", change.done() if change else "ToolListChangedNotification" in changes)

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.usefixtures("in_place")
@pytest.mark.parametrize("setting", [("streamable-http", "auto"), ("streamable-http", "legacy"), ("sse", "legacy")])
def test_the_official_client_and_server(cli, upstream, setting):
    Path("server.py").write_text(SERVER)
    agent(CLIENT, "host.py")
    python = python_with("mcp")
    port = free_port()
    with subprocess.Popen([python, "server.py", str(port), *setting]) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.1)
            recorded = cli(
                "record", "--id", "run", "--", python, "host.py", f"http://127.0.0.1:{port}", *setting
            ).stdout
        finally:
            server.kill()
    assert "[1.0, 1.0, 1.0]\nTrue" in recorded and recorded.endswith("changed: False\nchanged: True\n")

    replayed = replay_report(cli, env={"SHIFT": 1})
    assert replayed.stdout == recorded and "recorded order" not in replayed.stderr
    assert replayed.report["forgiven"]["JSON-RPC ids"] > 5

    step = next(event.step for event in events(cli) if event.kind == "model_call")
    assert cli("fork", "run", "--step", step, "--id", "child", env={"SHIFT": 2}).stdout == recorded


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
