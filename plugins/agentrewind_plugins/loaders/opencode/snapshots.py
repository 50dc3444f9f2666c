"""OpenCode's private git repository. It has the project's tree before and after each step, shell commands included."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from agentrewind_plugins.loaders.values import Json

if TYPE_CHECKING:
    from subprocess import Popen

_OBJECT_ID = re.compile(r"[0-9a-f]{40}")
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_MAX_FILES = 500
_MAX_SIZE = 2 << 20


class _Missing(Exception):
    """An object was pruned, or cannot be read."""


class Snapshots:
    """One `git cat-file` serves a whole session. Without git or the repository, there are no differences."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._readers: dict[str, Popen[bytes] | None] = {}

    def close(self) -> None:
        for reader in filter(None, self._readers.values()):
            with suppress(OSError):
                reader.communicate()

    def diffs(self, root: str, before: str, after: str) -> list[Json]:
        """The text files that differ between two trees, in the shape of a turn's differences."""
        if before == after or not (_OBJECT_ID.fullmatch(before) and _OBJECT_ID.fullmatch(after)):
            return []
        if root not in self._readers:
            self._readers[root] = self._start(root)
        found: list[Json] = []
        with suppress(_Missing):
            for path, old, new in islice(self._changed(root, "", before, after), _MAX_FILES):
                status = "added" if old is None else "deleted" if new is None else "modified"
                with suppress(_Missing, UnicodeError):
                    texts = {"before": self._read(root, old).decode(), "after": self._read(root, new).decode()}
                    found.append({"file": path, "status": status} | texts)
        return found

    def _start(self, root: str) -> "Popen[bytes] | None":
        from hashlib import sha1
        from subprocess import DEVNULL, PIPE, Popen

        name = sha1(root.encode("utf-8", "replace"), usedforsecurity=False).hexdigest()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}  # A missing object must not be fetched.
        for repository in self._folder.glob(f"*/{name}"):
            with suppress(OSError):
                command = ["git", f"--git-dir={repository}", "cat-file", "--batch"]
                return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
        return None

    def _read(self, root: str, id: str | None) -> bytes:
        reader = self._readers[root]
        if id is None:
            return b""
        if not (reader and reader.stdin and reader.stdout):
            raise _Missing
        try:
            reader.stdin.write(f"{id}\n".encode())
            reader.stdin.flush()
            size = int(reader.stdout.readline().split()[2])
            content = reader.stdout.read(size + 1)[:-1]
        except (OSError, IndexError, ValueError):
            raise _Missing from None
        if size > _MAX_SIZE:
            raise _Missing
        return content

    def _changed(
        self, root: str, folder: str, before: str | None, after: str | None
    ) -> Iterator[tuple[str, str | None, str | None]]:
        """Each regular file that differs, with its two objects."""
        old, new = self._entries(root, before), self._entries(root, after)
        for name, is_folder in sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
            ids = old.get((name, is_folder)), new.get((name, is_folder))
            yield from self._changed(root, f"{folder}{name}/", *ids) if is_folder else [(folder + name, *ids)]

    def _entries(self, root: str, tree: str | None) -> dict[tuple[str, bool], str]:
        entries = _ENTRY.findall(self._read(root, tree))
        kept = [(mode, name, id) for mode, name, id in entries if mode.startswith((b"40", b"10"))]
        return {(os.fsdecode(name), mode.startswith(b"40")): id.hex() for mode, name, id in kept}
