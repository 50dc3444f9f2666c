"""The recorded program's streams, signals, folder and environment."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from support.agents import agent, events, meta, record, replay_report
from support.cli import EXECUTABLE

WAITING = "print(ask('Hi'), os.getpid(), flush=True); time.sleep(120)"


def test_our_words_go_to_stderr_and_the_exit_status_passes_through(cli, upstream):
    recorded = record(cli, "ask('Hi'); sys.stdout.buffer.write(b'\\xff\\0out'); sys.exit(42)", status=42, text=False)

    assert recorded.stdout == cli("replay", "run", status=42, text=False).stdout == b"\xff\0out"
    assert b"Recorded run: 1 model call" in recorded.stderr


def test_with_json_the_programs_output_goes_to_stderr(cli, upstream):
    document = cli.json("record", "--id", "run", "--", *agent("print(ask('Hi'))"))

    assert (document["id"], document["modelCalls"], document["childExit"]) == ("run", 1, 0)
    assert cli.json("replay", "run")["stdoutMatches"]


def test_a_recording_that_captured_nothing_says_so(cli):
    warning = cli("record", "--", "true").stderr

    assert "WARNING: no calls were captured" in warning and "base URL" in warning


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_program_and_closes_the_session(cli, upstream, number):
    process = cli.start("record", "--id", "run", "--", *agent(WAITING), start_new_session=True)
    child = int(process.stdout.readline().split()[-1])

    process.send_signal(number)

    assert "agentrewind_cli" not in process.communicate()[1]
    assert (process.returncode, meta(cli)["exitStatus"]) == (-number, 128 + number)
    assert meta(cli)["finished"] and len(events(cli)) == 1
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_a_killed_recording_replays_as_far_as_it_goes(cli, upstream):
    process = cli.start("record", "--id", "run", "--", *agent(WAITING), start_new_session=True)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()

    assert not meta(cli)["finished"]
    assert cli("replay", "run", "--", *agent("print(ask('Hi'))")).stdout == "answer 1\n"
    further = cli("replay", "run", "--", *agent("ask('Hi'); ask('More')"), status=3)
    assert "cut off before its end" in further.stderr


def test_the_program_keeps_its_terminal(cli, upstream):
    source = "ask('Hi'); print([os.isatty(n) for n in range(3)], input())"
    ours, theirs = pty.openpty()
    command = [EXECUTABLE, "record", "--id", "run", "--", *agent(source)]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | cli.env)
    os.write(ours, b"typed\n")

    assert process.wait() == 0
    assert b"[True, True, True] typed\r\n" in os.read(ours, 65536)


def test_a_daemon_left_behind_is_not_waited_for(cli):
    process = cli.start("record", "--", "sh", "-c", "sleep 300 & echo $!")

    assert process.wait(60) == 0
    os.kill(int(process.stdout.readline()), signal.SIGKILL)
    assert process.communicate()[0] == ""


def test_env_and_stdin_are_given_again(cli, upstream):
    source = "print(ask(f\"{os.environ.get('REGION')} {os.environ.get('UNSET')} {input()}\"))"
    record(cli, source, "--env", "REGION", "--env", "UNSET", "--stdin", env={"REGION": "eu"}, input="hello\n")

    assert upstream.bodies[0]["messages"][0]["content"] == "eu None hello"
    assert cli("replay", "run", env={"REGION": "us", "UNSET": "set"}).stdout == "answer 1\n"


def test_the_stored_command_runs_in_its_folder_wherever_the_project_moves(cli, upstream, monkeypatch):
    (inner := cli.folder / "project" / "süb dir").mkdir(parents=True)
    (inner.parent / ".rewind").mkdir()
    monkeypatch.chdir(inner)
    cli("record", "--id", "run", "--", *agent("print(ask('Hi'), os.path.basename(os.getcwd()))"), cwd=inner)
    monkeypatch.chdir(cli.folder)

    moved = inner.parent.rename(cli.folder / "moved")

    assert cli("replay", "run", cwd=moved).stdout == "answer 1 süb dir\n"


@pytest.mark.parametrize("setting", ["0", pytest.param(None, marks=pytest.mark.slow)])
def test_a_recording_keeps_the_users_settings_and_a_replay_stays_offline(cli, upstream, setting):
    names = ("OPENAI_AGENTS_DISABLE_TRACING", "LITELLM_LOCAL_MODEL_COST_MAP")
    cli.env |= dict.fromkeys(names, setting)

    recorded = record(cli, f"ask('Hi'); print(*map(os.getenv, {names}))").stdout

    assert recorded == ("0 0\n" if setting else "None True\n") and replay_report(cli).stdout == "1 True\n"


TRACING = """
    import urllib.request
    def post(url):
        urllib.request.urlopen(urllib.request.Request(url, b"{}", {"user-agent": sys.argv[1]})).read()
    post(os.environ["OPENAI_BASE_URL"] + "/embeddings")
    if not os.getenv("OPENAI_AGENTS_DISABLE_TRACING"):
        post("https://api.openai.com/v1/traces/ingest")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "flags", "bypassed"),
    [("Agents/Python 1", [], 0), ("Agents/Python 1", ["--intercept", "api.openai.com"], 0), ("Other/1", [], 1)],
)
def test_traces_are_sent_and_are_not_taken_for_calls(cli, upstream, network, client, flags, bypassed):
    cli.env["OPENAI_AGENTS_DISABLE_TRACING"] = None

    recorded = cli.json("record", "--id", "run", *flags, "--", *agent(TRACING), client)

    assert (recorded["steps"], len(recorded["bypassed"])) == (1, bypassed)
    cli("verify")
    assert [each.path for each in network.upstream.requests] == ["/v1/traces/ingest"]


def imported_modules(cli, *args):
    report = "import atexit, sys; atexit.register(lambda: print('MODULES', *sys.modules, file=sys.stderr))"
    command = [sys.executable, "-c", f"{report}; from agentrewind_cli.main import main; main()", *args]
    result = subprocess.run(command, env=os.environ | cli.env, capture_output=True, text=True, check=True)
    return set(result.stderr.rpartition("MODULES")[2].split())


def test_help_imports_only_click(cli, unmeasured):
    at_start = subprocess.check_output([sys.executable, "-c", "import sys; print(*sys.modules)"], text=True).split()

    packages = {name.partition(".")[0] for name in imported_modules(cli, "--help") - set(at_start)}

    assert packages - sys.stdlib_module_names == {"click", "agentrewind_cli"}


def test_a_strict_replay_loads_no_way_to_an_upstream(cli, upstream):
    outward = {f"agentrewind_cli.gateway.{name}" for name in ("relay", "http.client_connection", "http.pool")}

    assert outward <= imported_modules(cli, "record", "--id", "run", "--", *agent("ask('Hi')"))
    assert not outward & imported_modules(cli, "replay", "run")
