"""Changes a blueprint of today's files, so that what a recorded run changed is as that run found it."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import GIT_FOLDER, ROOT_PATH, FileState, PathChange
from agentrewind_cli.workspace.listing import (
    CHANGED,
    MODE,
    MODIFIED,
    SIZE,
    is_below,
    is_environment,
    is_folder,
    list_folder,
    path_and_above,
)
from agentrewind_cli.workspace.scratch.blueprint import LINK, MOUNT, SOURCE, Blueprint, Wanted, wanted_from
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.snapshots.ids import CHUNK_SIZE, blob_id

WasLeft = Callable[[str, str | None], bool]
"""Whether some recording left the path of a journal with the content of this id. None means that it deleted it."""


def real_path(root: str, path: str) -> str:
    return root if path == ROOT_PATH else os.path.join(root, *path.split("/"))


class Rewinder:
    def __init__(self, blueprint: Blueprint, root: str, contents: Contents) -> None:
        self.lost: set[str] = set()
        """The paths whose earlier content is nowhere to be had. They stay as they are today."""
        self.edited: set[str] = set()
        """The tracked files that the user has changed since. They stay as they are today too."""
        self._blueprint = blueprint
        self._root = root
        self._contents = contents

    def undo(self, changes: Sequence[PathChange], was_left: WasLeft) -> None:
        """`changes` has one change for each path, and a folder before what it holds."""
        by_path = {real_path(self._root, change.path): change for change in changes}
        files = {path: change for path, change in by_path.items() if not change.is_git_state}
        self._find_edited(files, was_left)
        kept = self._users_files_in([path for path, change in files.items() if _made_a_folder(change)], files)
        states: dict[str, FileState | None] = {}
        made: list[str] = []
        for path, change in files.items():
            if is_environment(path) or path in self.edited:
                continue
            if not (made and is_below(path, made[-1])):
                made += [path] if _made_a_folder(change) else []
                states[path] = change.before
        for folder in made:
            if any(is_below(path, folder) for path in kept):
                del states[folder]
                others = (path for path, _ in self._blueprint.below(folder))
                states |= {path: None for path in others if not any(is_below(each, path) for each in kept)}
        self.put(states)
        for path, change in by_path.items():
            if change.is_git_state:
                self.put_git_state(path, change.before)

    def start_from(self, snapshot: str, *, only_missing: bool = False) -> None:
        """Shows a whole snapshot in place of today's files, or only the paths that are missing today."""
        from agentrewind_cli.workspace.snapshots.trees import root_state

        states: dict[str, FileState | None] = {}
        self._compare(self._root, root_state(self._contents.store, snapshot), states, only_missing=only_missing)
        self.put(states)

    def move_on(self, old: str, new: str) -> bool:
        """Goes from one whole snapshot to another, unless they differ in something that is borrowed from today."""
        from agentrewind_cli.workspace.snapshots.trees import changes_between, with_git_files

        store = self._contents.store
        changes = [each for change in changes_between(store, old, new) for each in with_git_files(store, change)]
        states = {real_path(self._root, change.path): change.after for change in changes}
        is_unkept = any(state and not state.id for change in changes for state in (change.before, change.after))
        shown = (self._blueprint.get(above) for path in states for above in path_and_above(path))
        if is_unkept or any(wanted and wanted[SOURCE] in (LINK, MOUNT) for wanted in shown):
            return False
        self.lost -= states.keys()
        self.put(states)
        return True

    def put(self, states: Mapping[str, FileState | None]) -> None:
        """Gives each absolute path its state. None removes the path."""
        unchanged = {path for path, state in states.items() if state and self._holds(path, state)}
        needed = {path: state for path, state in states.items() if state and not state.is_folder}
        lacking = self._contents.lacking({path: state for path, state in needed.items() if path not in unchanged})
        for path, state in states.items():
            today = self._blueprint.get(path)
            if state is None:
                self._blueprint.remove(path)
            elif path in lacking or (state.is_folder and not state.id and today is None):
                self.lost.add(path)
            elif path in unchanged and today:
                self._blueprint.put(path, (state.mode, today[SIZE], state.modified, today[CHANGED], today[SOURCE]))
            elif state.id or not state.is_folder:
                self._blueprint.put(path, wanted_from(state))

    def hide_additions(self, folder: str, state: FileState, kept: Collection[str]) -> list[str]:
        """Removes what a state folder did not hold, except for the `kept` paths. Returns what was removed."""
        from agentrewind_cli.workspace.snapshots.trees import children

        try:
            old, today = children(self._contents.store, state), list_folder(folder)
        except (RewindError, OSError):
            self.lost.add(folder)
            return []
        paths = {name: os.path.join(folder, name) for name in old.keys() | today.keys()}
        self.lost.update(paths[name] for name in old.keys() - today.keys() if not self._blueprint.get(paths[name]))
        added = (paths[name] for name in today.keys() - old.keys() if not stat.S_ISLNK(today[name][MODE]))
        hidden = [path for path in added if not any(is_below(each, path) for each in kept)]
        self.put(dict.fromkeys(hidden))
        for name in filter(lambda name: old[name].is_folder and is_folder(today.get(name)), old):
            hidden += self.hide_additions(paths[name], old[name], kept)
        return hidden

    def _holds(self, path: str, state: FileState) -> bool:
        """Whether today's file has the state's content."""
        today = self._blueprint.get(path)
        if today is None or state.is_folder or stat.S_IFMT(today[MODE]) != stat.S_IFMT(state.mode):
            return False
        if not state.id or today[SOURCE] in (LINK, MOUNT):
            return _looks_like(today, state)
        return today[SIZE] == state.size and state.id == self._id_of(path, today)

    def _id_of(self, path: str, today: Wanted) -> str:
        source = today[SOURCE]
        return source if isinstance(source, str) else self._contents.id_today(path, today)

    def _find_edited(self, files: Mapping[str, PathChange], was_left: WasLeft) -> None:
        strange = []
        for path, change in files.items():
            today, states = self._blueprint.get(path), [change.before, change.after]
            if today is None:
                is_known = None in states or was_left(change.path, None)
            elif is_folder(today) or any(state and self._holds(path, state) for state in states):
                is_known = True
            else:
                is_known = any(
                    was_left(change.path, id) for id in _with_other_line_ends(path, self._id_of(path, today))
                )
            strange += [] if is_known else [path]
        if strange:
            from agentrewind_cli.workspace.git import tracked_paths

            self.edited = tracked_paths(self._root, strange)

    def _users_files_in(self, folders: Sequence[str], files: Mapping[str, PathChange]) -> set[str]:
        """Returns the tracked files that the user has added or edited in folders that the run made."""
        inside = (path for folder in folders for path, wanted in self._blueprint.below(folder) if not is_folder(wanted))
        added = {path for path in inside if path not in files and GIT_FOLDER not in path.split(os.sep)}
        # A repository that the run made tracks its own files, but those are not the user's.
        repositories = [folder for folder in folders if self._blueprint.get(os.path.join(folder, GIT_FOLDER))]
        if added := {path for path in added if not any(is_below(path, folder) for folder in repositories)}:
            from agentrewind_cli.workspace.git import tracked_paths

            added = tracked_paths(self._root, added)
        return added | self.edited

    def put_git_state(self, path: str, state: FileState | None) -> None:
        """Git's files only make sense together, so they are put back all or not at all."""
        if state is None or not state.is_folder:
            return self.put({path: state})
        states: dict[str, FileState | None] = {}
        try:
            self._compare(path, state, states, only_missing=False)
            needed = {name: each for name, each in states.items() if each and each.id and not each.is_folder}
            is_whole = not self._contents.lacking(needed)
        except RewindError:
            is_whole = False
        if is_whole:
            self.put(states)
        else:
            self.lost.add(path)

    def _compare(self, path: str, state: FileState, states: dict[str, FileState | None], *, only_missing: bool) -> None:
        """Adds to `states` what must change at and below this path."""
        from agentrewind_cli.workspace.snapshots.trees import children

        today = self._blueprint.get(path)
        if today and (today[SOURCE] in (LINK, MOUNT) or (only_missing and not (is_folder(today) and state.is_folder))):
            return
        is_alike = today and today[MODE] == state.mode and _looks_like(today, state)
        if not (today and only_missing) and not (is_alike and (state.is_folder or self._holds(path, state))):
            states[path] = state
        if not (state.is_folder and state.id):
            return
        wanted = children(self._contents.store, state)
        # Git's objects never change, and one that is too many does no harm.
        if not only_missing and not _holds_git_objects(path):
            extra = (os.path.join(path, name) for name in self._blueprint.folders.get(path, {}).keys() - wanted.keys())
            states |= {each: None for each in extra if not is_environment(each)}
        for name, child in wanted.items():
            self._compare(os.path.join(path, name), child, states, only_missing=only_missing)


def _with_other_line_ends(path: str, id: str) -> Iterator[str]:
    """Git may have changed the line ends of a file that it checked out. That is no edit by the user."""

    if id:
        yield id
        if not os.path.islink(path) and os.path.getsize(path) <= CHUNK_SIZE:
            with open(path, "rb") as file:
                text = file.read().replace(b"\r\n", b"\n")
            yield from (blob_id(text), blob_id(text.replace(b"\n", b"\r\n")))


def _looks_like(today: Wanted, state: FileState) -> bool:
    return today[MODIFIED] == state.modified and (state.is_folder or today[SIZE] == state.size)


def _made_a_folder(change: PathChange) -> bool:
    return bool(change.after and change.after.is_folder and not (change.before and change.before.is_folder))


def _holds_git_objects(folder: str) -> bool:
    return re.search(r"\.git/(.*/)?objects(/|$)", folder.replace(os.sep, "/")) is not None
