"""What `gc` does: it drops the snapshots that no session uses, and the scratch copies that no run is in."""

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import GIT_FOLDER
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE
from agentrewind_cli.store.replacing import readable
from agentrewind_cli.store.writer import is_being_written
from agentrewind_cli.workspace.hooks.lifetime import living_and_gone
from agentrewind_cli.workspace.listing import is_environment
from agentrewind_cli.workspace.roots import copies_folder, is_home
from agentrewind_cli.workspace.scratch import janitor
from agentrewind_cli.workspace.snapshots.database import DamagedStore, SnapshotStore
from agentrewind_cli.workspace.snapshots.holds import held_among
from agentrewind_cli.workspace.snapshots.limit import size_limit
from agentrewind_cli.workspace.snapshots.places import SessionPlace
from agentrewind_cli.workspace.snapshots.sweeping import Survey

_DEEPEST = 4
"""How far below a folder sessions are looked for. A project has its rollouts at `.rewind/searches/ID/NAME`."""


class MissingFolder(Struct):
    """A project or a store that is not where it was. It may have moved, so the snapshots of its sessions stay."""

    path: str
    sessions: int


class Holdings(Struct, kw_only=True, rename="camel"):
    """The snapshots of so many sessions, and so many scratch copies."""

    sessions: int = 0
    snapshot_bytes: int = 0
    copies: int = 0
    copy_bytes: int = 0


class GcReport(Struct, kw_only=True, rename="camel"):
    """`path` is the snapshot store. In a dry run, the sizes of the snapshots are estimates."""

    dry_run: bool
    path: str
    limit_bytes: int
    freed: Holdings
    kept: Holdings
    missing: list[MissingFolder]


def collect_garbage(current_store: Path, forgotten: Sequence[Path], *, dry_run: bool) -> GcReport:
    """The missing folders at or below a `forgotten` one count as deleted."""
    with contextlib.closing(SnapshotStore()) as store:
        report = GcReport(
            dry_run=dry_run,
            path=str(store.path),
            limit_bytes=size_limit(),
            freed=Holdings(),
            kept=Holdings(),
            missing=[],
        )
        # These go first, because the store needs a little free space to shrink.
        _collect_copies(report)
        for path in store.path.parent.glob("damaged-*"):
            report.freed.snapshot_bytes += path.stat().st_size
            if not dry_run:
                path.unlink()
        try:
            if store.path.exists():
                with store.writing(alone=True):
                    _collect_snapshots(store, current_store, forgotten, report)
        except DamagedStore as error:
            raise RewindError(error.message, "Remove that file to drop all snapshots.") from None
    return report


def _collect_snapshots(store: SnapshotStore, current_store: Path, forgotten: Sequence[Path], report: GcReport) -> None:
    known, uids = store.places(), store.uids()
    found = _find_sessions(known, current_store)
    held, staying, missing = held_among(uids), set(), Counter[Path]()
    living_logs, gone_logs = living_and_gone()
    held |= {file.uid for file in living_logs}
    for file in () if report.dry_run else gone_logs:
        file.path.unlink(missing_ok=True)
    for uid in uids:
        places = known.get(uid, [])
        seen = found.get(uid, set()) | {place for place in places if _may_be_at(place.path, uid)}
        moved = {place.inode for place in seen}
        unseen = {
            place
            for place in places
            if not (place.is_in_sight() or place.inode in moved or any(map(place.home.is_relative_to, forgotten)))
        }
        if seen or unseen or uid in held:
            staying.add(uid)
        if not (seen or uid in held):
            missing.update({place.home for place in unseen})
        elif not (report.dry_run or uid in held):
            store.move(uid, seen | unseen)
    report.missing = [MissingFolder(str(path), count) for path, count in sorted(missing.items())]
    report.kept.sessions, report.freed.sessions = len(staying), len(uids) - len(staying)

    survey, before = Survey(store), store.size()
    survey.add_group(staying)
    if report.dry_run:
        report.kept.snapshot_bytes = before - survey.sizes()[-1]
    else:
        for uid in set(uids) - staying:
            store.query("DELETE FROM kept WHERE uid = ?", uid)
        survey.sweep(1)
        report.kept.snapshot_bytes = store.size()
    report.freed.snapshot_bytes += max(0, before - report.kept.snapshot_bytes)


def _find_sessions(known: Mapping[str, list[SessionPlace]], current_store: Path) -> dict[str, set[SessionPlace]]:
    found: dict[str, set[SessionPlace]] = {}

    def look_in(folders: set[Path]) -> None:
        for uid, path in chain.from_iterable(map(_sessions_below, folders)):
            found.setdefault(uid, set()).add(SessionPlace.of(path))

    look_in({current_store, *(place.store for places in known.values() for place in places)})
    # People move sessions out of the store, to a folder such as `tests/recordings`.
    look_in({place.home for uid in known.keys() - found.keys() for place in known[uid] if not is_home(place.home)})
    return found


def _sessions_below(folder: Path, depth: int = _DEEPEST) -> Iterator[tuple[str, Path]]:
    """Yields each session's uid and path. The draft of a run that was killed is no session."""
    try:
        inside = [Path(entry) for entry in os.scandir(folder) if os.path.isdir(entry)]
    except OSError:
        return
    for path in inside:
        if is_session(path):
            is_alive = not path.name.startswith(".new-") or is_being_written(path)
            if (session := readable(path)) and (is_alive or session.meta.finished):
                yield session.meta.uid, path
        elif depth > 1 and path.name != GIT_FOLDER and not is_environment(str(path)):
            yield from _sessions_below(path, depth - 1)


def _may_be_at(path: Path, uid: str) -> bool:
    """A session that is damaged, or was written by a later release, cannot tell its uid."""
    try:
        if session := readable(path):
            return session.meta.uid == uid
        return bool({META_FILE, EVENTS_FILE} & set(os.listdir(path)))
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


def _collect_copies(report: GcReport) -> None:
    if not (folder := copies_folder()).is_dir():
        return
    sizes = {path: _size_of(path) for path in folder.iterdir() if path.is_dir()}
    if report.dry_run:
        staying: Collection[Path] = [path for path in sizes if _is_in_use(path)]
    else:
        janitor.sweep(str(folder), keeps_last=False)
        staying = [path for path in sizes if path.exists()]
    for path, size in sizes.items():
        holdings = report.kept if path in staying else report.freed
        holdings.copies += not path.name.startswith(janitor.TRASH)
        holdings.copy_bytes += size


def _is_in_use(copy: Path) -> bool:
    if not os.path.exists(path := f"{copy}{janitor.LOCK}"):
        return not copy.name.startswith(janitor.TRASH)
    if lock := janitor.try_lock(path):
        lock.close()
    return lock is None


def _size_of(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                size += status.st_size // (status.st_nlink or 1)
    return size
