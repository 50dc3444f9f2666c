"""Lets git write a patch, in a temporary repository that has only the changed files."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from agentrewind_cli.errors import RewindError
from agentrewind_cli.workspace.git import make_empty_repository, run_git

_SETTINGS = ("core.quotePath=true", "core.ignoreCase=false", f"core.attributesFile={os.devnull}")
"""The user's own settings must not change the patch."""


class Blob(NamedTuple):
    path: str
    mode: int
    data: bytes


class Patch(NamedTuple):
    data: bytes
    counts: dict[str, tuple[int, int] | None]
    """The lines added to and removed from each path that differs. A binary file has None."""


def git_mode(mode: int) -> int:
    """Of all permissions, git knows only whether the owner may run a file."""
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK
    return stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)


def patch_between(old: Iterable[Blob], new: Iterable[Blob]) -> Patch:
    with tempfile.TemporaryDirectory(prefix="agentrewind-patch-") as folder:
        make_empty_repository(Path(folder))

        def git(*words: str, stdin: bytes = b"") -> bytes:
            settings = (word for setting in _SETTINGS for word in ("-c", setting))
            if (output := run_git(folder, f"--git-dir={folder}", *settings, *words, stdin=stdin)) is None:
                raise RewindError("Git could not write the patch.", "Check that it runs, and that TMPDIR has room.")
            return output

        git("fast-import", "--quiet", stdin=b"".join([*_commit(b"old", old), *_commit(b"new", new)]))
        compare = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv", "old", "new")
        lines = (line.split(b"\t", 2) for line in git(*compare, "--numstat", "-z").split(b"\0")[:-1])
        counts = {os.fsdecode(path): None if more == b"-" else (int(more), int(less)) for more, less, path in lines}
        return Patch(git(*compare, "--patch", "--binary"), counts)


def _commit(branch: bytes, blobs: Iterable[Blob]) -> Iterator[bytes]:
    yield b"commit refs/heads/%s\ncommitter agentrewind <> 0 +0000\ndata 0\n" % branch
    for blob in blobs:
        quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(blob.path))
        yield b'M %o inline "%s"\ndata %d\n' % (git_mode(blob.mode), quoted, len(blob.data))
        yield from (blob.data, b"\n")
    yield b"\n"
