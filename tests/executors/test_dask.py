"""A real scheduler and two workers, on loopback."""

import json
import os
import shutil
import time

import pytest

from support.agents import record, stored_bytes
from support.forks import CONVERSATION, echo

pytestmark = pytest.mark.slow
# On a worker, the first run to get here waits until that worker has been killed.
DOOMED = """
    if worker := os.environ.get("WORKER"):
        with open("runs", "a") as runs:
            print(worker, file=runs)
        try:
            os.symlink(worker, "doomed")
            while not os.path.exists("killed"):
                time.sleep(0.05)
            sys.exit(1)
        except FileExistsError:
            pass
"""


@pytest.fixture
def cluster(cli, upstream, extras, daemons, tmp_path_factory):
    """The flags that name it. Its machines have a HOME, a folder and a provider key of their own."""
    elsewhere = tmp_path_factory.mktemp("cluster")
    environ = os.environ | {"HOME": str(elsewhere), "OPENAI_API_KEY": "the-workers-own-key"}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    port = daemons.serve(lambda port: [extras / "dask", "scheduler", *local, "--port", port], env=environ)
    for number in (1, 2):
        worker = [extras / "dask", "worker", f"127.0.0.1:{port}", *local, "--no-nanny", "--nthreads", 1]
        daemons.start(*worker, env=environ | {"WORKER": str(number)}, cwd=elsewhere)
    return ["--executor", f"dask://127.0.0.1:{port}"]


def with_a_worker_killed(cli, daemons, *args):
    process = cli.start(*args, "--json")
    while not os.path.islink("doomed"):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    daemons[int(os.readlink("doomed"))].kill()
    daemons[int(os.readlink("doomed"))].wait()
    (cli.folder / "killed").touch()
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr
    return json.loads(stdout)


def test_verify_reports_each_session_once_though_a_worker_dies(cli, upstream, daemons, cluster):
    record(cli, DOOMED + "    ask('Use ' + os.environ['DB_PASSWORD'])", id="0", env={"DB_PASSWORD": "correct-horse-91"})
    for name in "12345":
        shutil.copytree(cli.store / "0", cli.store / name)
    log = cli.store / "5" / "events.jsonl"
    log.write_text(log.read_text().replace("Use", "Lose"))

    found = with_a_worker_killed(cli, daemons, "verify", *cluster)

    assert [(each["id"], each["ok"]) for each in found["sessions"]] == [(name, name != "5") for name in "012345"]
    assert found["sessions"][0]["path"] == str(cli.store / "0")
    assert len((cli.folder / "runs").read_text().split()) == 6  # Five, and the one that was lost.


def test_search_uses_the_workers_keys_and_brings_each_rollout_home(cli, upstream, daemons, cluster):
    upstream.answer = echo
    record(cli, DOOMED + CONVERSATION)
    upstream.requests.clear()
    candidates = [word for name in ("calm", "bold", "terse", "kind") for word in ("--candidate", f"{name}::{name}")]
    flags = ["--step", 1, *candidates, "--goal-contains", "BOLD", "--concurrency", 4]

    found = with_a_worker_killed(cli, daemons, "search", "run", *flags, *cluster)

    scores = sorted((node["actionSequence"][0]["id"], node["score"]) for node in found["nodes"])
    assert scores == [("bold", 1), ("calm", 0), ("kind", 0), ("terse", 0)]
    assert {request.headers["authorization"] for request in upstream.requests} == {"Bearer the-workers-own-key"}
    assert b"the-workers-own-key" not in stored_bytes(cli.store)
    cli("search", "promote")
    verdicts = {each["id"]: each["ok"] for each in cli.json("verify", status=1)["sessions"]}
    assert verdicts == {"run": True, "run-bold": False}  # The program has not adopted the change.


def test_stats_agree_with_a_local_run(cli, upstream, cluster):
    for name in "ab":
        record(cli, CONVERSATION, id=name)
    prompt = {"type": "user", "uuid": "u", "sessionId": "s", "message": {"role": "user", "content": "Hi"}}
    (cli.folder / "log.jsonl").write_text(
        json.dumps(prompt | {"parentUuid": None, "timestamp": "2026-01-01T00:00:00Z"})
    )

    found = cli.json("stats", ".rewind", "log.jsonl", *cluster)

    assert found["sessions"] == 3 and found == cli.json("stats", ".rewind", "log.jsonl")


def test_a_wrong_address_is_explained(cli, upstream, extras):
    record(cli, "ask('Hi')")
    upstream.stop()

    assert "dask://HOST:PORT" in cli("verify", "--executor", "ray://x", status=2).stderr
    assert "No Dask scheduler" in cli("verify", "--executor", f"dask://127.0.0.1:{upstream.port}", status=2).stderr
