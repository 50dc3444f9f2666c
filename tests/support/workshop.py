"""A project in which a test plays Claude Code: each tool really changes the files, and is logged as Claude logs it."""

import difflib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from click.testing import CliRunner

from agentrewind_cli.commands.rollback_cmd import command
from agentrewind_cli.session.meta import iso_time
from support.cli import validate
from support.logs import write

SESSION = "11111111-2222-3333-4444-555555555555"
LONG_AGO = 1_600_000_000


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def snapshot(root):
    """Each file's text, and each link's target."""
    found = {}
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", ".rewind")]
        for path in (Path(parent, name) for name in folders + files):
            name = path.relative_to(root).as_posix()
            if path.is_symlink():
                found[name] = path.readlink()
            elif path.is_file():
                found[name] = path.read_bytes().decode(errors="surrogateescape")
    return found


def git(root, *args, at=LONG_AGO):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"]
    env = os.environ | {"GIT_COMMITTER_DATE": f"@{at} +0000"}
    done = subprocess.run(["git", "-C", root, *settings, *args], env=env, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(root, files=(), at=LONG_AGO):
    put(root, dict(files))
    if not (root / ".git").exists():
        git(root, "init", "--template=")
    git(root, "add", "-A")
    git(root, "commit", "--allow-empty", "-m", "Save", at=at)
    return git(root, "rev-parse", "HEAD")


def rollback(*args, status=0, checked=True):
    """The command's JSON, from a run in this process, with `left` as a mapping for short assertions."""
    result = CliRunner().invoke(command, ["--json", *map(str, args)], standalone_mode=False, catch_exceptions=False)
    assert status in (None, result.return_value), result.stdout
    report = json.loads(result.stdout)
    if checked:
        validate(report, "rollback")
    return report | {"left": {entry["path"]: entry["reason"] for entry in report["leftAlone"]}}


class Workshop:
    """Each tool returns its step. Unless `live` is set, the log's times are long before those of the files."""

    def __init__(self, folder):
        self.root = folder / "project"
        self.root.mkdir(parents=True)
        self.path = folder / "claude" / "projects" / "p" / f"{SESSION}.jsonl"
        self.live = False
        self._records, self._step = [], 0
        self._line("user", "Tidy up.")

    @property
    def log(self):
        return write(self.path, self._records)

    @property
    def files(self):
        return snapshot(self.root)

    def put(self, files):
        put(self.root, files)

    def preview(self, *args):
        return rollback(self.log, *args)

    def undo(self, *args, **options):
        return rollback(self.log, "--apply", "--yes", *args, **options)

    def bash(self, script):
        began = self._now()
        done = subprocess.run(["bash", "-c", script], cwd=self.root, capture_output=True, text=True, check=False)
        result = f"Exit code {done.returncode}\n" * bool(done.returncode) + done.stdout + done.stderr
        return self.tool("Bash", {"command": script}, result, is_error=bool(done.returncode), began=began)

    def say(self, prompt):
        self._step += 1
        self._line("user", prompt)

    def read(self, name):
        text = self._text(name)
        lines = text.count("\n") + 1
        file = {"content": text, "startLine": 1, "numLines": lines, "totalLines": lines}
        return self.tool("Read", {"file_path": str(self.root / name)}, details={"type": "text", "file": file})

    def write(self, name, text, *, keeps_original=True):
        details = {"type": "create", "content": text}
        if (self.root / name).exists():
            details |= {"type": "update", "originalFile": self._text(name) if keeps_original else None}
        self.put({name: text})
        return self.tool("Write", {"file_path": str(self.root / name), "content": text}, details=details)

    def edit(self, name, old, new, *, everywhere=False, keeps=("originalFile", "structuredPatch")):
        before = self._text(name)
        assert old in before
        after = before.replace(old, new, -1 if everywhere else 1)
        is_crlf = b"\r\n" in (self.root / name).read_bytes()
        self.put({name: after.replace("\n", "\r\n") if is_crlf else after})
        details = {"originalFile": before, "structuredPatch": _patch(before, after)}
        args = {"file_path": str(self.root / name), "old_string": old, "new_string": new, "replace_all": everywhere}
        return self.tool("Edit", args, details={key: details[key] for key in keeps})

    def keep_backup(self, name):
        copy = f"{len(self._records):016x}@v1"
        (folder := self.path.parents[2] / "file-history" / SESSION).mkdir(parents=True, exist_ok=True)
        shutil.copy(self.root / name, folder / copy)
        files = {"trackedFileBackups": {name: {"backupFileName": copy}}}
        self._records.append({"type": "file-history-snapshot", "messageId": "m", "snapshot": files})

    def tool(self, name, args, result="ok", *, details=None, is_error=False, began=None):
        """Logs a call without doing anything."""
        self._step += 2
        id = f"toolu_{self._step}"
        self._line("assistant", [{"type": "tool_use", "id": id, "name": name, "input": args}], at=began)
        answer = {"type": "tool_result", "tool_use_id": id, "content": result, "is_error": is_error}
        self._line("user", [answer], toolUseResult=details)
        return self._step

    def _text(self, name):
        return (self.root / name).read_bytes().decode(errors="replace").replace("\r\n", "\n")

    def _now(self):
        return iso_time(1000 * (time.time() if self.live else LONG_AGO + 60 + len(self._records)))

    def _line(self, role, content, at=None, **fields):
        number = len(self._records)
        ids = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None, "sessionId": SESSION}
        message = {"role": role, "id": f"msg_{number}", "content": content}
        place = {"cwd": str(self.root), "timestamp": at or self._now()}
        self._records.append({"type": role, "message": message, **ids, **place, **fields})


def _patch(before, after):
    """Claude Code turns tabs into spaces here."""
    old, new = (text.replace("\t", "  ").splitlines(keepends=True) for text in (before, after))
    hunks = []
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes():
        lines = []
        for kind, i, j, k, m in group:
            sides = [(" ", old[i:j])] if kind == "equal" else [("-", old[i:j]), ("+", new[k:m])]
            for mark, line in ((mark, line) for mark, side in sides for line in side):
                lines += [mark + line[:-1]] if line.endswith("\n") else [mark + line, "\\ No newline at end of file"]
        (_, i, _, k, _), (_, _, j, _, m) = group[0], group[-1]
        hunks.append({"oldStart": i + 1, "oldLines": j - i, "newStart": k + 1, "newLines": m - k, "lines": lines})
    return hunks
