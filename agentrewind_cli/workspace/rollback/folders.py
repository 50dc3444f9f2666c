"""The folders that a rollback must create or remove together with its files."""

import posixpath
import stat
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.words import Word, covers
from agentrewind_cli.workspace.content import Version
from agentrewind_cli.workspace.project import Project
from agentrewind_cli.workspace.rollback.form import new_mode

_BY_FILE_TOOLS = ("create", "write", "move")
"""File tools create the folders that they need. For a shell command, the folders must exist already."""

FolderChanges = dict[str, tuple[Version | None, Version | None]]
"""Each folder as it is and as it is wanted."""


class Folders:
    """Tracks which folders existed before the steps. It must be given the effects newest first."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._existed: set[str] = set()
        self.made: set[str] = set()
        self._moved: dict[str, tuple[str, str]] = {}
        """For each moved folder's earlier name: its name on disk, and the target of the move that renamed it."""

    def note(self, effect: Effect, path: str) -> None:
        if effect.kind == "mkdir":
            self._forget(path)
            self.made |= {path} if effect.fresh and effect.sure else set()
        if (effect.kind == "mkdir" and not effect.fresh) or (effect.label in _BY_FILE_TOOLS and effect.before is None):
            self._existed -= _above([path])
        elif effect.kind in ("create", "write", "append", "copy", "move", "mkdir"):
            self._existed.add(posixpath.dirname(path))

    def move_back(self, source: str, target: str) -> None:
        taken = {name for name, _ in self._moved.values()}
        here = {name: (name, target) for name in self._project.folders_under(target) if name not in taken}
        here |= {name: self._moved.pop(name) for name in list(self._moved) if covers(Word(target), name)}
        self._moved |= {source + name[len(target) :]: entry for name, entry in here.items()}
        self._forget(target)

    def changes(self, gone: Collection[str], files: Mapping[str, Version], undone: Collection[str]) -> FolderChanges:
        """`gone` are the paths to remove, `files` those to write, and `undone` all that are not left alone.

        A folder is removed only if it is empty by then.
        """
        project = self._project
        moved = {old: name for old, (name, target) in self._moved.items() if target in undone}
        needed = _above([*files, *moved]) | moved.keys()
        existed = {name for name in self._existed if not any(each in files for each in {name, *_above([name])})}
        made = self.made & {*undone}
        going = (_above(gone) - existed - _above(existed)) | {*moved.values()} | made
        found: FolderChanges = {
            name: (project.folder_at(name), None) for name in going - needed if project.is_folder(name)
        }
        owners = {name: version.owner for path, version in files.items() for name in _above([path])}
        for name in needed:
            if not project.is_folder(name):
                new = Version(mode=new_mode(stat.S_IFDIR, runs=True), owner=owners.get(name))
                found[name] = None, project.folder_at(moved[name]) if name in moved else new
        return found

    def _forget(self, folder: str) -> None:
        self._existed = {name for name in self._existed if not covers(Word(folder), name)}


def _above(paths: Iterable[str]) -> set[str]:
    return {str(parent) for path in paths for parent in PurePosixPath(path).parents[:-1]}
