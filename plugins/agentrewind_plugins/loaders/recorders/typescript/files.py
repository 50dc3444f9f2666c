"""A session's files, in a folder or in a bundle. A bundle is read into memory and never extracted."""

import hashlib
import io
import re
from collections import Counter
from pathlib import Path
from typing import IO, Any

from agentrewind.plugin import RewindError, open_log, read_whole, try_loads
from agentrewind_plugins.loaders.recorders.wire import MAX_IN_MEMORY, too_large

META = "meta.json"
EVENTS = "events.jsonl"

_BLOB_KEY = "__agentrewind_blob"
_FIRST_ENTRY = re.compile(rb"(?:\./)?(?:meta\.json|events\.jsonl|blobs/[0-9a-f]{64}|blobs/?|)\0")
_TAR_MAGIC = slice(257, 262)
_MISSING = object()
_LEAST_BLOB_COST = 4096
"""Each blob counts as at least this size, because tiny blobs that refer to each other can also expand hugely."""
_BY_HAND = "extract it with tar and give the folder"


def is_bundle(head: bytes) -> bool:
    return head[_TAR_MAGIC] == b"ustar" and bool(_FIRST_ENTRY.match(head))


class Files:
    def __init__(self, path: Path) -> None:
        self._folder = path
        self._bundled = None if path.is_dir() else _unpacked(path)
        self._room = MAX_IN_MEMORY

    def read(self, name: str) -> bytes | None:
        if self._bundled is not None:
            return self._bundled.get(name)
        path = self._folder / name
        return read_whole(path, Counter()) if path.is_file() else None

    def resolved(self, value: Any, skipped: Counter[str]) -> Any:
        """Replaces each reference with its blob, at any depth. The reference stays if its blob is lost."""
        self._room = MAX_IN_MEMORY
        return self._resolved(value, skipped)

    def _resolved(self, value: Any, skipped: Counter[str]) -> Any:
        if isinstance(value, list):
            return [self._resolved(item, skipped) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() != {_BLOB_KEY}:
            return {key: self._resolved(item, skipped) for key, item in value.items()}
        if (blob := self._blob(str(value[_BLOB_KEY]))) is _MISSING:
            skipped["blob that is missing or damaged"] += 1
            return value
        return self._resolved(blob, skipped)

    def _blob(self, name: str) -> Any:
        data = self.read(f"blobs/{name}") if re.fullmatch(r"[0-9a-f]{64}", name) else None
        self._room -= max(len(data or b""), _LEAST_BLOB_COST)
        if self._room < 0:
            raise RewindError(f"The blobs in {self._folder} expand to too much.", "Record the session again.")
        return try_loads(data, _MISSING) if data and hashlib.sha256(data).hexdigest() == name else _MISSING


class _Capped(io.BytesIO):
    """Limits all that `tarfile` reads, because it would read an extended header of any size into memory."""

    def __init__(self, stream: IO[bytes], path: Path) -> None:
        self._stream = stream
        self._path = path
        self._room = MAX_IN_MEMORY

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(size or 0)
        self._room -= len(data)
        if self._room < 0:
            raise too_large(self._path, _BY_HAND)
        return data


def _unpacked(path: Path) -> dict[str, bytes]:
    import tarfile
    import zlib

    files = {}
    try:
        with open_log(path) as stream, tarfile.open(fileobj=_Capped(stream, path), mode="r|") as archive:
            for entry in (entry for entry in archive if not entry.isdir()):
                if not entry.isfile() or re.search(r"^/|\\|(?:^|/)\.\.(?:/|$)", entry.name):
                    problem = f"{path} holds {entry.name[:80]!r}, which is a link or leads out of the session."
                    raise RewindError(problem, "Ask its sender to pack it again.")
                if entry.size > MAX_IN_MEMORY or entry.issparse():
                    raise too_large(path, _BY_HAND)
                if content := archive.extractfile(entry):
                    files[entry.name.removeprefix("./")] = content.read()
    except (tarfile.TarError, EOFError, zlib.error, RecursionError):
        raise RewindError(f"{path} is a damaged bundle.", "Get another copy of it.") from None
    return files
