"""Lists a workspace's folders, without entering those that are only borrowed. Paths here are absolute strings."""

import contextlib
import os
import stat
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import Final, NamedTuple

from agentrewind_cli import clock
from agentrewind_cli.session.journal import GIT_FOLDER
from agentrewind_cli.store.own_folders import STORE_NAME

Stamp = tuple[int, int, int, int, int]
"""A path's mode, size, modification time, change time and inode. A plain tuple is the quickest to make and compare."""
Listing = dict[str, Stamp]
MODE: Final = 0
SIZE: Final = 1
MODIFIED: Final = 2
CHANGED: Final = 3


class Weight(NamedTuple):
    paths: int
    size: int

    def exceeds(self, limit: "Weight") -> bool:
        return self.paths > limit.paths or self.size > limit.size


LARGE_FILE = 100 << 20
"""A snapshot does not keep a larger file, and such a file does not count towards a `Weight`."""
HEAVY_FOLDER = Weight(2_000, 100 << 20)
LARGEST_WORKSPACE = Weight(100_000, 2 << 30)

_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_GIT_FOLDER_MARKERS = {"HEAD", "objects", "refs"}
_KEPT_TYPES = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
_CLOCK_TICK_NS, _COARSE_CLOCK_TICK_NS = 20_000_000, 2_000_000_000


class FolderTooLarge(Exception):
    pass


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def list_folder(folder: str) -> Listing:
    with _entries_of(folder) as entries:
        return _stamps(entries)


def is_folder(stamp: tuple[int, *tuple[object, ...]] | None) -> bool:
    return stamp is not None and stat.S_ISDIR(stamp[0])


def is_settled(changed: int, listed_at: int) -> bool:
    """Whether the next write is sure to give another change time. Within one tick of the clock, it may not."""
    return listed_at - changed > (_CLOCK_TICK_NS if changed % 1_000_000_000 else _COARSE_CLOCK_TICK_NS)


def is_environment(folder: str) -> bool:
    """Whether a package manager filled the folder."""
    markers = (os.path.join(folder, name) for name in _ENVIRONMENT_MARKERS)
    return os.path.basename(folder) == "node_modules" or any(map(os.path.lexists, markers))


def is_below(path: str, folder: str) -> bool:
    """Whether the path is the folder, or is inside it."""
    return path == folder or path.startswith(os.path.join(folder, ""))


def path_and_above(path: str) -> list[str]:
    paths = [path]
    while (above := os.path.dirname(paths[-1])) != paths[-1]:
        paths.append(above)
    return paths


class Walker:
    """Keeps the listing of each folder. A folder that is in its parent's listing but has none itself is borrowed."""

    def __init__(
        self, root: str, left_out: Collection[str], limit: Weight = LARGEST_WORKSPACE, *, borrows: bool = True
    ) -> None:
        """A path in `left_out` that ends with `*` stands for every name that begins like it."""
        self.root = root
        self.listings: dict[str, Listing] = {}
        self.borrowed: set[str] = set()
        self.stores: set[str] = set()
        """The folders that were left out, because agentrewind itself writes there."""
        self.special: set[str] = set()
        """The pipes, sockets and devices that were left out."""
        self.started_at = clock.now_ns()
        self.before_listing: Callable[[str], None] = lambda folder: None
        self.known_listing: Callable[[str], Listing | None] = lambda folder: None
        """Gives the listing of a folder without subfolders, if there is no need to look."""
        self._left_out: dict[str, list[str]] = {}
        for path in left_out:
            self._left_out.setdefault(os.path.dirname(path), []).append(os.path.basename(path))
        self._limit = limit
        self._borrows = borrows
        self._sizes: dict[str, int] = {}
        self._paths = self._size = 0

    def walk(self, folder: str, *, deep: bool = True) -> None:
        """Lists the folder and its new subfolders. With `deep`, it lists the known subfolders again too."""
        try:
            self._enter(folder, deep)
        except RecursionError:
            raise FolderTooLarge from None

    def subfolders(self, folder: str) -> Iterator[str]:
        names = (name for name, stamp in self.listings.get(folder, {}).items() if stat.S_ISDIR(stamp[MODE]))
        return (os.path.join(folder, name) for name in names)

    def _enter(self, folder: str, deep: bool) -> bool:
        """Returns whether the folder turned out to be heavy, and is borrowed for that reason."""
        if (known := self.known_listing(folder)) is not None:
            self.listings[folder] = known
            self._paths += len(known)
            return False
        start, old_subfolders = Weight(self._paths, self._size), set(self.subfolders(folder))
        # A folder that grows heavy during a run stays in its snapshots, or its files would look deleted.
        may_borrow = self._borrows and folder != self.root and folder not in self.listings

        def borrows_if(is_heavy: bool) -> bool:
            nonlocal may_borrow
            if not (is_heavy and may_borrow):
                return False
            may_borrow = False
            if is_ignored := self._is_ignored(folder):
                self._borrow(folder)
            return is_ignored

        try:
            self.before_listing(folder)
            with _entries_of(folder) as entries:
                if self._borrows and folder != self.root and _has_marker(folder, entries):
                    self._borrow(folder)
                    return False
                if borrows_if(len(entries) > HEAVY_FOLDER.paths):
                    return True
                if len(entries) > self._limit.paths:
                    raise FolderTooLarge
                subfolders = self._keep(folder, _stamps(entries))
        except OSError:
            if folder == self.root:
                raise
            self._forget(folder)
            return False
        for path in old_subfolders.difference(subfolders):
            self._forget(path)
            self.borrowed.discard(path)
        inside = (path for path in subfolders if path not in self.borrowed and (deep or path not in self.listings))
        for has_heavy_part in chain([False], (self._enter(path, deep) for path in inside)):
            added = Weight(self._paths - start.paths, self._size - start.size)
            if borrows_if(has_heavy_part or added.exceeds(HEAVY_FOLDER)):
                return True
            if Weight(self._paths, self._size).exceeds(self._limit):
                raise FolderTooLarge
        return False

    def _keep(self, folder: str, listing: Listing) -> list[str]:
        """Stores the listing without what is left out, and returns the subfolders."""
        for pattern in (STORE_NAME, *self._left_out.get(folder, ())):
            if pattern.endswith("*"):
                listing = {name: stamp for name, stamp in listing.items() if not name.startswith(pattern[:-1])}
            elif listing.pop(pattern, None):
                self.stores.add(os.path.join(folder, pattern))
        subfolders, size = [], 0
        for name, stamp in list(listing.items()):
            kind = stat.S_IFMT(stamp[MODE])
            if kind == stat.S_IFDIR:
                subfolders.append(os.path.join(folder, name))
            elif kind not in _KEPT_TYPES:
                del listing[name]
                self.special.add(os.path.join(folder, name))
            elif stamp[SIZE] <= LARGE_FILE:
                size += stamp[SIZE]
        self._paths += len(listing) - len(self.listings.get(folder, ()))
        self._size += size - self._sizes.get(folder, 0)
        self.listings[folder], self._sizes[folder] = listing, size
        return subfolders

    def _borrow(self, folder: str) -> None:
        self._forget(folder)
        self.borrowed.add(folder)

    def _forget(self, folder: str) -> None:
        for path in self.subfolders(folder):
            self._forget(path)
            self.borrowed.discard(path)
        self._paths -= len(self.listings.pop(folder, ()))
        self._size -= self._sizes.pop(folder, 0)

    def _is_ignored(self, folder: str) -> bool:
        parts = os.path.relpath(folder, self.root).split(os.sep)
        if GIT_FOLDER in parts or self.listings.get(self.root, {}).keys() >= _GIT_FOLDER_MARKERS:
            return parts[-2:] == ["objects", "pack"] or "lfs" in parts
        from agentrewind_cli.workspace.git import ignored_paths

        return bool(ignored_paths(self.root, [folder]))


@contextlib.contextmanager
def _entries_of(folder: str) -> Iterator[list[os.DirEntry[str]]]:
    """Through a descriptor, the system need not follow the whole path again for each entry."""
    descriptor = os.open(folder, os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)) if os.scandir in os.supports_fd else None
    try:
        with os.scandir(folder if descriptor is None else descriptor) as entries:
            yield list(entries)
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _has_marker(folder: str, entries: list[os.DirEntry[str]]) -> bool:
    is_marked = any(entry.name in _ENVIRONMENT_MARKERS for entry in entries)
    return is_marked or os.path.basename(folder) == "node_modules"


def _stamps(entries: list[os.DirEntry[str]]) -> Listing:
    listing = {}
    for entry in entries:
        try:
            status = entry.stat(follow_symlinks=False)
        except OSError:  # It was removed just now.
            continue
        listing[entry.name] = (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return listing
