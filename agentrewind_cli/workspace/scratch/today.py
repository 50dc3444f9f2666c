"""Builds the blueprint of today's files: the project, what it borrows, and the folders around it."""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterable

from agentrewind_cli.session.journal import GIT_FOLDER
from agentrewind_cli.store.reader import peek_meta
from agentrewind_cli.workspace.listing import (
    LARGE_FILE,
    MODE,
    MODIFIED,
    SIZE,
    FolderTooLarge,
    Walker,
    Weight,
    is_below,
    is_environment,
    is_folder,
    list_folder,
    path_and_above,
    stamp_of,
)
from agentrewind_cli.workspace.roots import outside_git_folder
from agentrewind_cli.workspace.scratch.blueprint import LINK_TO_REAL, MOUNT, PLAIN_FOLDER, SOURCE, Blueprint

_LARGEST_COPIED = Weight(300_000, 4 << 30)
_LARGEST_ENVIRONMENT = Weight(500_000, 64 << 30)
_LARGEST_CACHE = Weight(5_000, 200 << 20)
_LARGE_FILES_COPIED = 2 << 30
_MOST_SESSIONS, _LARGEST_SESSION = 100, Weight(500, 5 << 20)
_MOST_SIBLINGS = 500
_DATABASE = re.compile(r"(?i)\.(db3?|sqlite3?|duckdb|ddb|mdb|rdb|lmdb|wal|aof)(-\w+)?$")
_SHARED_IN_HOME = re.compile(r"\.cache|\.config|\.local(/share|/state)?|(Library|AppData)(/[^/]+)?")


class Today:
    def __init__(self, root: str, left_out: Collection[str], *, in_sandbox: bool) -> None:
        """Raises FolderTooLarge if the project cannot be copied."""
        self.blueprint = Blueprint()
        self.root = root
        self.trees = [root]
        """The real folders that are copied whole."""
        self.environments: list[str] = []
        """The virtual environments outside the project that are copied whole."""
        self.installed: set[str] = set()
        """Environments and git's packs."""
        self.not_copied: list[str] = []
        """What is too heavy to copy. The sandbox mounts it. Otherwise the copy has a link to it."""
        self._left_out = left_out
        self._in_sandbox = in_sandbox
        self._walker = Walker(root, left_out)
        self._walker.walk(root)
        self.listed_at = self._walker.started_at
        self.borrowed = self._walker.borrowed
        """The environments, and the heavy folders that git ignores."""
        self.blueprint.add(self._walker)

    def add_borrowed(self, written: Collection[str], *, mounts: bool) -> None:
        """`written` has the paths that the recording changed. With `mounts`, others need not be copied."""
        touched = {folder for path in written for folder in path_and_above(path)}
        for folder in sorted(self._walker.borrowed):
            is_installed = is_environment(folder) or GIT_FOLDER in os.path.relpath(folder, self.root).split(os.sep)
            if is_installed:
                self.installed.add(folder)
            limit = _LARGEST_ENVIRONMENT if is_installed else _LARGEST_COPIED
            if (mounts and (is_installed or folder not in touched)) or not self._add_tree(folder, limit):
                self._borrow(folder)
        self._borrow_large_files(written)
        checkouts = [folder for folder, names in self._walker.listings.items() if GIT_FOLDER in names]
        for git_folder in sorted({outside_git_folder(folder, self.root) for folder in checkouts} - {""}):
            if any(is_below(git_folder, tree) for tree in self.trees):
                continue
            if not self._add_tree(git_folder, _LARGEST_ENVIRONMENT):
                raise FolderTooLarge
            self.trees.append(git_folder)
            self.installed.add(os.path.join(git_folder, "objects"))

    def add_stores(self, before: str) -> None:
        """A small store has the sessions that were created `before` this time, so `git status` is as it was."""
        for store in self._walker.stores:
            with contextlib.suppress(OSError):
                if is_folder(self.blueprint.get(os.path.dirname(store))) and os.path.isdir(store):
                    self.blueprint.put(store, stamp_of(os.stat(store)))
                    listing = list_folder(store)
                    for name, stamp in listing.items():
                        path = os.path.join(store, name)
                        if name.startswith(".git") and stat.S_ISREG(stamp[MODE]):
                            self.blueprint.put(path, stamp)
                        elif len(listing) <= _MOST_SESSIONS and (meta := peek_meta(path)) and meta.created_at < before:
                            self._add_tree(path, _LARGEST_SESSION)

    def add_outside(self, paths: Collection[str], environments: Iterable[str], *, mounts: bool) -> list[str]:
        """Adds files outside the project, and returns the paths that were added.

        Without a sandbox, each comes with the whole cache that it is a part of. Without `mounts`, it comes with its
        whole virtual environment, and the `environments` are added too.
        """
        added: list[str] = []
        if not mounts:
            above = {folder for path in paths for folder in self._own_folders_above(path)}
            for folder in sorted({*environments, *filter(_is_virtual_environment, above)}):
                if self._add_tree(folder, _LARGEST_ENVIRONMENT):
                    added.append(folder)
                    self.environments.append(folder)
                    self.installed.add(folder)
        too_large: set[str] = set()
        for path in sorted(paths):
            if any(is_below(path, each) for each in added):
                continue
            for folder in [] if self._in_sandbox else self._own_folders_above(path):
                if folder not in too_large and self._add_tree(folder, _LARGEST_CACHE):
                    added.append(folder)
                    break
                too_large.add(folder)
            else:
                added.append(path)
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((stamp := stamp_of(os.lstat(path)))[MODE]):
                        self.blueprint.put(path, stamp)
                    elif is_folder(stamp) and not self._add_tree(path, _LARGEST_CACHE):
                        self.blueprint.put(path, PLAIN_FOLDER)
        return added

    def _add_tree(self, folder: str, limit: Weight) -> bool:
        walker = Walker(folder, self._left_out, limit, borrows=False)
        try:
            walker.walk(folder)
            self.blueprint.add(walker)
        except (FolderTooLarge, OSError):
            return False
        return True

    def _borrow(self, path: str) -> None:
        self.not_copied.append(path)
        wanted = self.blueprint.get(path)
        assert wanted
        self.blueprint.put(path, (wanted[MODE], 0, wanted[MODIFIED], 0, MOUNT) if self._in_sandbox else LINK_TO_REAL)

    def _borrow_large_files(self, written: Collection[str]) -> None:
        """Borrows the largest files until the rest is small enough. A file that the run may write is always copied."""
        large = [
            (wanted[SIZE], os.path.join(folder, name))
            for folder, listing in self.blueprint.folders.items()
            for name, wanted in listing.items()
            if wanted[SIZE] > LARGE_FILE and stat.S_ISREG(wanted[MODE]) and wanted[SOURCE] != MOUNT
        ]
        large = [(size, path) for size, path in large if not any(is_below(path, each) for each in self.installed)]
        total = sum(size for size, _ in large)
        for size, path in sorted(large, reverse=True):
            if total > _LARGE_FILES_COPIED and path not in written and not _DATABASE.search(path):
                self._borrow(path)
                total -= size

    def _own_folders_above(self, path: str) -> list[str]:
        """The folders above the path that belong to one program, from the highest down."""
        home = os.path.realpath(os.path.expanduser("~"))
        temporary = [os.path.realpath(each) for each in ("/tmp", "/var/tmp", os.environ.get("TMPDIR") or "/tmp")]
        folders = []
        for folder in path_and_above(os.path.dirname(path)):
            in_home = os.path.relpath(folder, home).replace(os.sep, "/") if is_below(folder, home) else ""
            if _SHARED_IN_HOME.fullmatch(in_home) or any(
                is_below(each, folder) for each in (self.root, home, *temporary)
            ):
                break
            folders.append(folder)
        return folders[::-1]


def link_siblings(blueprint: Blueprint, paths: Collection[str], others: Collection[str] = ()) -> None:
    """Fills the folders above the paths, and the `others`, with links, so that `..` and HOME lead somewhere."""
    home = os.path.realpath(os.path.expanduser("~"))
    folders = {above for folder in (*map(os.path.dirname, paths), *others) for above in path_and_above(folder)}
    for folder in sorted(folders):
        if any(is_below(folder, path) for path in paths):
            continue
        if not is_folder(blueprint.get(folder)):
            blueprint.put(folder, PLAIN_FOLDER)
        with contextlib.suppress(OSError):
            names = os.listdir(folder)
            for name in names if len(names) <= _MOST_SIBLINGS or folder == home else ():
                path = os.path.join(folder, name)
                # Through a link to `.git`, a commit in the copy would go into the real repository.
                if name != GIT_FOLDER and path not in paths and blueprint.get(path) is None:
                    blueprint.put(path, LINK_TO_REAL)


def _is_virtual_environment(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, "pyvenv.cfg"))
