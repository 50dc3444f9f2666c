"""Puts a bundle's content into the user's snapshot store. A stranger may have made it, so everything is checked."""

import atexit
import contextlib
import stat
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.progress import counted
from agentrewind_cli.session.journal import ROOT_PATH, FileState, Workspace, is_inside_path
from agentrewind_cli.session.limits import MAX_DEPTH, MAX_SMALL_FILE_SIZE, MAX_UNPACKED_SIZE
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.bundle import contents_in, refusal
from agentrewind_cli.store.journal import read_journal
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.sources import BundledSession
from agentrewind_cli.workspace.listing import LARGE_FILE, LARGEST_WORKSPACE, Weight
from agentrewind_cli.workspace.packing.rules import is_git_path, leads_outside
from agentrewind_cli.workspace.snapshots import trees
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore, UnusableStore
from agentrewind_cli.workspace.snapshots.holds import SessionHold
from agentrewind_cli.workspace.snapshots.needs import needed_states
from agentrewind_cli.workspace.snapshots.sweeping import drop_unused

_MOST_CONTENTS = 3 * LARGEST_WORKSPACE.paths
_LONGEST_PATH = 4096
_TOO_LARGE = "its workspace is too large or too deep"
_received: set[tuple[Path, str]] = set()


def receive_opened(session: Session) -> None:
    """Receives the content of a bundle that was opened in place. It is safe for as long as this process lives."""
    if not (isinstance(session, BundledSession) and session.meta.workspace and session.bundle.is_file()):
        return
    if (key := (session.bundle, session.meta.workspace.start)) not in _received:
        receive(session.bundle, session.path, None)
        _received.add(key)


def receive(bundle: Path, folder: Path, target: Path | None, max_size: int = MAX_UNPACKED_SIZE) -> None:
    """`folder` has the bundle's session now. `target` is where that will stay, if anywhere."""
    meta = StoredSession(folder).meta
    if not (meta.workspace and meta.workspace.packed):
        return
    with contextlib.closing(SnapshotStore()) as store:
        try:
            with store.writing():
                arrival = _Arrival(store, bundle, max_size)
                if not arrival.sizes:  # The session was unpacked, and then packed again without --workspace.
                    return
                needed, written = arrival.check(meta.workspace, folder)
                atexit.register(SessionHold(meta.uid).release)
                store.keep(meta.uid, target, [meta.workspace.start], is_listing=True, is_needed=False)
                store.keep(meta.uid, target, needed, is_listing=False, is_needed=target is not None)
                store.keep(meta.uid, target, written, is_listing=False, is_needed=False)
        except UnusableStore:
            raise
        except (RewindError, ValueError) as error:
            with store.writing(alone=True):
                drop_unused(store)
            if isinstance(error, SnapshotError | ValueError):
                reason = str(error).rstrip(".")
                raise refusal(bundle, reason[:1].lower() + reason[1:]) from None
            raise


class _Arrival:
    """The contents of one bundle. Each is stored under its own hash, so a changed one is missed by its listing."""

    def __init__(self, store: SnapshotStore, bundle: Path, max_size: int) -> None:
        self._store = store
        self.sizes: dict[str, int] = {}
        for number, content in enumerate(counted(contents_in(bundle, max_size, LARGE_FILE), "Storing the workspace")):
            if number >= _MOST_CONTENTS or (id := store.put(content)) in self.sizes:
                raise ValueError("it has too many files, or the same one twice")
            self.sizes[id] = len(content)
        # A few listings that name each other many times can describe a tree of any size.
        self._limit = Weight(_MOST_CONTENTS, max_size)
        self._weights: dict[tuple[str, int], Weight] = {}
        self._listing_bytes = 0

    def check(self, workspace: Workspace, session: Path) -> tuple[set[str], set[str]]:
        """Raises ValueError or SnapshotError. Returns its ids that the journal needs, and those that the run wrote."""
        if not is_inside_path((workspace.folder or ROOT_PATH).replace("\\", "/")):
            raise ValueError("its command's folder is outside its workspace")
        self._count_listing(workspace.start)
        self._check(ROOT_PATH, trees.root_state(self._store, workspace.start))
        needed, written = set(), set()
        for entry in read_journal(session):
            for change in entry.changes:
                written |= {change.after.id} if change.after and change.after.id in self.sizes else set()
                for state in needed_states(entry, change):
                    if state.id in self.sizes:
                        needed.add(state.id)
                        self._check_needed(change.path, state)
        return needed, written - needed

    def _check_needed(self, path: str, state: FileState) -> None:
        if state.is_folder:
            self._check(ROOT_PATH, state)
        elif stat.S_ISLNK(state.mode):
            self._check_link(path, state)

    def _check(self, path: str, state: FileState) -> Weight:
        """Returns the weight of what is at and below the path."""
        size = self._size_of(state.id)
        if path.count("/") > MAX_DEPTH or len(path) > _LONGEST_PATH:
            raise ValueError(_TOO_LARGE)
        is_plain = state.mode & ~0o1777 in (stat.S_IFREG, stat.S_IFLNK) and state.size == size
        if not (0 <= state.mode < 1 << 16 and abs(state.modified) < 1 << 63 and (is_plain or state.is_folder)):
            raise ValueError(f"{path!r} is not a plain file, a link or a folder")
        if is_git_path(path):
            raise ValueError(f"{path!r} is a part of git's own state")
        if stat.S_ISLNK(state.mode):
            self._check_link(path, state)
        return self._check_folder(path, state) if state.is_folder else Weight(1, size)

    def _check_folder(self, path: str, state: FileState) -> Weight:
        """A listing is checked once for each depth, because that decides where its links lead."""
        key = state.id, 0 if path == ROOT_PATH else path.count("/") + 1
        if key not in self._weights:
            self._count_listing(state.id)
            inside = trees.children(self._store, state).items()
            weights = [Weight(1, self.sizes[state.id])]
            weights += (self._check(trees.joined(path, name), child) for name, child in inside)
            self._weights[key] = Weight(sum(each.paths for each in weights), sum(each.size for each in weights))
        if self._weights[key].exceeds(self._limit):
            raise ValueError(_TOO_LARGE)
        return self._weights[key]

    def _check_link(self, path: str, state: FileState) -> None:
        if self.sizes[state.id] > _LONGEST_PATH or leads_outside(path, self._store.read(state.id)):
            raise ValueError(f"the link {path!r} leads outside its workspace")

    def _count_listing(self, id: str) -> None:
        self._listing_bytes += self._size_of(id)
        if self._listing_bytes > MAX_SMALL_FILE_SIZE:
            raise ValueError(_TOO_LARGE)

    def _size_of(self, id: str) -> int:
        if id not in self.sizes:
            raise ValueError("a part of its workspace is missing, or does not match its hash")
        return self.sizes[id]
