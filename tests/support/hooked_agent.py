"""A stand-in for Claude Code. It writes a log as that does, and runs the hooks that are installed in its settings."""

import contextlib
import json
import os
import re
import subprocess
import time
import uuid
from pathlib import Path

from agentrewind.plugin import iso_time


class HookedAgent:
    def __init__(self, folder):
        self.folder = self.cwd = folder
        self.id = str(uuid.uuid4())
        self.log = Path.home() / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / f"{self.id}.jsonl"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.settings = folder / ".claude" / "settings.local.json"
        self.environ = {}
        self.last_row = None
        self._steps = 0

    def prompt(self, text="Go on"):
        self.hook("UserPromptSubmit")
        self.row("user", text)
        return self._next_step()

    def answer(self, text="Done."):
        self.row("assistant", [{"type": "text", "text": text}], id=f"msg_{self._steps}")
        self.hook("Stop")
        return self._next_step()

    def ask(self, *calls):
        """One reply with these (tool, arguments). Returns their steps, which are also their ids."""
        reply, steps = f"msg_{self._next_step()}", []
        self.row("assistant", [{"type": "thinking", "thinking": f"I am in {self.folder}.", "signature": "x"}], id=reply)
        for name, args in calls:
            steps.append(self._next_step())
            self.row("assistant", [{"type": "tool_use", "id": f"t{steps[-1]}", "name": name, "input": args}], id=reply)
        return steps

    @contextlib.contextmanager
    def running(self, step, **more):
        self.hook("PreToolUse", tool_use_id=f"t{step}")
        yield step
        self.hook("PostToolUse", tool_use_id=f"t{step}", **more)
        self.result(step)

    def result(self, step, text="ok", beside=None, **fields):
        self.row("user", [{"type": "tool_result", "tool_use_id": f"t{step}", "content": text, **fields}], beside)

    def fork(self):
        """As with `--fork-session`: a new session, whose log begins with a copy of this one's."""
        new = HookedAgent(self.folder)
        new.log.write_text(self.log.read_text().replace(self.id, new.id))
        new.last_row, new._steps = self.last_row, self._steps
        return new

    def shell(self, command):
        (step,) = self.ask(("Bash", {"command": command}))
        with self.running(step):
            subprocess.run(command, shell=True, cwd=self.cwd, check=True, capture_output=True)
        return step

    def hook(self, event, **fields):
        settings = json.loads(self.settings.read_text())
        payload = {"session_id": self.id, "transcript_path": str(self.log), "cwd": str(self.cwd), **fields}
        for entry in settings["hooks"][event]:
            done = subprocess.run(
                ["/bin/sh", "-c", entry["hooks"][0]["command"]],
                input=json.dumps(payload).encode(),
                cwd=self.cwd,
                env={**os.environ, "PATH": os.defpath, **self.environ},
                capture_output=True,
            )
            assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")

    def row(self, role, content, beside=None, **message):
        time.sleep(0.002)  # A log has whole milliseconds.
        row = {"type": role, "uuid": str(uuid.uuid4()), "parentUuid": self.last_row, "isSidechain": False}
        row |= {"sessionId": self.id, "cwd": str(self.cwd), "timestamp": iso_time(time.time() * 1000)}
        row["message"] = {"role": role, "content": content, **message}
        with self.log.open("a") as file:
            file.write(json.dumps(row | (beside or {})) + "\n")
        self.last_row = row["uuid"]

    def _next_step(self):
        self._steps += 1
        return self._steps - 1
