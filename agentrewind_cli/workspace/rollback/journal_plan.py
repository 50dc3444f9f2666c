"""Plans a rollback from a journal. It does not matter who wrote the journal."""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from agentrewind_cli.session.journal import GIT_FOLDER, ROOT_PATH, FileState, JournalEntry
from agentrewind_cli.session.placeholders import OPENING
from agentrewind_cli.workspace.content import Content, Version, identity
from agentrewind_cli.workspace.project import Project
from agentrewind_cli.workspace.rollback.disk import CannotRestore, FilesOnDisk, folders_above, parent_of
from agentrewind_cli.workspace.rollback.file_state import CHANGED
from agentrewind_cli.workspace.rollback.form import new_mode
from agentrewind_cli.workspace.rollback.git_state import GitState
from agentrewind_cli.workspace.rollback.histories import ChosenSteps, Histories, PathHistory, is_git_folder, is_same
from agentrewind_cli.workspace.rollback.plan import (
    NOT_OWNABLE,
    NOT_WRITABLE,
    TOGETHER,
    PlannedChange,
    RollbackPlan,
    can_own,
    connected,
    is_selected,
)
from agentrewind_cli.workspace.rollback.targets import NOT_KEPT, Targets
from agentrewind_cli.workspace.rollback.unlisted import BYTECODE
from agentrewind_cli.workspace.rollback.walk import OUTSIDE
from agentrewind_cli.workspace.snapshots.ids import blob_id

SNAPSHOT = "the snapshot"
_LACKING = "neither the snapshots, the log nor git holds its earlier content"
_MIXED = "no snapshot was taken between these steps, so its change may belong to a step that stays"
_UNKNOWN_AUTHOR = (
    "no snapshot shows whether step {0} or somebody else changed it; `{1} DIR --step {0}` has it as it was"
)
_STRANGERS_GIT = "git's state is restored only from snapshots that you took on this machine"


@dataclass(frozen=True)
class JournalSource:
    """A journal whose paths are relative to the project's root, and what else is known about its run."""

    entries: Sequence[JournalEntry]
    is_own: Callable[[FileState], bool] = lambda state: False
    """Whether the user's own run stored this state. Git runs what is in `.git`, so nothing else is written there."""
    may_merge: Callable[[str], bool] = lambda path: False
    """Whether the file is restored around the user's later edits to other lines."""
    checkout: str = "agentrewind checkout SESSION"
    """The command that writes the files of an earlier moment."""
    other_copy: Callable[[str], PlannedChange | None] = lambda path: None
    """Another way to restore a file whose content is lacking."""
    undone: Mapping[str, list[int]] = field(default_factory=dict)
    """For each path, the steps that an earlier rollback took back."""


class JournalPlanner:
    def __init__(self, source: JournalSource, project: Project, chosen: ChosenSteps) -> None:
        self.lacks_content = False
        self._source = source
        self._project = project
        self._disk = FilesOnDisk(project.root)
        self._histories = Histories(source.entries, chosen, source.undone)
        self._targets = Targets(self._disk, project.contents)
        self._links = list(self._histories.moves)
        self._wanted: dict[str, FileState | None] = {}
        self._changes: dict[str, PlannedChange] = {}
        self._left: dict[str, str] = {}
        self._restored_in_git: dict[str, str] = {}
        """For the id of each file that goes back into a `.git` folder: that folder."""

    def plan(self, globs: Sequence[str]) -> RollbackPlan:
        # What goes away comes last, because a repository may go only if its objects come back in another place.
        for path, history in sorted(self._selected(globs).items(), key=lambda each: each[1].is_new):
            with self._leaving(path):
                self._want(path, history)
        self._remove_bytecode()
        self._find_contents()
        groups = connected([*self._wanted, *self._left], self._links)
        while self._leave_what_is_blocked(groups):
            pass
        plan = RollbackPlan([self._changes[path] for path in sorted(self._changes) if path in self._wanted])
        in_git = {path for path in self._left if GIT_FOLDER in path.split("/")[:-1] and self._left[path] != OUTSIDE}
        named = (path for path in sorted(self._left) if not _is_bytecode(path))
        plan.left = {path: self._left[path] for path in named if path not in in_git or _is_cause(self._left[path])}
        plan.left |= {f"the mode of {path}": CHANGED for path in sorted(self._targets.own_modes - self._left.keys())}
        for change in plan.changes:
            plan.undone[change.path] = identity(change.wanted), sorted(self._targets.steps.get(change.path, ()))
        self._add_folders(plan)
        return plan

    def _selected(self, globs: Sequence[str]) -> dict[str, PathHistory]:
        paths = {path: each for path, each in self._histories.paths.items() if each.stretches or each.is_mixed}
        groups = (group for group in connected(paths, self._links) if any(is_selected(each, globs) for each in group))
        selected = {path for group in groups for path in group}
        for folder in {folder for path in selected for folder in folders_above(path)} & paths.keys():
            # A folder that came or went with the selected files follows them.
            states = [state for stretch in paths[folder].stretches for state in stretch.states]
            if None in states and all(state is None or state.is_folder for state in states):
                selected.add(folder)
        return {path: history for path, history in paths.items() if path in selected}

    @contextmanager
    def _leaving(self, path: str) -> Iterator[None]:
        try:
            yield
        except CannotRestore as reason:
            self._leave(path, str(reason))
        except OSError as error:
            self._leave(path, f"it cannot be read ({error.strerror})")
        except ValueError:
            self._leave(path, "no file can have this name here")

    def _leave(self, path: str, reason: str) -> None:
        self._left[path] = reason
        self._wanted.pop(path, None)

    def _want(self, path: str, history: PathHistory) -> None:
        states = [state for stretch in history.stretches for state in stretch.states]
        are_folders = all(state and state.is_folder for state in (*states, history.last))
        if not self._project.may_hold(parent_of(path) if is_git_folder(path) else path):
            raise CannotRestore(OUTSIDE)
        if OPENING in path:
            raise CannotRestore("its name is redacted, and the vault is not available")
        if not all(map(_is_valid, filter(None, states))) or (path == ROOT_PATH and not are_folders):
            raise CannotRestore("the journal gives it a state that it cannot have")
        if history.is_mixed and (is_git_folder(path) or not are_folders):
            if history.doubted_step is None:
                raise CannotRestore(_MIXED)
            if history.first and not is_git_folder(path) and self._is_as(path, history.first.before):
                return
            raise CannotRestore(_UNKNOWN_AUTHOR.format(history.doubted_step, self._source.checkout))
        if is_git_folder(path):
            self._want_git_state(path, history)
            return
        may_merge = self._source.may_merge(path) or path in self._source.undone
        self._set(path, self._targets.find(path, history, may_merge=may_merge))

    def _is_as(self, path: str, state: FileState | None) -> bool:
        now = self._disk.state(path)
        return is_same(state, now) and (state and state.mode) == (now and now.mode)

    def _want_git_state(self, path: str, history: PathHistory) -> None:
        first = history.stretches[0].states[0]
        if first and not self._source.is_own(first):
            raise CannotRestore(_STRANGERS_GIT)
        git = GitState(path, self._disk, self._project.contents.store)
        wanted = git.undone(history.stretches, self._restored_in_git)
        states = (self._disk.state(each) for each in wanted if first is None or not first.is_folder)
        sources = {self._restored_in_git.get(state.id) for state in states if state}
        self._links += [(path, source) for source in sources if source]
        self._restored_in_git |= {state.id: path for state in wanted.values() if state and state.id}
        self._links += [(path, each) for each in wanted]
        for each, state in wanted.items():
            self._set(each, state)

    def _set(self, path: str, state: FileState | None) -> None:
        now = self._disk.state(path)
        if not is_same(state, now) or (state and now and (state.mode, state.modified) != (now.mode, now.modified)):
            self._wanted[path] = state

    def _remove_bytecode(self) -> None:
        """Python may have run since. Its bytecode must not keep a folder that the run made."""
        for folder in [path for path, state in self._wanted.items() if not (state and state.is_folder)]:
            with self._leaving(cache := f"{folder}/{BYTECODE}"):
                if self._disk.is_folder(cache):
                    files = (path for path in self._disk.inside(cache) if path.endswith(".pyc"))
                    self._wanted |= dict.fromkeys([cache, *files])

    def _find_contents(self) -> None:
        root = self._project.root
        files = {path: state for path, state in self._wanted.items() if state and not state.is_folder}
        # A moved file still has the content under its new name.
        here = {state.id: path for path in self._wanted if (state := self._disk.state(path)) and state.id}
        sought = {str(root / path): each for path, each in files.items() if each.id not in here}
        lacking = self._project.contents.lacking({k: v for k, v in sought.items() if v.id not in self._targets.merged})
        for path, state in list(self._wanted.items()):
            with self._leaving(path):
                if state and not state.id and not (state.is_folder and self._disk.is_folder(path)):
                    raise CannotRestore(NOT_KEPT)
                present = self._present(path)
                if state is None or state.is_folder:
                    self._changes |= {path: PlannedChange(path, present, None)} if present else {}
                elif str(root / path) in lacking:
                    self._changes[path] = self._from_other_copy(path, state, present)
                else:
                    self._changes[path] = self._from_journal(path, state, present, here.get(state.id))

    def _present(self, path: str) -> Content | None:
        status = self._disk.status(path)
        content = Content.at(self._project.root / path) if status else None
        return content.like(replace(content.version, modified=status.st_mtime_ns)) if content and status else None

    def _from_journal(self, path: str, state: FileState, present: Content | None, twin: str | None) -> PlannedChange:
        version, origin = self._version(path, state, present), SNAPSHOT
        if twin and (found := self._present(twin)):
            content = found.like(version)
        else:
            content = Content.streamed(partial(self._targets.chunks, state.id), version)
        if version.is_link and b"\0" in content.data:
            raise CannotRestore("no link can have the target that the journal gives it")
        if state.id in self._targets.merged:
            content, origin = content.like(replace(version, modified=None)), f"{SNAPSHOT}, with the later edits"
        return PlannedChange(path, present, content, origin)

    def _from_other_copy(self, path: str, state: FileState, present: Content | None) -> PlannedChange:
        self.lacks_content |= not _is_bytecode(path)
        other = None if _is_bytecode(path) else self._source.other_copy(path)
        if not (other and other.wanted and other.wanted.version.is_link == stat.S_ISLNK(state.mode)):
            raise CannotRestore(_LACKING)
        is_exact, version = blob_id(other.wanted.data) == state.id, self._version(path, state, present)
        content = other.wanted.like(version if is_exact else replace(version, modified=None))
        return PlannedChange(path, present, content, other.origin, possibly_older=not is_exact)

    def _version(self, path: str, state: FileState, present: Content | None) -> Version:
        """A file that still exists keeps its owner and its other names. Any other gets the owner of its folder."""
        mode = state.mode
        if not state.is_folder and mode & (stat.S_ISUID | stat.S_ISGID) and not self._source.is_own(state):
            mode &= ~(stat.S_ISUID | stat.S_ISGID)
        if present and stat.S_IFMT(present.version.mode) == stat.S_IFMT(mode):
            return replace(present.version, mode=mode, modified=state.modified)
        return Version(mode=mode, modified=state.modified, owner=self._folder(self._nearest_folder(path)).owner)

    def _leave_what_is_blocked(self, groups: list[list[str]]) -> bool:
        """Returns whether the plan has become smaller, which may block something else."""
        count = len(self._wanted)
        for group in groups:
            if cause := next((path for path in group if path in self._left and _is_cause(self._left[path])), None):
                for path in group:
                    if path in self._wanted or (is_git_folder(path) and path not in self._left):
                        self._leave(path, TOGETHER.format(cause))
        needed = {folder for path, state in self._wanted.items() if state for folder in folders_above(path)}
        for path in sorted(self._wanted, reverse=True):  # What a folder holds comes before the folder.
            with self._leaving(path):
                self._check(path, needed)
        return len(self._wanted) < count

    def _check(self, path: str, needed: Collection[str]) -> None:
        state, change = self._wanted[path], self._changes.get(path)
        if self._disk.is_folder(path) and not (state and state.is_folder):
            staying = [each for each in self._disk.inside(path) if self._wanted.get(each, True) is not None]
            if strange := [each for each in staying if each not in self._histories.paths and not _is_bytecode(each)]:
                raise CannotRestore(f"it holds {strange[0]}, which the snapshots do not have")
            if staying or path in needed:
                if state:
                    raise CannotRestore("a folder that is not empty is in its place")
                del self._wanted[path]
                return
        for folder in folders_above(path) if state else ():
            will_be = self._wanted[folder] if folder in self._wanted else self._disk.state(folder)
            if will_be and not will_be.is_folder:
                raise CannotRestore(f"{folder} is not a folder")
        if path != ROOT_PATH and not self._may_write_in(self._nearest_folder(path)):
            raise CannotRestore(NOT_WRITABLE)
        if change and change.wanted and not can_own(change.wanted.version, self._folder(self._nearest_folder(path))):
            raise CannotRestore(NOT_OWNABLE)

    def _may_write_in(self, folder: str) -> bool:
        """Its owner can make a folder writable for a moment."""
        is_own = sys.platform != "win32" and (self._folder(folder).owner or (None,))[0] == os.geteuid()
        return is_own or os.access(self._project.root / folder, os.W_OK | os.X_OK)

    def _add_folders(self, plan: RollbackPlan) -> None:
        """The folders around a change are in the plan too, because writing in them changes their time."""
        around = {folder for path in self._wanted for folder in folders_above(path)}
        needed = {folder for path, state in self._wanted.items() if state for folder in folders_above(path)}
        parents = set(map(parent_of, self._wanted))
        for path in sorted(around | self._wanted.keys()):
            present = self._folder(path) if self._disk.is_folder(path) else None
            state, wanted = self._wanted.get(path), None
            if state and state.is_folder:
                wanted = replace(present or self._version(path, state, None), mode=state.mode, modified=state.modified)
            elif path not in self._wanted and present:
                wanted = present
            elif path in needed:
                wanted = replace(
                    self._version(path, FileState(mode=new_mode(stat.S_IFDIR, runs=True)), None), modified=None
                )
            stretches = self._histories.paths.get(path, PathHistory()).stretches
            first = stretches[0].states[0] if stretches and path in parents else None
            if wanted and first and first.is_folder and first.id and _is_valid(first):
                wanted = replace(wanted, modified=first.modified)
            if present or wanted:
                plan.folders[path] = present, wanted
        pairs = plan.folders.items()
        plan.named_folders = [path for path, (old, new) in pairs if not (old and new and old.mode == new.mode)]
        if not (plan.changes or plan.named_folders):  # Only times go back.
            plan.named_folders = [path for path, (old, new) in pairs if old != new]

    def _nearest_folder(self, path: str) -> str:
        return next(filter(self._disk.is_folder, folders_above(path)), ROOT_PATH)

    def _folder(self, path: str) -> Version:
        status = self._disk.status(path)
        assert status
        return replace(Version.of(status), modified=status.st_mtime_ns)


def _is_bytecode(path: str) -> bool:
    """Python makes it again, so it is not worth a mention if it stays."""
    return path.rpartition("/")[2] == BYTECODE or (BYTECODE in path.split("/") and path.endswith(".pyc"))


def _is_cause(reason: str) -> bool:
    return not reason.startswith(TOGETHER.partition("{")[0])


def _is_valid(state: FileState) -> bool:
    is_in_range = 0 <= state.mode < 1 << 16 and abs(state.modified) < 1 << 63
    return is_in_range and stat.S_IFMT(state.mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
