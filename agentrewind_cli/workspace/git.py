"""Questions to git. It is only ever asked to read."""

import io
import os
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path

from agentrewind_cli.session.journal import GIT_FOLDER
from agentrewind_cli.store.own_folders import state_folder

_NOT_A_REPOSITORY = 128


def run_git(folder: Path | str, *args: str, stdin: bytes = b"") -> bytes | None:
    """Returns git's output, or None if git failed or is not installed."""
    done = _run(folder, args, stdin)
    return done.stdout if done and not done.returncode else None


def ignored_paths(root: str, paths: Collection[str]) -> set[str]:
    """Returns the absolute `paths` that git ignores. A `.gitignore` counts even in a folder that is no repository."""
    found: set[str] = set()
    for folder, own in _by_repository(root, paths).items():
        names = {"./" + os.path.relpath(path, folder): path for path in own}
        question, stdin = ("check-ignore", "--stdin", "-z"), b"".join(os.fsencode(name) + b"\0" for name in names)
        done = _run(folder, question, stdin)
        if done and done.returncode == _NOT_A_REPOSITORY:
            done = _run(folder, (f"--git-dir={_empty_repository()}", f"--work-tree={folder}", *question), stdin)
        found.update(names[name] for name in os.fsdecode(done.stdout if done else b"").split("\0") if name in names)
    return found


def tracked_paths(root: str, paths: Collection[str]) -> set[str]:
    """Returns the absolute `paths` that are in the index of their repository."""
    found: set[str] = set()
    for folder, own in _by_repository(root, paths).items():
        names = os.fsdecode(run_git(folder, "ls-files", "-z") or b"").split("\0")
        found |= {os.path.join(folder, name.replace("/", os.sep)) for name in names} & set(own)
    return found


def read_blobs(folder: Path | str, ids: Iterable[str]) -> dict[str, bytes]:
    """Returns those of the blobs that the folder's repository has."""
    blobs = {}
    stream = io.BytesIO(run_git(folder, "cat-file", "--batch", stdin="\n".join(ids).encode()) or b"")
    while header := stream.readline().split():
        if len(header) == 3:
            content = stream.read(int(header[2]) + 1)[:-1]
            if header[1] == b"blob":
                blobs[header[0].decode()] = content
    return blobs


def repository_above(root: str, path: str) -> str:
    """Returns the nearest folder above `path` that is a repository, or else `root`."""
    folder = os.path.dirname(path)
    while len(folder) > len(root) and not os.path.lexists(os.path.join(folder, GIT_FOLDER)):
        folder = os.path.dirname(folder)
    return folder if len(folder) > len(root) else root


def _by_repository(root: str, paths: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(repository_above(root, path), []).append(path)
    return groups


def _empty_repository() -> Path:
    state_folder().mkdir(0o700, parents=True, exist_ok=True)
    return make_empty_repository(state_folder() / "empty.git")


def make_empty_repository(folder: Path) -> Path:
    for path in (folder, folder / "objects", folder / "refs"):
        path.mkdir(0o700, exist_ok=True)
    if not (folder / "HEAD").exists():
        (folder / "HEAD").write_bytes(b"ref: refs/heads/main\n")
    return folder


def _run(folder: Path | str, args: Iterable[str], stdin: bytes) -> "subprocess.CompletedProcess[bytes] | None":
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", *args]
    try:
        return subprocess.run(command, input=stdin, capture_output=True, env=environment, check=False)
    except OSError:
        return None
