import os
import re
import struct
import subprocess

import pytest

from agentrewind_cli.session.events import Checkpoint, Entropy, Failure, Note, ToolCall
from support.sessions import agent_run, write_session


@pytest.fixture
def refund(cli):
    """Steps: 0 a draw, 1 a call that asks for `lookup`, 2 one that asks for `pay`, 3 `pay`, 4 the answer, 5 state."""
    first, second, third = agent_run(("lookup", {"id": 7}, "gold plan"), ("pay", {"usd": 9}, "no"), "Escalated.")
    first.site, third.site, first.time, first.duration_ms = "triage", "answer", 1_767_225_600_000, 1500
    failed = ToolCall(name="pay", site="pay", args={"usd": 9}, error=Failure(message="declined", type="PayError"))
    events = [Entropy(source="uuid", value="u-1"), first, Note(text="routing"), second, failed, third]
    return write_session(cli.store / "refund", [*events, Checkpoint(name="end", state={"n": 1})], tags=["ci"])


@pytest.fixture
def terminal(cli):
    """Runs the command on a pseudo-terminal, and gives what it printed, by default without colours."""
    fcntl, termios = pytest.importorskip("fcntl"), pytest.importorskip("termios")

    def run(*args, columns=120, raw=False, env=None):
        ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
        child = cli.start(*args, stdout=theirs, stderr=subprocess.STDOUT, env={"TERM": "xterm"} | (env or {}))
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as screen:
            try:
                while chunk := screen.read(65536):
                    output += chunk
            except OSError:  # How Linux says that the other end closed.
                pass
        assert child.wait() == 0, output
        text = output.decode().replace("\r\n", "\n")
        return text if raw else re.sub(r"\x1b\[[\d;]*m", "", text)

    return run
