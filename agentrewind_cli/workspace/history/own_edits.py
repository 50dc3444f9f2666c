"""Takes other people's edits out of what the steps of a log did to a file."""

import stat
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from agentrewind_cli.analysis.effects.hunks import Mismatch, merged
from agentrewind_cli.session.journal import FileState, PathChange
from agentrewind_cli.workspace.history.moments import StepEdit, WorkspaceHistory, as_file, changes_a_file

_LARGEST_MERGE = 1 << 20


def own_changes(
    history: WorkspaceHistory, edits: Sequence[StepEdit], undone: Mapping[str, list[int]]
) -> tuple[list[PathChange], list[str]]:
    """Returns one change for each path, and the paths in which the steps' edits cannot be told from the others.

    `undone` has, for each path, the steps that a rollback took back before the session went on.
    """
    stretches: dict[str, list[PathChange]] = {}
    interrupted, mixed = set[str](), set[str]()
    for edit in edits:
        for change in edit.changes:
            own = stretches.get(change.path)
            if edit.author != "step" or edit.step in undone.get(change.path, ()):
                interrupted.update([change.path] if own and changes_a_file(change) else [])
            elif own and change.path not in interrupted:
                own[-1] = replace(own[-1], after=change.after)
            else:
                stretches.setdefault(change.path, []).append(change)
                interrupted.discard(change.path)
    changes = []
    for path in sorted(stretches, key=lambda path: path.split("/")):
        if joined := _joined(history, stretches[path]):
            changes.append(joined)
        else:
            mixed.add(path)
    return changes, sorted(mixed)


def _joined(history: WorkspaceHistory, stretches: Sequence[PathChange]) -> PathChange | None:
    """It makes the later edits in the first version, or else takes the earlier ones out of the last."""
    first, last = stretches[0], stretches[-1]
    if len(stretches) == 1 or last.after is None:
        return replace(first, after=last.after)
    try:
        after = first.after
        for each in stretches[1:]:
            after = _merged(history, each.before, each.after, after)
        return replace(first, after=after)
    except Mismatch:
        pass
    try:
        before = last.before
        for each in reversed(stretches[:-1]):
            before = _merged(history, each.after, each.before, before)
        return replace(last, before=before)
    except Mismatch:
        return None


def _merged(
    history: WorkspaceHistory, old: FileState | None, new: FileState | None, other: FileState | None
) -> FileState | None:
    """Makes the change from `old` to `new` in `other`."""
    old, new, other = as_file(old), as_file(new), as_file(other)
    if not (old and new and other):
        if old is None and other is None:
            return new
        raise Mismatch
    mode = other.mode if old.mode == new.mode else new.mode
    if old.id in (other.id, new.id):
        return replace(new if old.id == other.id else other, mode=mode)
    if not all(each.id and stat.S_ISREG(each.mode) and each.size <= _LARGEST_MERGE for each in (old, new, other)):
        raise Mismatch
    texts = [history.read(each).decode("utf-8", "surrogateescape") for each in (old, new, other)]
    if any("\0" in text for text in texts):
        raise Mismatch
    data = merged(*texts).encode("utf-8", "surrogateescape")
    with history.store.writing():
        return replace(new, mode=mode, size=len(data), id=history.store.put(data))
