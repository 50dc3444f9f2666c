"""Each program runs bare and then under agentrewind. What its user sees must be the same."""

import contextlib
import os
import pty
import resource
import select
import shlex
import shutil
import signal
import subprocess
import sys
import termios
import textwrap
import threading
import time
from pathlib import Path

import pytest

from agentrewind_cli.store.reader import StoredSession
from support.agents import agent, meta, record

slow = pytest.mark.slow
OURS = b"agentrewind: "
PATIENCE_S = 60
NOFILE = resource.RLIMIT_NOFILE


def sh(script):
    return ["sh", "-c", script]


def python(source):
    return [sys.executable, "-c", "import os, signal, sys, time\n" + textwrap.dedent(source)]


def node(source):
    return ["node", "-e", source]


class User:
    """Starts a program behind `prefix`, and reads what it writes."""

    def __init__(self, cli, prefix):
        self.prefix, self.environ = prefix, os.environ | cli.env
        self.process = self.screen = None
        self.seen, self._position = b"", 0

    def start(self, command, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        defaults = {**streams, "env": self.environ, "process_group": 0}
        self.process = subprocess.Popen([*self.prefix, *command], **defaults | options)
        self.screen = self.process.stdout and self.process.stdout.fileno()
        return self.process

    def start_in_terminal(self, command):
        self.screen, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (30, 90))
        self.process = subprocess.Popen(command, env=self.environ, preexec_fn=lambda: os.login_tty(theirs))
        os.close(theirs)

    def read(self):
        assert select.select([self.screen], [], [], PATIENCE_S)[0], self.seen
        with contextlib.suppress(OSError):
            self.seen += (data := os.read(self.screen, 1 << 16))
            return data

    def expect(self, text):
        while (found := self.seen.find(text.encode(), self._position)) < 0:
            assert self.read(), self.seen
        self._position = found + len(text)

    def type(self, keys, expected=""):
        os.write(self.screen, keys.encode())
        self.expect(expected)

    def ending(self):
        """The output without our summary, and the status, which is negative after a signal."""
        while self.read():
            pass
        return self.seen.partition(OURS)[0], self.process.wait()

    def leave(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)


def plain(command, **options):
    def scene(user):
        process = user.start(command, **{"stderr": subprocess.PIPE} | options)
        stdout, stderr = process.communicate(timeout=PATIENCE_S)
        return stdout, stderr.partition(OURS)[0], process.returncode

    return scene


def one_pipe(command):
    def scene(user):
        user.start(command)
        return user.ending()

    return scene


def one_file(command):
    def scene(user):
        with open(Path.home() / "log", "wb") as log:
            status = user.start(command, stdout=log).wait(PATIENCE_S)
        return (Path.home() / "log").read_bytes().partition(OURS)[0], status

    return scene


def own_file(command, mode="wb"):
    def scene(user):
        (path := Path.home() / "log").write_bytes(b"earlier\n")
        with open(path, mode) as log:
            status = user.start(command, stdout=log, stderr=subprocess.DEVNULL).wait(PATIENCE_S)
        return path.read_bytes(), status

    return scene


def outlived_in_a_file(user):
    os.mkfifo(gate := Path.home() / f"gate-{len(user.prefix)}")
    early = own_file(["sh", "-c", '(read x < "$0"; echo late) & echo early', str(gate)])(user)
    gate.write_text("go\n")
    wait_until(lambda: (Path.home() / "log").read_bytes() == b"early\nlate\n")
    return early


def in_terminal(command, *dialogue):
    def scene(user):
        user.start_in_terminal([*user.prefix, *command])
        for prompt, keys in zip(dialogue[::2], dialogue[1::2], strict=True):
            user.expect(prompt)
            user.type(keys)
        return user.ending()

    return scene


LISTENER = """
    def note(number, frame):
        os.write(1, b"got %d\\n" % number)
        if number == signal.SIGUSR2:
            os._exit(5)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, note)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    print("ready", flush=True)
    while True:
        time.sleep(0.05)
"""
NAMES = ("HUP", "TERM", "INT", "QUIT", "USR1", "WINCH", "TSTP", "CONT", "ALRM", "RTMIN", "USR2")
HANDLED = [getattr(signal, f"SIG{name}") for name in NAMES]


def signalled(send, **options):
    def scene(user):
        process = user.start(python(LISTENER), **options)
        user.expect("ready")
        wait_until(lambda: not user.prefix or takes_signals(process.pid))
        for number in HANDLED:
            send(process.pid, number)
            user.expect(f"got {number:d}\n")
            time.sleep(0.05)  # A second delivery would show in this time.
        return user.ending()

    return scene


def takes_signals(pid):
    caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(caught, 16) >> (signal.SIGRTMIN - 1) & 1


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def killed(number):
    def scene(user):
        process = user.start(sh("echo ready; exec sleep 300"))
        user.expect("ready")
        wait_until(lambda: not user.prefix or takes_signals(process.pid))
        process.send_signal(number)
        return user.ending()

    return scene


def killed_outright(user):
    """The descriptor ends only when the program has gone too."""
    reader, writer = os.pipe()
    process = user.start(sh("echo ready; exec sleep 300"), pass_fds=[writer])
    os.close(writer)
    user.expect("ready")
    wait_until(lambda: not user.prefix or takes_signals(process.pid))
    process.kill()
    return process.wait(), select.select([reader], [], [], PATIENCE_S)[0] == [reader]


def stopped_and_continued(user):
    process = user.start(sh("echo ready; read line; echo $line"), stdin=subprocess.PIPE)
    user.expect("ready")
    wait_until(lambda: not user.prefix or takes_signals(process.pid))
    process.send_signal(signal.SIGTSTP)
    stop = os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1])
    process.send_signal(signal.SIGCONT)
    with process.stdin:
        process.stdin.write(b"awake\n")
    return stop, user.ending()


def reader_leaves(user):
    process = user.start(["yes"], stderr=subprocess.DEVNULL)
    user.expect("y\n")
    process.stdout.close()
    return process.wait(PATIENCE_S)


def extra_descriptor(user):
    reader, writer = os.pipe()
    os.write(writer, b"handed over\n")
    os.close(writer)
    with open(reader):
        return plain(sh(f"cat /dev/fd/{reader}; ls /proc/self/fd | wc -l"), pass_fds=[reader])(user)


def without_shebang(user):
    (script := Path.home() / "script").write_text('echo "$0" "$@"; exit 4\n')
    script.chmod(0o755)
    through_a_shell = [] if user.prefix else sh('"$0" "$@"')
    return plain([*through_a_shell, str(script), "two words"])(user)


def in_c_locale(user):
    environ = {name: value for name, value in user.environ.items() if name != "LANG"}
    return plain(sh("echo ${LC_CTYPE-unset}; printf é | wc -m"), env=environ)(user)


def outlived(start):
    def scene(user):
        os.mkfifo(gate := Path.home() / f"gate-{len(user.prefix)}-{user.prefix[1:2]}")
        start(user, ["sh", "-c", 'trap "" HUP; (read x < "$0"; echo late; echo end >&2) & echo early', str(gate)])
        status = user.process.wait(PATIENCE_S)
        gate.write_text("go\n")
        lines = user.ending()[0].split(b"\n")[:1] + sorted(user.seen.split(b"\n")[-3:])
        return lines, status

    return scene


def under_shell(user, command):
    user.environ |= {"PS1": "shell> "}
    user.start_in_terminal(["bash", "--norc", "--noediting"])
    user.expect("shell> ")
    user.type(shlex.join([*user.prefix, *command]) + "\n")


def outliving_in_terminal(user, command):
    user.screen, theirs = pty.openpty()
    user.process = subprocess.Popen([*user.prefix, *command], env=user.environ, stdout=theirs, stderr=theirs)
    os.close(theirs)


CURSES = """
    import curses
    def main(screen):
        screen.addstr(f"size {screen.getmaxyx()}.")
        keys = [screen.getch()]
        screen.addstr(3, 0, "drawn")
        screen.refresh()
        os.write(1, b"again")  # While it draws, it ignores Ctrl-Z.
        while keys[-1] != ord("q"):
            keys.append(screen.getch())
        return [key for key in keys if key not in (-1, curses.KEY_RESIZE)]
    os.environ["TERM"] = "xterm"
    print("keys", curses.wrapper(main))
"""


def suspended_curses(user):
    Path("screen.py").write_text(python(CURSES)[2])
    under_shell(user, [sys.executable, "screen.py"])
    user.expect("size (30, 90).")
    user.type("a", "again")
    user.type("\x1a", "\x1b[?1049l")  # It leaves its screen before the shell speaks.
    user.expect("Stopped")
    user.type("fg\n", "drawn")
    user.type("q", "keys [97, 113]")
    user.expect("shell> ")
    modes = termios.tcgetattr(user.screen)
    user.type("exit $?\n")
    return modes, user.ending()[1]


def suspends_itself(user):
    under_shell(user, sh("kill -STOP $$; expr 6 \\* 7"))
    user.expect("Stopped")
    user.type("fg\n", "42")
    user.expect("shell> ")
    user.type("exit $?\n")
    return user.ending()[1]


def shell_with_jobs(user):
    under_shell(user, ["env", "PS1=inner$((1+1))", "bash", "--norc", "--noediting"])
    user.expect("inner2")
    user.type("sh -c 'expr 6 \\* 7; exec sleep 300'\n", "42")
    user.type("\x1a", "Stopped")
    user.type("kill -9 %1; disown; exit 4\n", "shell> ")
    user.type("exit $?\n")
    return user.ending()[1]


def resized(user):
    source = """
        print(*os.get_terminal_size(1), flush=True)
        signal.signal(signal.SIGWINCH, lambda *_: os.get_terminal_size(1).lines == 41 and sys.exit(3))
        print("ready", flush=True)
        while True:
            time.sleep(0.05)
    """
    user.start_in_terminal([*user.prefix, *python(source)])
    user.expect("ready\r\n")
    termios.tcsetwinsize(user.screen, (41, 101))
    return user.ending()


def paged(user):
    """Like `less` and `more`, it takes its keys from stderr."""
    source = "import tty; tty.setcbreak(2); print('page', end=' ', flush=True); print(os.read(2, 1))"
    return in_terminal(python(source), "page ", "q")(user)


def inheriting():
    os.umask(0o027)
    os.nice(3)
    resource.setrlimit(resource.RLIMIT_NOFILE, (300, 900))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_IGN)


def without_child_signal():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


STATE = ["grep", "-hE", "^(Umask|SigBlk|SigIgn|Max )", "/proc/self/status", "/proc/self/limits"]
IN_TURNS = sh('for n in $(seq 150); do echo "out $n"; echo "err $n" >&2; done')
UNEVEN = python("""
    for n in range(20_000):
        os.write(1 + (n * n % 7 < 2), b"%d\\n" % n)
""")
NODE_TURNS = node("for (let n = 0; n < 99; n++) (n % 5 % 2 ? console.error : console.log)('line ' + n)")
BINARY = python("os.write(1, bytes(range(256)) * 99 + b'\\r\\n\\r\\r\\n'); os.write(2, b'\\xff\\0'); sys.exit(42)")
OPEN_STREAMS = sh("for n in 0 1; do test -e /proc/$$/fd/$n; echo $? >&2; done")
RAW_NODE = """process.stdin.setRawMode(true); console.log("key?", process.stdout.columns);
process.stdin.once("data", key => { console.log([...key].join()); process.exit(6); });"""
PROMPTS = "import getpass; word = getpass.getpass('word? '); print(word, input('name? '), os.isatty(1), os.isatty(2))"
FLOOD = node("for (const say of [console.log, console.error, console.log]) say('x'.repeat(3e6)); process.exit(3)")
SYNCED = python("os.write(1, b'safe'); os.fsync(1)")
REWRITTEN = python("""
    os.write(1, b"?" * 9000)
    for place in (8000, 2):
        time.sleep(0.2)
        os.pwrite(1, b"known", place)
""")

QUICK = {
    "order in a pipe": one_pipe(IN_TURNS),
    "inherited state": plain(STATE, preexec_fn=inheriting),
    "signals to the group": signalled(os.killpg),
    "curses": in_terminal(python(CURSES), "size (30, 90).", "\x1bOA", "again", "q"),
}
OTHERS = {
    "binary output": plain(BINARY),
    "binary output in a terminal": in_terminal(BINARY),
    "crash": plain(sh("echo before; kill -SEGV $$")),
    "status above 128": plain(sh("exit 143")),
    "closed stdin": plain(OPEN_STREAMS, preexec_fn=lambda: os.close(0)),
    "closed stdout": plain(OPEN_STREAMS, preexec_fn=lambda: os.close(1)),
    "extra descriptor": extra_descriptor,
    "script without a shebang": without_shebang,
    "C locale": in_c_locale,
    "reader leaves": reader_leaves,
    "uneven order": one_pipe(UNEVEN),
    "order in a file": one_file(NODE_TURNS),
    "order in a terminal": in_terminal(IN_TURNS),
    "streams by name": one_pipe(sh("echo a >/dev/stderr; echo b; echo c >/dev/stderr; echo d >/dev/stdout")),
    "abrupt exit into a file": one_file(FLOOD),
    "abrupt exit into a file of its own": own_file(FLOOD),
    "appended to a file": own_file(FLOOD, "ab"),
    "synced file": own_file(SYNCED),
    "rewritten file": own_file(REWRITTEN),
    "emptied file": own_file(sh("echo first; sleep 0.2; echo the second >/dev/stdout")),
    "uneven order in a file": one_file(UNEVEN),
    "signals": signalled(os.kill),
    "signals that were ignored or blocked": signalled(os.kill, preexec_fn=inheriting),
    "terminated": killed(signal.SIGTERM),
    "killed": killed_outright,
    "stopped and continued": stopped_and_continued,
    "Ctrl-C": in_terminal(sh("echo ready; exec sleep 300"), "ready\r\n", "\x03"),
    "raw keys": in_terminal(node(RAW_NODE), "90\x1b[39m\r\n", "\x03"),
    "prompts": in_terminal(python(PROMPTS), "word? ", "hidden\n", "name? ", "shown\n"),
    "pager": paged,
    "resized": resized,
    "suspended curses": suspended_curses,
    "suspends itself": suspends_itself,
    "shell with jobs": shell_with_jobs,
}
OUTSIDE_A_SANDBOX = {
    "background child": outlived(User.start),
    "background child in a terminal": outlived(outliving_in_terminal),
    "background child with a file": outlived_in_a_file,
    "ignored SIGCHLD": plain(python("time.sleep(0.5); sys.exit(9)"), preexec_fn=without_child_signal),
}
SCENES = QUICK | OTHERS | OUTSIDE_A_SANDBOX
IN_RERUNS = [*QUICK, "crash", "closed stdin", "order in a terminal", "signals", "killed", "stopped and continued"]
IN_RERUNS += ["Ctrl-C", "suspended curses", "abrupt exit into a file", "synced file", "script without a shebang"]


def played(cli, name, *words):
    user = User(cli, [cli.executable, *words, "--"] if words else [])
    try:
        return SCENES[name](user)
    finally:
        user.leave()


@pytest.fixture(autouse=True)
def colours(cli):
    cli.env["TERM"] = "xterm"


@pytest.mark.parametrize("name", [name if name in QUICK else pytest.param(name, marks=slow) for name in SCENES])
def test_a_recording_changes_nothing(cli, name):
    assert played(cli, name, "record") == played(cli, name)


@slow
@pytest.mark.parametrize("name", IN_RERUNS)
@pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)
def test_a_replay_changes_nothing(cli, level, name):
    cli("record", "--id", "run", "--", "true")

    assert played(cli, name, "replay", "run") == played(cli, name)


@slow
@pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)
def test_a_fork_keeps_the_order_and_the_way_of_ending(cli, upstream, level):
    record(cli, "ask('Hi')")
    command = agent("ask('Hi'); [os.write(1 + n % 2, b'%d\\n' % n) for n in range(50)]; os.kill(os.getpid(), 15)")
    fork = User(cli, [cli.executable, "fork", "run", "--step", "0", "--reply", "other", "--"])

    output, status = one_pipe(command)(fork)

    assert b"".join(b"%d\n" % n for n in range(50)) in output and status == -signal.SIGTERM


@pytest.mark.parametrize("place", [one_pipe, pytest.param(in_terminal, marks=slow)])
def test_stderr_in_the_same_place_stays_out_of_the_recording(cli, upstream, place):
    source = "print(ask('Hi'), flush=True); print(os.getpid(), file=sys.stderr); print('a\\tb')"
    place(agent(source))(User(cli, [cli.executable, "record", "--id", "run", "--"]))

    assert StoredSession(cli.store / "run").blob(meta(cli)["stdout"]) == b"answer 1\na\tb\n"
    cli("verify")


@slow
@pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)
def test_only_the_programs_stdout_is_recorded_from_a_shared_file_and_it_verifies_and_forks(cli, upstream, level):
    source = """
        print(ask('Hi'), flush=True); print(os.getpid(), file=sys.stderr); os.fsync(1)
        if os.path.exists(log := os.path.expanduser('~/first')):
            os.unlink(log)
            print('another writer', file=open(os.path.expanduser('~/log'), 'a'), flush=True)
        print('x' * 3_000_000)
    """
    (Path.home() / "first").touch()
    with open(Path.home() / "log", "ab") as log:
        user = User(cli, [cli.executable, "record", "--id", "run", "--"])
        assert user.start(agent(source), stdout=log).wait(PATIENCE_S) == 0

    rest = b"x" * 3_000_000 + b"\n"
    assert b"another writer\n" in (Path.home() / "log").read_bytes()
    assert StoredSession(cli.store / "run").blob(meta(cli)["stdout"]) == b"answer 1\n" + rest
    cli("verify")
    fork = User(cli, [cli.executable, "fork", "run", "--step", "0", "--reply", "other", "--"])
    assert own_file(agent(source))(fork) == (b"other\n" + rest, 0)


@slow
def test_a_lack_of_descriptors_is_not_blamed_on_the_command(cli):
    def complaint(limit):
        process = cli.start("record", "--", "true", preexec_fn=lambda: resource.setrlimit(NOFILE, (limit, limit)))
        return process.communicate()[1]

    complaints = "".join(map(complaint, range(18, 34)))

    assert "Too many open files" in complaints and "Check the command" not in complaints


@slow
def test_a_program_that_handles_a_hangup_is_left_running(cli):
    process = cli.start("record", "--", *sh("trap 'echo reload' HUP; echo ready; sleep 11; echo finished"))
    process.stdout.readline()

    process.send_signal(signal.SIGHUP)

    assert (process.communicate()[0], process.returncode) == ("reload\nfinished\n", 0)


@slow
@pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)
def test_the_gateway_has_room_for_the_calls_and_every_program_keeps_its_limit(cli, upstream, level):
    source = """
        import resource
        from concurrent.futures import ThreadPoolExecutor
        answers = list(ThreadPoolExecutor(60).map(ask, map(str, range(60))))
        print(sum(each.startswith("caller") for each in answers), resource.getrlimit(resource.RLIMIT_NOFILE))
    """
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 900))}
    all_open = threading.Barrier(60, timeout=PATIENCE_S)
    upstream.answer = lambda request: f"caller {all_open.wait()}"

    stdout, stderr = cli.start("record", "--id", "run", "--", *agent(source), **limited).communicate()

    assert stdout == "60 (100, 900)\n", stderr
    shutil.copytree(cli.store / "run", cli.store / "second")
    verifying = cli.start("verify", "--jobs", "1", **limited)
    assert (verifying.communicate()[0].count("PASS"), verifying.returncode) == (2, 0)
