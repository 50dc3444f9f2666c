"""Finds the state that one path must get when some of its changes are undone."""

import stat
from collections.abc import Iterable

from msgspec.structs import replace

from agentrewind_cli.analysis.effects.hunks import Mismatch, merged
from agentrewind_cli.session.journal import FileState
from agentrewind_cli.workspace.rollback.disk import CannotRestore, FilesOnDisk
from agentrewind_cli.workspace.rollback.file_state import CHANGED
from agentrewind_cli.workspace.rollback.histories import PathHistory, Stretch, is_same
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.snapshots.ids import blob_id

NOT_KEPT = "snapshots do not hold its content, because it is large, unreadable, or in a folder that they leave out"
_CHANGED_LATER = "a change that stays was made to the same part of it"
_LARGEST_MERGE = 1 << 20


class Targets:
    def __init__(self, disk: FilesOnDisk, contents: Contents) -> None:
        self.merged: dict[str, bytes] = {}
        """The contents that merges have made, by id."""
        self.steps: dict[str, set[int]] = {}
        """For each path, the steps whose change to its content is taken back."""
        self.own_modes: set[str] = set()
        """The paths whose mode the run changed, and the user changed again."""
        self._disk = disk
        self._contents = contents

    def find(self, path: str, history: PathHistory, *, may_merge: bool) -> FileState | None:
        """Raises CannotRestore. With `may_merge`, a file that has changed since the run keeps those changes."""
        state = now = self._disk.state(path)
        is_as_left = is_same(now, history.last)
        for stretch in reversed(history.stretches):
            before, after, newer = stretch.states[0], stretch.states[-1], state
            if any(is_same(state, each) for each in stretch.states):
                state = before
            elif not is_same(before, after):
                if not (is_as_left or may_merge):
                    raise CannotRestore(NOT_KEPT if before and not before.id else CHANGED)
                state = self._merge(path, after, before, state, _CHANGED_LATER if is_as_left else CHANGED)
            if not is_same(state, newer):
                self.steps.setdefault(path, set()).update(stretch.steps)
            if state and newer and before and _is_same_type(state, newer) and _is_same_type(state, before):
                state = self._with_form(path, state, newer, before, stretch)
        if state != now and any(each and not each.id and not each.is_folder for each in (state, now)):
            raise CannotRestore(NOT_KEPT)
        return state

    def _with_form(self, path: str, state: FileState, newer: FileState, before: FileState, span: Stretch) -> FileState:
        """A mode or a time goes back only if it is still one that these changes gave the path."""
        own = [each for each in span.states if each]
        mode, modified = before.mode, state.modified
        if newer.mode not in {each.mode for each in own}:
            mode = newer.mode
            if before.mode != own[-1].mode:
                self.own_modes.add(path)
        if is_same(state, newer):
            is_own_time = is_same(state, before) and newer.modified in {each.modified for each in own}
            modified = before.modified if is_own_time else newer.modified
        return replace(state, mode=mode, modified=modified, lf_id="" if is_same(state, newer) else state.lf_id)

    def _merge(
        self, path: str, base: FileState | None, wanted: FileState | None, present: FileState | None, reason: str
    ) -> FileState:
        texts = [self._text(path, each) for each in (base, wanted, present)]
        known = [text for text in texts if text is not None]
        if present is None or len(known) < len(texts):
            raise CannotRestore(reason)
        try:
            data = merged(*known).encode("utf-8", "surrogateescape")
        except Mismatch:
            raise CannotRestore(reason) from None
        self.merged[id := blob_id(data)] = data
        return replace(present, id=id, size=len(data))

    def _text(self, path: str, state: FileState | None) -> str | None:
        if state is None or not stat.S_ISREG(state.mode) or state.size > _LARGEST_MERGE:
            return None
        if state.id not in self.merged and self._contents.lacking({str(self._disk.root / path): state}):
            return None
        data = b"".join(self.chunks(state.id))
        return None if b"\0" in data else data.decode("utf-8", "surrogateescape")

    def chunks(self, id: str) -> Iterable[bytes]:
        return [self.merged[id]] if id in self.merged else self._contents.chunks(id)


def _is_same_type(one: FileState, other: FileState) -> bool:
    return stat.S_IFMT(one.mode) == stat.S_IFMT(other.mode)
