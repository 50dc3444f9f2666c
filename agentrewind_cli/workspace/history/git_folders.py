"""Makes the repositories in a checkout stand alone, so that no git command there reaches the real ones."""

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from agentrewind_cli.store.command_paths import path_pattern
from agentrewind_cli.workspace.git import run_git
from agentrewind_cli.workspace.history.moments import WorkspaceHistory
from agentrewind_cli.workspace.history.writing import write_path
from agentrewind_cli.workspace.scratch.janitor import remove_tree
from agentrewind_cli.workspace.snapshots.trees import everything_in

_POINTER = "gitdir: "
_OF_A_WORKTREE = ("gitdir", "commondir", "locked")
"""These files tie a linked worktree to its repository."""


class GitFolders:
    def __init__(self, history: WorkspaceHistory, target: Path, step: int | None) -> None:
        self._history, self._target, self._step = history, target, step
        self._root = history.root or target

    def make_independent(self, path: str, missing: Collection[str]) -> set[str]:
        """`path` names a `.git`. Returns those of the `missing` paths that today's repository has made up for."""
        place, real = self._target / path, self._root / path
        if place.is_symlink() or place.is_file():
            named = os.readlink(place) if place.is_symlink() else _line_of(place).removeprefix(_POINTER)
            real = Path(os.path.realpath(real.parent / named))
            if real.is_relative_to(self._root):  # It is a submodule, or a worktree inside its own repository.
                if os.path.isabs(named):
                    self._point(place, self._target / real.relative_to(self._root))
                return set()
            place.unlink()
            if not self._bring_in(real, place):
                self._history.note(
                    f"The repository that {path} led to is gone, so the checkout has no git state there."
                )
                return set()
            real = _common_folder(real)
        else:
            self._replace_links(place, real)
        made_up = {each for each in missing if each.startswith(f"{path}/") and "/objects/" in each}
        stores = {each[: each.rindex("/objects/")] for each in made_up}
        lacking = {store for store in stores if not _add_objects(self._root / store, self._target / store)}
        self._cut_ties(place, real, is_top=True)
        return {each for each in made_up if each[: each.rindex("/objects/")] not in lacking}

    def _point(self, place: Path, folder: Path) -> None:
        place.unlink()
        place.write_bytes(os.fsencode(f"{_POINTER}{os.path.relpath(folder, place.parent)}\n"))

    def _bring_in(self, real: Path, place: Path) -> bool:
        """Makes a whole repository from the git state that a worktree or a submodule keeps outside the workspace."""
        common = _common_folder(real)
        if state := self._history.outside_git_state(common, self._step):
            files = dict(everything_in(self._history.store, state))
            place.mkdir()
            for name in (name for name in files if files[name].id):
                write_path(self._history, place, name, files[name])
            self._replace_links(place, common)
            if not all(each.id for each in files.values()) and not _add_objects(common, place):
                self._history.note(f"Git's large files were in {common}, which is gone.")
        elif (common / "objects").is_dir():
            shutil.copytree(common, place, ignore_dangling_symlinks=True)
            self._history.note(f"Git keeps its state for this workspace in {common}, so the checkout has today's.")
        else:
            return False
        if real != common:
            own = place / real.relative_to(common)
            if not own.is_dir():
                remove_tree(str(place))
                return False
            for name in ("index", "config.worktree", "logs/HEAD"):
                (place / name).unlink(missing_ok=True)
            shutil.copytree(own, place, ignore=shutil.ignore_patterns(*_OF_A_WORKTREE), dirs_exist_ok=True)
        _set(place / "config", "core.bare", "false")
        return True

    def _replace_links(self, folder: Path, real: Path) -> None:
        """A link into the project, as a hook may be, leads into the checkout. Any other gives way to a copy."""
        for link in [path for path in folder.rglob("*") if path.is_symlink()]:
            named = os.readlink(link)
            source = Path(os.path.normpath(real / link.parent.relative_to(folder) / named))
            if source.is_relative_to(self._root) and not os.path.isabs(named):
                continue
            link.unlink()
            if source.is_relative_to(self._root):
                link.symlink_to(os.path.relpath(self._target / source.relative_to(self._root), link.parent))
            elif source.is_dir() and not self._target.is_relative_to(source):
                shutil.copytree(source, link, ignore_dangling_symlinks=True)
            elif source.is_file():
                shutil.copy2(source, link)

    def _cut_ties(self, folder: Path, real: Path, *, is_top: bool) -> None:
        """`real` is where the git folder was."""
        for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:  # A git command was under way.
            lock.unlink()
        if (alternates := folder / "objects" / "info" / "alternates").is_file():
            for other in _alternates(alternates, real / "objects"):
                if not _add_objects(other.parent, folder):
                    self._history.note(f"Git borrowed objects from {other}, which is gone.")
            alternates.unlink()
        for own in list(folder.glob("worktrees/*")):
            worktree = Path(os.path.normpath(real / "worktrees" / own.name / _line_of(own / "gitdir")))
            place = self._target / os.path.relpath(worktree, self._root)
            if worktree.is_relative_to(self._root) and place.is_file():
                (own / "gitdir").write_bytes(os.fsencode(f"{place}\n"))
                (own / "commondir").write_bytes(b"../..\n")
            elif own.is_dir():
                remove_tree(str(own))
        for config in filter(Path.is_file, (folder / "config", *folder.glob("**/config.worktree"))):
            self._move_paths(config)
            if is_top and config.parent == folder and b"worktree" in config.read_bytes().lower():
                _set(config, "--unset-all", "core.worktree")
        for head in folder.glob("modules/**/HEAD"):
            if (head.parent / "objects").is_dir():
                self._cut_ties(head.parent, real / head.parent.relative_to(folder), is_top=False)

    def _move_paths(self, config: Path) -> None:
        old = os.fsdecode(config.read_bytes())
        # The checkout may be inside the project, and a path that has been moved must not be moved again.
        pattern = path_pattern([str(self._root), str(self._target)])
        if (new := re.sub(pattern, lambda found: str(self._target), old)) != old:
            config.write_bytes(os.fsencode(new))


def _line_of(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).rstrip("\r\n") if file.is_file() else ""


def _common_folder(git_folder: Path) -> Path:
    return Path(os.path.realpath(git_folder / _line_of(git_folder / "commondir")))


def _alternates(file: Path, objects: Path, depth: int = 5) -> list[Path]:
    """Returns the folders from which a repository borrows objects. Git follows five levels of them."""
    lines = (line for line in _line_of(file).splitlines() if line and not line.startswith("#"))
    found = [Path(os.path.realpath(objects / line)) for line in lines] if depth else []
    return found + [each for other in found for each in _alternates(other / "info" / "alternates", other, depth - 1)]


def _add_objects(source: Path, target: Path) -> bool:
    """Copies the objects that one git folder has and another lacks. They never change, and too many do no harm."""

    def add(old: str, new: str) -> None:
        if not os.path.lexists(new):
            shutil.copy2(old, new)

    if not (source / "objects").is_dir():
        return False
    skipped = shutil.ignore_patterns("info", "multi-pack-index*")
    shutil.copytree(source / "objects", target / "objects", ignore=skipped, copy_function=add, dirs_exist_ok=True)
    return True


def _set(config: Path, *words: str) -> None:
    """Git runs outside the repository, whose settings may not work yet."""
    run_git(config.anchor, "config", "--file", str(config), *words)
