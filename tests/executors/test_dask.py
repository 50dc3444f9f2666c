"""A real scheduler and its workers, on loopback."""

import json
import os
import shutil
import subprocess
import time

import pytest

from support.agents import record, stored_bytes
from support.forks import CONVERSATION, echo

pytestmark = pytest.mark.slow
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# On the first worker, a run leaves a mark in its copy, and then waits until that worker has been killed.
DOOMED = """
    if os.environ.get("WORKER") == "1":
        worker = os.getppid()
        open("doomed", "w").close()
        while os.getppid() == worker:
            time.sleep(0.05)
        sys.exit(1)
"""
EDITS = """
    import pathlib
    pathlib.Path("log").open("a").write("one more line")
    os.mkdir("made")
    os.remove("draft")
    ask(pathlib.Path("log").read_text())
    print(ask([{"role": "system", "content": "plain"}, {"role": "user", "content": "Go on"}]))
"""


class LocalCluster:
    """Its machines have a HOME, a folder and a provider key of their own."""

    def __init__(self, programs, daemons, home, path):
        self.home, self._dask, self._daemons = home, programs / "dask", daemons
        own = {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache"), "OPENAI_API_KEY": "the-workers-own-key"}
        self._environ = os.environ | own | {"PATH": path}
        self._port = daemons.serve(lambda port: [self._dask, "scheduler", *LOCAL, "--port", port], env=self._environ)
        self.flags = ["--executor", f"dask://127.0.0.1:{self._port}"]

    def add_worker(self, number, threads=1):
        worker = [self._dask, "worker", f"127.0.0.1:{self._port}", *LOCAL, "--no-nanny", "--nthreads", threads]
        return self._daemons.start(*worker, env=self._environ | {"WORKER": str(number)}, cwd=self.home)

    def in_copies(self, folder, name):
        return list(self.home.glob(f"cache/agentrewind/copies/*{folder}/{name}"))


@pytest.fixture
def cluster(cli, upstream, extras, daemons, tmp_path_factory):
    return LocalCluster(extras, daemons, tmp_path_factory.mktemp("cluster"), cli.env.get("PATH", os.environ["PATH"]))


def with_a_worker_killed(cli, cluster, *args):
    first = cluster.add_worker(1)
    process = cli.start(*args, *cluster.flags, "--json")
    while not cluster.in_copies(cli.folder, "doomed"):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    first.kill()
    cluster.add_worker(2)
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr
    return json.loads(stdout)


@pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)
def test_each_job_edits_a_copy_of_its_own(cli, upstream, level, cluster):
    def project():
        paths = [path for path in cli.folder.rglob("*") if cli.store not in (path, *path.parents)]
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}

    cluster.add_worker(1, threads=2)
    upstream.answer = echo
    # The workers have no snapshots, so what the run changed comes from git.
    git = (
        "echo first > log; echo text > draft; git init -q; git add .; git -c user.name=A -c user.email=a@b commit -qm A"
    )
    subprocess.run(["sh", "-ec", git], check=True)
    record(cli, EDITS)
    for name in "abc":
        shutil.copytree(cli.store / "run", cli.store / name)
    before = project()
    candidates = [word for name in ("calm", "bold", "kind") for word in ("--candidate", f"{name}::{name}")]
    goal = ["--goal-contains", "BOLD", "--goal-command", "grep -q 'one more line' log"]

    verified = cli.json("verify", *cluster.flags)
    found = cli.json("search", "run", "--step", 1, *candidates, *goal, "--concurrency", 3, *cluster.flags)

    assert [each["ok"] for each in verified["sessions"]] == [True] * 4
    assert sorted(node["score"] for node in found["nodes"]) == [0, 0, 1]
    assert {path.read_text() for path in cluster.in_copies(cli.folder, "log")} == {"first\none more line"}
    assert project() == before


def test_verify_reports_each_session_once_though_a_worker_dies(cli, upstream, cluster):
    record(cli, DOOMED + "    ask('Use ' + os.environ['DB_PASSWORD'])", id="0", env={"DB_PASSWORD": "correct-horse-91"})
    for name in "12345":
        shutil.copytree(cli.store / "0", cli.store / name)
    log = cli.store / "5" / "events.jsonl"
    log.write_text(log.read_text().replace("Use", "Lose"))

    found = with_a_worker_killed(cli, cluster, "verify")

    assert [(each["id"], each["ok"]) for each in found["sessions"]] == [(name, name != "5") for name in "012345"], found
    assert found["sessions"][0]["path"] == str(cli.store / "0")


def test_search_uses_the_workers_keys_and_brings_each_rollout_home(cli, upstream, cluster):
    upstream.answer = echo
    record(cli, DOOMED + CONVERSATION)
    upstream.requests.clear()
    candidates = [word for name in ("calm", "bold", "terse", "kind") for word in ("--candidate", f"{name}::{name}")]
    flags = ["--step", 1, *candidates, "--goal-contains", "BOLD", "--concurrency", 4]

    found = with_a_worker_killed(cli, cluster, "search", "run", *flags)

    scores = sorted((node["actionSequence"][0]["id"], node["score"]) for node in found["nodes"])
    assert scores == [("bold", 1), ("calm", 0), ("kind", 0), ("terse", 0)]
    assert {request.headers["authorization"] for request in upstream.requests} == {"Bearer the-workers-own-key"}
    assert b"the-workers-own-key" not in stored_bytes(cli.store)
    cli("search", "promote")
    verdicts = {each["id"]: each["ok"] for each in cli.json("verify", status=1)["sessions"]}
    assert verdicts == {"run": True, "run-bold": False}  # The program has not adopted the change.


def test_stats_agree_with_a_local_run(cli, upstream, cluster):
    cluster.add_worker(1)
    for name in "ab":
        record(cli, CONVERSATION, id=name)
    prompt = {"type": "user", "uuid": "u", "sessionId": "s", "message": {"role": "user", "content": "Hi"}}
    (cli.folder / "log.jsonl").write_text(
        json.dumps(prompt | {"parentUuid": None, "timestamp": "2026-01-01T00:00:00Z"})
    )

    found = cli.json("stats", ".rewind", "log.jsonl", *cluster.flags)

    assert found["sessions"] == 3 and found == cli.json("stats", ".rewind", "log.jsonl")


def test_a_wrong_address_is_explained(cli, upstream, extras):
    record(cli, "ask('Hi')")
    upstream.stop()

    assert "dask://HOST:PORT" in cli("verify", "--executor", "ray://x", status=2).stderr
    assert "No Dask scheduler" in cli("verify", "--executor", f"dask://127.0.0.1:{upstream.port}", status=2).stderr
