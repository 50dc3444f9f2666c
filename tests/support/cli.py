import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema

EXECUTABLE = str(Path(sys.executable).parent / "agentrewind")
SCHEMAS = Path(__file__).parents[2] / "schemas" / "v1"


class Cli:
    """The real command in a real process. Every run must exit with `status` and print no traceback."""

    def __init__(self, folder):
        self.folder = folder
        self.store = folder / ".rewind"
        self.env = {}
        self.executable = EXECUTABLE
        self.rerun_flags = []

    def __call__(self, *args, status=0, env=None, cwd=None, input="", text=True):
        result = subprocess.run(
            [self.executable, *self.words(args)],
            cwd=cwd or self.folder,
            env=self._environment(env),
            input=input if text or input else b"",
            capture_output=True,
            encoding="utf-8" if text else None,
            timeout=150,
        )
        stderr = result.stderr if text else result.stderr.decode(errors="replace")
        assert "agentrewind: internal error" not in stderr, stderr
        assert 'agentrewind_cli/main.py", line' not in stderr, stderr
        assert status is None or result.returncode == status, f"exit {result.returncode}\n{result.stdout}\n{stderr}"
        return result

    def json(self, command, *args, schema=None, **options):
        """Run with `--json`, and check the output against the command's published schema."""
        document = json.loads(self(*command.split(), "--json", *args, **options).stdout)
        validate(document, schema or command.replace(" ", "-"))
        return document

    def start(self, *args, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [self.executable, *self.words(args)]
        return subprocess.Popen(command, cwd=self.folder, env=self._environment(env), **pipes | options)

    def words(self, args):
        command, *rest = list(map(str, args)) or [None]
        if command in ("replay", "fork", "verify", "search", "bisect") and not {"report", "promote"} & set(rest[:4]):
            return [command, *self.rerun_flags, *rest]
        return list(map(str, args))

    def _environment(self, extra):
        """None unsets a variable."""
        merged = {**os.environ, **self.env, **(extra or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}


def validate(document, name):
    jsonschema.validate(document, json.loads((SCHEMAS / f"{name}.json").read_text()))
