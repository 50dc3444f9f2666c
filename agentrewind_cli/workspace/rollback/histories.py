"""Reads a journal path by path, and finds the changes that belong to the steps which are undone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from stat import S_IFMT

from agentrewind_cli.session.journal import GIT_FOLDER, FileState, JournalEntry, PathChange

_BEFORE_THE_FIRST_STEP = -1


@dataclass(frozen=True)
class ChosenSteps:
    """Step `first` and all that follow, unless `only` names some."""

    first: int = 0
    only: frozenset[int] = frozenset()

    def hold_any(self, low: int, high: int) -> bool:
        if self.only:
            return any(low <= step <= high for step in self.only)
        return not self.first or high >= self.first

    def hold_all(self, low: int, high: int) -> bool:
        if self.only:
            return sum(low <= step <= high for step in self.only) > high - low
        return not self.first or low >= self.first


@dataclass
class Stretch:
    """The states that a path went through in changes that are undone, with no other change between them."""

    states: list[FileState | None]
    steps: set[int] = field(default_factory=set)


@dataclass
class PathHistory:
    stretches: list[Stretch] = field(default_factory=list)
    last: FileState | None = None
    """The state in which the run left the path."""
    is_mixed: bool = False
    """One of its changes may belong to a step that is undone, or to one that stays."""
    doubted_step: int | None = None
    """The first step that may have changed it, at a time when somebody else may have too."""
    first: PathChange | None = None
    """The first change that may have to be undone."""

    @property
    def is_new(self) -> bool:
        return bool(self.stretches) and self.stretches[0].states[0] is None


class Histories:
    def __init__(self, journal: Iterable[JournalEntry], chosen: ChosenSteps, undone: Mapping[str, list[int]]) -> None:
        """`undone` has, for each path, the steps that an earlier rollback took back."""
        self.paths: dict[str, PathHistory] = {}
        self.moves: list[tuple[str, str]] = []
        """Each old name with its new name."""
        growing: dict[str, Stretch] = {}
        for entry in (each for each in journal if not each.inherited):
            step = _BEFORE_THE_FIRST_STEP if entry.step is None else entry.step
            span = sorted((step, step if entry.since is None else entry.since))
            is_chosen, may_be_chosen = chosen.hold_all(*span), chosen.hold_any(*span)
            if entry.author != "step":
                is_chosen, may_be_chosen = False, may_be_chosen and entry.author == "unknown"
            self.moves += _moves(entry.changes) if is_chosen else []
            for change in entry.changes:
                history, stretch = self.paths.setdefault(change.path, PathHistory()), growing.pop(change.path, None)
                if step not in undone.get(change.path, ()):
                    history.is_mixed |= may_be_chosen and not is_chosen
                    if may_be_chosen:
                        history.first = history.first or change
                        if entry.author == "unknown" and history.doubted_step is None:
                            history.doubted_step = span[0]
                    if is_chosen:
                        if stretch is None or not _follows(change, history.last):
                            history.stretches.append(stretch := Stretch([change.before]))
                        stretch.states.append(change.after)
                        stretch.steps.add(step)
                        growing[change.path] = stretch
                history.last = change.after


def is_same(one: FileState | None, other: FileState | None) -> bool:
    """Whether the type and the content are equal. All folders are, because what they hold has its own changes."""
    if one is None or other is None:
        return one is other
    if S_IFMT(one.mode) != S_IFMT(other.mode):
        return False
    if one.id and other.id:
        return one.is_folder or one.id == other.id
    return one.is_folder or (one.size, one.modified) == (other.size, other.modified)


def is_git_folder(path: str) -> bool:
    """It is also true for the `.git` file of a submodule or a worktree."""
    return path.rpartition("/")[2] == GIT_FOLDER


def _follows(change: PathChange, last: FileState | None) -> bool:
    if change.is_git_state and change.before and last:
        return change.before.id == last.id
    return is_same(change.before, last)


def _moves(changes: Sequence[PathChange]) -> list[tuple[str, str]]:
    """A rename keeps a file's content and its time."""

    def mark(state: FileState | None) -> tuple[str, int, int] | None:
        return (state.id, state.size, state.modified) if state and not state.is_folder else None

    changed = [each for each in changes if not is_same(each.before, each.after)]
    old = {key: each.path for each in changed if (key := mark(each.before))}
    return [(old[key], each.path) for each in changed if (key := mark(each.after)) and key in old]
