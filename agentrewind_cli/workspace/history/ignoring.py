"""Decides which paths git ignored at one moment of a session. Git itself judges, in a folder with only the rules."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Collection
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import GIT_FOLDER, FileState
from agentrewind_cli.store.command_paths import repository_of
from agentrewind_cli.workspace.git import ignored_paths, make_empty_repository, run_git, tracked_paths
from agentrewind_cli.workspace.history.moments import WorkspaceHistory
from agentrewind_cli.workspace.snapshots.trees import children, root_state

_RULES = ".gitignore"
_EXCLUDE = "info/exclude"


def ignored_at(history: WorkspaceHistory, snapshot: str, paths: Collection[str]) -> set[str]:
    """Returns those of the paths that git ignored and did not track. A folder's path ends with a slash."""
    if not paths:
        return set()
    with tempfile.TemporaryDirectory(prefix="agentrewind-rules-") as scratch:
        top = Path(scratch).resolve()
        if run_git(top, "version") is None:
            raise RewindError("Only git can tell which files are ignored, and it does not run here.", "Install git.")
        skeleton = _Skeleton(history, top)
        skeleton.add(skeleton.root, root_state(history.store, snapshot), [path.split("/") for path in paths])
        asked = {str(skeleton.root / path): path for path in paths}
        ignored = ignored_paths(str(top), asked)
        if ignored and skeleton.add_indexes():
            ignored -= tracked_paths(str(top), ignored)
    found = {asked[path] for path in ignored}
    if found and history.root and not skeleton.has_own_index:
        today = {str(history.root / path): path for path in found}
        found -= {today[path] for path in tracked_paths(str(history.root), today)}
    return found | {path for path in paths if any(map((skeleton.root / path).is_relative_to, skeleton.worktrees))}


def place_in_repository(root: Path | None) -> str:
    """Returns the workspace's path in the repository above it, with a slash at its end. Mostly there is none."""
    repository = repository_of(root) if root else None
    return f"{root.relative_to(repository).as_posix()}/" if root and repository and repository != root else ""


class _Skeleton:
    """The folders on the way to some paths, with their rules. No setting of a recorded repository is in it."""

    def __init__(self, history: WorkspaceHistory, top: Path) -> None:
        self._store = history.store
        self._indexes: dict[Path, FileState] = {}
        self.root = top
        self.worktrees: list[Path] = []
        """These are other checkouts of a repository, such as a sub-agent's. Git does not look inside them."""
        make_empty_repository(top / GIT_FOLDER)
        if history.root:
            self._add_outer_rules(history.root, top)

    @property
    def has_own_index(self) -> bool:
        """A subfolder, a worktree and a submodule keep their index outside the snapshot."""
        return self.root / GIT_FOLDER / "index" in self._indexes

    def add(self, folder: Path, state: FileState | None, paths: list[list[str]]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        inside = children(self._store, state)
        self._write(folder / _RULES, inside.get(_RULES))
        if (link := inside.get(GIT_FOLDER)) and link.id and not link.is_folder and folder != self.root:
            self.worktrees += [folder] if b"/worktrees/" in self._store.read(link.id) else []
        if GIT_FOLDER in inside:
            git_folder, own = make_empty_repository(folder / GIT_FOLDER), children(self._store, inside[GIT_FOLDER])
            self._write(git_folder / _EXCLUDE, children(self._store, own.get("info")).get("exclude"))
            names = (name for name in own if name == "index" or name.startswith("sharedindex."))
            self._indexes |= {git_folder / name: own[name] for name in names}
        below: dict[str, list[list[str]]] = {}
        for names_on_the_way in (path for path in paths if len(path) > 1):
            below.setdefault(names_on_the_way[0], []).append(names_on_the_way[1:])
        for name, rest in below.items():
            self.add(folder / name, inside.get(name), rest)

    def add_indexes(self) -> bool:
        """They come last, because git would compare each path that it is asked about with a whole index."""
        for path, state in self._indexes.items():
            self._write(path, state)
        return bool(self._indexes)

    def _add_outer_rules(self, real: Path, top: Path) -> None:
        """The rules that no snapshot holds are taken from today's files."""
        place = place_in_repository(real)
        if place and ignored_paths(str(repository_of(real)), [str(real)]):
            return  # The repository above wants nothing to do with this workspace.
        self.root = top / place
        rules = {top / above / _RULES: real.parents[up] / _RULES for up, above in enumerate(Path(place).parents)}
        if (place or (real / GIT_FOLDER).is_file()) and (named := run_git(real, "rev-parse", "--git-path", _EXCLUDE)):
            rules[top / GIT_FOLDER / _EXCLUDE] = real / os.fsdecode(named).removesuffix("\n")
        for copy, original in rules.items():
            with contextlib.suppress(OSError):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(original.read_bytes())

    def _write(self, path: Path, state: FileState | None) -> None:
        if state and state.id and stat.S_ISREG(state.mode):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(self._store.read(state.id))
