"""The progress bar, on a real terminal. A provider holds its answer back until the bar has been seen."""

import contextlib
import os
import re
import struct
import subprocess
import sys
import threading

import pytest

from support.agents import agent, record

fcntl, termios = pytest.importorskip("fcntl"), pytest.importorskip("termios")
COLUMNS = 100


def on_terminal(cli, *args, release=None, when=b"", **streams):
    """Returns all that the terminal got. `release` is set once that holds `when`."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, COLUMNS, 0, 0))
    child = cli.start(*args, **{"stdout": theirs, "stderr": theirs} | streams, env={"TERM": "xterm"})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as screen:
        try:
            while chunk := screen.read(65536):
                output += chunk
                if release and when in output:
                    release.set()
        except OSError:  # How Linux says that the other end closed.
            pass
    assert child.wait() == 0, output
    return output.decode()


def left_on_screen(output):
    """A carriage return is always followed by a whole new line here, so only what comes after the last one stays."""
    lines = [line.rpartition("\r")[2] for line in output.split("\r\n")]
    return re.sub(r"\x1b\[[\d;]*[mK]", "", "\n".join(lines))


def test_a_slow_command_shows_a_bar_and_leaves_only_its_output(cli, upstream):
    record(cli, "ask('one'); ask('two')")
    seen = threading.Event()
    upstream.answer = lambda request: "late" if seen.wait(120) else "never"

    output = on_terminal(cli, "compare", "run", release=seen, when=b"Sending calls  0/2")

    assert "Sending calls  0/2" in output
    screen = left_on_screen(output)
    assert "late" in screen and "Sending calls" not in screen and "━" not in screen


CHATTERING = """
import itertools, select, sys
from agentrewind_cli.views.progress import progress_bar

with progress_bar("Chatting"):
    for number in itertools.count():
        print(number, file=sys.stderr)
        if select.select([0], [], [], 0)[0]:
            break
"""


def test_output_and_the_bar_never_wait_for_each_other():
    ours, theirs = os.openpty()
    command, environ = [sys.executable, "-c", CHATTERING], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs, env=environ) as child:
        os.close(theirs)
        chunks, frames = [], 0
        try:
            with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
                while chunk := screen.read(65536):
                    chunks.append(chunk)
                    if (frames := frames + chunk.count(b"Chatting")) >= 10:
                        child.stdin.close()
        except BaseException:
            child.kill()
            raise

    numbers = left_on_screen(b"".join(chunks).decode()).split()
    assert child.returncode == 0 and frames >= 10 and numbers == list(map(str, range(len(numbers))))


def test_the_bar_stays_out_of_a_programs_output(cli):
    program = agent("print('half', end='', flush=True); time.sleep(2.5); print(' a line')")

    output = on_terminal(cli, "record", "--", *program)

    assert "half a line\r\n" in output


def test_the_bar_is_never_in_a_pipe(cli, upstream):
    record(cli, "ask('one'); ask('two')")
    seen = threading.Event()
    upstream.answer = lambda request: "late" if seen.wait(120) else "never"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        output = on_terminal(cli, "compare", "run", "--json", release=seen, when=b"Sending", stdout=reader.stdin)
        piped = reader.communicate()[0]

    assert "Sending calls" in output and left_on_screen(output).strip() == ""
    assert piped.startswith(b"{") and b"late" in piped and b"\x1b" not in piped
