"""The files of a check: a scratch copy that shows one snapshot of a session. `guarded_checks.py` runs the command."""

import contextlib
import os
import re
import stat
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from agentrewind_cli import clock
from agentrewind_cli.config.file import Isolation
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.environment import applied, own_variables
from agentrewind_cli.program.sandbox.probe import has_overlays
from agentrewind_cli.run.isolating import choose_isolation, roots_for
from agentrewind_cli.session.journal import JournalEntry, is_inside_path
from agentrewind_cli.store.files import scratch_folder
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.history.ignoring import ignored_at
from agentrewind_cli.workspace.history.moments import WorkspaceHistory
from agentrewind_cli.workspace.listing import MODE, SIZE, FolderTooLarge, is_below, is_folder, stamp_of
from agentrewind_cli.workspace.packing.rules import is_git_path
from agentrewind_cli.workspace.scratch.blueprint import LINK, MOUNT, PLAIN_FOLDER, SOURCE
from agentrewind_cli.workspace.scratch.copying import Mounts, Past, ScratchCopy
from agentrewind_cli.workspace.scratch.today import Today
from agentrewind_cli.workspace.snapshots.database import SnapshotError

CANNOT_RUN = (126, 127)
"""A shell's statuses for a command that it cannot find or start."""
_BYTECODE = "__pycache__"
_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'";&|()<>=:]+)""")
_NEXT_COMMAND = re.compile(r"[;&|\n]")
_ONLY_LOOKS = re.compile(r"[\s!({]*(?:(?:if|then|else|!)\s+)*(?:test|\[\[?|ls|stat|grep|cat|cmp|diff)\s")
"""Such a command asks about the snapshot's files, and one that is missing there must stay missing."""
_SCRIPT_ENDINGS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".rb", ".go", ".php")
_UNSET = ("PYTHONPYCACHEPREFIX", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""The first would share bytecode between snapshots. The others, which a git hook has, name the real repository."""


class CheckOutcome(NamedTuple):
    status: int
    timed_out: bool
    output: str
    """The last lines of stdout and stderr."""


class Checker(ABC):
    """Before each run, the copy loses all that the last one wrote there."""

    def __init__(
        self,
        history: WorkspaceHistory,
        command: str,
        isolation: Isolation | None,
        time_limit: float,
        here: Path | None = None,
    ) -> None:
        """`here` stands for the current folder, on a worker that has another."""
        if isolation == "none":
            raise RewindError("--check never runs in the real folder.", "Choose --isolation sandbox or copy.")
        self._history, self._time_limit = history, time_limit
        self._here = (here or Path.cwd()).resolve()
        self._root = _root_for(history, self._here)
        self._copy: ScratchCopy | None = None
        self._shown = ""
        self.isolation: Isolation = "sandbox" if choose_isolation(isolation, self._root) == "sandbox" else "copy"
        shell = [os.environ.get("COMSPEC", "cmd"), "/c"] if sys.platform == "win32" else ["/bin/sh", "-c"]
        environ = applied(own_variables(), dict.fromkeys(_UNSET))
        self._program = Program(command=[*shell, command], folder=self._root / self._subfolder(), environ=environ)
        self._new_files = self._named_and_new(command)
        if self._new_files:
            names = ", ".join(os.path.relpath(path, self._root) for path in self._new_files)
            history.note(f"No snapshot has {names}, so each check got today's.")

    @abstractmethod
    def run(self, snapshot: str) -> CheckOutcome: ...

    def close(self) -> None:
        if self._copy:
            self._copy.close()

    def _copy_of(self, snapshot: str) -> ScratchCopy:
        if not (self._copy and self._copy.move_on(self._shown, snapshot)):
            self.close()
            self._copy = self._new_copy(snapshot)
        copy, self._shown = self._copy, snapshot
        if copy.problem:
            raise SnapshotError(copy.problem)
        self._account_for(copy.lost, snapshot)
        if copy.relocator and copy.not_copied:
            names = ", ".join(os.path.relpath(path, self._root) for path in copy.not_copied)
            self._history.note(f"These are too large to copy, so the copy links to the real ones: {names}.")
        return copy

    def _new_copy(self, snapshot: str) -> ScratchCopy:
        history, program = self._history, self._program
        mounts: Mounts = "none"
        if self.isolation == "sandbox":
            mounts = "overlays" if has_overlays() else "plain"
        journal = [JournalEntry(changes=edit.changes) for edit in history.edits]
        past = Past(journal=journal, whole_snapshot=snapshot, adjust=self._adjust)
        left_out = roots.own_paths(history.session.path, self._root, program.environ)
        try:
            return ScratchCopy(self._root, past, left_out, mounts, program.command, program.environ)
        except FolderTooLarge:
            raise RewindError(f"{self._root} has grown too large to copy, so no check can run.") from None

    def _account_for(self, lost: list[str], snapshot: str) -> None:
        """A verdict on other files than the snapshot's would be wrong. Only what no snapshot holds may differ."""
        history = self._history
        states = {path: history.state_at(snapshot, path) for path in lost if _BYTECODE not in path.split("/")}
        absent = {path for path, state in states.items() if state and state.id}
        if absent and not (history.workspace.packed and absent == ignored_at(history, snapshot, absent)):
            raise SnapshotError("The store lacks a file of the snapshot.")
        for path in sorted(states):
            history.note(f"No snapshot holds {path}, so the checks saw it as it is today.")

    def _adjust(self, today: Today) -> None:
        blueprint, root = today.blueprint, str(self._root)
        own = [each for each in blueprint.folders if is_below(each, root)]
        own = [each for each in own if not any(is_below(each, folder) for folder in today.installed)]
        # Python trusts bytecode if its source has the same size and second, as it may after an agent's edit.
        for folder in own:
            blueprint.remove(os.path.join(folder, _BYTECODE))
        if any(blueprint.get(folder) for folder in today.borrowed - today.installed):
            self._make_newer(today, own)
        for path in self._new_files:
            with contextlib.suppress(OSError):
                blueprint.put(path, stamp_of(os.lstat(path)))
        if not is_folder(blueprint.get(folder := str(self._program.folder))):
            blueprint.put(folder, PLAIN_FOLDER)

    def _make_newer(self, today: Today, folders: list[str]) -> None:
        """A borrowed folder may hold today's build. Make and cargo would take that for the build of an older source."""
        now = clock.now_ns()
        for listing in (today.blueprint.folders.get(folder, {}) for folder in folders):
            for name, wanted in listing.items():
                if isinstance(wanted[SOURCE], str) and wanted[SOURCE] not in (LINK, MOUNT):
                    listing[name] = (wanted[MODE], wanted[SIZE], now, 0, wanted[SOURCE])

    def _subfolder(self) -> str:
        """The user has typed the command for the current folder. Outside the project, the recorded one is used."""
        history, here = self._history, self._here
        inside = here.relative_to(self._root).as_posix() if here.is_relative_to(self._root) else None
        for path in filter(None, (inside, history.workspace.folder)):
            if is_inside_path(path) and (state := history.state_at(history.end, path)) and state.is_folder:
                return path
        return "."

    def _named_and_new(self, command: str) -> list[str]:
        """Finds the scripts that the command runs and that the run never saw, such as a test that was written later."""
        history, found = self._history, set()
        changed = {change.path for edit in history.edits for change in edit.changes}
        # Today's folder also has what a fork's parent wrote, which is not the fork's work.
        changed |= {change.path for entry in history.journal if entry.inherited for change in entry.changes}
        parts = (part for part in _NEXT_COMMAND.split(command) if not _ONLY_LOOKS.match(part))
        for word in ("".join(groups) for part in parts for groups in _WORD.findall(part)):
            with contextlib.suppress(OSError, ValueError):
                real = Path(os.path.normpath(self._program.folder / word))
                path = real.relative_to(self._root).as_posix()
                is_plain = stat.S_ISREG(real.lstat().st_mode) and real.resolve() == real and not is_git_path(path)
                is_script = real.suffix in _SCRIPT_ENDINGS or os.access(real, os.X_OK)
                if is_plain and is_script and path not in changed and not self._is_in_first_snapshot(path):
                    found.add(str(real))
        return sorted(found)

    def _is_in_first_snapshot(self, path: str) -> bool:
        """A borrowed folder counts for all that it holds."""
        state = self._history.state_at(self._history.start, path)
        above = (self._history.state_at(self._history.start, each.as_posix()) for each in Path(path).parents)
        return state is not None or any(each and not each.id for each in above)


def _root_for(history: WorkspaceHistory, here: Path) -> Path:
    """Today's project lends its environments. Without one, the snapshot is shown in an empty folder."""
    if history.root:
        return history.root if history.root.is_dir() else scratch_folder().resolve()
    return next(iter(roots_for(history.session, here)), None) or scratch_folder().resolve()
