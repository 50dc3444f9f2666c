"""Takes the snapshots of one folder. Only a file whose stamp has changed is read."""

import os
import stat
from collections.abc import Collection
from functools import cached_property

from agentrewind_cli.session.journal import GIT_FOLDER, ROOT_PATH, FileState
from agentrewind_cli.workspace.listing import (
    CHANGED,
    LARGE_FILE,
    MODE,
    MODIFIED,
    SIZE,
    Listing,
    Stamp,
    is_settled,
)
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.lookout import Lookout
from agentrewind_cli.workspace.snapshots.trees import put_listing

_Known = tuple[Listing, dict[str, str], str]
"""For one folder: the stamps that can be relied on, the id of each name, and the id of the listing."""
_NOTHING_KNOWN: _Known = ({}, {}, "")
_READ_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Snapshotter(Lookout):
    def __init__(self, store: SnapshotStore, root: str, left_out: Collection[str], *, watches: bool = True) -> None:
        super().__init__(root, left_out, watches=watches)
        self.store = store
        self.last = ""
        self._known: dict[str, _Known] = {}
        self._named: set[str] = set()
        self._is_cache_stale = False

    def look_once(self) -> set[str]:
        """For a process that takes one snapshot. Git never rewrites an object, so only new ones need a look."""
        known, objects = self._cache[0], os.path.join(self.root, GIT_FOLDER, "objects")

        def known_listing(folder: str) -> Listing | None:
            parent, name = os.path.split(folder)
            if parent != objects or len(name) != 2 or folder not in known or parent not in known:
                return None
            stamps, ids, _ = known[folder]
            is_same = known[parent][0].get(name) == self.walker.listings[parent][name]
            return stamps if is_same and len(stamps) == len(ids) else None

        self.walker.known_listing = known_listing
        return self.look()

    def store_changes(self, folders: set[str]) -> str:
        """`folders` are those that `look` gave. Returns the snapshot's id. Call it inside `store.writing()`."""
        if not self.last:
            known, self._named = self._cache
            # This run keeps alive only what is there now, so `gc` may drop what the cache says of other folders.
            self._known = {folder: known[folder] for folder in known.keys() & self.walker.listings.keys()}
            del self._cache
        status = os.stat(self.root)
        root = FileState(mode=status.st_mode, modified=status.st_mtime_ns, id=self._folder_id(self.root, folders))
        self.last = put_listing(self.store, {ROOT_PATH: root})
        return self.last

    def newly_skipped(self) -> list[str]:
        """Returns what the last snapshot does not hold, unless it was returned for this folder before."""
        skipped = self.walker.borrowed | self.walker.special
        for folder in self.walker.listings:
            skipped.update(os.path.join(folder, name) for name, id in self._known[folder][1].items() if not id)
        new, self._named = skipped - self._named, self._named | skipped
        self._is_cache_stale |= bool(new)
        return sorted(new)

    def save_cache(self) -> None:
        if self._is_cache_stale:
            known = {folder: self._known[folder] for folder in self.walker.listings}
            self.store.write_cache(self.root, self.last, (known, self._named))

    @cached_property
    def _cache(self) -> tuple[dict[str, _Known], set[str]]:
        return self.store.read_cache(self.root) or ({}, set())

    def _folder_id(self, folder: str, changed: set[str]) -> str:
        listing = self.walker.listings.get(folder)
        if listing is None:
            return ""
        stamps, ids, own_id = self._known.get(folder, _NOTHING_KNOWN)
        if folder not in changed and own_id:
            return own_id
        new_ids = {os.path.basename(path): self._folder_id(path, changed) for path in self.walker.subfolders(folder)}
        if own_id and stamps == listing and len(ids) == len(listing) and new_ids.items() <= ids.items():
            return own_id
        for name, stamp in listing.items():
            if name not in new_ids:
                is_known = stamps.get(name) == stamp
                new_ids[name] = ids[name] if is_known else self._content_id(os.path.join(folder, name), stamp)
        own_id = put_listing(self.store, {name: _state(stamp, new_ids[name]) for name, stamp in listing.items()})
        # SQLite writes a `-shm` file through `mmap`, which may leave its stamp as it was.
        sure = {n: s for n, s in listing.items() if is_settled(s[CHANGED], self.listed_at) and not n.endswith("-shm")}
        self._known[folder], self._is_cache_stale = (sure, new_ids, own_id), True
        return own_id

    def _content_id(self, path: str, stamp: Stamp) -> str:
        """Returns nothing for a file that is too large, or cannot be read."""
        try:
            if stat.S_ISLNK(stamp[MODE]):
                return self.store.put(os.fsencode(os.readlink(path)))
            if stamp[SIZE] > LARGE_FILE or path in self.walker.borrowed:
                return ""
            with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _READ_FLAGS)) as file:
                return self.store.put_file(file)
        except OSError:
            return ""


def _state(stamp: Stamp, id: str) -> FileState:
    if stat.S_ISDIR(stamp[MODE]):  # What happens inside a borrowed folder is no change of the snapshot.
        return FileState(mode=stamp[MODE], modified=stamp[MODIFIED] if id else 0, id=id)
    return FileState(mode=stamp[MODE], modified=stamp[MODIFIED], size=stamp[SIZE], id=id)
