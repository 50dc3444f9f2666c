"""No fault loses a finished step, hangs, or prints a traceback."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest

from support.agents import agent, events, meta, record, stored_bytes
from support.cli import EXECUTABLE

pytestmark = pytest.mark.slow

TALKER = """
    messages = []
    for turn in range(int(os.environ.get("TURNS", 100_000))):
        messages = messages[-6:] + [{"role": "user", "content": f"{turn} token=Zq7Lm2Xv9Rt4{turn} " + "word " * 900}]
        print(ask(messages), flush=True)
"""


def kill_after(process, lines, dice):
    """What the program had printed when it died."""
    seen = [process.stdout.readline() for _ in range(lines)]
    time.sleep(dice.random() * 0.02)
    os.killpg(process.pid, signal.SIGKILL)
    return [line for line in seen + process.stdout.readlines() if line.endswith("\n")]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("command", ["record", "fork"])
def test_kill_9_loses_no_step_that_the_program_saw(cli, upstream, command, seed):
    dice, words = random.Random(seed), ["record"]
    if command == "fork":
        record(cli, TALKER, id="parent", env={"TURNS": 4})
        words, parent = ["fork", "parent", "--step", 2], stored_bytes(cli.store / "parent")
    process = cli.start(*words, "--id", "run", "--", *agent(TALKER), start_new_session=True)

    seen = kill_after(process, dice.randrange(1, 20), dice)

    process.communicate()
    kept = len(events(cli))
    assert kept >= len(seen)
    assert cli("replay", "run", env={"TURNS": kept}).stdout.startswith("".join(seen))
    assert {problem["check"] for problem in cli.json("doctor", "run", status=1)["problems"]} == {"unfinished"}
    assert command == "record" or stored_bytes(cli.store / "parent") == parent


def test_kill_9_during_a_forced_recording_keeps_the_old_session(cli, upstream):
    record(cli, "ask('Old')")
    old = (cli.store / "run" / "events.jsonl").read_bytes()
    process = cli.start("record", "--id", "run", "--force", "--", *agent(TALKER), start_new_session=True)

    kill_after(process, 1, random.Random(0))

    process.communicate()
    assert (cli.store / "run" / "events.jsonl").read_bytes() == old


def test_kill_9_during_pack_leaves_no_half_bundle(cli, upstream):
    record(cli, "send(os.environ['OPENAI_BASE_URL'] + '/files', os.urandom(4 << 20))")
    cli("pack", "run", "whole.tar.zst")
    whole, out = (cli.folder / "whole.tar.zst").read_bytes(), cli.folder / "out" / "run.tar.zst"

    for delay in (0, 0.01, 0.03, 0.1):
        shutil.rmtree(out.parent, ignore_errors=True)
        process = cli.start("pack", "run", out)
        while not list(out.parent.glob("*")):
            time.sleep(0.001)
        time.sleep(delay)
        process.kill()
        process.communicate()

        assert not out.exists() or out.read_bytes() == whole


def test_a_torn_last_line_costs_only_itself(cli, upstream):
    record(cli, TALKER, env={"TURNS": 3})
    (cli.store / "run" / "meta.json").write_text(json.dumps(meta(cli) | {"finished": False, "eventsHash": ""}))
    log = cli.store / "run" / "events.jsonl"
    log.write_bytes(log.read_bytes()[:-200])

    assert cli("replay", "run", env={"TURNS": 2}).stdout == "answer 1\nanswer 2\n"
    assert "torn last line" in cli("inspect", "run").stderr


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))


def test_a_failed_write_is_said_at_once_and_the_program_goes_on(cli, upstream):
    source = TALKER + "    print('the end', file=sys.stderr)"
    process = cli.start("record", "--id", "run", "--", *agent(source), env={"TURNS": 30}, preexec_fn=limit_file_size)

    stdout, stderr = process.communicate()

    assert process.returncode == 2 and len(stdout.splitlines()) == 30
    assert stderr.index("Cannot write") < stderr.index("the end") < stderr.index("is incomplete")
    assert not meta(cli)["finished"]
    assert cli("replay", "run", env={"TURNS": len(events(cli))}).stdout.startswith("answer 1\nanswer 2\n")


def in_own_mount(cli, options, script):
    """Runs a shell script with a small file system of its own as the store. "$@" records a program."""
    cli.store.mkdir()
    mount = f"mount -t tmpfs -o {options} tmpfs .rewind"
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "sh", "-c", mount]).returncode:
        pytest.skip("this user cannot mount a file system")
    command = ["unshare", "-rm", "sh", "-c", f"{mount} && {script}", "sh", EXECUTABLE, "record", "--id", "run", "--"]
    environ = os.environ | cli.env | {"TURNS": "30"}
    return subprocess.run([*command, *agent(TALKER)], env=environ, capture_output=True, text=True)


def test_a_full_disk(cli, upstream):
    result = in_own_mount(cli, "size=64k", '"$@"; status=$?; cp -r .rewind copy; exit $status')

    assert result.returncode == 2 and "No space left" in result.stderr and "Traceback" not in result.stderr
    assert cli.json("inspect", "copy/run")[0]["text"] == "answer 1"


def test_a_read_only_store_is_refused_before_anything_runs(cli, upstream):
    result = in_own_mount(cli, "ro", '"$@"')

    assert result.returncode == 2 and "Read-only" in result.stderr and "--store" in result.stderr
    assert upstream.requests == []


def test_recorders_share_a_store_and_only_one_gets_an_id(cli, upstream):
    command = agent(TALKER)
    flags = [[], [], ["--id", "same"], ["--id", "same"]]
    processes = [cli.start("record", *each, "--", *command, env={"TURNS": 5}) for each in flags]

    outputs = {process.communicate()[0] for process in processes}

    assert sorted(process.returncode for process in processes) == [0, 0, 0, 2]
    replayed = {cli("replay", each["id"], env={"TURNS": 5}).stdout for each in cli.json("list")}
    assert len(replayed) == 3 and replayed == outputs - {""}
    assert cli.json("doctor")["ok"]


def test_readers_work_during_a_recording(cli, upstream):
    process = cli.start("record", "--id", "run", "--", *agent(TALKER + "        time.sleep(0.2)"))
    process.stdout.readline()

    assert cli.json("inspect", "run")[0]["text"] == "answer 1"
    assert [each["id"] for each in cli.json("list")] == ["run"]
    assert "still being recorded" in cli("doctor", "run", status=1).stdout
    assert "being recorded now" in record(cli, TALKER, "--force", status=2).stderr
    cli("pack", "run", "run.tar.zst")
    assert cli.json("inspect", "run.tar.zst")[0]["text"] == "answer 1"

    process.terminate()
    process.communicate()
    assert cli.json("doctor", "run")["ok"]


@pytest.mark.parametrize("escape", ["../../../outside.txt", "absolute", "link"])
def test_a_blob_cannot_lead_outside_its_session(cli, upstream, escape):
    upstream.answer = lambda request: "long " * 20_000
    record(cli, "ask('Hi')", "--no-stdout")
    (outside := cli.folder / "outside.txt").write_text('"private words"')
    (blob,), log = (cli.store / "run" / "blobs").iterdir(), cli.store / "run" / "events.jsonl"
    if escape == "link":
        blob.unlink()
        blob.symlink_to(outside)
    else:
        log.write_text(log.read_text().replace(blob.name, str(outside) if escape == "absolute" else escape))

    for command in (["inspect"], ["replay"], ["doctor"], ["verify"]):
        result = cli(*command, "run", status=None)

        assert result.returncode in (1, 2) and "private words" not in result.stdout + result.stderr, command
