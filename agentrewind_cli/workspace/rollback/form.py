"""Restores what a log does not hold of a file, but a copy may: its exact bytes, its mode and its owner."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.analysis.effects.looks import follows_chmod, mode_shown, was_clean
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.workspace.content import Content, EarlierCopy, Version, identity
from agentrewind_cli.workspace.git_copies import GitCopies
from agentrewind_cli.workspace.project import Project
from agentrewind_cli.workspace.rollback.file_state import (
    LOST_BYTE,
    LOST_BYTES,
    LOST_MODE,
    WalkedFile,
    as_shown,
    is_irregular,
    spelled_like,
)

_RUNS = 0o111
_READS = 0o444
_OTHERS = 0o077
_PRIVATE_NAME = re.compile(r"(?i)\.env|\.(?:key|pem|netrc|pgpass|npmrc|pypirc)$|\.ssh/|secret|credential|passw|private")


def restore_form(state: WalkedFile, path: str, copies: Sequence[EarlierCopy], project: Project) -> None:
    if state.content and state.is_from_log and not state.content.version.is_link:
        _restore_bytes(state, state.content, [each.content for each in copies if not each.content.version.is_link])
        if LOST_BYTE in state.content.text and not _had_such_marks(state.content, state.replaced, copies):
            state.problem = LOST_BYTES
    if state.content and state.is_recreated:
        _restore_removed(state, state.content, path, copies, project.folder_at(path))
    elif state.content and state.chmods:
        _undo_chmods(state, state.content, path, project.git)


def new_mode(kind: int, *, runs: bool) -> int:
    """The mode that a checkout or mkdir would give."""
    os.umask(mask := os.umask(0o077))
    return kind | ((0o777 if runs else 0o666) & ~mask)


def _restore_bytes(state: WalkedFile, content: Content, copies: list[Content]) -> None:
    shown = as_shown(content.data)
    for copy in copies:
        text = as_shown(copy.data)
        # A listing does not show whether the last line has an end.
        is_same = text == shown or (state.is_loose and text.removesuffix("\n") + "\n" == shown)
        if is_same and (state.is_loose or (state.was_rewritten and is_irregular(copy.data))):
            state.content = Content.of(copy.data, content.version)
            return
    if state.is_loose and copies:
        state.content = Content.of(spelled_like(content.text, copies[0].text), content.version)


def _had_such_marks(content: Content, present: Content | None, copies: Sequence[EarlierCopy]) -> bool:
    """Whether the replacement characters in the content are the file's own, and do not stand for other bytes."""
    others = [copy.content for copy in copies]
    if present and not any(is_irregular(each.data) for each in others):  # Otherwise the agent's tool put them there.
        others.append(present)
    return any(each.text.count(LOST_BYTE) >= content.text.count(LOST_BYTE) for each in others)


def _is_backup(copy: EarlierCopy) -> bool:
    return isinstance(copy.content.source, Path)


def _restore_removed(
    state: WalkedFile, content: Content, path: str, copies: Sequence[EarlierCopy], folder: Version
) -> None:
    alike = [copy for copy in copies if copy.content.version.is_link == content.version.is_link]
    tracked = next((copy.content.version for copy in alike if not _is_backup(copy)), None)
    runs = bool(tracked and tracked.mode & _RUNS)
    # git holds only whether a file can be run. A backup has the whole mode.
    modes = (copy.content.version.mode for copy in alike if _is_backup(copy))
    mode = next((mode for mode in modes if not tracked or bool(mode & _RUNS) == runs), None)
    if content.version.is_link:
        mode = content.version.mode
    elif first := (state.chmods[-1] if state.chmods else state.removal):
        mode = mode_shown(first) or mode
    if mode is None:
        # Whoever can read the repository can read what git holds.
        is_in_git = not state.is_from_log or any(identity(copy.content) == identity(content) for copy in alike)
        state.is_kept_private = os.name != "nt" and not (tracked and is_in_git) and _may_be_secret(path, content)
        mode = new_mode(stat.S_IFREG, runs=runs) & ~(_OTHERS if state.is_kept_private else 0)
    state.content = content.like(Version(mode=mode, owner=(tracked and tracked.owner) or folder.owner))


def _may_be_secret(path: str, content: Content) -> bool:
    return bool(_PRIVATE_NAME.search(path)) or any(Rules().spans(content.text, ""))


def _undo_chmods(state: WalkedFile, content: Content, path: str, git: GitCopies) -> None:
    first, present = state.chmods[-1], content.version.mode
    mode, tracked = mode_shown(first), git.known_mode(path, first.commit)
    if mode is None and tracked and all(re.fullmatch(r"[ugoa]*[-+]x", each.mode) for each in state.chmods):
        # git tells only whether a file can be run, and only if the user had not changed that.
        as_in_git = (present & ~_RUNS) | ((present & _READS) >> 2 if tracked & _RUNS else 0)
        is_current = was_clean(first) and not follows_chmod(first)
        state.is_mode_doubtful = not is_current
        mode = as_in_git if is_current or as_in_git == present else None
    if mode is None:
        state.problem = LOST_MODE
    elif mode != present:
        state.content = content.like(replace(content.version, mode=mode))
        state.origin = state.origin or "the log's account of its mode"
