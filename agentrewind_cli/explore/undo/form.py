"""What a log does not hold of a file, and a copy may: its exact bytes, its mode and its owner."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.explore.undo.content import Content, Copy, Version
from agentrewind_cli.explore.undo.file_state import LOST_BYTES, LOST_MODE, FileState
from agentrewind_cli.explore.undo.spelling import LOST_BYTE, as_shown, is_irregular, spelled_like

_RUNS = 0o111


def restore_form(state: FileState, copies: Sequence[Copy], folder: Version) -> None:
    """`folder` is the nearest one above the file."""
    if state.content and state.is_from_log and not state.content.version.is_link:
        _restore_bytes(state, state.content, [each.content for each in copies if not each.content.version.is_link])
        if LOST_BYTE in state.content.text and not _had_such_marks(state.content, state.replaced, copies):
            state.problem = LOST_BYTES
    if state.content and state.is_recreated:
        state.content = state.content.like(_as_removed(state.content.version, copies, folder))
    elif state.content and state.chmods:
        _undo_chmods(state, state.content, copies)


def new_mode(kind: int, *, runs: bool) -> int:
    """What a checkout or mkdir would give."""
    os.umask(mask := os.umask(0o077))
    return kind | ((0o777 if runs else 0o666) & ~mask)


def _restore_bytes(state: FileState, content: Content, copies: list[Content]) -> None:
    shown = as_shown(content.data)
    for copy in copies:
        # A listing does not show whether the last line has an end.
        is_same = as_shown(copy.data) == shown or (state.is_loose and _with_end(as_shown(copy.data)) == shown)
        if is_same and (state.is_loose or (state.was_rewritten and is_irregular(copy.data))):
            state.content = Content.of(copy.data, content.version)
            return
    if state.is_loose and copies:
        state.content = Content.of(spelled_like(content.text, copies[0].text), content.version)


def _with_end(text: str) -> str:
    return text.removesuffix("\n") + "\n"


def _had_such_marks(content: Content, present: Content | None, copies: Sequence[Copy]) -> bool:
    """Whether the replacement characters in the content are the file's own, and do not stand for other bytes."""
    others = [copy.content for copy in copies]
    if present and not any(is_irregular(each.data) for each in others):  # Otherwise the agent's tool put them there.
        others.append(present)
    return any(each.text.count(LOST_BYTE) >= content.text.count(LOST_BYTE) for each in others)


def _is_backup(copy: Copy) -> bool:
    return isinstance(copy.content.source, Path)


def _as_removed(version: Version, copies: Sequence[Copy], folder: Version) -> Version:
    versions = [copy for copy in copies if copy.content.version.is_link == version.is_link]
    tracked = next((copy.content.version for copy in versions if not _is_backup(copy)), None)
    owner = (tracked and tracked.owner) or folder.owner
    if version.is_link:
        return Version(mode=version.mode, owner=owner)
    runs = bool(tracked and tracked.mode & _RUNS)
    # git holds only whether a file can be run. A backup has the whole mode.
    modes = (copy.content.version.mode for copy in versions if _is_backup(copy))
    agreeing = (mode for mode in modes if not tracked or bool(mode & _RUNS) == runs)
    return Version(mode=next(agreeing, new_mode(stat.S_IFREG, runs=runs)), owner=owner)


def _undo_chmods(state: FileState, content: Content, copies: Sequence[Copy]) -> None:
    mode = content.version.mode
    tracked = next((copy.content.version.mode for copy in copies if not _is_backup(copy)), None)
    only_runs = all(re.fullmatch(r"[ugoa]*[-+]x", each) for each in state.chmods)
    if tracked is None or (bool(tracked & _RUNS) == bool(mode & _RUNS) and not only_runs):
        state.problem = LOST_MODE
    elif bool(tracked & _RUNS) != bool(mode & _RUNS):
        toggled = mode | ((mode & 0o444) >> 2) if tracked & _RUNS else mode & ~_RUNS
        wanted = toggled if only_runs else new_mode(stat.S_IFREG, runs=bool(tracked & _RUNS))
        state.content = content.like(replace(content.version, mode=wanted))
        state.origin = state.origin or "git's record of its mode"
