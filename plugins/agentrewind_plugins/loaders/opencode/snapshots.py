"""Finds how each OpenCode tool call changed files: from its private git repository, or from its logged diffs."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentrewind.plugin import FileChange, ToolCall, as_object, as_objects, as_text
from agentrewind_plugins.loaders.calls import hunks, within
from agentrewind_plugins.values import Json, maybe_text

_OBJECT_ID = re.compile(r"[0-9a-f]{40}")
_MAX_FILES = 500
_MAX_SIZE = 2 << 20
_REGULAR_FILE = b"10"
"""The mode of a regular file begins with these digits."""


def tree_diffs(snapshots: Path, root: str, before: str, after: str) -> list[Json]:
    """Returns the text files that differ between two trees, in the shape of a turn's differences."""
    from hashlib import sha1

    if before == after or not (_OBJECT_ID.fullmatch(before) and _OBJECT_ID.fullmatch(after)):
        return []
    name = sha1(root.encode("utf-8", "replace"), usedforsecurity=False).hexdigest()
    if (repository := next(snapshots.glob(f"*/{name}"), None)) is None:
        return []
    if not (changed := list(_changed_files(repository, before, after))[:_MAX_FILES]):
        return []
    texts = {b"": "", **_texts(repository, [id for _, *ids in changed for id in ids if id])}
    return [
        {"file": os.fsdecode(path), "status": _status(old, new), "before": texts[old], "after": texts[new]}
        for path, old, new in changed
        if old in texts and new in texts
    ]


def _status(old: bytes, new: bytes) -> str:
    if not old:
        return "added"
    return "modified" if new else "deleted"


def _changed_files(repository: Path, before: str, after: str) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yields each file's path and its two object ids. An id is empty where the path is not a regular file."""
    fields = _git(repository, "diff-tree", "-r", "-z", "--no-renames", before, after).split(b"\0")
    for change, path in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old, new, _ = change.removeprefix(b":").split()
        old = old if old_mode.startswith(_REGULAR_FILE) else b""
        new = new if new_mode.startswith(_REGULAR_FILE) else b""
        if old != new:
            yield path, old, new


def _texts(repository: Path, ids: list[bytes]) -> dict[bytes, str]:
    """Returns the objects by id, except those that were pruned, are too large or are not text."""
    listed = map(bytes.split, _git(repository, "cat-file", "--batch-check", lines=ids).splitlines())
    small = [fields[0] for fields in listed if fields[1] == b"blob" and int(fields[2]) <= _MAX_SIZE]
    output = io.BytesIO(_git(repository, "cat-file", "--batch", lines=small))
    texts = {}
    for header in output:
        with suppress(ValueError):
            id, _, size = header.split()
            texts[id] = output.read(int(size) + 1)[:-1].decode()
    return texts


def _git(repository: Path, *arguments: str, lines: list[bytes] | None = None) -> bytes:
    """Returns git's output, which is empty if git fails."""
    import subprocess

    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}  # A missing object must not be fetched.
    # The repository's own settings must not start a program when git reads the index.
    command = ["git", f"--git-dir={repository}", "-c", "core.fsmonitor=", *arguments]
    try:
        stdin = b"\n".join(lines or ())
        return subprocess.run(command, input=stdin, capture_output=True, env=environment, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return b""


def with_contents(changes: list[FileChange], metadata: Json) -> list[FileChange]:
    """Adds what a file tool logged about its own changes."""
    files = as_objects(metadata, "files") or [as_object(metadata, "filediff") | {"diff": metadata.get("diff")}]
    for change, file in zip(changes, files, strict=False) if len(changes) == len(files) else ():
        if metadata.get("exists") is False:
            change.action = "create"
        if change.action != "create":
            change.before = maybe_text(file.get("before"))
            change.diff = hunks(as_text(file.get("patch") or file.get("diff"))) or change.diff
        if change.action != "delete":
            change.after = maybe_text(file.get("after", change.after))
    return changes


_WHOLE_FILE = re.compile(r"@@ -[01](,\d+)? \+[01](,\d+)? @@")


class Step(NamedTuple):
    """One reply's calls, and the files that OpenCode saw change while they ran. That list misses moved files."""

    calls: list[ToolCall]
    files: list[str]


def apply_turn_diffs(diffs: list[Json], steps: list[Step], root: str) -> None:
    for diff in diffs:
        path = within(root, as_text(diff, "file"))
        before, after = _contents(diff)
        if (before or after) and (changes := _changes_to(path, steps)):
            first, last = changes[0], changes[-1]
            if diff.get("status") == "added":
                first.action = "create"
            elif first.before is None:
                first.before = before
            if diff.get("status") == "deleted":
                last.action = "delete" if last.action != "create" else last.action
            elif last.after is None:
                last.after = after


def _changes_to(path: str, steps: list[Step]) -> list[FileChange]:
    """Returns the turn's changes to a file, in order. If only a shell command can have made one, that call gets it."""
    found = []
    name = path.rpartition("/")[2]
    for step in steps:
        own = [change for call in step.calls for change in call.changes if _is_change(change, call, path)]
        shell = [call for call in step.calls if call.command and call.outcome != "refused"]
        naming = [call for call in shell if name in (call.command or "")]
        is_moved = step.files and any(re.search(r"\bmv\b", call.command or "") for call in naming)
        if not own and shell and (path in step.files or is_moved):
            own = [FileChange(path=path, action="write")]
            (naming or shell)[0].changes += own
        found += own
    return found


def _is_change(change: FileChange, call: ToolCall, path: str) -> bool:
    named = within(call.cwd or "", change.path)
    return change.action != "read" and not change.moved_to and named.replace("\\", "/") == path.replace("\\", "/")


def _contents(diff: Json) -> tuple[str | None, str | None]:
    """Returns the whole file before and after. OpenCode's patches have the whole file as their context."""
    if "patch" not in diff:
        return maybe_text(diff.get("before")), maybe_text(diff.get("after"))
    header, *lines = (hunks(as_text(diff["patch"])) or "").split("\n")
    if not _WHOLE_FILE.match(header) or any(line.startswith("@@") for line in lines):
        return None, None
    return _side(lines, " -"), _side(lines, " +")


def _side(lines: list[str], marks: str) -> str:
    endings = ["" if following.startswith("\\") else "\n" for following in [*lines[1:], ""]]
    return "".join(line[1:] + ending for line, ending in zip(lines, endings, strict=False) if line and line[0] in marks)
