"""What an undo would do to each file, and what it has to leave alone."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from agentrewind_cli.analysis.rollback.steps import Step
from agentrewind_cli.explore.undo.content import Content, identity
from agentrewind_cli.explore.undo.file_state import FileState
from agentrewind_cli.explore.undo.git_copies import INDEX, name_of
from agentrewind_cli.explore.undo.project import Project
from agentrewind_cli.explore.undo.walk import Walk


@dataclass(frozen=True)
class Change:
    path: str
    present: Content | None
    wanted: Content | None
    origin: str = ""
    """Where the wanted content comes from."""
    possibly_older: bool = False


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The reason for each thing that is left alone."""
    partly_known: list[str] = field(default_factory=list)
    undone: dict[str, tuple[str, list[int]]] = field(default_factory=dict)
    """Each path's identity once the plan is applied, and the steps that are then undone there."""


def plan_undo(steps: Sequence[Step], walk: Walk, globs: Sequence[str], *, trust_backups: bool) -> Plan:
    """`steps` are newest first. With `trust_backups`, copies that the agent kept outside the project are read."""
    project = walk.project
    for step in steps:
        walk.undo(step)
    unsettled = {path: state for path, state in walk.states.items() if state.pending}
    project.git.prefetch({path: state.pending[-1].commit for path, state in unsettled.items()})
    for path, state in unsettled.items():
        state.settle(_copies(path, state, project, trust_backups))
    groups = _groups(walk)
    while _spread_problems(walk, groups):
        pass
    plan = Plan(partly_known=[scope for scope in walk.partly_known if _may_hold(scope, globs)])
    for group in groups:
        if any(is_selected(path, globs) for path in group):
            _add(plan, group, walk)
    plan.left |= {name: reason for name, reason in walk.beyond.items() if _may_hold(name, globs)}
    return plan


def is_selected(path: str, globs: Sequence[str]) -> bool:
    """A glob matches a path, its name or one of its folders. With no glob, everything is selected."""
    file = PurePosixPath(path)
    names = [path, file.name, *map(str, file.parents)]
    return not globs or any(fnmatchcase(name, glob) or name == glob for name in names for glob in _variants(globs))


def _variants(globs: Sequence[str]) -> set[str]:
    return {str(PurePosixPath(spelling)) for glob in globs for spelling in (glob, glob.replace("**/", ""))}


def _may_hold(scope: str, globs: Sequence[str]) -> bool:
    return scope == "." or is_selected(scope, globs) or any(glob.startswith(f"{scope}/") for glob in globs)


def _copies(path: str, state: FileState, project: Project, trust_backups: bool) -> Iterator[tuple[str, Content]]:
    oldest = state.pending[-1]
    if oldest.backup:
        within = project.relative(oldest.backup)
        with suppress(OSError, ValueError):
            copy = Content.at(project.root / within if within else Path(oldest.backup))
            if copy and (within or trust_backups) and not copy.version.is_link:
                yield "the agent's backup", Content.of(copy.text.encode("utf-8", "surrogateescape"), state.mode)
    # What the index holds under a moved file's new name is most often that very file.
    is_replaced = oldest.label == "mv" and oldest.guessed
    yield from (
        copy for copy in project.git.copies(path, oldest.commit) if not is_replaced or copy[0] != name_of(INDEX)
    )


def _groups(walk: Walk) -> list[list[str]]:
    """Paths that moves join are undone together or not at all."""
    neighbours = defaultdict(list)
    for one, other in walk.moves:
        neighbours[one].append(other)
        neighbours[other].append(one)
    groups, placed = [], set()
    for start in walk.states:
        if start not in placed:
            placed.add(start)
            groups.append(group := [start])
            for path in group:
                group += (new := [other for other in dict.fromkeys(neighbours[path]) if other not in placed])
                placed.update(new)
    return groups


def _spread_problems(walk: Walk, groups: list[list[str]]) -> bool:
    """Returns whether it found a new one: a file that stays can stand in the way of another."""
    for group in groups:
        if cause := next((path for path in group if walk.states[path].problem), None):
            for path in group:
                if not walk.states[path].problem and _differs(walk, path):
                    walk.states[path].problem = f"it goes with {cause}, which is left alone"
    blocked = {path: reason for path in walk.states if _differs(walk, path) and (reason := _obstacle(walk, path))}
    for path, reason in blocked.items():
        walk.states[path].problem = reason
    return bool(blocked)


def _differs(walk: Walk, path: str) -> bool:
    state = walk.states[path]
    return not state.problem and identity(state.content) != identity(walk.on_disk[path])


def _obstacle(walk: Walk, path: str) -> str:
    def goes(other: str) -> bool:
        return other in walk.states and _differs(walk, other) and walk.states[other].content is None

    root, parents = walk.project.root, [str(parent) for parent in PurePosixPath(path).parents]
    nearest = next(parent for parent in parents if walk.project.is_folder(parent))
    if not os.access(root / nearest, os.W_OK | os.X_OK):
        return "its folder is not writable"
    if walk.states[path].content is None:
        return ""
    for parent in parents[: parents.index(nearest)]:
        comes = parent in walk.states and _differs(walk, parent) and walk.states[parent].content is not None
        if comes or (os.path.lexists(root / parent) and not goes(parent)):
            return f"{parent} is not a folder"
    is_other = walk.on_disk[path] is None and os.path.lexists(root / path)
    emptied = (files := walk.project.files_under(path)) and all(map(goes, files))
    return "something that is not a file is in its place" if is_other and not emptied else ""


def _add(plan: Plan, group: list[str], walk: Walk) -> None:
    problems = {path: walk.states[path].problem for path in group if walk.states[path].problem}
    plan.left |= problems
    for path in () if problems else group:
        state = walk.states[path]
        plan.undone[path] = identity(state.content), sorted(walk.steps[path])
        if _differs(walk, path):
            source = state.content.source if state.content else None
            moved_from = source.relative_to(walk.project.root).as_posix() if isinstance(source, Path) else None
            origin = f"{moved_from}, moved back" if moved_from else state.origin if state.content else ""
            plan.changes.append(Change(path, walk.on_disk[path], state.content, origin, state.possibly_older))
