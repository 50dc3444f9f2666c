"""Compares the folder of a re-run with what its recording left at the same moment, and keeps it close to that."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase

from msgspec.structs import replace

from agentrewind_cli.session.journal import GIT_FOLDER, FileState, JournalEntry, PathChange, is_inside_path, net_changes
from agentrewind_cli.workspace.git import ignored_paths
from agentrewind_cli.workspace.listing import FolderTooLarge, Listing, is_environment, is_folder
from agentrewind_cli.workspace.scratch.contents import todays_id
from agentrewind_cli.workspace.scratch.copying import ScratchCopy
from agentrewind_cli.workspace.scratch.placing import Relocate, is_direct, place_times
from agentrewind_cli.workspace.scratch.rewinding import real_path
from agentrewind_cli.workspace.snapshots.ids import CHUNK_SIZE, blob_id
from agentrewind_cli.workspace.snapshots.lookout import Lookout

Respell = Callable[[bytes], Iterable[bytes]]
"""Gives the contents that the recorded run may have written in place of this one, with its own folders and ids."""
Wrong = dict[str, tuple[FileState | None, FileState | None]]
"""For each path, its recorded state and its state now."""

_NOT_COMPARED = {GIT_FOLDER, "__pycache__"}
_OF_A_PROCESS = re.compile(r"(\.pid|\.lock|-wal|-shm|-journal)$")
"""These belong to a process that runs now. With a recorded process id, a command could kill a stranger."""


class Follower:
    def __init__(
        self,
        root: str,
        left_out: Collection[str],
        first_state: Callable[[str], FileState | None],
        unchecked: Collection[str],
        copy: ScratchCopy | None,
        *,
        may_place: bool,
    ) -> None:
        """Call this before the program starts. Without a `copy`, the program runs in `root`, which is only read.

        `first_state` says how a path was when the recording began. Paths that fit a pattern in `unchecked` are skipped.
        """
        self._root, self._folder = root, copy.path if copy else root
        self._copy = copy
        self._may_place = may_place
        self._first_state = first_state
        self._unchecked = unchecked
        self._lookout = Lookout(self._folder, [self._folder + path.removeprefix(root) for path in left_out])
        self._lookout.walker.borrowed.update(copy.borrowed_places if copy else ())
        self._listings: dict[str, Listing] = {}
        self._touched_since_last_look()
        self._recorded: dict[str, FileState | None] = {}
        self._due: list[PathChange] = []
        self._outside_git: list[PathChange] = []
        self._touched: set[str] = set()
        self._wrong: Wrong = {}
        self._ignored: list[str] = []

    @property
    def began_as_recorded(self) -> bool:
        return bool(self._copy and self._copy.shows_snapshot)

    def expect(self, entry: JournalEntry) -> None:
        self._due = net_changes([*self._due, *(change for change in entry.changes if is_inside_path(change.path))])
        self._outside_git = net_changes([*self._outside_git, *(change for change in entry.outside if change.after)])
        self._recorded |= {change.path: change.after for change in self._due}

    def compare(self, respell: Respell, *, everywhere: bool) -> Wrong:
        """Looks at each path that either run has changed since the last `settle`. Returns those that git sees."""
        self._touched |= self._touched_since_last_look(everywhere=everywhere)
        # Of a file in a borrowed folder, the journal knows only that it has changed.
        due = {each.path for each in self._due if not self._is_borrowed(each.path)}
        differing: Wrong = {}
        for path in sorted(self._touched | due):
            if self._is_compared(path) and (states := self._unlike(path, respell)):
                differing[path] = states
        ignored = self._ignored_among(differing)
        self._ignored = [path for path in differing if path in ignored]
        self._wrong = {path: states for path, states in differing.items() if path not in ignored}
        return self._wrong

    def settle(self, relocate: Relocate) -> None:
        if self._copy and self._may_place:
            ignored = (PathChange(path=path, after=self._recorded.get(path)) for path in self._ignored)
            self._copy.place(
                [each for each in ignored if each.after and not self._is_in_use(each.path)], relocate, is_needed=False
            )
            self._copy.place([each for each in self._due if each.is_git_state and each.after], relocate)
            for change in self._outside_git:
                self._copy.place_outside_git(change, relocate)
            # A build tool would take what it has just built in a borrowed folder for newer than the next edit.
            if all(is_environment(each) or GIT_FOLDER in each.split(os.sep) for each in self._lookout.walker.borrowed):
                place_times([each for each in self._due if each.path not in self._wrong], self._folder)
            self._touched_since_last_look()
        self._due, self._outside_git, self._touched, self._wrong, self._ignored = [], [], set(), {}, []

    def repair(self, relocate: Relocate) -> list[str] | None:
        """Puts the recorded files in place of the wrong ones, and returns their paths. None if that cannot be done."""
        copy, paths = self._copy, list(self._wrong)
        if not (copy and self._may_place) or not set(copy.edited).isdisjoint(paths):
            return None
        if copy.place([PathChange(path=path, after=self._wrong[path][0]) for path in paths], relocate):
            return None
        self._wrong = {}
        return paths

    def close(self) -> None:
        self._lookout.watcher.close()

    def _touched_since_last_look(self, *, everywhere: bool = False) -> set[str]:
        listings = self._lookout.walker.listings
        try:
            folders = self._lookout.look(everywhere=everywhere) | (self._listings.keys() - listings.keys())
        except FolderTooLarge:  # The paths that the recording changed are still compared.
            return set()
        touched = set()
        for folder in folders:
            old, new = self._listings.pop(folder, {}), listings.get(folder, {})
            if folder in listings:
                self._listings[folder] = dict(new)
            for name in {name for name, _ in old.items() ^ new.items()}:
                if not (is_folder(old.get(name)) and is_folder(new.get(name))):
                    touched.add(os.path.join(folder, name)[len(self._folder) + 1 :].replace(os.sep, "/"))
        return touched

    def _unlike(self, path: str, respell: Respell) -> tuple[FileState | None, FileState | None] | None:
        place = real_path(self._folder, path)
        live = _state_of(place)
        if path in self._recorded:
            recorded = _as_git_sees(self._recorded[path])
        elif self._copy and not self.began_as_recorded and _is_same(_state_of(real_path(self._root, path)), live):
            return None  # The program has written what today's file holds anyway.
        else:
            recorded = _as_git_sees(self._first_state(path))
        if _is_same(recorded, live):
            return None
        if recorded and live and any(_is_same(recorded, each) for each in _respelled(place, live, respell)):
            return None
        return recorded, live

    def _ignored_among(self, paths: Collection[str]) -> set[str]:
        """Today's rules count too, so that the user can have a file ignored after the recording was made."""
        found: set[str] = set()
        for folder in {self._folder, self._root}:
            places = {real_path(folder, path): path for path in paths if path not in found}
            found |= {places[place] for place in ignored_paths(folder, [each for each in places if is_direct(each)])}
        return found

    def _is_compared(self, path: str) -> bool:
        return _NOT_COMPARED.isdisjoint(path.split("/")) and not any(
            fnmatchcase(path, each) for each in self._unchecked
        )

    def _is_borrowed(self, path: str) -> bool:
        place = real_path(self._folder, path)
        return any(place.startswith(folder + os.sep) for folder in self._lookout.walker.borrowed)

    def _is_in_use(self, path: str) -> bool:
        return bool(_OF_A_PROCESS.search(path)) or os.path.lexists(real_path(self._folder, path) + "-wal")


def _state_of(place: str) -> FileState | None:
    with contextlib.suppress(OSError):
        status = os.lstat(place)
        if is_direct(place):
            return _as_git_sees(FileState(mode=status.st_mode, size=status.st_size, id=todays_id(place)))
    return None


def _as_git_sees(state: FileState | None) -> FileState | None:
    return state if state and (stat.S_ISREG(state.mode) or stat.S_ISLNK(state.mode)) else None


def _is_same(recorded: FileState | None, live: FileState | None) -> bool:
    if recorded is None or live is None:
        return recorded is live
    if (recorded.mode ^ live.mode) & (stat.S_IFMT(0o177777) | stat.S_IXUSR):
        return False
    return live.id in (recorded.id, recorded.lf_id or None) if recorded.id else recorded.size == live.size


def _respelled(place: str, state: FileState, respell: Respell) -> list[FileState]:
    with contextlib.suppress(OSError):
        if stat.S_ISLNK(state.mode):
            return [replace(state, id=blob_id(each)) for each in respell(os.fsencode(os.readlink(place)))]
        if state.size <= 16 * CHUNK_SIZE:
            with open(place, "rb") as file:
                return [replace(state, id=blob_id(each)) for each in respell(file.read())]
    return []
