"""A program in a sandbox has the streams, signals and environment that it would have outside."""

import fcntl
import os
import pty
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.agents import agent, record

REPLAY = ("replay", "run", "--isolation", "sandbox")
SIGNALS = """
    import signal
    for name in ("SIGINT", "SIGUSR1", "SIGWINCH", "SIGCONT"):
        signal.signal(getattr(signal, name), lambda number, frame, name=name: os.write(1, f"got {name}\\n".encode()))
    print("ready", flush=True)
    print("typed", open("/dev/tty").readline(), os.path.exists(os.ttyname(0)), os.isatty(os.openpty()[1]), flush=True)
"""
LINGERING = "ask('Hi'); os.system('setsid sleep 300 &'); print('ready', flush=True); time.sleep(int(os.environ['FOR']))"


class Terminal:
    def __init__(self, cli, *command):
        self._ours, theirs = pty.openpty()
        self.text = ""
        self.process = subprocess.Popen(
            command, env=os.environ | cli.env, preexec_fn=lambda: os.login_tty(theirs), close_fds=False
        )
        os.close(theirs)

    def type(self, text, expected):
        os.write(self._ours, text.encode())
        while expected not in self.text:
            assert select.select([self._ours], [], [], 30)[0], self.text
            self.text += os.read(self._ours, 65536).decode()
        before, _, self.text = self.text.partition(expected)
        return before


def started_with_lock(cli, *flags, **options):
    """Every process of the run inherits the lock, so it is free again only when all of them have ended."""
    with open(cli.folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return cli.start(*flags, pass_fds=[lock.fileno()], **options)


def wait_for_lock(cli):
    assert subprocess.run(["flock", "--timeout", "30", cli.folder / "lock", "true"]).returncode == 0


def test_a_replay_has_its_calls_draws_tools_and_status(cli, upstream, in_sandbox):
    source = """
        import random, shutil, subprocess
        print(ask(str(random.random())), flush=True)
        subprocess.run([shutil.which("agentrewind"), "exec", "--", "date", "+%N"], env={"PATH": os.environ["PATH"]})
        sys.exit(7)
    """
    recorded = record(cli, source, status=7)

    assert cli(*REPLAY, status=7).stdout == recorded.stdout and len(upstream.requests) == 1


def test_the_program_inherits_what_it_would_outside(cli, in_sandbox):
    show = "grep '^Sig[BI]' /proc/self/status; ls /proc/self/fd; cat /dev/fd/$1 /dev/stdin; env | sort; kill -9 $$"
    cli("record", "--id", "run", "--", "true")
    outputs = []
    for level in ("none", "sandbox"):
        reader, writer = os.pipe()
        os.write(writer, b"substituted\n")
        os.close(writer)
        process = cli.start(
            *("replay", "run", "--isolation", level, "--", "sh", "-c", show.replace("env", "env | cut -d= -f1")),
            *("-", reader),
            env={"LANG": None},
            pass_fds=[reader],
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
        )
        os.close(reader)
        lines = process.communicate()[0].splitlines()
        outputs.append([line for line in lines if not line.startswith(("AGENTREWIND_", "GIT_ALLOW_PROTOCOL"))])
        assert process.returncode == -signal.SIGKILL

    assert outputs[0] == outputs[1] and "substituted" in outputs[1]


@pytest.mark.slow
def test_a_missing_command_cannot_run(cli, in_sandbox):
    cli("record", "--id", "run", "--", "true")

    assert "Cannot run 'no-such': No such file or directory." in cli(*REPLAY, "--", "no-such", status=2).stderr


@pytest.mark.slow
def test_output_that_passes_through_another_process_is_not_lost(cli, in_sandbox):
    cli("record", "--id", "run", "--", "true")

    assert cli(*REPLAY, "--", "bash", "-c", "exec > >(cat); echo last").stdout == "last\n"


@pytest.mark.slow
@pytest.mark.parametrize("end", ["exit", "SIGKILL", "SIGTERM", "SIGHUP", "quit", "timeout"])
def test_no_process_outlives_the_run(cli, upstream, in_sandbox, end):
    record(cli, "ask('Hi'); ask('Bye')")
    agent(f"{LINGERING}; ask('Bye')")
    env = {"FOR": 0 if end in ("exit", "quit") else 300}
    if end == "timeout":
        process = started_with_lock(cli, "verify", "--isolation", "sandbox", "--timeout", "2", env=env)
    else:
        flags = ["--break", "1"] if end == "quit" else []
        process = started_with_lock(cli, *REPLAY, *flags, env=env, stdin=subprocess.PIPE)
        assert process.stdout.readline() == "ready\n"
    if end.startswith("SIG"):
        process.send_signal(getattr(signal, end))

    process.communicate("quit\n" if end == "quit" else None, timeout=60)

    wait_for_lock(cli)
    assert (process.returncode == 0) == (end in ("exit", "quit"))


@pytest.mark.slow
def test_the_terminals_keys_and_our_signals_reach_the_program_once(cli, in_sandbox):
    cli("record", "--id", "run", "--", "true")
    cli.env["PS1"] = "shell> "
    terminal = Terminal(cli, shutil.which("bash"), "--norc", "--noediting")
    terminal.type("", "shell> ")
    command = " ".join([cli.executable, *REPLAY, "--", *agent(SIGNALS)])
    terminal.type(f"sh -c 'echo $$ > pid; exec {command}'\n", "ready")

    terminal.type("\x03", "got SIGINT")
    for name in ("SIGUSR1", "SIGWINCH"):
        os.kill(int(Path("pid").read_text()), getattr(signal, name))
        assert "got" not in terminal.type("", f"got {name}")
    terminal.type("\x1a", "Stopped")
    terminal.type("fg\n", "got SIGCONT")
    terminal.type("hello\n", "True True")
    terminal.type("", "shell> ")
    terminal.type("echo status $?; exit\n", "status 0")
    terminal.process.wait()


@pytest.mark.slow
def test_an_interactive_shell_gives_the_terminal_back(cli, in_sandbox):
    cli("record", "--id", "run", "--", "true")
    inner = " ".join([cli.executable, *REPLAY, "--", "env", "PS1=inner:", "bash", "--norc", "--noediting", "-i"])
    terminal = Terminal(cli, shutil.which("sh"), "-c", f'{inner}; echo back; read line; echo "read $line"')

    terminal.type("", "inner:")
    terminal.type("expr 6 '*' 7; exit\n", "42")
    terminal.type("", "back")
    terminal.type("more\n", "read more")

    assert terminal.process.wait() == 0


@pytest.mark.slow
def test_the_debugger_forks_while_the_program_waits(cli, upstream, in_sandbox):
    recorded = record(cli, "print(ask('one'), ask('two'))")

    result = cli(*REPLAY, "--break", "1", input="fork --system brief --id child --isolation sandbox\ncontinue\n")

    assert result.stdout == recorded.stdout and len(upstream.requests) == 3 and (cli.store / "child").is_dir()


@pytest.mark.slow
def test_the_mcp_wrapper_finds_the_run(cli, in_sandbox):
    shutil.copy(Path(__file__).parents[1] / "mcp_peers.py", ".")
    source = "from mcp_peers import Client\nclient = Client().open()\nprint(client.call('refund', order=7))"
    recorded = record(cli, f"os.environ.pop('AGENTREWIND_URL')\n{source}\nclient.close()")

    replayed = cli(*REPLAY)

    assert replayed.stdout == recorded.stdout and "2 steps, no drift" in replayed.stderr
