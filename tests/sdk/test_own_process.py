"""The guard of a run inside the user's own process."""

import os
import subprocess
import sys

import pytest

from support.agents import agent
from support.servers import Greeter

BLOCK = """
    import socket, agentrewind
    with getattr(agentrewind, sys.argv[1])("run"):
        body = {"model": "qwen3", "messages": [{"role": "user", "content": "Hi"}]}
        print(json.load(send(sys.argv[2] + "/v1/chat/completions", body))["choices"][0]["message"]["content"])
        send(sys.argv[2] + "/rows", {"id": 1}).read()
        database = socket.create_connection(("localhost", int(sys.argv[3])))
        database.sendall(b"SELECT")
        time.sleep(0.05)
        if sys.argv[1] == "replay":
            try:
                socket.create_connection(("db.example.test", 5432))
            except ConnectionRefusedError as error:
                print(error, file=sys.stderr)
    database.sendall(b"\\n")
    print(database.recv(99))
"""
SHARED_FIXTURE = """
    import pytest

    @pytest.fixture(scope="module")
    def index():
        return ask("Build the index")

    @pytest.mark.rewind
    def test_question(index):
        assert ask("Question")
"""


def run(cli, *command):
    environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | cli.env
    return subprocess.run(list(map(str, command)), env=environ, capture_output=True, text=True)


def test_local_databases_stay_real_and_a_local_model_is_served(cli, service):
    with Greeter() as database:
        recorded, replayed = (
            run(cli, *agent(BLOCK), mode, service.url, database.port) for mode in ("record", "replay")
        )

    assert recorded.stdout == replayed.stdout == "answer 1\nb'SELECT\\n'\n"
    assert [request.path for request in service.requests] == ["/v1/chat/completions", "/rows", "/rows"]
    assert "--allow-host db.example.test:5432 permits it" in replayed.stderr


@pytest.mark.slow
def test_a_shared_fixture_does_not_call_a_model_in_a_replay(cli, upstream):
    agent(SHARED_FIXTURE, "test_agent.py")

    recorded = run(cli, sys.executable, "-m", "pytest", "--rewind-record-missing")
    replayed = run(cli, sys.executable, "-m", "pytest")

    assert recorded.returncode == 0 and "A replay will refuse the call" in recorded.stdout
    assert replayed.returncode == 1 and "The call was not sent" in replayed.stdout and len(upstream.requests) == 2
