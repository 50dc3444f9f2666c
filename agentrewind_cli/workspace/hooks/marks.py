"""What hooks write down: one file for each of an agent's sessions, with a heading and a line for each hook call."""

import contextlib
import hashlib
import json
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from agentrewind_cli.session.journal import FileState, PathChange
from agentrewind_cli.session.structs import JsonStruct
from agentrewind_cli.workspace.snapshots.database import snapshots_folder

UID_PREFIX = "log-"
_Line = TypeVar("_Line")


class FormerSession(JsonStruct, kw_only=True):
    """A session that `resume` went on from. The marks up to the time `until` were made there."""

    session: str
    root: str
    until: int


class Heading(JsonStruct, kw_only=True):
    agent: str
    session: str
    log: str = ""
    folder: str
    """Where the agent began."""
    root: str = ""
    """The workspace. It is empty if no folder could be one, and `problem` then says why."""
    problem: str = ""
    origins: list[FormerSession] = []


class Mark(JsonStruct, kw_only=True):
    """One hook call. It has a `snapshot`, or else a `problem`."""

    time: int
    """Unix nanoseconds."""
    moment: Literal["prompt", "before", "after", "stop"]
    call: str = ""
    tool: str = ""
    lane: str = ""
    """The id of a sub-agent."""
    snapshot: str = ""
    problem: str = ""
    changes: list[PathChange] | None = None
    """What differs from the session's last snapshot. They are unknown if the store has lost that one."""
    earlier: list[str] = []
    """Those of the paths that changed before the tool began, while the agent waited for permission."""
    borrowed: list[str] = []
    git_folder: str = ""
    git_state: FileState | None = None
    """A worktree or a submodule keeps git's state in this folder outside the workspace."""
    elsewhere: str = ""
    """The agent's current folder, if that is outside the workspace."""


def marks_folder() -> Path:
    return snapshots_folder() / "logs"


def name_for(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


class MarkFile:
    def __init__(self, uid: str) -> None:
        self.uid = uid
        """The snapshot store keeps the session's objects under this name."""
        self.path = marks_folder() / f"{uid}.jsonl"

    @staticmethod
    def of(agent: str, session: str) -> "MarkFile":
        return MarkFile(UID_PREFIX + name_for(f"{agent} {session}"))

    @staticmethod
    def all() -> list["MarkFile"]:
        return [MarkFile(path.stem) for path in marks_folder().glob(f"{UID_PREFIX}*.jsonl")]

    def heading(self) -> Heading | None:
        return next(filter(None, (_decoded(line, Heading) for line in self._lines())), None)

    def marks(self) -> list[Mark]:
        """A line that a crash or a full disk tore is left out."""
        return list(filter(None, (_decoded(line, Mark) for line in self._lines())))

    def last_with_snapshot(self) -> Mark | None:
        """It reads from the end, so that a hook takes no longer in a long session."""
        with open(self.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            end = len(data)
            while end > 0:
                start = data.rfind(b"\n", 0, end - 1) + 1
                if (mark := _decoded(data[start:end], Mark)) and mark.snapshot:
                    return mark
                end = start
        return None

    def append(self, *records: Heading | Mark) -> None:
        # The standard library writes a name that is not UTF-8 in a form that it can read again.
        lines = "".join(json.dumps(msgspec.to_builtins(each), separators=(",", ":")) + "\n" for each in records)
        with open(self.path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                lines = lines if file.read() == b"\n" else f"\n{lines}"
            file.write(lines.encode())

    def _lines(self) -> Iterator[bytes]:
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            yield from file


def make_marks_folder() -> None:
    folder = marks_folder()
    for each in (folder.parents[1], folder.parent, folder):
        each.mkdir(0o700, parents=True, exist_ok=True)


def _decoded(line: bytes, kind: type[_Line]) -> _Line | None:
    try:
        return msgspec.convert(json.loads(line), kind)
    except (ValueError, msgspec.ValidationError):
        return None
