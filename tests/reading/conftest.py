import os
import re
import struct
import subprocess
import sys
from datetime import datetime

import pytest

from agentrewind_cli.main import main
from agentrewind_cli.session.events import Checkpoint, Entropy, Failure, Note, ToolCall
from support.cli import Cli
from support.logs import write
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


class InProcess(Cli):
    """As `Cli`, without the cost of a process."""

    def __init__(self, folder, capsys, monkeypatch):
        super().__init__(folder)
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def __call__(self, *args, status=0):
        self._monkeypatch.setattr(sys, "argv", ["agentrewind", *map(str, args)])
        with pytest.raises(SystemExit) as exit:
            main()
        stdout, stderr = self._capsys.readouterr()
        assert "internal error" not in stderr, stderr
        assert exit.value.code == status, f"exit {exit.value.code}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(args, status, stdout, stderr)


@pytest.fixture
def arw(cli, capsys, monkeypatch):
    return InProcess(cli.folder, capsys, monkeypatch)


@pytest.fixture
def claude(home):
    """Writes a Claude Code log in its usual place. A step is a prompt, or a shell command and its output."""

    def log(id, *steps, day="2026-03-01", project="/proj/shop", ids=None, folder="projects/p", **fields):
        records = []
        for number, step in enumerate(steps):
            key = f"{ids or id}-{number}"
            line = {
                "sessionId": id,
                "cwd": project,
                "parentUuid": key,
                "timestamp": f"{day}T12:{number:02}:00Z",
            } | fields
            if isinstance(step, str):
                records.append(line | {"type": "user", "uuid": key, "message": {"role": "user", "content": step}})
                continue
            use = {"type": "tool_use", "id": f"t{key}", "name": "Bash", "input": {"command": step[0]}}
            usage = {"input_tokens": 100, "output_tokens": 10}
            content = [{"type": "thinking", "thinking": "Let me ponder."}, use]
            reply = {"id": f"m{key}", "model": "claude-sonnet-4-5", "content": content, "usage": usage}
            result = {"type": "tool_result", "tool_use_id": f"t{key}", "content": step[1]}
            records.append(line | {"type": "assistant", "message": reply})
            records.append(line | {"type": "user", "message": {"role": "user", "content": [result]}})
        path = write(home / ".claude" / folder / f"{id}.jsonl", records)
        modified = datetime.fromisoformat(f"{day}T13:00:00Z").timestamp()
        os.utime(path, (modified, modified))
        return path

    return log
