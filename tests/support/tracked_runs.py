"""A recording that a test makes in its own process: it changes files, and takes a snapshot after each step."""

import os
import stat
import subprocess

from agentrewind_cli.session.events import ToolCall
from agentrewind_cli.session.journal import JournalEntry
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.journal import append_to_journal
from agentrewind_cli.workspace.roots import described
from agentrewind_cli.workspace.tracking import Tracker
from support.sessions import write_session
from support.workshop import rollback

GIT = "git -c user.name=test -c user.email=test@example.com -c init.defaultBranch=main -c gc.auto=0"


def exact(root):
    """Each path's mode, time and content. Git's objects and the sessions are left out."""
    found, paths = {}, [root]
    for path in paths:
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[path.relative_to(root).as_posix()] = oct(status.st_mode), status.st_mtime_ns, content
        if stat.S_ISDIR(status.st_mode):
            paths += [each for each in path.iterdir() if each.name not in ("objects", ".rewind")]
    return found


def shell(folder, script):
    subprocess.run(
        ["sh", "-ec", f'git() {{ command {GIT} "$@"; }}\n{script}'], cwd=folder, check=True, capture_output=True
    )


class TrackedRun:
    """It stands in for the recorder."""

    failure = ""

    def __init__(self, root):
        self.root, self.path, self.steps = root, root / ".rewind" / "run", 0
        self.path.parent.mkdir(exist_ok=True)
        self.meta, self._journal = Meta(uid="0" * 32), []
        self.add_to_journal = self._journal.append
        self._tracker = Tracker(self, root, {}, lambda message: None)
        self.meta.workspace = described(root, root, self._tracker.start)

    def step(self, script=":", **fields):
        shell(self.root, script)
        self.snapshot(**fields)
        return self

    def snapshot(self, **fields):
        self._tracker.snapshot(JournalEntry(**{"step": self.steps} | fields), is_last=True)
        self.steps += 1

    def end(self, *, is_killed=False, **meta):
        self._tracker.close()
        if is_killed:
            self.meta.workspace.end = ""
        calls = [ToolCall(name="work", args={}, result="ok") for _ in range(self.steps)]
        meta |= {"uid": self.meta.uid, "workspace": self.meta.workspace}
        write_session(self.path, calls, command=["agent"], cwd="..", **meta)
        for entry in self._journal:
            append_to_journal(self.path, entry)
        return self

    def undo(self, *args, **options):
        return rollback(self.path, "--apply", "--yes", *args, **{"checked": False} | options)
