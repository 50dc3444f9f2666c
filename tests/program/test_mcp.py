import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.program.client.mcp.messages import lane_of, server_name
from support.agents import agent, events, meta, replay_report, stored_bytes
from support.engine import decisions, matcher_of, table, tool
from support.installs import python_with, slow_but

pytestmark = pytest.mark.usefixtures("in_place")


def host(source):
    shutil.copy(Path(__file__).with_name("mcp_peers.py"), ".")
    return agent("from mcp_peers import Client\n" + textwrap.dedent(source))


def round_trip(cli, source, **options):
    """The recorded output, which a replay with other request ids must repeat without the server."""
    output = cli("record", "--id", "run", "--", *host(source), **options).stdout
    Path("heard").unlink(missing_ok=True)
    replayed = cli("replay", "run", env={"FIRST_ID": 40})
    assert replayed.stdout == output and "recorded order" not in replayed.stderr
    assert not Path("heard").exists()
    return output


def calls(cli):
    return sorted((event for event in events(cli) if event.numbered), key=lambda event: event.step)


REFUND = """
    client = Client("--name", "shop").open()
    print(client.request("tools/list"))
    print(client.call("refund", order=int(os.getenv("ORDER", 7))))
    print(client.close())
"""


def test_requests_replay_without_the_server_and_other_arguments_are_drift(cli):
    output = round_trip(cli, REFUND)
    assert "notifications/progress True\nnotifications/message False\n" in output
    assert [(call.name, call.site, call.category) for call in calls(cli)] == [
        (name, "shop", "mcp") for name in ("shop:initialize", "shop:tools/list", "refund")
    ]
    drifted = replay_report(cli, env={"ORDER": 8}, status=3)
    assert "'code': -32603" in drifted.stdout and drifted.report["drifts"][0]["step"] == 2
    assert not Path("heard").exists()


def test_errors_secrets_and_pings(cli):
    source = """
        client = Client().open()
        print(client.call("broken"), client.call("unknown"))
        client.call("refund", key="sk-proj-" + "a1B2" * 12)
        for _ in range(int(os.getenv("FIRST_ID", 1)) // 20):
            assert client.request("ping") == {}
    """
    assert "'isError': True} {'code': -32602, 'message': 'Unknown tool', 'data': ['unknown']}" in round_trip(
        cli, source
    )
    assert [call.outcome for call in calls(cli)] == ["ok", "error", "error", "ok"]
    assert b"a1B2a1B2" not in stored_bytes(cli.store)


@pytest.mark.slow
def test_a_request_of_the_server_is_asked_again_and_its_answer_compared(cli):
    source = """
        import contextlib, io
        with contextlib.redirect_stdout(io.StringIO()) as heard:
            result = Client().open().call("confirm")
        print("elicitation/create" in heard.getvalue(), result)
    """
    assert round_trip(cli, source).startswith("True {'content'")
    assert "{+no+}" in cli("replay", "run", env={"ANSWER": "no"}, status=3).stderr


@pytest.mark.slow
def test_concurrent_cancelled_and_abandoned_requests(cli):
    source = """
        client = Client()
        client.start("server/discover")
        time.sleep(0.3)
        client.open()
        ids = [client.start("tools/call", name="slow", arguments={"seconds": each}) for each in (0.4, 0)]
        hanging = client.start("tools/call", name="hang", arguments={})
        print([ids.index(client.read()["id"]) for _ in ids])
        client.send(method="notifications/cancelled", params={"requestId": hanging})
        client.start("tools/call", name="hang", arguments={"until": "the end"})
        print(client.close(), client.read())
    """
    assert round_trip(cli, source) == "[1, 0]\n0 None\n"


@pytest.mark.slow
def test_calls_after_the_step_of_a_fork_keep_their_order(cli, upstream):
    source = """
        ask("first")
        client = Client().open()
        ids = [client.start("tools/call", name="slow", arguments={"seconds": 0.6})]
        if not os.getenv("ALONE"):
            time.sleep(0.1)
            ids.append(client.start("tools/call", name="slow", arguments={"seconds": 0}))
        print([ids.index(client.read()["id"]) for _ in ids])
    """
    assert cli("record", "--id", "run", "--", *host(source)).stdout == "[1, 0]\n"
    assert cli("fork", "run", "--step", 0).stdout == "[1, 0]\n"
    alone = cli("fork", "run", "--step", 0, env={"ALONE": 1})
    assert alone.stdout == "[0]\n" and "recorded order" not in alone.stderr


def test_a_notification_comes_when_it_was_sent(cli):
    """The client acts on each one, so it would wait for ever if one were held back for a later answer."""
    source = """
        client = Client().open()
        client.call("later", seconds=0)
        print(client.read()["method"])
        endless = client.start("tools/call", name="endless", arguments={})
        print(client.read()["params"]["progressToken"] == endless, client.request("tools/list"))
        client.send(method="notifications/cancelled", params={"requestId": endless})
        print(client.close())
    """
    assert round_trip(cli, source) == "notifications/tools/list_changed\nTrue {'method': 'tools/list'}\n0\n"
    assert "notices" in meta(cli)["requires"]


@pytest.mark.slow
def test_a_notification_keeps_its_place_among_model_calls_also_in_a_fork(cli, upstream):
    source = """
        import threading
        client = Client().open()
        client.call("later", seconds=1.5)
        heard = []
        threading.Thread(target=lambda: heard.append(client.read()["method"]), daemon=True).start()
        for question in ("quick", "slow", "last"):
            time.sleep(0.1)
            print(heard)
            ask(question)
            print(heard)
    """
    upstream.answer = lambda request: time.sleep(2.5 * (b"slow" in request.body.data)) or "ok"
    output = round_trip(cli, source)
    assert output == "[]\n" * 3 + "['notifications/tools/list_changed']\n" * 3
    assert cli("fork", "run", "--step", 4, "--id", "child").stdout == output
    assert cli("replay", "child").stdout == output


LAUNCHERS = {
    "none": 'exec "$0" mcp_peers.py',
    "nested": """sh -c '"$0" mcp_peers.py; true' "$0"; true""",
    "deaf": """(trap "" TERM; "$0" mcp_peers.py; true); true""",
}


@pytest.mark.parametrize("launcher", slow_but(list(LAUNCHERS), "nested"))
@pytest.mark.parametrize("how", slow_but(["kill SIGKILL", "kill SIGTERM", "killpg SIGKILL"], "kill SIGKILL"))
def test_ending_the_wrapper_ends_its_busy_server(cli, how, launcher):
    function, name = how.split()
    source = f"""
        import signal, subprocess
        client = Client(server=["sh", "-c", {LAUNCHERS[launcher]!r}, sys.executable], stderr=subprocess.PIPE)
        client.start("tools/call", name="endless", arguments={{"busy": 30}})
        client.read()
        os.{function}(client.process.pid, signal.{name})
        client.process.wait()
        print(b"at work" in client.process.stderr.read())  # This pipe ends only with the server.
    """
    assert round_trip(cli, source) == "False\n"


def test_two_servers_keep_their_own_answers(cli):
    source = """
        order = "ba" if os.getenv("FIRST_ID") else "ab"
        clients = {name: Client(server=[sys.executable, "mcp_peers.py", name]).open() for name in order}
        results = {name: client.call("refund") for name, client in clients.items()}
        print(results["a"], results["b"])
    """
    round_trip(cli, source)


@pytest.mark.parametrize("names", slow_but(["default", "given"], "default"))
def test_a_call_to_another_server_is_drift(cli, names):
    source = f"""
        clients = {{
            name: Client(*["--name", name] * {names == "given"}, server=[sys.executable, "mcp_peers.py", name])
            for name in ("test", "real")
        }}
        for client in clients.values():
            client.open()
        print(clients[os.getenv("TARGET", "test")].call("refund"))
    """
    cli("record", "--id", "run", "--", *host(source))
    (drift,) = replay_report(cli, env={"TARGET": "real"}, status=3).report["drifts"]
    assert (drift["step"], [each["path"] for each in drift["differences"]]) == (2, ["server"])


def call_to(command, name="wipe", *, has_one_checksum=False):
    lane = lane_of(command.split())
    return tool(name, category="mcp", site=server_name(command.split()), lane=lane[:8] if has_one_checksum else lane)


@table(
    ("has_one_checksum", "command", "decision"),
    {
        "the same server": (False, "python /a/db.py test", 1),
        "its namesake": (False, "python /a/db.py real", "mismatch at 1"),
        "the same server in a clone": (False, "python /b/c/db.py test", 1),
        "its namesake in a clone": (False, "python /b/c/db.py real", "mismatch at 1"),
        "a new argument": (False, "python /a/db.py test --quiet", 1),
        "another name": (False, "python /a/files.py test", "mismatch at 1"),
        "an older session": (True, "python /a/db.py test", 1),
        "a namesake in an older session": (True, "python /a/db.py real", "mismatch at 1"),
        "an older session in a clone": (True, "python /b/c/db.py test", 1),
    },
)
def test_which_server_a_call_is_for(has_one_checksum, command, decision):
    calls = [("python /a/db.py real", "count"), ("python /a/db.py test", "wipe")]
    policy = Strict(matcher_of([call_to(*each, has_one_checksum=has_one_checksum) for each in calls]), Rules())
    assert decisions(policy, [call_to(*calls[0]), call_to(command)]) == [0, decision]


@pytest.mark.parametrize(("server", "status"), [('[sys.executable, "mcp_peers.py"]', 7), ('["./absent"]', 127)])
def test_a_server_that_dies_dies_again(cli, server, status):
    source = f"""
        client = Client(server={server})
        print(client.call("crash"), client.process.wait())
    """
    assert round_trip(cli, source) == f"None {status}\n"


@pytest.mark.slow
def test_a_fork_starts_the_server_late_or_replaces_a_result(cli):
    round_trip(cli, REFUND)
    replaced = cli("fork", "run", "--step", "2", "--tool-result", '"denied"')
    assert "{'content': [{'type': 'text', 'text': 'denied'}]" in replaced.stdout and not Path("heard").exists()
    live = replay_report(cli, "--drift", "passthrough", env={"ORDER": 8})
    assert "{'order': 8}" in live.stdout
    assert Path("heard").read_text().split() == ["initialize", "notifications/initialized", "tools/call"]
    assert cli("replay", Path(live.report["child"]).name, env={"ORDER": 8}).stdout == live.stdout


def test_outside_a_run_it_is_the_server_and_with_no_gateway_it_fails(cli):
    request = '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'
    assert cli("mcp", "--", "cat", input=request, env={"AGENTREWIND_URL": ""}).stdout == request
    server = cli.start("serve", "--record", "--json")
    url = json.loads("".join(iter(server.stdout.readline, "}\n")) + "}")["url"]
    server.terminate()
    server.communicate()
    assert (
        "cannot be reached"
        in cli("mcp", "--", "touch", "ran", input=request, env={"AGENTREWIND_URL": url}, status=2).stderr
    )
    assert not Path("ran").exists()
    cli("mcp", status=2)


def test_odd_lines_and_input_that_ends_at_once(cli):
    lines = [
        "not JSON",
        "[]",
        '{"id": {}, "method": "x"}',
        '[{"id": 1, "method": "a", "params": [1]}]',
        '{"id": "b", "method": "b"}',
    ]
    server = "import sys, json\nfor line in sys.stdin: print(json.dumps({'id': json.loads(line)['id'], 'result': 1}))"
    Path("input").write_text("\n".join(lines))
    command = ["sh", "-c", 'agentrewind mcp -- "$0" -c "$1" < input', sys.executable, server]
    for result in (cli("record", "--", *command), cli("replay", "latest")):
        assert [json.loads(line)["id"] for line in result.stdout.splitlines()] == [1, "b"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/env/bin/python3.12 -u /srv/weather.py --port=1", "weather"),
        ("npx -y @modelcontextprotocol/server-filesystem@1.2 /tmp/x", "server-filesystem"),
        ("uv run mcp-server-git", "mcp-server-git"),
        ("node", "mcp"),
    ],
)
def test_the_default_name_is_the_same_on_every_machine(command, name):
    assert server_name(command.split()) == name


OFFICIAL_SERVER = """
import uuid
from typing import Annotated
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

open("started", "a").write("x")
server = MCPServer("shop")

class Consent(BaseModel):
    sure: bool

def consent() -> Elicit[Consent]:
    return Elicit("Sure?", Consent)

@server.tool()
async def refund(order: int, ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    await ctx.notify_tools_changed()
    return f"{order} {uuid.uuid4()}"

@server.tool()
def close_account(given: Annotated[Consent, Resolve(consent)]) -> str:
    return f"{given.sure} {uuid.uuid4()}"

@server.tool()
def fail() -> str:
    raise ValueError("no stock")

@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5"

server.run()
"""
OFFICIAL_CLIENT = """
import asyncio, sys
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

async def agree(context, params):
    return ElicitResult(action="accept", content={"sure": True})

async def main():
    server = StdioServerParameters(command="agentrewind", args=["mcp", "--", sys.executable, "server.py"])
    progress = []

    async def on_progress(done, total, message):
        progress.append(done)

    async with Client(server, mode=sys.argv[1], elicitation_callback=agree) as client:
        print(client.protocol_version, [tool.name for tool in (await client.list_tools()).tools])
        calls = (client.call_tool("refund", {"order": n}, progress_callback=on_progress) for n in range(3))
        print([result.structured_content for result in await asyncio.gather(*calls)])
        print((await client.call_tool("close_account")).content[0].text, (await client.call_tool("fail")).is_error)
        print((await client.read_resource("shop://hours")).contents[0].text, progress)
        if sys.argv[1] == "auto":
            async with client.listen(tools_list_changed=True) as changes:
                await client.call_tool("refund", {"order": 9})
                print(await anext(changes))

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_and_server(cli, mode, version):
    Path("server.py").write_text(OFFICIAL_SERVER)
    Path("host.py").write_text(OFFICIAL_CLIENT)
    command = [python_with("mcp"), "host.py", mode]
    first = cli("record", "--id", "run", "--", *command)
    assert first.stdout.startswith(version) and "9 to 5 [1.0, 1.0, 1.0]" in first.stdout
    assert cli("replay", "run").stdout == first.stdout
    assert Path("started").read_text() == "x"
    step = next(call.step for call in calls(cli) if call.args == {"order": 2})
    assert "{'result': 'denied'}" in cli("fork", "run", "--step", step, "--tool-result", '"denied"', status=None).stdout
    alone = subprocess.run(command, env=os.environ, capture_output=True, text=True, check=True)
    assert alone.stdout.startswith(version)
