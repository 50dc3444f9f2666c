"""Takes the snapshots of one recording, and writes what changed between them into its journal."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError, Say, explain
from agentrewind_cli.progress import working
from agentrewind_cli.session.journal import FileState, JournalEntry, PathChange
from agentrewind_cli.store.recorder import Recorder
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.listing import (
    CHANGED,
    LARGEST_WORKSPACE,
    MODE,
    MODIFIED,
    SIZE,
    FolderTooLarge,
    Walker,
    is_environment,
)
from agentrewind_cli.workspace.open_outputs import output_files
from agentrewind_cli.workspace.snapshots.database import DamagedStore, SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.holds import SessionHold
from agentrewind_cli.workspace.snapshots.ids import CHUNK_SIZE, blob_id
from agentrewind_cli.workspace.snapshots.limit import LIMIT_VARIABLE, size_limit, trim
from agentrewind_cli.workspace.snapshots.needs import keep_needed
from agentrewind_cli.workspace.snapshots.taking import Snapshotter
from agentrewind_cli.workspace.snapshots.trees import changes_between, put_listing, root_state
from agentrewind_cli.workspace.standard_folders import with_place

_MOST_NAMED = 5
_MOST_BORROWED_CHANGES = 100
_MOST_MEMORY_FILES = 1000
_LARGEST_LOG = 256 << 20


class Tracker:
    """If a snapshot fails, it tells the user and takes no more. The recording goes on."""

    def __init__(
        self,
        recorder: Recorder,
        root: Path,
        environ: Mapping[str, str],
        say: Say,
        borrowed: Collection[str] = (),
        *,
        real_root: Path | None = None,
    ) -> None:
        """Takes the first snapshot, or raises FolderTooLarge or SnapshotError. For a copy, `real_root` is given."""
        self.root = root
        self.own_paths = roots.own_paths(recorder.path, real_root or root, environ)
        self._left_out = (
            [str(root) + path.removeprefix(str(real_root)) for path in self.own_paths] if real_root else self.own_paths
        )
        self._recorder = recorder
        self._environ = environ
        self._say = say
        self._store = SnapshotStore()
        self._limit = size_limit()
        self._hold: SessionHold | None = None
        self._git: Snapshotter | None = None
        self._is_in_copy = real_root is not None
        self._snapshots: set[str] = set()
        self._changed: set[str] = set()
        self._has_stopped = False
        try:
            self.start = self._begin(borrowed)
        except DamagedStore as error:
            say(f"{error.message} A new one begins, and the old one is now {self._store.set_aside()}.")
            self.start = self._begin(borrowed)
        real = str(real_root or root)
        self._git_folder = roots.outside_git_folder(real, real)
        # In a copy, the repository is as far from the project as the real one is.
        place = os.path.normpath(os.path.join(root, os.path.relpath(self._git_folder or real, real)))
        self._git = Snapshotter(self._store, place, ()) if self._git_folder else None
        self._git_state = self._outside_git_state(is_last=False)

    @property
    def is_watching(self) -> bool:
        """Whether a snapshot costs next to nothing if nothing has changed."""
        return self._snapshotter.watcher.works

    def add(self, entry: JournalEntry) -> None:
        """Adds an entry that is already filled, and keeps the files that it needs in the store."""
        with self._stopping_on_failure(), self._store.writing():
            self._add(entry)

    def snapshot(self, entry: JournalEntry, *, is_last: bool = False) -> None:
        """Fills the entry with what has changed since the last snapshot, and adds it to the journal."""
        if not self._has_stopped:
            self._take(entry, is_last=is_last)
        before, after = self._git_state, self._git_state and self._outside_git_state(is_last=is_last)
        if before and after and before.id != after.id:
            change = PathChange(path=roots.shortened(self._git_folder), before=before, after=after)
            self.add(JournalEntry(tick=entry.tick, outside=[change]))
            self._git_state = after
        if is_last:
            self._apply_limit()

    def keep_outside(self, path: Path, first_copy: Path | None, *, is_lost: bool, by_tool: bool) -> None:
        """Keeps the state that a path outside the workspace had before the program first wrote to it."""
        with self._stopping_on_failure(), self._store.writing():
            before = FileState(mode=stat.S_IFREG | 0o600) if is_lost else None
            if first_copy:
                before = self._stored_state(first_copy)
            change = PathChange(path=roots.shortened(str(path)), before=before, by_tool=by_tool)
            self._add(JournalEntry(outside=[with_place(change, path, self.root, self._environ)]))

    def keep_agents_files(self, memory: Iterable[Path], logs: Iterable[Path]) -> None:
        """Keeps a coding agent's memory and the logs that it may continue. No shim sees a native program write them."""
        with self._stopping_on_failure(), self._store.writing():
            found = [(Path(os.path.realpath(path)), True) for path in logs]
            for folder in (Path(os.path.realpath(path)) for path in memory):
                inside = list(islice(folder.rglob("*"), _MOST_MEMORY_FILES + 1))
                if len(inside) <= _MOST_MEMORY_FILES:
                    found += [(path, False) for path in (folder, *inside) if path == folder or path.is_file()]
            changes = [self._as_found(path, is_log=is_log) for path, is_log in found if self.root not in path.parents]
            self._add(JournalEntry(inherited=True, outside=changes))

    def close(self) -> None:
        self._snapshotter.watcher.close()
        if self._git:
            self._git.watcher.close()
        self._store.close()
        if self._hold:
            self._hold.release()

    def _as_found(self, path: Path, *, is_log: bool) -> PathChange:
        before = None
        if path.exists():
            is_kept = path.stat().st_size <= _LARGEST_LOG
            before = self._stored_state(path) if is_kept else FileState(mode=stat.S_IFREG | 0o600)
        change = PathChange(path=roots.shortened(str(path)), before=before, is_log=is_log)
        return with_place(change, path, self.root, self._environ)

    def _take(self, entry: JournalEntry, *, is_last: bool) -> None:
        with self._stopping_on_failure():
            if folders := self._snapshotter.look(everywhere=is_last):
                with self._store.writing():
                    old, new = self._snapshotter.last, self._keep_snapshot(folders)
                    changes = list(map(self._with_lf_ids, changes_between(self._store, old, new))) if old != new else []
                    changes += self._changes_in_borrowed_folders() if is_last else []
                    self._add(replace(entry, snapshot=new, changes=changes))
                    self._changed.update(change.path for change in changes if change.after)
                    if is_last:
                        self._name_skipped()
                        self._snapshotter.save_cache()
                        if not self._recorder.failure:
                            self._store.release(self._recorder.meta.uid, self._snapshots)
            if is_last and (workspace := self._recorder.meta.workspace):
                workspace.end = self._snapshotter.last
                if self._changed and not self._is_in_copy and (outputs := output_files(self.root, self._changed)):
                    workspace.outputs = self._recorder.redactor.value(outputs)

    def _apply_limit(self) -> None:
        try:
            if not trim(self._store, self._limit) and not self._is_in_copy:
                self._say(
                    "The snapshot store is over its size limit, because it keeps this recording and the files that "
                    "runs have changed or deleted. Delete the sessions that you do not need and run `agentrewind gc`, "
                    f"or raise {LIMIT_VARIABLE}."
                )
        except SnapshotError as error:
            if not self._has_stopped:
                self._say(f"{error.message} Its size limit was not applied.")

    def _begin(self, borrowed: Collection[str]) -> str:
        self._snapshotter = Snapshotter(self._store, str(self.root), self._left_out)
        self._snapshotter.walker.borrowed.update(borrowed)
        try:
            with working("Taking the first snapshot"), self._store.writing():
                self._hold = SessionHold(self._recorder.meta.uid)
                start = self._keep_snapshot(self._snapshotter.look())
        except BaseException:
            self.close()
            raise
        return start

    def _outside_git_state(self, *, is_last: bool) -> FileState | None:
        """Takes a snapshot of the repository to which the workspace belongs as a worktree or a submodule."""
        with contextlib.suppress(FolderTooLarge, SnapshotError, OSError):
            if self._git and (folders := self._git.look(everywhere=is_last)):
                with self._store.writing():
                    snapshot = self._git.store_changes(folders)
                    self._keep([snapshot], is_listing=True, is_needed=False)
                    if is_last:
                        self._git.save_cache()
                    return root_state(self._store, snapshot)
        return None

    def _keep_snapshot(self, folders: set[str]) -> str:
        snapshot = self._snapshotter.store_changes(folders)
        # Until the last snapshot, nobody knows which files the run has destroyed. If it is killed, nobody ever will.
        self._keep([snapshot], is_listing=True, is_needed=not self._is_in_copy)
        self._snapshots.add(snapshot)
        return snapshot

    def _add(self, entry: JournalEntry) -> None:
        if not (entry.changes or entry.outside):
            return
        keep_needed(self._store, self._recorder.meta.uid, self._recorder.path, entry)
        self._recorder.add_to_journal(entry)

    def _keep(self, ids: Iterable[str], *, is_listing: bool, is_needed: bool) -> None:
        self._store.keep(self._recorder.meta.uid, self._recorder.path, ids, is_listing=is_listing, is_needed=is_needed)

    def _stored_state(self, path: Path) -> FileState:
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            return self._names_only(path)
        if stat.S_ISLNK(status.st_mode):
            id = self._store.put(os.fsencode(os.readlink(path)))
        else:
            with path.open("rb") as file:
                id = self._store.put_file(file)
        return FileState(mode=status.st_mode, modified=status.st_mtime_ns, size=status.st_size, id=id)

    def _names_only(self, path: Path) -> FileState:
        """A state folder may also hold credentials, so only the files that the run changes have their content kept."""
        if not path.is_dir():
            return FileState(mode=stat.S_IFREG | 0o600)
        names = {each.name: self._names_only(each) for each in path.iterdir()}
        return FileState(mode=stat.S_IFDIR | 0o700, id=put_listing(self._store, names))

    def _with_lf_ids(self, change: PathChange) -> PathChange:
        return replace(change, before=self._with_lf_id(change.before), after=self._with_lf_id(change.after))

    def _with_lf_id(self, state: FileState | None) -> FileState | None:
        if state and state.id and stat.S_ISREG(state.mode) and state.size <= CHUNK_SIZE:
            data = self._store.read(state.id)
            if b"\r\n" in data and b"\0" not in data:
                return replace(state, lf_id=blob_id(data.replace(b"\r\n", b"\n")))
        return state

    def _changes_in_borrowed_folders(self) -> list[PathChange]:
        """Finds files that the run wrote in heavy folders. What they held before is unknown, but they can be named."""
        changes, began = [], self._snapshotter.walker.started_at
        for folder in sorted(each for each in self._snapshotter.walker.borrowed if not is_environment(each)):
            walker = Walker(folder, self._left_out, borrows=False)
            with contextlib.suppress(FolderTooLarge, OSError):
                walker.walk(folder)
            for parent, listing in walker.listings.items():
                for name, stamp in listing.items():
                    if stat.S_ISREG(stamp[MODE]) and min(stamp[CHANGED], stamp[MODIFIED]) >= began:
                        path = Path(parent, name).relative_to(self.root).as_posix()
                        after = FileState(mode=stamp[MODE], modified=stamp[MODIFIED], size=stamp[SIZE])
                        changes.append(PathChange(path=path, before=FileState(mode=stamp[MODE]), after=after))
        return [each for each in changes if ".git/" not in each.path and "__pycache__/" not in each.path][
            :_MOST_BORROWED_CHANGES
        ]

    def _name_skipped(self) -> None:
        workspace = self._recorder.meta.workspace
        paths = [os.path.relpath(path, self.root) for path in self._snapshotter.newly_skipped()]
        if paths and workspace and not workspace.in_copy:
            more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
            self._say(
                f"Snapshots leave out {', '.join(paths[:_MOST_NAMED])}{more}. "
                "A re-run gets today's version, and a rollback cannot restore it."
            )

    @contextlib.contextmanager
    def _stopping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (SnapshotError, FolderTooLarge, OSError) as error:
            if not self._has_stopped:
                reason = f"{self.root} has grown too large." if isinstance(error, FolderTooLarge) else explain(error)
                self._say(f"{reason} No more snapshots are taken, so later changes to files cannot be put back.")
            self._has_stopped = True


def start_tracking(
    recorder: Recorder,
    candidates: Sequence[Path],
    folder: Path,
    environ: Mapping[str, str],
    say: Say,
    *,
    is_chosen: bool,
) -> Tracker | None:
    """Makes the first of the `candidates` that is small enough the workspace of a command that runs in `folder`."""
    for root in candidates:
        try:
            tracker = Tracker(recorder, root, environ, say)
        except FolderTooLarge:
            if is_chosen:
                limit = f"{LARGEST_WORKSPACE.paths:,} files or {LARGEST_WORKSPACE.size >> 30} GiB"
                problem = f"The workspace {root} has over {limit} that git does not ignore."
                raise RewindError(problem, "Choose a smaller folder, or pass --no-workspace.") from None
            continue
        except SnapshotError as error:
            say(f"{error.message} This recording has no snapshots, so its files cannot be put back.")
            return None
        if root != candidates[0]:
            say(f"{candidates[0]} is too large for snapshots, so they are taken of {root} alone.")
        recorder.runs_in(str(folder), str(root))
        recorder.keep_workspace(roots.described(root, folder, tracker.start))
        return tracker
    reason = f"{candidates[-1]} is too large" if candidates else "the command runs in the home folder"
    say(f"This recording has no snapshots, because {reason}. --workspace DIR names the folder that it works in.")
    return None
