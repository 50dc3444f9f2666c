"""What an undo would do to each file, and what it has to leave alone."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.steps import EffectStep
from agentrewind_cli.workspace.content import Content, EarlierCopy, Version, identity
from agentrewind_cli.workspace.git_copies import HEAD, INDEX, name_of
from agentrewind_cli.workspace.rollback.file_state import LOST_MODE, WalkedFile
from agentrewind_cli.workspace.rollback.folders import FolderChanges
from agentrewind_cli.workspace.rollback.form import restore_form
from agentrewind_cli.workspace.rollback.older_copies import settle
from agentrewind_cli.workspace.rollback.walk import Walk

NOT_WRITABLE = "its folder is not writable"
NOT_OWNABLE = "it belongs to another user or group, which only root could keep"
TOGETHER = "it can only be restored together with {}, which is left alone"


@dataclass(frozen=True)
class PlannedChange:
    path: str
    present: Content | None
    wanted: Content | None
    origin: str = ""
    """Where the wanted content comes from."""
    possibly_older: bool = False


@dataclass
class RollbackPlan:
    changes: list[PlannedChange] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The reason for each thing that is left alone."""
    folders: FolderChanges = field(default_factory=dict)
    partly_known: list[str] = field(default_factory=list)
    undone: dict[str, tuple[str, list[int]]] = field(default_factory=dict)
    """Each path's identity once the plan is applied, and the steps that are then undone there."""
    named_folders: list[str] = field(default_factory=list)
    """Those of the `folders` that are a change of their own, and do not only follow their files."""
    not_covered: list[str] = field(default_factory=list)
    """The folders that snapshots leave out, and the paths outside the project that the run wrote."""

    @property
    def has_changes(self) -> bool:
        return bool(self.changes or self.named_folders)


def plan_undo(steps: Sequence[EffectStep], walk: Walk, globs: Sequence[str], *, trust_backups: bool) -> RollbackPlan:
    """`steps` are newest first. With `trust_backups`, copies that the agent kept outside the project are read."""
    project = walk.project
    for step in steps:
        walk.undo(step)
    changed = {
        path: state.oldest
        for path, state in walk.states.items()
        if state.oldest and not state.problem and (state.pending or state.chmods or (state.origin and state.content))
    }
    project.git.prefetch({path: oldest.commit for path, oldest in changed.items()})
    kept = {identity(state.content) for state in walk.states.values() if not state.pending}
    for path, oldest in changed.items():
        state = walk.states[path]
        copies = [*_backup(oldest, walk, trust_backups), *_tracked(path, oldest, state, walk)]
        settle(state, copies, kept)
        if not state.problem:
            restore_form(state, path, copies, project)
    _join_hard_links(walk)
    groups = connected(walk.states, walk.moves)
    while _spread_problems(walk, groups):
        pass
    plan = RollbackPlan(partly_known=[scope for scope in walk.partly_known if _may_hold(scope, globs)])
    for group in groups:
        if any(is_selected(path, globs) for path in group):
            _add(plan, group, walk)
    plan.left |= {name: reason for name, reason in walk.not_undoable.items() if _may_hold(name, globs)}
    gone = [each.path for each in plan.changes if not each.wanted]
    files = {each.path: each.wanted.version for each in plan.changes if each.wanted}
    made = {folder for folder in walk.folders.made if is_selected(folder, globs)}
    plan.folders = walk.folders.changes(gone, files, plan.undone.keys() | made)
    return plan


def is_selected(path: str, globs: Sequence[str]) -> bool:
    """A glob matches a path, its name or one of its folders. With no glob, everything is selected."""
    file = PurePosixPath(path)
    names = [path, file.name, *map(str, file.parents)]
    variants = {str(PurePosixPath(spelling)) for glob in globs for spelling in (glob, glob.replace("**/", ""))}
    return not globs or any(fnmatchcase(name, glob) or name == glob for name in names for glob in variants)


def _may_hold(scope: str, globs: Sequence[str]) -> bool:
    return scope == "." or is_selected(scope, globs) or any(glob.startswith(f"{scope}/") for glob in globs)


def _backup(oldest: Effect, walk: Walk, trust_backups: bool) -> Iterator[EarlierCopy]:
    if oldest.backup:
        within = walk.project.relative(oldest.backup)
        with suppress(OSError, ValueError):
            copy = Content.at(walk.project.root / within if within else Path(oldest.backup))
            if copy and (within or trust_backups) and not copy.version.is_link:
                yield EarlierCopy("the agent's backup", copy, is_agents=True)


def _tracked(path: str, oldest: Effect, state: WalkedFile, walk: Walk) -> list[EarlierCopy]:
    """git's copies of the file, the most likely one first."""
    # An agent that commits its steps first commits what the user had changed.
    own = [name_of(oldest.commit)] if oldest.commit and oldest.commit.endswith("^") else []
    in_git = walk.project.git.copies(path, oldest.commit)
    copies = [EarlierCopy(each.name, each.content, is_agents=each.name in own) for each in in_git]
    if oldest.label == "mv" and oldest.guessed:  # What the index holds under a moved file's new name is that file.
        copies = [copy for copy in copies if copy.name != name_of(INDEX)]
    latest = [copy for copy in copies if copy.name in (name_of(INDEX), name_of(HEAD))]
    earlier = copies[len(latest) :]
    # A file that outlived the step and was committed since is in the index as the step or a later one left it.
    has_outlived = oldest.kind != "remove" or state.replaced is not None or len(state.pending) > 1
    is_committed = latest and earlier and latest[-1].content.version != earlier[0].content.version
    return earlier + latest if own or (has_outlived and is_committed) else copies


def _join_hard_links(walk: Walk) -> None:
    """Undo an edit under all names of a hard-linked file, because the edit changed them all."""
    on_disk = {each.version.inode: (path, each) for path, each in walk.on_disk.items() if each and each.version.inode}
    edited = {
        found[0]: (path, wanted)
        for path, state in walk.states.items()
        if (wanted := state.content) and (found := on_disk.get(wanted.version.inode)) and _differs(walk, path)
        if wanted.version != found[1].version
    }
    for present, names in walk.project.other_names(edited).items():
        path, wanted = edited[present]
        for name in {present, *names} - {path}:
            twin = walk.state(name)
            if twin.problem or (twin.content and twin.content.version.inode == wanted.version.inode):
                walk.moves.append((path, name))
                if not (twin.problem or _differs(walk, name)):
                    twin.content, twin.origin = wanted, f"{path}, which is the same file"
                elif twin.content and not twin.problem and twin.content.version != wanted.version:
                    twin.problem = f"it is the same file as {path}, and was changed under both names"


def connected(paths: Iterable[str], moves: Iterable[tuple[str, str]]) -> list[list[str]]:
    """The groups of paths that moves connect. Each group is undone completely or not at all."""
    neighbours = defaultdict(list)
    for one, other in moves:
        neighbours[one].append(other)
        neighbours[other].append(one)
    groups, placed = [], set()
    for start in paths:
        if start not in placed:
            placed.add(start)
            groups.append(group := [start])
            for path in group:
                group += (new := [other for other in dict.fromkeys(neighbours[path]) if other not in placed])
                placed.update(new)
    return groups


def _spread_problems(walk: Walk, groups: list[list[str]]) -> bool:
    """Mark the files that a file which is left alone blocks. Returns whether it found a new obstacle."""
    for group in groups:
        if cause := next((path for path in group if walk.states[path].problem), None):
            for path in group:
                if not walk.states[path].problem and _differs(walk, path):
                    walk.states[path].problem = TOGETHER.format(cause)
    blocked = {path: reason for path in walk.states if _differs(walk, path) and (reason := _obstacle(walk, path))}
    for path, reason in blocked.items():
        walk.states[path].problem = reason
    return bool(blocked)


def _differs(walk: Walk, path: str) -> bool:
    state = walk.states[path]
    wanted, present = state.content, walk.on_disk[path]
    if wanted and present and identity(wanted) == identity(present):
        return not state.problem and not wanted.version.is_link and wanted.version.mode != present.version.mode
    return not state.problem and identity(wanted) != identity(present)


def _obstacle(walk: Walk, path: str) -> str:
    def goes(other: str) -> bool:
        return other in walk.states and _differs(walk, other) and walk.states[other].content is None

    root, parents = walk.project.root, [str(parent) for parent in PurePosixPath(path).parents]
    nearest = next(parent for parent in parents if walk.project.is_folder(parent))
    if not os.access(root / nearest, os.W_OK | os.X_OK):
        return NOT_WRITABLE
    if (wanted := walk.states[path].content) is None:
        return ""
    if not can_own(wanted.version, walk.project.folder_at(path)):
        return NOT_OWNABLE
    for parent in parents[: parents.index(nearest)]:
        comes = parent in walk.states and _differs(walk, parent) and walk.states[parent].content is not None
        if comes or (os.path.lexists(root / parent) and not goes(parent)):
            return f"{parent} is not a folder"
    is_other = walk.on_disk[path] is None and os.path.lexists(root / path)
    emptied = (files := walk.project.files_under(path)) and all(map(goes, files))
    return "something that is not a file is in its place" if is_other and not emptied else ""


def can_own(version: Version, folder: Version) -> bool:
    """Whether this user can keep the file's owner. It is true for a removed file, whose owner is only a guess."""
    if sys.platform != "win32" and version.inode and version.owner and os.geteuid():
        groups = {os.getegid(), *os.getgroups(), *(folder.owner or ())[1:]}
        return version.owner[0] == os.geteuid() and version.owner[1] in groups
    return True


def _add(plan: RollbackPlan, group: list[str], walk: Walk) -> None:
    problems = {path: walk.states[path].problem for path in group if walk.states[path].problem}
    plan.left |= problems
    root = walk.project.root
    dated = any(walk.states[path].is_dated for path in group)
    for path in () if problems else group:
        state = walk.states[path]
        plan.undone[path] = identity(state.content), sorted(walk.steps[path])
        if state.is_mode_doubtful:
            plan.left[f"the mode of {path}"] = LOST_MODE
        if _differs(walk, path):
            source = state.content.source if state.content else None
            moved_from = source.relative_to(root).as_posix() if isinstance(source, Path) else None
            origin = f"{moved_from}, moved back" if moved_from not in (None, path) else state.origin
            if state.is_kept_private:
                origin += ", kept private because its mode is not known"
            present = walk.on_disk[path]
            if present and dated:  # So that it can be undone again after --revert.
                present = present.like(replace(present.version, modified=(root / path).lstat().st_mtime_ns))
            origin = origin if state.content else ""
            plan.changes.append(PlannedChange(path, present, state.content, origin, state.possibly_older))
