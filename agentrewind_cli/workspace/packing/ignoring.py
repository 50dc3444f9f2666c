"""Decides which paths of a snapshot git ignores, by the snapshot's own rules and by today's."""

import contextlib
import os
import posixpath
import stat
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import FileState
from agentrewind_cli.workspace.git import ignored_paths, run_git, tracked_paths
from agentrewind_cli.workspace.packing.rules import is_git_path
from agentrewind_cli.workspace.snapshots.database import SnapshotStore

_RULE_FILES = ("/.git/info/exclude", "/.gitignore")
"""A later rule wins, so the file with the lower priority comes first."""


def ignored_among(paths: Collection[str], start: Mapping[str, FileState], store: SnapshotStore, root: Path) -> set[str]:
    """All paths are relative to the workspace, which is at `root` today. `start` is the first snapshot."""
    rules: dict[str, bytes] = {}
    for ending in _RULE_FILES:
        for path, state in start.items():
            if f"/{path}".endswith(ending) and stat.S_ISREG(state.mode) and state.id:
                folder = f"/{path}".removesuffix(ending).removeprefix("/")
                rules[folder] = rules.get(folder, b"") + store.read(state.id) + b"\n"
    with tempfile.TemporaryDirectory(prefix="agentrewind-rules-") as scratch:
        has_git = run_git(scratch, "init", "--quiet", "--template=") is not None
        if not has_git and (rules or (root / ".gitignore").exists()):
            raise RewindError("Only git can tell which files are ignored, and it does not run here.", "Install git.")
        for path, state in start.items():
            if state.is_folder and not is_git_path(path):  # A rule that ends with a slash matches only a folder.
                os.makedirs(os.path.join(scratch, path), exist_ok=True)
        for folder, text in rules.items():
            with contextlib.suppress(FileNotFoundError):
                Path(scratch, folder, ".gitignore").write_bytes(text)
        then = _ignored(Path(scratch), paths)
    if not root.is_dir():
        return then
    # No rule applies to a file that git tracks, or to the folders above it.
    tracked = tracked_paths(str(root), [str(root / path) for path in then])
    then -= {each for path in tracked for each in with_parents(Path(path).relative_to(root).as_posix())}
    # Git gives up at a path that leads through a link.
    plain = {each for each in set(map(posixpath.dirname, paths)) if (root / each).resolve() == root / each}
    return then | _ignored(root, [path for path in paths if posixpath.dirname(path) in plain])


def with_parents(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]


def _ignored(root: Path, paths: Collection[str]) -> set[str]:
    relative = {str(root / path): path for path in paths}
    return {relative[path] for path in ignored_paths(str(root), relative)}
