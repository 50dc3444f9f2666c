"""Decides whether a stored session is trusted. Its own files cannot say, because anyone can copy a folder."""

import contextlib
import hashlib
import os
from pathlib import Path

from agentrewind_cli.store.command_paths import repository_of
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.own_folders import state_folder, store_of
from agentrewind_cli.store.reader import StoredSession


def claim_store(session: Path) -> None:
    """Remembers that the user records into this session's store, so that it is trusted from any folder."""
    with contextlib.suppress(OSError):
        if not (mark := _mark_of(session)).exists():
            state_folder().mkdir(0o700, parents=True, exist_ok=True)
            mark.parent.mkdir(exist_ok=True)
            mark.touch()


def opened_as_user(path: Path, store: Store) -> StoredSession:
    """Opens a session. It is trusted only in this store, in one that the user recorded into, or in their repository."""
    session = StoredSession(path)
    if not session.meta.foreign and path.parent != store.path:
        real = Path(os.path.realpath(path))
        repository = repository_of(Path.cwd())
        is_in_repository = repository is not None and real.is_relative_to(repository)
        is_in_store = store_of(real) == Path(os.path.realpath(store.path))
        session.meta.foreign = not (is_in_store or is_in_repository or os.path.exists(_mark_of(real)))
    return session


def _mark_of(session: Path) -> Path:
    store = store_of(Path(os.path.realpath(session)))
    return state_folder() / "stores" / hashlib.sha256(os.fsencode(store)).hexdigest()[:32]
