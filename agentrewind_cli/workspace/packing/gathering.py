"""Gathers what `pack --workspace` adds to a bundle: the first snapshot, and the files that the journal names."""

import contextlib
import stat
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.progress import working
from agentrewind_cli.session.journal import ROOT_PATH, FileState, Workspace
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.store.bundle import BundleContent, write_content
from agentrewind_cli.store.files import scratch_folder
from agentrewind_cli.store.journal import read_journal
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.vault import Vault, VaultLocked
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.packing.ignoring import ignored_among, with_parents
from agentrewind_cli.workspace.packing.receiving import receive_opened
from agentrewind_cli.workspace.packing.rules import is_git_path, leads_outside
from agentrewind_cli.workspace.packing.screening import FileScreen
from agentrewind_cli.workspace.snapshots import trees
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore, UnusableStore
from agentrewind_cli.workspace.snapshots.needs import needed_states

_MOST_NAMED = 5


def gather(session: StoredSession, say: Say) -> tuple[BundleContent, dict[str, str]]:
    """Also returns the files that hold a secret, each with the rule that found it."""
    if (workspace := session.meta.workspace) is None:
        raise RewindError(f"{session.id} has no snapshots.", "Record it again, or pack it without --workspace.")
    receive_opened(session)
    path = scratch_folder() / "content"
    try:
        with contextlib.closing(SnapshotStore()) as store, store.writing(), path.open("wb") as out:
            gatherer = _Gatherer(session, workspace, store, out)
            with working("Gathering the workspace"):
                start = gatherer.write()
            store.note_use(session.meta.uid)
    except UnusableStore:
        raise
    except SnapshotError:
        problem = f"The snapshots of {session.id} are missing or damaged."
        cause = "It was recorded elsewhere, or the size limit or `gc` dropped them."
        raise RewindError(f"{problem} {cause}", "Record it again, or pack it without --workspace.") from None
    if left_out := sorted(gatherer.left_out):
        more = f" and {len(left_out) - _MOST_NAMED} more" if len(left_out) > _MOST_NAMED else ""
        names = ", ".join(map(gatherer.screen.shown, left_out[:_MOST_NAMED]))
        say(f"The bundle leaves out {names}{more}. No snapshot holds them, or they are links that lead outside.")
    return BundleContent(replace(workspace, start=start, packed=True), path), gatherer.screen.findings


class _Gatherer:
    def __init__(self, session: StoredSession, workspace: Workspace, store: SnapshotStore, out: IO[bytes]) -> None:
        self.left_out: set[str] = set()
        """What is not packed, although git does not ignore it."""
        self._store, self._out = store, out
        self._written: set[str] = set()
        self._root = trees.root_state(store, workspace.start)
        vault = {}
        with contextlib.suppress(VaultLocked):
            vault = Vault(session.path, session.meta.uid).read()
        journal = read_journal(session.path)
        self._needed = [
            (restore_value(change.path, vault), state)
            for entry in journal
            for change in entry.changes
            for state in needed_states(entry, change)
            # A session that began elsewhere may never have had these files.
            if not (entry.inherited or workspace.packed) or store.has(state.id)
        ]
        self._written_by_run = [
            (restore_value(change.path, vault), change.after)
            for entry in journal
            for change in entry.changes
            if change.after and not (entry.inherited or change.after.is_folder) and store.has(change.after.id)
        ]
        start, today = dict(trees.everything_in(store, self._root)), roots.root_of(workspace, session.folder)
        changed = (path for path, _ in (*self._needed, *self._written_by_run))
        paths = {path for path in (*start, *changed) if _is_source(path)} - {ROOT_PATH}
        paths = {each for path in paths for each in with_parents(path)}
        ignored = ignored_among(paths, start, store, today)
        self._wanted = {path for path in paths if ignored.isdisjoint(with_parents(path))}
        self.screen = FileScreen(session, vault, (Path(today, path) for path in sorted(paths)))

    def write(self) -> str:
        """Returns the id of the pruned snapshot."""
        for path, state in self._needed:
            self._packed(path, state)
        start = self._write_listing({ROOT_PATH: self._pruned(ROOT_PATH, self._root)})
        for path, state in self._written_by_run:
            self._pack_if_harmless(path, state)
        return start

    def _pack_if_harmless(self, path: str, state: FileState) -> None:
        """Only `changes` and its like need what the run wrote. So a secret in that does not stop the bundle."""
        if path in self._wanted and state.id not in self._written:
            content = self._store.read(state.id)
            is_outward_link = stat.S_ISLNK(state.mode) and leads_outside(path, content)
            if not (is_outward_link or self.screen.secrets_in(path, content)):
                self._write(state.id, content)

    def _packed(self, path: str, state: FileState) -> FileState | None:
        """Writes what is at this path, and returns its state in the bundle."""
        if path not in self._wanted:
            return None
        content = self._store.read(state.id) if state.id and not state.is_folder else None
        if not state.id or (stat.S_ISLNK(state.mode) and leads_outside(path, content or b"")):
            self.left_out.add(path)
            return None
        self.screen.check(path, content)
        if content is None:
            return self._pruned(path, state)
        self._write(state.id, content)
        # The file may have changed between the look at its size and the reading.
        return replace(state, mode=state.mode & ~(stat.S_ISUID | stat.S_ISGID), size=len(content))

    def _pruned(self, path: str, folder: FileState) -> FileState:
        inside = trees.children(self._store, folder).items()
        packed = {name: self._packed(trees.joined(path, name), state) for name, state in inside}
        return replace(folder, id=self._write_listing({name: state for name, state in packed.items() if state}))

    def _write_listing(self, states: dict[str, FileState]) -> str:
        id = trees.put_listing(self._store, states)
        self._write(id, self._store.read(id))
        self._store.commit()  # A recording may be waiting to write.
        return id

    def _write(self, id: str, content: bytes) -> None:
        if id not in self._written:
            self._written.add(id)
            write_content(self._out, content)


def _is_source(path: str) -> bool:
    return not (is_git_path(path) or "__pycache__" in path.split("/") or path.endswith((".pyc", ".pyo")))
