"""One hook call: it takes a snapshot of the agent's workspace, or else writes down why it could not."""

import contextlib
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NoReturn

import msgspec

from agentrewind_cli import clock
from agentrewind_cli.errors import RewindError, explain
from agentrewind_cli.session.journal import FileState, JournalEntry, PathChange
from agentrewind_cli.store.locks import locked
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.hooks.marks import Heading, Mark, MarkFile, make_marks_folder, marks_folder, name_for
from agentrewind_cli.workspace.listing import FolderTooLarge, Walker, is_below, path_and_above
from agentrewind_cli.workspace.snapshots.database import DamagedStore, SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.needs import keep_needed
from agentrewind_cli.workspace.snapshots.taking import Snapshotter
from agentrewind_cli.workspace.snapshots.trees import changes_between, root_state

_WAITING_S = 5
_WORKING_S = 20
"""After these times the hook gives up, because the agent is waiting for it."""
_WORTH_CACHING_S = 0.04
"""Reading a few changed files again is quicker than writing the whole cache."""
_MOST_UNMERGED = 1 << 20
_START_UP_NS = 2 * 10**9
"""The longest time that is expected between a tool's end and the start of its hook."""


def mark(agent: str, moment: str, keys: Mapping[str, str], payload: bytes, fired: int) -> None:
    """It ends the process. `keys` has the agent's own name for each field that it names differently."""
    given = json.loads(payload)

    def text(field: str) -> str:
        return str(given.get(keys.get(field, field)) or "")

    if not text("session_id"):
        return
    folder = os.path.realpath(text("cwd") or os.getcwd())
    heading = Heading(agent=agent, session=text("session_id"), log=text("transcript_path"), folder=folder)
    new = msgspec.convert(
        {
            "time": fired,
            "moment": moment,
            "call": text("tool_use_id"),
            "tool": text("tool_name"),
            "lane": text("agent_id"),
        },
        Mark,
    )
    duration = given.get(keys.get("duration_ms", "duration_ms"))
    began = fired - int(duration * 10**6) - _START_UP_NS if isinstance(duration, int | float) else 0
    make_marks_folder()
    _Marking(heading, new, began).run()


class _Marking:
    def __init__(self, heading: Heading, new: Mark, tool_began: int) -> None:
        self._heading, self._new, self._tool_began = heading, new, tool_began
        self._file = MarkFile.of(heading.agent, heading.session)
        self._store = SnapshotStore()
        self._left_out = roots.private_paths(os.environ)
        self._ending = threading.Lock()

    def run(self) -> NoReturn:
        try:
            with contextlib.ExitStack() as locks:
                self._take(locks)
        except FolderTooLarge:
            self._fail("the workspace has grown too large")
        except DamagedStore as error:
            self._fail(f"{error.message} A new one began, and the old one is now {self._store.set_aside()}")
        except Exception as error:
            self._fail(explain(error))
        else:
            if self._new.moment == "stop":
                self._apply_limit()
        # Closing the store waits for the disk. What was committed stays without that, so it is seldom done.
        if self._new.moment == "stop" or self._store.unmerged_size() > _MOST_UNMERGED:
            self._store.close()
        os._exit(0)

    def _take(self, locks: contextlib.ExitStack) -> None:
        with self._within(_WORKING_S, "it took too long to find the workspace"):
            locks.enter_context(locked(self._file.path, exclusive=True))
            if (heading := self._file.heading()) is None:
                self._file.append(heading := self._with_root())
        if not heading.root:
            raise RewindError(heading.problem)
        with self._within(_WAITING_S, "the snapshot store was busy"):
            # Two agents in one folder take turns, so that their snapshots have an order.
            locks.enter_context(locked(marks_folder() / f"{name_for(heading.root)}.lock", exclusive=True))
            locks.enter_context(self._store.writing())
            self._store.query("BEGIN IMMEDIATE")
        with self._within(_WORKING_S, f"the snapshot took over {_WORKING_S} seconds"):
            self._snapshot(heading.root, self._file.last_with_snapshot())
            self._store.commit()
        with self._ending:
            self._file.append(self._new)

    def _with_root(self) -> Heading:
        heading = self._heading
        heading.problem = "the agent works in the home folder"
        for root in roots.usual_roots(Path(heading.folder)):
            try:
                Walker(str(root), self._left_out).walk(str(root))
            except FolderTooLarge:
                heading.problem = f"{root} is too large for snapshots"
            else:
                heading.root, heading.problem = str(root), ""
                break
        return heading

    def _snapshot(self, root: str, last: Mark | None) -> None:
        new, store, uid = self._new, self._store, self._file.uid
        snapshotter = Snapshotter(store, root, self._left_out, watches=False)
        snapshotter.walker.borrowed.update(os.path.join(root, path) for path in (last.borrowed if last else ()))
        folders, started = snapshotter.look_once(), clock.monotonic()
        new.snapshot = snapshotter.store_changes(folders)
        if new.moment == "stop" or not last or clock.monotonic() - started > _WORTH_CACHING_S:
            snapshotter.save_cache()
        new.time = max(clock.now_ns(), last.time + 1 if last else 0)
        new.borrowed = sorted(os.path.relpath(path, root) for path in snapshotter.walker.borrowed)
        new.elsewhere = "" if is_below(self._heading.folder, root) else self._heading.folder
        if last:
            with contextlib.suppress(SnapshotError):
                new.changes = changes_between(store, last.snapshot, new.snapshot)
                new.earlier = [each.path for each in new.changes if self._is_earlier(root, each, last.time)]
                keep_needed(store, uid, None, JournalEntry(changes=new.changes))
                store.release(uid, [last.snapshot])
        # While the agent works, nobody knows yet which files of this snapshot it is about to destroy.
        store.keep(uid, None, [new.snapshot], is_listing=True, is_needed=new.moment != "stop")
        if folder := roots.outside_git_folder(root, root):
            new.git_folder, new.git_state = folder, self._git_state(folder)

    def _git_state(self, folder: str) -> FileState | None:
        with contextlib.suppress(FolderTooLarge, OSError):
            snapshotter = Snapshotter(self._store, folder, (), watches=False)
            snapshot = snapshotter.store_changes(snapshotter.look())
            snapshotter.save_cache()
            self._store.keep(self._file.uid, None, [snapshot], is_listing=True, is_needed=False)
            return root_state(self._store, snapshot)
        return None

    def _is_earlier(self, root: str, change: PathChange, since: int) -> bool:
        """Whether the path was written after the last snapshot, and before the tool began."""
        if self._tool_began <= since or change.is_git_state:
            return False
        status = next(_statuses(path_and_above(os.path.join(root, change.path))))
        return since <= status.st_mtime_ns and status.st_ctime_ns < self._tool_began

    def _apply_limit(self) -> None:
        from agentrewind_cli.workspace.snapshots.holds import SessionHold
        from agentrewind_cli.workspace.snapshots.limit import size_limit, trim

        with self._within(_WORKING_S, ""), contextlib.suppress(RewindError):
            with self._store.writing():
                hold = SessionHold(self._file.uid)
            try:
                trim(self._store, size_limit())
            finally:
                hold.release()

    @contextlib.contextmanager
    def _within(self, seconds: float, problem: str) -> Iterator[None]:
        """A thread ends the process, because no signal interrupts SQLite's wait for a lock."""

        def give_up() -> None:
            with contextlib.suppress(OSError):
                if problem:
                    self._fail(problem)
            os._exit(0)

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _fail(self, problem: str) -> None:
        new = self._new
        with self._ending:
            self._file.append(
                Mark(time=new.time, moment=new.moment, call=new.call, lane=new.lane, problem=problem.rstrip("."))
            )


def _statuses(paths: Iterable[str]) -> Iterator[os.stat_result]:
    for path in paths:
        with contextlib.suppress(OSError):
            yield os.lstat(path)
