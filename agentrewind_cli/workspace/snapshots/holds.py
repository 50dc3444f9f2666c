"""Marks the sessions that a living process works with. Neither the size limit nor `gc` takes anything from those."""

import contextlib
import hashlib
import os
from collections.abc import Iterable

from agentrewind_cli.workspace.scratch.janitor import try_lock
from agentrewind_cli.workspace.snapshots.database import snapshots_folder


class SessionHold:
    """A locked file, so it ends with its process, even after `kill -9`. Make it inside `store.writing()`."""

    def __init__(self, uid: str) -> None:
        (folder := snapshots_folder() / "holds").mkdir(0o700, exist_ok=True)
        self._path = folder / f"{_name_of(uid)}-{os.urandom(8).hex()}"
        self._lock = None
        with contextlib.suppress(OSError):  # Some file systems have no locks. There, the file itself is the mark.
            self._lock = try_lock(str(self._path))

    def release(self) -> None:
        if self._lock:
            self._lock.close()
        with contextlib.suppress(OSError):
            self._path.unlink()


def held_among(uids: Iterable[str]) -> set[str]:
    """Call it inside `store.writing(alone=True)`. It also removes the marks of processes that were killed."""
    names = set()
    for path in snapshots_folder().glob("holds/*"):
        with contextlib.suppress(OSError):
            if lock := try_lock(str(path)):
                lock.close()
                path.unlink()
                continue
        names.add(path.name.partition("-")[0])
    return {uid for uid in uids if _name_of(uid) in names}


def _name_of(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:32]
