"""Decides how a `.git` folder goes back. Its files only make sense together, so all of them go back or none."""

import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from agentrewind_cli.session.journal import GIT_FOLDER, FileState
from agentrewind_cli.workspace.git import make_empty_repository, run_git
from agentrewind_cli.workspace.rollback.disk import CannotRestore, FilesOnDisk
from agentrewind_cli.workspace.rollback.histories import Stretch, is_same
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.trees import children, everything_in, joined

GIT_CHANGED = "git's state has changed since, so its HEAD, branches and index stay as they are"
_MISSING = "the snapshots of git's state are missing or damaged, so its HEAD, branches and index stay as they are"
_NEW = "the run made this repository or added to it, and a rollback never deletes git's objects"

_States = dict[str, FileState]


class GitState:
    def __init__(self, path: str, disk: FilesOnDisk, store: SnapshotStore) -> None:
        self._path = path
        self._disk = disk
        self._store = store

    def undone(self, stretches: list[Stretch], restored: Collection[str]) -> dict[str, FileState | None]:
        """Returns the state that each path must get, or raises CannotRestore.

        `restored` has the ids of the files that the rollback puts into other repositories, as when one was moved.
        """
        try:
            return self._undone(stretches, restored)
        except SnapshotError:
            raise CannotRestore(_MISSING) from None

    def _undone(self, stretches: list[Stretch], restored: Collection[str]) -> dict[str, FileState | None]:
        if len(stretches) > 1 and not (stretches := self._without_looks(stretches)):
            return {}
        first = stretches[0].states[0]
        before, after = self._stored(first), self._stored(stretches[-1].states[-1])
        today = {path: state for path in self._on_disk(self._path) if (state := self._disk.state(path))}
        is_untouched = _ids(today) == _ids(after)
        if not is_untouched and self._match(today, before):  # It has gone back already.
            return {}
        # An earlier rollback may have taken it back a part of the way.
        earlier = map(self._stored, reversed(stretches[0].states[1:]))
        if len(stretches) > 1 or not any(self._match(today, each) for each in earlier):
            if all(self._is_same(each.states[0], each.states[-1]) for each in stretches):
                return {}
            raise CannotRestore(GIT_CHANGED)
        wanted: dict[str, FileState | None] = dict.fromkeys(today)
        if first is None or not first.is_folder:
            objects = [path for path in self._on_disk(self._path, with_objects=True) if path not in today]
            states = filter(None, map(self._disk.state, objects))
            if not all(state.is_folder or state.id in restored for state in states):
                raise CannotRestore(_NEW)
            wanted |= dict.fromkeys(objects)
        for path, state in everything_in(self._store, first, self._path) if first else ():
            if not (self._is_among_objects(path) and self._disk.status(path)):
                wanted[path] = state
        return wanted

    def _without_looks(self, stretches: list[Stretch]) -> list[Stretch]:
        """An editor's `git status` between two steps rewrites the index, and is no change that must stay."""
        joined = stretches[:1]
        for stretch in stretches[1:]:
            if self._is_same(joined[-1].states[-1], stretch.states[0]):
                joined[-1] = Stretch([*joined[-1].states, *stretch.states], joined[-1].steps | stretch.steps)
            else:
                joined.append(stretch)
        return [each for each in joined if len(joined) == 1 or not self._is_same(each.states[0], each.states[-1])]

    def _is_same(self, one: FileState | None, other: FileState | None) -> bool:
        return self._match(self._stored(one), self._stored(other))

    def _stored(self, state: FileState | None, path: str = "") -> _States:
        """Everything but the objects."""
        path = path or self._path
        if state is None or self._is_among_objects(path):
            return {}
        found = {path: state}
        for name, child in children(self._store, state).items():
            found |= self._stored(child, joined(path, name))
        return found

    def _on_disk(self, path: str, *, with_objects: bool = False) -> Iterator[str]:
        if with_objects or not self._is_among_objects(path):
            yield path
            for child in self._disk.inside(path):
                yield from self._on_disk(child, with_objects=with_objects)

    def _is_among_objects(self, path: str) -> bool:
        for name in path.removeprefix(self._path).split("/"):
            if name in ("objects", "lfs", "refs", "logs"):  # A branch may have any name.
                return name in ("objects", "lfs")
        return False

    def _match(self, one: _States, other: _States) -> bool:
        """Whether they differ only in what git rewrites while it looks: the times in the index, and FETCH_HEAD."""
        names = {path for each in (one, other) for path in _ids(each) if not path.endswith("/FETCH_HEAD")}
        differing = [path for path in names if not is_same(one.get(path), other.get(path))]
        if not all(path.endswith("/index") and path in one and path in other for path in differing):
            return False
        return all(is_same_index(self._read(path, one[path]), self._read(path, other[path])) for path in differing)

    def _read(self, path: str, state: FileState) -> bytes:
        is_on_disk = is_same(state, self._disk.state(path))
        return (self._disk.root / path).read_bytes() if is_on_disk else self._store.read(state.id)


def git_folder_of(path: str) -> str:
    """Returns the `.git` that the path is or is in, or else nothing."""
    names = path.split("/")
    return "/".join(names[: names.index(GIT_FOLDER) + 1]) if GIT_FOLDER in names else ""


def is_same_index(one: bytes, other: bytes) -> bool:
    """Whether the same things are staged. `git status` rewrites an index only to note the files' times."""
    return (staged := _staged(one)) is not None and staged == _staged(other)


def _ids(states: _States) -> dict[str, str]:
    return {path: state.id for path, state in states.items() if not state.is_folder}


def _staged(index: bytes) -> bytes | None:
    """Lets git list an index in an empty repository, where no setting of the project takes effect."""
    with tempfile.TemporaryDirectory(prefix="agentrewind-") as folder:
        make_empty_repository(Path(folder))
        Path(folder, "index").write_bytes(index)
        return run_git(folder, f"--git-dir={folder}", "ls-files", "--stage", "-v", "-z")
