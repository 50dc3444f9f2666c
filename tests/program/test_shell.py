"""`exec`, `draw`, `note` and `checkpoint`, called from real shell scripts."""

import json
import os
import socket
import subprocess
import sys

import pytest

from support.agents import agent, events, replay_report, stored_bytes
from support.cli import validate
from support.installs import slow_but

pytestmark = pytest.mark.usefixtures("in_place")

SECRET = "sk-proj-Zx81kQp0aLm3Vb7Tn5Rc2Yd9Wf4Hg6Js"


def record(cli, script, **options):
    return cli("record", "--id", "run", "--", "sh", "-c", script, **options)


def test_exec_runs_once_and_replays_bytes_streams_and_status(cli):
    (cli.folder / "blob").write_bytes(blob := os.urandom(200_000) + f"\0{SECRET}\0".encode())
    script = "arw exec --name pay -- sh -c 'echo x >> ledger; cat blob; echo é >&2; exit 7'"
    recorded = record(cli, script, status=7, text=False)
    (cli.folder / "blob").unlink()
    replayed = cli("replay", "run", status=7, text=False)

    assert recorded.stdout == replayed.stdout == blob
    assert "é\n".encode() in replayed.stderr
    assert (cli.folder / "ledger").read_text() == "x\n"
    assert SECRET.encode() not in stored_bytes(cli.store)
    row = cli.json("inspect", "run")[0]
    assert (row["name"], row["category"], row["errorMessage"]) == ("pay", "bash", "exit status 7")
    assert cli.json("doctor", "run")["ok"]


def test_the_two_streams_keep_their_order(cli):
    script = "arw exec -- sh -c 'echo a; sleep .1; echo b >&2; sleep .1; echo c' 2>&1"

    assert record(cli, script).stdout == cli("replay", "run").stdout


@pytest.mark.parametrize("changed", ["echo a | arw exec --stdin -- tee other", "echo b | arw exec --stdin -- tee out"])
def test_other_arguments_or_input_are_drift_and_nothing_runs(cli, changed):
    assert record(cli, "echo a | arw exec --stdin -- tee out").stdout == "a\n"
    (cli.folder / "out").unlink()
    result = replay_report(cli, "--", "sh", "-c", f"{changed}; echo $?", status=3)

    assert (result.stdout, result.report["drifts"][0]["kind"]) == ("3\n", "mismatch")
    assert not list(cli.folder.glob("o*"))


@pytest.mark.parametrize(
    "script",
    [
        "cat list | arw exec -- tr a-z A-Z",
        "arw exec -- tr a-z A-Z < list",
        "arw exec -- cat /dev/stdin < list",
        "arw exec -- wc -c < list",
        *slow_but(
            [
                "(sleep 0.2; cat list) | arw exec -- sh -c 'read x; echo $x'",
                "(cat list; head -c 3000000 /dev/zero) | arw exec -- cksum",
                "yes $(cat list) | arw exec -- head -1",
                """node -e 'require("child_process").execSync("arw exec -- cat", """
                """{input: require("fs").readFileSync("list"), stdio: ["pipe", 1, 2]})' """,
            ]
        ),
    ],
)
@pytest.mark.slow
def test_the_input_that_a_command_reads_counts(cli, script):
    (cli.folder / "list").write_text("one\n")
    recorded = record(cli, script).stdout

    assert cli("replay", "run").stdout == recorded != ""
    for changed in ("two\n", ""):
        (cli.folder / "list").write_text(changed)
        assert replay_report(cli, status=3).report["drifts"][0]["differences"][0]["path"].startswith("$.stdin")


@pytest.mark.parametrize("feed", slow_but(["cat list | ({})", "({}) < list"], "cat list | ({})"))
def test_the_input_that_a_command_leaves_stays_for_the_next_one(cli, feed):
    (cli.folder / "list").write_text("one\ntwo\nthree\n")
    script = feed.format("arw exec -- true; arw exec -- sh -c 'read x; echo got $x'; cat")

    assert record(cli, script).stdout == "got one\ntwo\nthree\n"
    (cli.folder / "list").write_text("one\nfour\n")
    assert cli("replay", "run").stdout == "got one\nfour\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("(read x; arw exec -- cat /dev/stdin; cat) < list", "eno\ntwo\n"),
        ("(read x; arw exec -- wc -c; cat) < list", "one\nthree\n"),
        ("arw exec -- sh -c 'read x; cat /dev/stdin' < list", "one\nsix\n"),
        (f"(read x; arw exec -- {sys.executable} -c 'import os; print(os.pread(0, 9, 4))') < list", "one\nsix\n"),
        (f"arw exec -- {sys.executable} -c 'import mmap; print(mmap.mmap(0, 0, prot=1)[:])' < list", "one\nsix\n"),
        ("(seq 9999; cat list) > long; arw exec -- tac < long", "one\nsix\n"),
    ],
)
def test_a_file_that_is_read_past_its_offset_counts_and_is_left_as_the_command_left_it(cli, script, changed):
    (cli.folder / "list").write_text("one\ntwo\n")
    recorded = record(cli, script).stdout

    assert cli("replay", "run").stdout == recorded
    (cli.folder / "list").write_text(changed)
    assert replay_report(cli, status=3).report["drifts"][0]["differences"][0]["path"].startswith("$.stdin")


def test_a_loop_keeps_its_list_and_a_command_that_leaves_it_alone_does_not_store_it(cli):
    (cli.folder / "list").write_text("one\ntwo\nthree\n")
    recorded = record(cli, "while read x; do arw exec -- echo $x; done < list").stdout

    assert recorded == cli("replay", "run").stdout == "one\ntwo\nthree\n"
    assert not any("stdin" in event.args for event in events(cli))


@pytest.mark.parametrize(
    "changed", ["echo b | arw exec -- cat", *slow_but(["yes | arw exec -- cat", "arw exec -- cat < list"])]
)
def test_input_in_place_of_none_is_drift(cli, changed):
    (cli.folder / "list").write_text("one\n")
    record(cli, "arw exec -- cat < /dev/null")

    assert replay_report(cli, "--", "sh", "-c", changed, status=3).report["drifts"][0]["kind"] == "mismatch"


@pytest.mark.parametrize("source", [os.devnull, __file__])
@pytest.mark.slow
def test_the_runs_own_input_may_be_open_and_silent_if_the_command_did_not_read_it(cli, source):
    with open(source) as unread:
        cli.start("record", "--id", "run", "--", "arw", "exec", "--", "echo", "a", stdin=unread).communicate()
    silent, held_open = os.pipe()

    with open(silent), open(held_open, "w"):
        replay = cli.start("replay", "run", stdin=silent)
        assert (replay.communicate()[0], replay.returncode) == ("a\n", 0)


@pytest.mark.slow
def test_a_dialogue_with_a_command_replays_and_its_later_input_counts(cli):
    script = """
        rm -f back; mkfifo back
        (exec 3<back; echo one; read answer <&3; sleep 0.2; echo $SECOND) |
            arw exec -- sh -c 'read a; echo $a; read b' >back
    """
    record(cli, script, env={"SECOND": "two"})

    cli("replay", "run", env={"SECOND": "two"})
    cli("replay", "run", env={"SECOND": "six"}, status=3)


@pytest.mark.slow
def test_commands_that_are_missing_cut_short_or_leave_a_process_behind(cli):
    script = """
        arw exec -- no-such-program 2>/dev/null; echo $?
        arw exec -- yes | head -1
        arw exec -- sh -c 'mkfifo gate; cat gate & echo left'
    """
    recorded = record(cli, script).stdout
    (cli.folder / "gate").write_text("")

    assert recorded == cli("replay", "run").stdout == "127\ny\nleft\n"


def test_a_signal_reaches_the_command_and_the_call_counts_as_cancelled(cli):
    record(cli, "arw exec -- sh -c 'kill $PPID; exec sleep 100'", status=143)

    assert events(cli)[0].outcome == "unknown"


def test_calls_inside_exec_are_not_asked_for_again(cli, upstream):
    command = agent("""
        import subprocess
        print(ask("inner"), subprocess.check_output(["arw", "draw", "uuid"], env={"PATH": os.environ["PATH"]}))
    """)
    recorded = cli("record", "--id", "run", "--", "arw", "exec", "--", *command)

    assert cli("replay", "run").stdout == recorded.stdout
    assert [event.parent for event in events(cli)] == [None, 0, 0]


@pytest.mark.slow
def test_draws_notes_and_checkpoints(cli):
    script = """
        arw draw uuid; arw draw clock; arw draw random --lane b; arw draw env REGION; arw draw env NONE --json
        arw note routed to $REGION --data '{"why": 1}'
        echo "{\\"total\\": ${TOTAL:-5}}" | arw checkpoint cart
    """
    recorded = record(cli, script, env={"REGION": "eu"}).stdout
    uuid, clock, random, region, unset = recorded.split("\n", 4)

    assert (len(uuid), len(clock), 0 <= float(random) < 1, region) == (36, 13, True, "eu")
    validate(json.loads(unset), "draw")
    assert [(event.text, event.data) for event in events(cli) if event.kind == "note"] == [("routed to eu", {"why": 1})]
    drifted = cli("replay", "run", env={"TOTAL": 6}, status=3)
    assert (drifted.stdout, "[-5-]{+6+}" in drifted.stderr) == (recorded, True)


def test_a_scrubbed_client_finds_its_run_unless_told_not_to(cli):
    script = """
        env -i PATH="$PATH" sh -c 'cd /; arw draw uuid; true'
        AGENTREWIND_URL= arw draw uuid
    """
    recorded, replayed = record(cli, script).stdout.split(), cli("replay", "run").stdout.split()

    assert (recorded[0] == replayed[0], recorded[1] == replayed[1]) == (True, False)


def test_outside_a_run_each_command_is_transparent(cli):
    assert cli("exec", "--", "sh", "-c", "cat; exit 5", input="in", status=5).stdout == "in"
    assert "Cannot run 'no-such-program'" in cli("exec", "no-such-program", status=127).stderr
    assert cli("draw", "env", "REGION", env={"REGION": "eu"}).stdout == "eu\n"
    assert cli("note", "text").stdout == cli("checkpoint", "cart", input="{}").stdout == ""
    assert not cli.store.exists()


def test_with_its_gateway_gone_exec_fails_rather_than_runs(cli):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/token"
        result = cli("exec", "touch", "ran", env={"AGENTREWIND_URL": url}, status=2)

    assert "cannot be reached" in result.stderr
    assert not (cli.folder / "ran").exists()


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        (["exec"], "no command"),
        (["draw", "env"], "variable's name"),
        (["note", "--data", "{"], "--data is not JSON"),
        (["checkpoint", "cart"], "Standard input is not JSON"),
    ],
)
def test_bad_input(cli, args, problem):
    assert problem in cli(*args, input="not json", status=2).stderr


def test_they_import_nothing_heavy():
    names = ", ".join(f"agentrewind_cli.commands.{name}_cmd" for name in ("exec", "draw", "note", "checkpoint"))
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {names}; print(*sys.modules)"], text=True)

    assert not set(loaded.split()) & {"asyncio", "msgspec", "pluggy", "http.client", "rich"}
