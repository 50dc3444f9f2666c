import json
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest

from support.agents import agent, events, record
from support.cli import validate
from support.forks import CONVERSATION, WRAPPED_TOOLS, echo

SECRET = "sk-proj-" + "Ab3dE6gH9j" * 5
WITH_STATE = (
    WRAPPED_TOOLS
    + f"""
    for turn, mood in enumerate(["calm", "calm", "cross"]):
        boundary("checkpoint", {{"name": "turn", "state": {{"mood": mood, "key": "{SECRET}"}}}})
        print(ask(f"\\x1b[31mturn {{turn}} {SECRET}"))
    tool("refund", {{"order": 7}}, lambda headers: ask("inside", headers=headers))
    print("stdin:", repr(sys.stdin.read()))
"""
)


def debug(cli, commands, *flags, **options):
    return cli("replay", "run", *flags, input="".join(f"{line}\n" for line in commands), **options)


def stops(result):
    return [int(line.split()[3][:-1]) for line in result.stderr.splitlines() if line.startswith("Stopped at step")]


class Screen:
    """What a process has written so far."""

    def __init__(self, descriptor):
        self.descriptor, self.text, self.seen = descriptor, "", 0

    def expect(self, text):
        while (found := self.text.find(text, self.seen)) < 0:
            assert select.select([self.descriptor], [], [], 60)[0], f"no {text!r} in {self.text}"
            data = os.read(self.descriptor, 65536)
            assert data, f"no {text!r} in {self.text}"
            self.text += data.decode()
        self.seen = found + len(text)


def held(cli, *flags):
    process = cli.start("replay", "run", *flags, stdin=subprocess.PIPE)
    return process, Screen(process.stderr.fileno())


def test_it_steps_and_continues_and_the_replay_is_still_exact(cli, upstream):
    recorded = record(cli, CONVERSATION, env={"TURNS": 6})
    commands = ["request", "response", "step", "s 2", "continue"]
    result = debug(cli, commands, "--break", "0", "--break", "s5", env={"TURNS": 6})
    assert stops(result) == [0, 1, 3, 5]
    assert result.stdout == recorded.stdout
    assert "2. user\n   turn 0" in result.stderr and "<- assistant\n   answer 1" in result.stderr
    assert "End of input" in result.stderr and "6 steps, no drift" in result.stderr
    assert len(upstream.requests) == 6


def test_state_watches_and_mistakes(cli, upstream):
    record(cli, WITH_STATE)
    mistakes = ["frob", "step x", "print $.[", "print $.no", "delete", "break 99", "fork 'a", "unwatch $.a", "c 1"]
    commands = [*mistakes, "state", "show request", "print", "watch $.mood", "b refund", "c", "c", "p $.order", "list"]
    result = debug(cli, commands, "--break", "1")
    assert stops(result) == [1, 4, 6]
    for mistake in mistakes:
        assert f"(rewind) {mistake}\nagentrewind: " in result.stderr
    assert '$.mood at step 4: "calm" -> "cross"' in result.stderr
    assert '"mood": "calm"' in result.stderr and "p $.order\n7\n" in result.stderr
    assert "->   6  tool refund" in result.stderr
    assert SECRET not in result.stderr and "\x1b" not in result.stderr
    assert "stdin: ''" in result.stdout

    assert "inside a wrapped tool" in debug(cli, [], "--break", "7", status=2).stderr
    unknown = debug(cli, [], "--break", "nowhere", "--drift", "passthrough", status=2)
    assert "0 to 6, and its sites are turn, refund" in unknown.stderr
    assert [path.name for path in cli.store.iterdir() if path.is_dir()] == ["run"]
    assert '"calm" -> "cross"' in debug(cli, ["watch mood"], "--break", "0").stderr


def test_it_stops_at_drift_and_quit_ends_the_program(cli, upstream):
    record(cli, CONVERSATION)
    drifted = debug(cli, ["response", "c"], "--break", "2", env={"PROMPT": "other"}, status=3)
    assert stops(drifted)[0] == 0
    assert drifted.stderr.index("[-plain-]{+other+}") < drifted.stderr.index("has no answer")

    report = json.loads(debug(cli, ["quit"], "--break", "1", "--json").stdout)
    validate(report, "replay")
    assert (report["outcome"], report["ok"], report["served"], report["drifts"]) == ("stopped", False, 1, [])


def test_fork_goes_live_in_another_process_and_leaves_the_replay_held(cli, upstream):
    upstream.answer = echo
    recorded = record(cli, CONVERSATION)
    result = debug(cli, ["fork --system 'be brief' --id child", "continue"], "--break", "s1")
    assert [event.provenance for event in events(cli, "child") if event.numbered] == ["recorded", "live", "live"]
    assert [body["messages"][0]["content"] for body in upstream.bodies[3:]] == ["be brief"] * 2
    assert result.stdout == recorded.stdout and "0 live calls" in result.stderr


def test_a_passthrough_stops_before_it_goes_live(cli, upstream):
    record(cli, CONVERSATION)
    result = debug(cli, ["step", "quit"], "--break", "2", "--drift", "passthrough", env={"PROMPT": "other"})
    assert stops(result) == [0] and "Stopped at a live call" in result.stderr
    assert len(upstream.requests) == 4


@pytest.mark.slow
def test_a_client_that_times_out_while_held_gets_the_answer_when_it_retries(cli, upstream):
    source = """
        def patiently(text):
            while True:
                try:
                    return ask(text, timeout=float(os.environ.get("WAIT", 60)) if not os.path.exists("late") else 60)
                except TimeoutError:
                    open("late", "w").close()
        print(patiently("one"), patiently("two"))
    """
    recorded = record(cli, source)
    cli.env["WAIT"] = "1"
    process, screen = held(cli, "--break", "0")
    screen.expect("stopped waiting for step 0")
    stdout, stderr = process.communicate("step\ncontinue\n")
    assert (process.returncode, stdout) == (0, recorded.stdout)
    assert "Stopped at step 1" in stderr and "Stopped at step 0" not in stderr


SAYS_WHEN_A_WAIT_ENDS = f"""#!{sys.executable}
import runpy, sys
from agentrewind_cli.gateway.state import RunState

def was_held(self, seconds, original=RunState.was_held):
    print("A call has waited too long.", file=sys.stderr, flush=True)
    return original(self, seconds)

RunState.was_held = was_held
runpy.run_module("agentrewind_cli", run_name="__main__")
"""


@pytest.mark.slow
def test_concurrent_calls_wait_and_keep_their_recorded_order(cli, in_place, upstream):
    def answer(request):
        (cli.folder / "asked").touch()
        while "slow" in request.body.text and not (cli.folder / "fast").exists():
            time.sleep(0.01)
        return "done"

    upstream.answer = answer
    source = """
        import threading
        slow = threading.Thread(target=lambda: print(ask("slow"), "slow", flush=True))
        slow.start()
        while not os.path.exists("asked"):
            time.sleep(0.01)
        print(ask("fast"), "fast", flush=True)
        print(ask("next"), "next", flush=True)
        open("fast", "w").close()
        slow.join()
    """
    record(cli, source)
    cli.executable = cli.folder / "watched"
    cli.executable.write_text(SAYS_WHEN_A_WAIT_ENDS)
    cli.executable.chmod(0o755)
    process, screen = held(cli, "--break", "2")
    screen.expect("Stopped at step 2")
    screen.expect("A call has waited too long.")  # The slow call, for the one that the debugger holds.
    _, stderr = process.communicate("continue\n")
    assert process.returncode == 0 and "recorded order" not in screen.text + stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_held_program(cli, upstream, number):
    record(cli, "open('pid', 'w').write(str(os.getpid())); ask('one')")
    process, screen = held(cli, "--break", "0")
    screen.expect("Stopped at step 0")
    process.send_signal(number)
    assert process.wait() == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int((cli.folder / "pid").read_text()), 0)


def test_at_a_terminal_ctrl_c_spares_the_program(cli, upstream):
    source = """
        ask("one")
        print("name?", flush=True)
        print(ask(input()), ask("three"))
    """
    record(cli, source, input="Ada\n")
    ours, theirs = pty.openpty()
    take_terminal = {"start_new_session": True, "preexec_fn": lambda: os.close(os.open(os.ttyname(0), os.O_RDWR))}
    process = cli.start("replay", "run", "--break", "0", stdin=theirs, stdout=theirs, stderr=theirs, **take_terminal)
    screen = Screen(ours)
    for expected, keys in [
        ("(rewind) ", "half a li"),
        ("half a li", "\x03"),
        ("(rewind) ", "continue\n"),
        ("name?", "\x03"),
        ("Stopping at the program's next call", "Ada\n"),
        ("Stopped at step 1", ""),
        ("(rewind) ", "\x04"),
        ("answer 2 answer 3", ""),
    ]:
        screen.expect(expected)
        time.sleep(0.1)  # Readline misses a signal that comes before it waits.
        os.write(ours, keys.encode())
    assert process.wait() == 0


def test_only_a_replay_with_a_breakpoint_imports_the_debugger_and_neither_the_relay(cli, upstream):
    command = agent("ask('one')")
    cli("record", "--id", "run", "--", *command)
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import agentrewind_cli.__main__"
    cli.executable = sys.executable
    plain, broken = (cli("-c", listing, "replay", "run", *flags).stdout.split() for flags in ([], ["--break", "0"]))
    assert not [name for name in plain if name.startswith("agentrewind") and ("debug" in name or ".hold" in name)]
    assert "agentrewind_cli.explore.debug.holding" in broken
    assert "agentrewind_cli.gateway.relay" not in plain + broken
