"""The files of a session at each of its moments. The rest of this package reads them from here."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from pathlib import Path

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import Author, FileState, JournalEntry, PathChange, Workspace
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.hooks.hooked import HookedLog, journal_of, lacking_in_words, with_hook_snapshots
from agentrewind_cli.workspace.packing.rules import is_git_path
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore, UnusableStore
from agentrewind_cli.workspace.snapshots.trees import changes_between, children, root_state


class StepEdit(Struct, kw_only=True):
    """What happened between two snapshots."""

    step: int | None
    """This is None before the first step. If the author is `other`, it is the last step before the edit."""
    since: int | None
    """If steps went by without a snapshot, any step from this one on may have made the edit. -1 is the start."""
    author: Author = "step"
    old: str
    new: str
    changes: list[PathChange]

    @property
    def position(self) -> int:
        return -1 if self.step is None else self.step


class WorkspaceHistory:
    """`open_history` makes one. Its methods raise SnapshotError if the store lacks something."""

    def __init__(
        self, session: Session, workspace: Workspace, journal: Sequence[JournalEntry], store: SnapshotStore
    ) -> None:
        self.session, self.workspace, self.journal, self.store = session, workspace, journal, store
        self.name = session.id
        self.root = root_today(session)
        self.notes: list[str] = []
        """What the user must know about the answers that were given so far."""
        self._listings: dict[str, dict[str, FileState]] = {}
        self.start = workspace.start
        self.edits = list(self._edits())
        last = self.edits[-1].new if self.edits else self.start
        self.end = last if workspace.packed else workspace.end or last
        # Without this check, a lost journal would look like a run that changed nothing.
        if any(map(changes_a_file, changes_between(store, last, self.end))):
            raise RewindError(f"The journal of {self.name} is incomplete, so its files at each step are unknown.")

    def before(self, step: int | None) -> str:
        """Returns the snapshot of the files as the step found them. With None, it returns the last one."""
        if step is None:
            self.note_early_end()
            return self.end
        self.check_step(step)
        if isinstance(self.session, HookedLog) and (reason := self.session.blind.get(step)):
            raise RewindError(f"No snapshot shows the files as step {step} of {self.name} found them: {reason}.")
        return self._cut_at(step)

    def after(self, step: int | None) -> str:
        """Returns the snapshot of the files as the step left them. With None, it returns the last one."""
        if step is None:
            return self.before(None)
        self.check_step(step)
        return self._cut_at(step + 1)

    def check_step(self, step: int) -> None:
        if not 0 <= step <= self.last_step:
            steps = f"its steps are 0 to {self.last_step}" if self.last_step >= 0 else "it has no steps"
            raise RewindError(f"{self.name} has no step {step}: {steps}.")

    @cached_property
    def last_step(self) -> int:
        return max((event.step for event in self.session.stream()), default=-1)

    def outside_git_state(self, folder: Path, step: int | None) -> FileState | None:
        """Returns the git folder of a worktree or a submodule as the step found it, if the run ever changed it."""
        began = inf if step is None else min(event.began for event in self.session.stream() if event.step >= step)
        state = None
        for entry in self.journal:
            for change in (each for each in entry.outside if each.after and each.path == roots.shortened(str(folder))):
                is_past = not entry.inherited and (inf if entry.tick is None else entry.tick) <= began
                state = change.after if is_past else state or change.before
        return state

    def state_at(self, snapshot: str, path: str) -> FileState | None:
        state: FileState | None = root_state(self.store, snapshot)
        for name in path.split("/") if path != "." else ():
            state = self._children(state).get(name)
        return state

    def read(self, state: FileState) -> bytes:
        """Returns a file's bytes or a link's target, with the real path wherever a run wrote its scratch copy's."""
        with _explaining(self.session):  # Two histories may be open, and the error must name the right one.
            data = self.store.read(state.id)
        return self._mirrors.sub(b"", data) if self.workspace.in_copy and b"\0" not in data else data

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def note_early_end(self) -> None:
        if not self.workspace.end:
            self.note(f"The snapshots of {self.name} stopped before its end, so its last changes may be missing.")

    def note_lacking(self, first: int | None = None, last: int | None = None) -> None:
        lacking = self.session.lacking if isinstance(self.session, HookedLog) else {}
        chosen = {step: why for step, why in lacking.items() if (first or 0) <= step and (last is None or step <= last)}
        for sentence in lacking_in_words(chosen):
            self.note(sentence)

    def note_unsure(self, edits: Iterable[StepEdit]) -> None:
        for edit in edits:
            if edit.author == "unknown":
                self.note(f"Nothing shows whether step {edit.step} or somebody else made some changes at that time.")
            elif edit.since is not None:
                self.note(
                    f"{self.name} has no snapshot between steps {max(edit.since, 0)} and {edit.step}, "
                    f"so what those steps changed counts for step {edit.step}."
                )

    def _children(self, state: FileState | None) -> dict[str, FileState]:
        if state is None or not state.is_folder:
            return {}
        if state.id not in self._listings:
            self._listings[state.id] = children(self.store, state)
        return self._listings[state.id]

    def _cut_at(self, step: int) -> str:
        """Calls that overlap may end in any order. The cut comes before the first edit by this step or a later one."""
        later = next((edit for edit in self.edits if edit.position >= step), None)
        if later is None:
            return self.before(None)
        is_background = isinstance(self.session, HookedLog) and later.since in self.session.background
        if later.author == "unknown" and later.since is not None and later.since < step and not is_background:
            raise RewindError(f"{self.name} has no snapshot between steps {later.since} and {later.step}.")
        self.note_unsure([later] if later.since is not None and later.since < step else [])
        return later.old

    def _edits(self) -> Iterator[StepEdit]:
        """A journal's paths are redacted, so the changes come from the snapshots."""
        old = self.start
        for entry in self.journal:
            if isinstance(self.session, HookedLog) and entry.changes and not entry.snapshot:
                from agentrewind_cli.workspace.history.rebuilding import with_changes

                with self.store.writing():
                    entry.snapshot = with_changes(self.store, old, entry.changes)
            if entry.snapshot and not entry.inherited:
                changes = changes_between(self.store, old, entry.snapshot)
                listed = {change.path for change in changes}
                # Only the journal names the files that the run wrote in a borrowed folder.
                changes += (each for each in entry.changes if is_unkept(each.after) and each.path not in listed)
                yield StepEdit(
                    step=entry.step,
                    since=entry.since,
                    author=entry.author,
                    old=old,
                    new=entry.snapshot,
                    changes=changes,
                )
                old = entry.snapshot

    @cached_property
    def _mirrors(self) -> re.Pattern[bytes]:
        return re.compile(re.escape(bytes(roots.copies_folder())) + rb"/[0-9a-f]{10}-\d+(?=/)")


@contextlib.contextmanager
def open_history(session: Session) -> Iterator[WorkspaceHistory]:
    """Whatever the block finds missing in the store ends it with one sentence for the user."""
    session = with_hook_snapshots(session)
    workspace, journal = _own_workspace(session), journal_of(session)
    with contextlib.closing(SnapshotStore()) as store, _explaining(session):
        if workspace.packed:
            from agentrewind_cli.workspace.history.rebuilding import with_rebuilt_snapshots

            journal = with_rebuilt_snapshots(session, workspace, journal, store)
        elif not store.path.exists():
            raise SnapshotError("There is no snapshot store.")
        elif session.meta.foreign:
            # A stranger could name a listing that some bundle has brought into the store, and nobody checked.
            named = {workspace.start, workspace.end, *(entry.snapshot for entry in journal)} - {""}
            if not store.keeps(session.meta.uid, named):
                raise SnapshotError("The snapshots were not taken here.")
        with contextlib.suppress(SnapshotError), store.writing():
            store.note_use(session.meta.uid)
        yield WorkspaceHistory(session, workspace, journal, store)


@contextlib.contextmanager
def _explaining(session: Session) -> Iterator[None]:
    try:
        yield
    except UnusableStore:
        raise
    except SnapshotError:
        if session.meta.workspace and session.meta.workspace.packed:
            raise RewindError(f"The bundle of {session.id} does not hold all the files of that moment.") from None
        cause = "it was recorded elsewhere, or the size limit or `gc` dropped them"
        raise RewindError(f"The snapshots of {session.id} are missing or damaged here: {cause}.") from None


def root_today(session: Session) -> Path | None:
    """Returns the workspace's real folder, which may be gone. A stranger's session cannot name one."""
    if isinstance(session, HookedLog):
        return session.root
    workspace = session.meta.workspace
    if workspace is None or session.meta.foreign or not isinstance(session, StoredSession):
        return None
    return roots.root_of(workspace, session.folder)


def as_file(state: FileState | None) -> FileState | None:
    """To git, a folder is nothing by itself."""
    return None if state is None or state.is_folder else state


def is_unkept(state: FileState | None) -> bool:
    """Whether it is a file that was too large for a snapshot, or could not be read."""
    return state is not None and not state.is_folder and not state.id


def changes_a_file(change: PathChange) -> bool:
    """Whether a file or a link outside git's own state came, went, or got another content or mode."""
    old, new = as_file(change.before), as_file(change.after)
    if is_git_path(change.path):
        return False
    if old is None or new is None or not (old.id and new.id):
        return old != new
    return (old.id, old.mode) != (new.id, new.mode)


def _own_workspace(session: Session) -> Workspace:
    workspace, fork = session.meta.workspace, session.meta.extra.get("fork")
    if session.meta.origin == "log" and not isinstance(session, HookedLog):
        fix = "`agentrewind hooks install` takes them for later sessions, and so does `agentrewind record`."
        raise RewindError(f"{session.id} is a log, and has no snapshots.", fix)
    if workspace is None:
        raise RewindError(f"{session.id} has no snapshots, because it was not recorded with a workspace.")
    if isinstance(fork, dict) and fork.get("ran") is False:  # The snapshots that it names are its parent's.
        raise RewindError(f"{session.id} has no snapshots, because that fork ran no program.")
    return workspace
