"""A log that the agent forked begins with calls whose hooks ran in another session."""

import contextlib
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from agentrewind_cli.session.journal import JournalEntry
from agentrewind_cli.workspace.hooks.marks import Heading, Mark, MarkFile
from agentrewind_cli.workspace.hooks.spans import LoggedCall
from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore
from agentrewind_cli.workspace.snapshots.needs import keep_needed
from agentrewind_cli.workspace.snapshots.trees import changes_between


def with_inherited(file: MarkFile, heading: Heading, marks: list[Mark], calls: Sequence[LoggedCall]) -> list[Mark]:
    """Returns the session's marks, after those of the calls that it copied."""
    copied = {each.call.call_id: each.start for each in calls if each.start < marks[0].time and each.call.call_id}
    if not copied:
        return marks
    parts = []
    for other in MarkFile.all():
        its = other.heading()
        if its and other.uid != file.uid and (its.agent, its.root) == (heading.agent, heading.root):
            earlier = [mark for mark in other.marks() if mark.time < marks[0].time]
            if shared := _up_to_fork(
                earlier, {mark.call for mark in earlier if mark.time > copied.get(mark.call, mark.time)}
            ):
                parts.append(shared)
    if not parts:
        return marks
    joined: list[Mark] = []
    with contextlib.closing(SnapshotStore()) as store:
        for part in (*sorted(parts, key=lambda part: part[0].time), marks):
            joined += _following(joined, part, store)
        # The other session's log may be deleted first.
        with contextlib.suppress(SnapshotError), store.writing():
            store.keep(file.uid, None, {mark.snapshot for mark in joined} - {""}, is_listing=True, is_needed=False)
            keep_needed(store, file.uid, None, JournalEntry(changes=[c for mark in joined for c in mark.changes or ()]))
    return joined


def _up_to_fork(marks: Sequence[Mark], calls: Collection[str]) -> list[Mark]:
    """The other session may have gone on, with calls that are not in this log."""
    last = max((index for index, mark in enumerate(marks) if mark.call in calls), default=None)
    if last is None:
        return []
    return [*marks[: last + 1], *(mark for mark in marks[last + 1 : last + 2] if mark.moment == "stop")]


def _following(earlier: Sequence[Mark], marks: Sequence[Mark], store: SnapshotStore) -> list[Mark]:
    """A session's first snapshot was compared with no other, so its changes are found here."""
    later = [mark for mark in marks if not earlier or mark.time > earlier[-1].time]
    old = next((mark.snapshot for mark in reversed(earlier) if mark.snapshot), "")
    index = next((index for index, mark in enumerate(later) if mark.snapshot), None)
    if old and index is not None:
        with contextlib.suppress(SnapshotError):
            later[index] = replace(later[index], changes=changes_between(store, old, later[index].snapshot))
    return later
