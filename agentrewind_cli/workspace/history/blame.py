"""Finds the step that wrote each line of a file."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from agentrewind_cli import progress
from agentrewind_cli.engine.align import matches
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.journal import FileState, PathChange, is_inside_path
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.history.moments import StepEdit, WorkspaceHistory, as_file, open_history

_SNIFFED = 8000
"""Git takes a file for binary if it has a NUL among this many first bytes."""


class BlamedLine(JsonStruct, kw_only=True):
    """Lines count from 1. `step` is null for a line that is older than the first step, or that no step wrote."""

    line: int
    step: int | None
    text: str


class Blame(JsonStruct, kw_only=True):
    """The file as the run left it. Its path is relative to the workspace."""

    path: str
    lines: list[BlamedLine]
    notes: list[str] = []


def blame_file(session: Session, file: str) -> Blame:
    with open_history(session) as history:
        end = history.before(None)
        path, state = _find(history, end, file)
        history.note_lacking()
        if not state.id:
            raise RewindError(f"The snapshots of {history.name} leave out {path}, which was too large or unreadable.")
        if b"\0" in history.read(state)[:_SNIFFED]:
            raise RewindError(f"{path} is a binary file, so it has no lines.")
        lines = newer = _lines(history, state)
        steps: list[int | None] = [None] * len(lines)
        # Going back in time, this maps each line that is still unexplained from its place then to its place at the end.
        open_lines = {number: number for number in range(len(lines))}
        for edit, earlier in progress.counted(_versions(history, path), "Comparing versions"):
            older = _lines(history, earlier)
            kept = {new: old for old, new in matches(older, newer)}
            for number in open_lines.keys() - kept.keys():
                steps[open_lines[number]] = edit.step if edit.author == "step" else None
                history.note_unsure([edit])
            open_lines, newer = {kept[number]: last for number, last in open_lines.items() if number in kept}, older
            if not open_lines:
                break
        texts = (line.removesuffix(b"\r").decode(errors="replace") for line in lines)
        blamed = [BlamedLine(line=index + 1, step=steps[index], text=text) for index, text in enumerate(texts)]
        return Blame(path=path, lines=blamed, notes=history.notes)


def _find(history: WorkspaceHistory, end: str, file: str) -> tuple[str, FileState]:
    paths = [path for path in _readings(file, history.root) if is_inside_path(path)]
    for path in paths:
        if state := history.state_at(end, path):
            if state.is_folder:
                raise RewindError(f"{file} is a folder, and blame needs a file.")
            return path, state
    for edit in reversed(history.edits):
        if any(change.path in paths and change.after is None for change in edit.changes):
            who = "The program's start" if edit.step is None else f"Step {edit.step}"
            if edit.author != "step":
                raise RewindError(f"{file} was deleted between the steps of {history.name}, so it has no lines.")
            raise RewindError(f"{who} of {history.name} deleted {file}, so it has no lines at the end.")
    raise RewindError(f"The last snapshot of {history.name} has no file {file}.")


def _readings(file: str, root: Path | None) -> Iterator[str]:
    """The path may be relative to the current folder, or else to the workspace. The file itself may be a link."""
    folder, name = os.path.split(os.path.abspath(file))
    if root and (real := Path(os.path.realpath(folder), name)).is_relative_to(root):
        yield real.relative_to(root).as_posix()
    yield posixpath.normpath(file.replace(os.sep, "/"))


def _versions(history: WorkspaceHistory, path: str) -> Iterator[tuple[StepEdit, FileState | None]]:
    """Yields each edit of the file, newest first, with the file before it. It follows a file that was moved."""
    for edit in reversed(history.edits):
        change = next((each for each in edit.changes if each.path == path), None)
        if change is None:
            continue
        if not as_file(change.before):
            change = _moved_from(history, edit, change) or change
        path = change.path
        yield edit, as_file(change.before)


def _moved_from(history: WorkspaceHistory, edit: StepEdit, added: PathChange) -> PathChange | None:
    """Returns the deletion, in the same edit, of a file that had over half of the new file's lines."""
    assert added.after
    deleted = [(each, old) for each in edit.changes if (old := as_file(each.before)) and not as_file(each.after)]
    if same := [change for change, old in deleted if old.id == added.after.id]:
        return same[0]
    lines = set(_lines(history, added.after)) - {b""}
    shared = [(len(lines.intersection(_lines(history, old))), change) for change, old in deleted]
    count, likeliest = max(shared, key=lambda pair: pair[0], default=(0, None))
    return likeliest if 2 * count > len(lines) else None


def _lines(history: WorkspaceHistory, state: FileState | None) -> list[bytes]:
    data = history.read(state) if state and state.id else b""
    return data.removesuffix(b"\n").split(b"\n") if data else []
