"""Finds a content that a journal names: in the snapshot store, among git's objects, or in today's file."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import FileState
from agentrewind_cli.workspace.listing import LARGE_FILE, SIZE
from agentrewind_cli.workspace.snapshots.ids import CHUNK_SIZE, blob_hasher, blob_id

if TYPE_CHECKING:
    from agentrewind_cli.workspace.snapshots.database import SnapshotStore

_COST_OF_A_FILE, _CACHE_PAYS_FROM = 32 << 10, 16 << 20
"""Both are in bytes read."""


class Contents:
    def __init__(self, root: str) -> None:
        self._root = root
        self._store: SnapshotStore | None = None
        self._found: dict[str, bytes] = {}
        self._stored: set[str] = set()
        self._cache: dict[str, Any] = {}
        self._has_cache = False
        self._cost = 0

    @property
    def store(self) -> "SnapshotStore":
        if self._store is None:
            from agentrewind_cli.workspace.snapshots.database import SnapshotStore

            self._store = SnapshotStore()
        return self._store

    def lacking(self, states: Mapping[str, FileState]) -> set[str]:
        """Looks for the content of each absolute path. Returns the paths whose content is nowhere."""
        sought = {path: state for path, state in states.items() if not self._has(state)}
        self._stored.update(state.id for state in sought.values() if state.id and self.store.is_whole(state.id))
        if sought := {path: state for path, state in sought.items() if state.id and not self._has(state)}:
            self._look_elsewhere(sought)
        return {path for path, state in states.items() if not self._has(state)}

    def id_today(self, path: str, stamp: tuple[int, int, int, int, int | str]) -> str:
        """Returns the blob id of a real file or link. Once much has been read, the last snapshot's cache is used."""
        self._cost += stamp[SIZE] + _COST_OF_A_FILE
        if self._cost > _CACHE_PAYS_FROM and not self._has_cache:
            self._has_cache = True
            with contextlib.suppress(RewindError):
                self._cache |= (self.store.read_cache(self._root) or [{}])[0] if self.store.path.exists() else {}
        folder, name = os.path.split(path)
        stamps, ids, _ = self._cache.setdefault(folder, ({}, {}, ""))
        if stamps.get(name) != stamp:
            stamps[name], ids[name] = stamp, todays_id(path)
        return str(ids[name])

    def add(self, data: bytes) -> str:
        """Makes up a content that is in no file, and returns its id."""
        self._found[id := blob_id(data)] = data
        return id

    def chunks(self, id: str) -> Iterable[bytes]:
        return [self._found[id]] if id in self._found else self.store.chunks(id)

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _has(self, state: FileState) -> bool:
        return state.id in self._stored or state.id in self._found

    def _look_elsewhere(self, states: Mapping[str, FileState]) -> None:
        from agentrewind_cli.workspace.git import read_blobs, repository_above

        ids = {id for state in states.values() for id in (state.id, state.lf_id) if id.isalnum()}
        blobs: dict[str, bytes] = {}
        for repository in {repository_above(self._root, path) for path in states}:
            blobs |= read_blobs(repository, ids)
        for path, state in states.items():
            if content := [data for data in _candidates(path, state, blobs) if blob_id(data) == state.id]:
                self._found[state.id] = content[0]


def todays_id(path: str) -> str:
    """Returns the blob id of a real file or link, or nothing if it is too large or cannot be read."""

    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return blob_id(os.fsencode(os.readlink(path)))
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGE_FILE:
            return ""
        hasher = blob_hasher(status.st_size)
        with open(path, "rb") as file:
            while chunk := file.read(CHUNK_SIZE):
                hasher.update(chunk)
    except OSError:
        return ""
    return hasher.hexdigest()


def _candidates(path: str, state: FileState, blobs: Mapping[str, bytes]) -> Iterator[bytes]:
    if state.id in blobs:
        yield blobs[state.id]
    elif state.lf_id in blobs:
        yield blobs[state.lf_id].replace(b"\n", b"\r\n")
    elif stat.S_ISREG(state.mode) and todays_id(path) == state.id:
        with open(path, "rb") as file:
            yield file.read()
