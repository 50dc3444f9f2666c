"""A snapshot as a tree: one stored listing for each folder. A snapshot's id names a listing with only the root."""

import os
from collections.abc import Collection, Iterator, Mapping

import msgspec

from agentrewind_cli.session.journal import ROOT_PATH, FileState, PathChange
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore

_Row = tuple[bytes, int, int, int, str]
_NEVER_IN_A_NAME = "\0/\\:" if os.name == "nt" else "\0/"
_decode = msgspec.msgpack.Decoder(list[_Row]).decode


def put_listing(store: SnapshotStore, states: Mapping[str, FileState]) -> str:
    rows = sorted((os.fsencode(name), each.mode, each.modified, each.size, each.id) for name, each in states.items())
    return store.put(msgspec.msgpack.encode(rows))


def read_listing(store: SnapshotStore, name: str) -> dict[str, FileState]:
    try:
        rows = _decode(store.read(name))
    except msgspec.DecodeError:
        raise SnapshotError("A folder's listing in the snapshot is not valid.") from None
    states = {os.fsdecode(row[0]): FileState(mode=row[1], modified=row[2], size=row[3], id=row[4]) for row in rows}
    if list(states) != [ROOT_PATH] and _has_bad_name(states):
        raise SnapshotError("A folder's listing in the snapshot has a name that no file can have.")
    return states


def root_state(store: SnapshotStore, snapshot: str) -> FileState:
    if (state := read_listing(store, snapshot).get(ROOT_PATH)) is None or not state.is_folder:
        raise SnapshotError("The id of the snapshot names something else.")
    return state


def children(store: SnapshotStore, state: FileState | None) -> dict[str, FileState]:
    """Returns what a folder holds. Anything else holds nothing, and so does a borrowed folder."""
    found = read_listing(store, state.id) if state and state.is_folder and state.id else {}
    found.pop(ROOT_PATH, None)
    return found


def everything_in(store: SnapshotStore, state: FileState, path: str = ROOT_PATH) -> Iterator[tuple[str, FileState]]:
    """Yields each path with its state, a folder before what it holds."""
    yield path, state
    for name, child in children(store, state).items():
        yield from everything_in(store, child, joined(path, name))


def changes_between(store: SnapshotStore, old: str, new: str) -> list[PathChange]:
    """Returns what a journal lists about two snapshots. That leaves out Python's bytecode."""
    return list(_changes(store, ROOT_PATH, root_state(store, old), root_state(store, new)))


def changes_inside(store: SnapshotStore, change: PathChange) -> Iterator[PathChange]:
    """Yields the changes below a folder."""
    old, new = children(store, change.before), children(store, change.after)
    for name in sorted(old.keys() | new.keys()):
        yield from _changes(store, joined(change.path, name), old.get(name), new.get(name))


def with_git_files(store: SnapshotStore, change: PathChange) -> Iterator[PathChange]:
    """Yields the change and, if it is one of git's state, the changes of git's own files."""
    yield change
    for inner in changes_inside(store, change) if change.is_git_state and change.after else ():
        yield from with_git_files(store, inner)


def joined(folder: str, name: str) -> str:
    return name if folder == ROOT_PATH else f"{folder}/{name}"


def _changes(
    store: SnapshotStore, path: str, before: FileState | None, after: FileState | None
) -> Iterator[PathChange]:
    change = PathChange(path=path, before=before, after=after)
    if before == after or path.rpartition("/")[2] == "__pycache__":
        return
    if change.is_git_state:
        if not (before and after and (before.id, before.mode) == (after.id, after.mode)):
            yield change
        return
    is_borrowed = any(state and state.is_folder and not state.id for state in (before, after))
    were_folders = bool(before and after and before.is_folder and after.is_folder)
    inside = [] if were_folders and is_borrowed else list(changes_inside(store, change))
    # A folder's time is listed only together with a change that explains it.
    if before and after and were_folders and before.mode == after.mode:
        has_own_change = any((each.path.rpartition("/")[0] or ROOT_PATH) == path for each in inside)
        is_listed = before.modified != after.modified and has_own_change
    else:
        is_listed = True
    if is_listed:
        yield change
    yield from inside


def _has_bad_name(names: Collection[str]) -> bool:
    together = "".join(names)
    has_separator = any(each in together for each in _NEVER_IN_A_NAME)
    return has_separator or any(each in names for each in ("", os.curdir, os.pardir))
