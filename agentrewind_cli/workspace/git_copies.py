"""The copies of a project's files that git holds. Git is only ever asked to read."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

from agentrewind_cli.workspace.content import Content, EarlierCopy, Version
from agentrewind_cli.workspace.git import read_blobs, run_git

INDEX = "index"
HEAD = "HEAD"
_SUBMODULE = 0o160000
_ATTRIBUTES = ("filter", "eol", "ident", "working-tree-encoding")
_STATUS = re.compile(r"([^\0]+)\0(?:  .*\n){3}  uid: (\d+)\tgid: (\d+)\n  size: (\d+).*\n")
_MAX_COMMITS = 2000
_HASH_SHOWN = 10

_Listing = dict[str, tuple[int, str]]


class GitCopies:
    """Paths are relative to the project's folder. Outside a repository, or without git, it holds nothing."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[str, _Listing] = {}
        self._attributes: dict[str, set[str]] = {}
        self._blobs: dict[str, bytes] = {}

    def listing(self, revision: str) -> _Listing:
        """Each file's mode and object, in the index or in a commit."""
        if revision not in self._listings:
            if revision == INDEX:
                staged = self._rows("ls-files", "-sz")
                rows = [(path, mode, blob) for (mode, blob, stage), path in staged if stage == "0"]
            else:
                rows = [(path, mode, blob) for (mode, _, blob), path in self._rows("ls-tree", "-rz", revision)]
            entries = {path: (int(mode, 8), blob) for path, mode, blob in rows}
            self._listings[revision] = {path: entry for path, entry in entries.items() if entry[0] != _SUBMODULE}
        return self._listings[revision]

    @cached_property
    def files(self) -> set[str]:
        """The files that are in the index or in HEAD."""
        return self.listing(HEAD).keys() | self.listing(INDEX).keys()

    @cached_property
    def committed_folders(self) -> set[str]:
        return {str(folder) for path in self.listing(HEAD) for folder in PurePosixPath(path).parents}

    def paths(self, commit: str | None) -> set[str]:
        return self.files | self.listing(commit or HEAD).keys()

    def commit_before(self, time: float | None, made_since: int) -> str | None:
        """The commit that HEAD was at, at that Unix millisecond. None if no commit was made since.

        A commit's time is exact only to the second. `made_since`, the log's count of later commits, settles that.
        """
        older = (
            index
            for index, (made, _) in enumerate(self._commits)
            if time is not None and made + (1000 if index < made_since else 0) <= time
        )
        index = next(older, 0)
        return self._commits[index][1] if index else None

    def holds_link(self, path: str, text: str, commit: str | None) -> bool:
        mode, blob = self.listing(commit or HEAD).get(path, (0, ""))
        self.prefetch({path: commit} if stat.S_ISLNK(mode) else {})
        return stat.S_ISLNK(mode) and self._blobs.get(blob) == os.fsencode(text)

    def is_link(self, path: str, commit: str | None) -> bool:
        return any(stat.S_ISLNK(mode) for _, (mode, _) in self._entries(path, commit)[:1])

    def copies(self, path: str, commit: str | None = None) -> Iterator[EarlierCopy]:
        """The file in the index, in HEAD and in `commit`, in this order, each as a checkout would write it."""
        self.prefetch({path: commit})
        owner, size = self._last_seen.get(path, (None, None))
        for revision, (mode, blob) in self._entries(path, commit):
            if "filter" in self._attributes[path]:  # Only a program, such as LFS, could tell the content.
                return
            data = stored = self._blobs.get(blob)
            if (self._attributes[path] or self._converts_line_ends) and not stat.S_ISLNK(mode):
                data = self._run("cat-file", "--filters", f"--path={self._prefix}{path}", blob)
            if data is not None and stored is not None:
                if (mode, blob) == self.listing(INDEX).get(path):  # The size shows which line ends it had.
                    forms = (data, stored, stored.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
                    data = next((each for each in forms if len(each) == size), data)
                yield EarlierCopy(name_of(revision), Content.of(data, Version(mode=mode, owner=owner)))

    def clean_text(self, path: str, commit: str | None) -> str | None:
        """The text of a file that `git status` did not list as changed. None if git does not watch the file."""
        texts = {copy.name: copy.content.text for copy in self.copies(path, commit)}
        return None if path in self._unwatched else texts.get(name_of(commit or HEAD))

    def known_mode(self, path: str, commit: str | None) -> int | None:
        """The file's mode in that commit. None if git is set to ignore a change of mode."""
        is_watched = self._watches_modes and path not in self._unwatched
        return self.listing(commit or HEAD).get(path, (None,))[0] if is_watched else None

    def prefetch(self, commits: Mapping[str, str | None]) -> None:
        """Read what `copies` needs for many paths with two runs of git."""
        entries = [(path, blob) for path, commit in commits.items() for _, (_, blob) in self._entries(path, commit)]
        if paths := {path for path, _ in entries} - self._attributes.keys():
            self._read_attributes(paths)
        if blobs := {blob for _, blob in entries} - self._blobs.keys():
            self._blobs |= read_blobs(self._root, blobs)

    def _entries(self, path: str, commit: str | None) -> list[tuple[str, tuple[int, str]]]:
        revisions = [INDEX, HEAD, *([commit] if commit else [])]
        return [(revision, self.listing(revision)[path]) for revision in revisions if path in self.listing(revision)]

    @cached_property
    def _last_seen(self) -> dict[str, tuple[tuple[int, int] | None, int | None]]:
        """The owner and the size that each working file had when git last looked at it."""
        rows = _STATUS.findall(os.fsdecode(self._run("ls-files", "-z", "--debug") or b""))
        return {path: ((int(user), int(group)), int(size)) for path, user, group, size in rows if int(size)}

    @cached_property
    def _unwatched(self) -> set[str]:
        """The files that are marked assume-unchanged or skip-worktree."""
        rows = os.fsdecode(self._run("ls-files", "-vz") or b"").split("\0")
        return {row[2:] for row in rows if not row.startswith("H")}

    @cached_property
    def _watches_modes(self) -> bool:
        return (self._run("config", "--type=bool", "core.fileMode") or b"").strip() != b"false"

    def _read_attributes(self, paths: set[str]) -> None:
        """Read the attributes that make a checked-out file differ from the stored object."""
        self._attributes |= {path: set() for path in paths}
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        fields = os.fsdecode(self._run("check-attr", "--stdin", "-z", *_ATTRIBUTES, stdin=names) or b"").split("\0")
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            if value not in ("unspecified", "unset", "lf"):
                self._attributes[path].add(name)

    @cached_property
    def _converts_line_ends(self) -> bool:
        settings = (self._run("config", "--get-regexp", r"^core\.(autocrlf|eol)$") or b"").splitlines()
        return os.name == "nt" or any(line.split()[-1] not in (b"false", b"input", b"lf") for line in settings)

    @cached_property
    def _commits(self) -> list[tuple[int, str]]:
        """The commits of HEAD, newest first, each as its time in Unix milliseconds and its hash."""
        lines = self._run("rev-list", "--first-parent", "--timestamp", f"-{_MAX_COMMITS}", HEAD, "--") or b""
        return [(int(made) * 1000, name) for made, name in map(str.split, lines.decode().splitlines())]

    @cached_property
    def _prefix(self) -> str:
        return os.fsdecode(self._run("rev-parse", "--show-prefix") or b"").removesuffix("\n")

    def _rows(self, *args: str) -> list[tuple[list[str], str]]:
        rows = (row.partition("\t") for row in os.fsdecode(self._run(*args) or b"").split("\0") if row)
        return [(fields.split(), path) for fields, _, path in rows]

    def _run(self, *args: str, stdin: bytes = b"") -> bytes | None:
        return run_git(self._root, *args, stdin=stdin)


def name_of(revision: str) -> str:
    if revision in (INDEX, HEAD):
        return f"git's {revision}"
    commit, parent_mark, _ = revision.partition("^")
    return f"git's commit {commit[:_HASH_SHOWN]}{parent_mark}"
