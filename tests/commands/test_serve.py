import json
import os
import shlex
import socket
import subprocess

from support.agents import agent, meta
from support.cli import validate


def serving(cli, source, *flags):
    """Runs a program against `serve`, and returns its output and the server's status."""
    server = cli.start("serve", *flags)
    assert "until Ctrl-C" in server.stderr.readline()
    exports = os.read(server.stdout.fileno(), 65536).decode()
    output = subprocess.check_output(["sh", "-c", exports + shlex.join(agent(source))], env=os.environ | cli.env)
    server.terminate()
    server.communicate()
    return output.decode(), server.returncode


def test_serve_records_and_replays_for_a_program_that_it_did_not_start(cli, upstream):
    assert serving(cli, "print(ask('Hi'))", "--record", "--id", "run") == ("answer 1\n", 0)
    assert meta(cli)["finished"]

    assert serving(cli, "print(ask('Hi'))", "--replay", "run") == ("answer 1\n", 0)
    assert serving(cli, "print(ask('Bye'))", "--replay", "run") == ("HTTP 400\n", 3)
    assert len(upstream.requests) == 1
    assert "stores no command" in cli("replay", "run", status=2).stderr


def test_serve_prints_json(cli):
    server = cli.start("serve", "--record", "--json")
    server.stderr.readline()
    server.terminate()

    document = json.loads(server.communicate()[0])

    validate(document, "serve")
    assert document["variables"]["OPENAI_BASE_URL"].startswith(document["url"])


def test_a_port_in_use_leaves_no_session(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = cli("serve", "--record", "--id", "run", "--port", taken.getsockname()[1], status=2).stderr

    assert "--port" in refusal and not (cli.store / "run").exists()
