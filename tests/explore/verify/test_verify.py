import json
import os
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

import agentrewind
from support.agents import agent, events, meta, record, stored_bytes
from support.client import ask
from support.upstream import Answer

READER = "print(ask(open(sys.argv[1]).read())); sys.exit(int(os.environ.get('STATUS', 0)))"


@pytest.fixture
def case(cli, upstream):
    """Records a program whose prompt is the file NAME.txt."""

    def make(name, *flags, **options):
        (cli.folder / f"{name}.txt").write_text(f"Be kind to {name}.")
        return cli("record", "--id", name, *flags, "--", *agent(READER, "reader.py"), f"{name}.txt", **options)

    return make


def verdicts(cli, *flags, **options):
    return {each["id"]: each["reason"] for each in cli.json("verify", *flags, **options)["sessions"]}


@pytest.mark.slow
def test_a_mixed_store_stays_green_and_says_what_it_skipped(cli, upstream, case):
    case("good")
    case("failing", "--env", "STATUS", env={"STATUS": 1}, status=1)
    cli("replay", "good", "--drift", "passthrough", "--", *agent("ask('Something else')", "other.py"))
    for name, number in (("killed", signal.SIGKILL), ("stopped", signal.SIGTERM)):
        waiting = agent("print(ask('Hi'), flush=True); time.sleep(120)", "waiting.py")
        process = cli.start("record", "--id", name, "--", *waiting, start_new_session=True)
        process.stdout.readline()
        os.killpg(process.pid, number)
        process.communicate()
    calls = len(upstream.requests)

    found = cli.json("verify")

    assert [(each["id"], each["ok"]) for each in found["sessions"]] == [("failing", True), ("good", True)]
    reasons = ["it is a fork", "it is unfinished", "it was stopped by SIGTERM"]
    assert [each["reason"] for each in found["skipped"]] == reasons
    assert len(upstream.requests) == calls
    assert "unfinished" in verdicts(cli, "killed", status=1)["killed"]


@pytest.mark.slow
def test_each_kind_of_failure_is_named_and_spares_the_rest(cli, case):
    for name in ("drifted", "edited", "good", "torn"):
        case(name)
    (cli.folder / "drifted.txt").write_text("Be rude\x01 to drifted.")
    (cli.store / "torn" / "meta.json").write_text("{")
    log = cli.store / "edited" / "events.jsonl"
    log.write_text(log.read_text().replace("answer", "banter"))

    result = cli("verify", "--junit", "out/junit.xml", status=1)

    assert "PASS good" in result.stdout and "[-kind-]{+rude\\x01+}" in result.stdout
    assert "4 sessions: 1 passed, 3 failed." in result.stderr
    suite = ElementTree.parse(cli.folder / "out" / "junit.xml").find("testsuite")
    failures = {each.get("name"): failure.get("message") for each in suite for failure in each}
    assert (suite.get("tests"), suite.get("failures")) == ("4", "3")
    assert failures["drifted"].startswith("drift at step 0")
    assert "eventsHash" in failures["edited"] and "not valid JSON" in failures["torn"]


@pytest.mark.slow
def test_the_exit_status_and_the_output_are_checked(cli, upstream):
    record(cli, "print(ask('Hi'), os.environ.get('EXTRA', '')); sys.exit(os.environ.get('ERROR'))")

    crashed = cli.json("verify", env={"ERROR": "no token=Zq7Lm2Xv9Rt4Kp8"}, status=1)["sessions"][0]
    assert (crashed["reason"], crashed["output"]) == ("exit status 1, but 0 when recorded", "no token=[redacted:1]")
    cli("verify", "--no-stdout", env={"EXTRA": "more"})
    cli("verify", "--stdout")
    assert "+answer 1 more" in cli("verify", env={"EXTRA": "more"}, status=1).stdout


@pytest.mark.slow
def test_tags_and_shards(cli, case):
    for name in "abc":
        case(name, "--tag", "slow" if name == "b" else "fast")

    assert list(verdicts(cli, "--tag", "fast")) == ["a", "c"]
    assert [list(verdicts(cli, "--shard", f"{number}/2")) for number in (1, 2)] == [["a", "c"], ["b"]]
    assert verdicts(cli, "--shard", "4/4") == {}
    assert "I/N" in cli("verify", "--shard", "0/2", status=2).stderr
    assert cli.json("verify", "--tag", "absent", status=1)["ok"] is False


def test_finding_no_session_is_a_failure(cli):
    assert "no session" in cli("verify", status=1).stderr


def test_sessions_run_side_by_side(cli, upstream, in_place):
    source = """
        ask("Hi")
        open(f"arrived-{os.getpid()}", "w").close()
        while os.environ.get("MEET") and sum(name.startswith("arrived") for name in os.listdir()) < 4:
            time.sleep(0.01)
    """
    for name in "ab":
        record(cli, source, id=name)

    assert verdicts(cli, "--jobs", "2", "--timeout", "60", env={"MEET": 1}) == {"a": "", "b": ""}


HANGING = "ask('Hi')\nif os.environ.get('HANG'):\n    os.system('echo $$ > new; mv new pid; exec sleep 300')"


def await_death(pid):
    while subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout.strip()[:1] not in (b"", b"Z"):
        time.sleep(0.02)


@pytest.mark.slow
def test_the_time_limit_stops_the_program_and_its_children(cli, upstream, in_place):
    record(cli, HANGING)

    assert verdicts(cli, "--timeout", "3", env={"HANG": 1}, status=1) == {"run": "timed out after 3 s"}
    await_death((cli.folder / "pid").read_text().strip())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_every_program(cli, upstream, in_place, number):
    record(cli, HANGING)
    process = cli.start("verify", env={"HANG": 1})
    while not (cli.folder / "pid").exists():
        time.sleep(0.02)

    process.send_signal(number)

    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    await_death((cli.folder / "pid").read_text().strip())


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_fresh_clone_needs_no_key_and_no_vault(cli, upstream, tmp_path_factory):
    upstream.answer = lambda request: "Noted: " + request.body.json()["messages"][0]["content"]
    record(cli, "print(ask('Use ' + os.environ['DB_PASSWORD']))", env={"DB_PASSWORD": "correct-horse-91"})
    clone = tmp_path_factory.mktemp("ci") / "another name"
    git = "git -c core.autocrlf=true -c user.name=test -c user.email=test@example.com"
    script = f'{git} init -q && {git} add -A && {git} commit -qm all && {git} clone -q . "$0"'
    subprocess.run(["sh", "-c", script, clone], check=True, capture_output=True)
    cli.env = {"HOME": tmp_path_factory.mktemp("runner")}
    shutil.rmtree(cli.store)
    os.remove("agent.py")

    assert not list(clone.rglob("vault.enc"))
    assert verdicts(cli, "--stdout", cwd=clone) == {"run": ""}


def test_a_bundles_command_needs_trust(cli, in_place, upstream):
    record(cli, "ask('Hi'); open('ran', 'w').close()")
    cli("pack", "run", "run.tar.zst")
    os.remove("ran")

    assert "--trust" in verdicts(cli, "run.tar.zst", status=2)["run"]
    assert not (cli.folder / "ran").exists()
    assert verdicts(cli, "run.tar.zst", "--trust") == verdicts(cli, "run.tar.zst", "--", *agent("ask('Hi')"))


@pytest.mark.slow
def test_update_records_only_the_drifted_again(cli, upstream, case):
    case("same")
    record(cli, "ask(input() + os.environ.get('EDIT', ''))", "--stdin", "--tag", "t", input="typed\n")
    untouched = stored_bytes(cli.store / "same")

    found = cli.json("verify", "--update", env={"EDIT": "!"})

    assert [(each["id"], each["updated"]) for each in found["sessions"]] == [("run", True), ("same", False)]
    assert json.loads(events(cli)[0].request.body.data)["messages"][0]["content"] == "typed!"
    assert meta(cli)["tags"] == ["t"] and stored_bytes(cli.store / "same") == untouched
    assert verdicts(cli, env={"EDIT": "!"}) == {"run": "", "same": ""}


@pytest.mark.parametrize("obstacle", ["exited with 4", "last model call failed", "--redact"])
@pytest.mark.slow
def test_a_failed_update_keeps_the_old_session(cli, upstream, case, obstacle):
    case("run", *["--redact", "kind"] * (obstacle == "--redact"))
    (cli.folder / "run.txt").write_text("Something new.")
    (cli.store / "run" / "vault.enc").unlink(missing_ok=True)
    before = stored_bytes(cli.store)
    if "model" in obstacle:
        upstream.answer = lambda request: Answer(b"{}", 401)

    found = verdicts(cli, "--update", env={"STATUS": 4 * ("4" in obstacle)}, status=1)

    assert obstacle in found["run"] and stored_bytes(cli.store) == before


@pytest.mark.slow
def test_an_update_keeps_the_patterns_and_a_failed_one_shows_its_own_error(cli, upstream):
    source = "text = os.environ['TEXT']; ask(text); sys.exit(os.environ.get('FAULT') and f'No {text} here')"
    record(cli, source, "--redact", r"ACME-\d+", env={"TEXT": "ACME-1001"})

    (failed,) = cli.json("verify", "--update", env={"TEXT": "A ACME-2002", "FAULT": 1}, status=1)["sessions"]
    cli("verify", "--update", env={"TEXT": "A ACME-2002"})

    assert failed["output"] == "No A [redacted:1] here"
    assert b"ACME" not in stored_bytes(cli.store) and "A [redacted:" in events(cli)[0].request.body.text


def test_an_executor_is_not_limited_by_the_cpus_of_this_machine(cli, upstream, monkeypatch):
    for name in "ab":
        record(cli, "ask('Hi')", id=name)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    both_sent = threading.Barrier(2, timeout=60)

    with ThreadPoolExecutor(2, initializer=both_sent.wait) as executor:
        found = agentrewind.verify(executor=executor)

    assert [each.ok for each in found.sessions] == [True, True]


def test_from_python_with_the_stored_command_or_a_function(cli, upstream, monkeypatch):
    for name, value in upstream.env.items():
        monkeypatch.setenv(name, value)
    record(cli, "ask('Hi')")
    with agentrewind.record("in-process"):
        ask("Hi")

    stored = agentrewind.verify()
    assert (stored.ok, [each.id for each in stored.sessions + stored.skipped]) == (True, ["run", "in-process"])
    assert [each.ok for each in agentrewind.verify(agent=lambda: ask("Hi")).sessions] == [True, True]
    assert agentrewind.verify("in-process", lambda: ask("Bye")).sessions[0].reason.startswith("drift at step 0")
    assert "ZeroDivisionError" in agentrewind.verify(["in-process"], lambda: ask("Hi") and 1 / 0).sessions[0].output
    assert len(upstream.requests) == 2


@pytest.mark.slow
def test_a_time_out_is_not_updated(cli, upstream):
    record(cli, "time.sleep(int(os.environ.get('NAP', 0))); ask('Hi')")

    (result,) = cli.json("verify", "--update", "--timeout", 0.5, env={"NAP": 60}, status=1)["sessions"]

    assert (result["reason"], result["drifts"]) == ("timed out after 0.5 s", [])
