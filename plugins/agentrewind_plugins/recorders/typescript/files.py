"""A session's files, in a folder or in a bundle. A bundle is read into memory and never extracted."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

from agentrewind.plugin import RewindError, open_log, try_loads
from agentrewind_plugins.recorders.wire import MAX_UNPACKED_SIZE

META = "meta.json"
EVENTS = "events.jsonl"

_BLOB_KEY = "__agentrewind_blob"
_FIRST_ENTRY = re.compile(rb"(?:\./)?(?:meta\.json|events\.jsonl|blobs/[0-9a-f]{64}|blobs/?|)\0")
_TAR_MAGIC = slice(257, 262)
_MISSING = object()


def is_bundle(head: bytes) -> bool:
    return head[_TAR_MAGIC] == b"ustar" and bool(_FIRST_ENTRY.match(head))


class Files:
    def __init__(self, path: Path) -> None:
        self._folder = path
        self._bundled = None if path.is_dir() else _unpacked(path)

    def read(self, name: str) -> bytes | None:
        if self._bundled is not None:
            return self._bundled.get(name)
        path = self._folder / name
        return path.read_bytes() if path.is_file() else None

    def resolved(self, value: Any, skipped: Counter[str]) -> Any:
        """With each blob in place of its reference, at any depth. A blob that is lost leaves the reference."""
        if isinstance(value, list):
            return [self.resolved(item, skipped) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() != {_BLOB_KEY}:
            return {key: self.resolved(item, skipped) for key, item in value.items()}
        if (blob := self._blob(str(value[_BLOB_KEY]))) is _MISSING:
            skipped["blob that is missing or damaged"] += 1
            return value
        return self.resolved(blob, skipped)

    def _blob(self, name: str) -> Any:
        data = self.read(f"blobs/{name}") if re.fullmatch(r"[0-9a-f]{64}", name) else None
        return try_loads(data, _MISSING) if data and hashlib.sha256(data).hexdigest() == name else _MISSING


def _unpacked(path: Path) -> dict[str, bytes]:
    import tarfile
    import zlib

    files, room = {}, MAX_UNPACKED_SIZE
    try:
        with open_log(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for entry in (entry for entry in archive if not entry.isdir()):
                if not entry.isfile() or re.search(r"^/|\\|(?:^|/)\.\.(?:/|$)", entry.name):
                    problem = f"{path} holds {entry.name[:80]!r}, which is a link or leads out of the session."
                    raise RewindError(problem, "Ask its sender to pack it again.")
                if (room := room - entry.size - tarfile.BLOCKSIZE) < 0:
                    problem = f"{path} unpacks to over {MAX_UNPACKED_SIZE >> 20} MiB."
                    raise RewindError(problem, "If you trust it, extract it with tar and give the folder.")
                if content := archive.extractfile(entry):
                    files[entry.name.removeprefix("./")] = content.read()
    except (tarfile.TarError, EOFError, zlib.error):
        raise RewindError(f"{path} is a damaged bundle.", "Get another copy of it.") from None
    return files
