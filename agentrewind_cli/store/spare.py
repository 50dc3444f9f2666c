"""Keeps a session safe from the program that it records. An agent may clean the folder that the store is in."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from agentrewind_cli import clock
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.own_folders import STORE_NAME, state_folder
from agentrewind_cli.store.reader import EVENTS_FILE

_HIDING_FILE = ".gitignore"
_STALE_S = 7 * 24 * 3600


class SpareSession:
    """Hides an unfinished session from git, and keeps a hard link to each of its files in the state folder.

    A store on another disk than the state folder gets no links.
    """

    def __init__(self, session: Path) -> None:
        self._session = session
        self._spare = state_folder() / "recording" / os.urandom(8).hex()
        self._linked: dict[str, int] = {}
        with contextlib.suppress(OSError):
            (session / _HIDING_FILE).write_bytes(b"# This session is being recorded.\n*\n")
            (self._spare / "blobs").mkdir(parents=True)
            self._spare.parent.chmod(0o700)
            for old in self._spare.parent.iterdir():  # A recording that was killed left it.
                if old.stat().st_mtime < clock.now() - _STALE_S:
                    shutil.rmtree(old, ignore_errors=True)
        self._update()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Puts the session back first, if it has been removed."""
        if self._linked and not os.path.lexists(self._session / EVENTS_FILE):
            (self._session / "blobs").mkdir(parents=True, exist_ok=True)
            for name in self._linked:
                with contextlib.suppress(FileExistsError):
                    os.link(self._spare / name, self._session / name)
        yield
        self._update()

    def close(self) -> None:
        self._linked = {}
        shutil.rmtree(self._spare, ignore_errors=True)
        with contextlib.suppress(OSError, RewindError):
            (self._session / _HIDING_FILE).unlink()
            if self._session.parent.name == STORE_NAME:  # Git must ignore the vault again.
                Store(self._session.parent).prepare()

    def _update(self) -> None:
        with contextlib.suppress(OSError):
            files: dict[str, int] = {}
            for folder in ("", "blobs/"):
                with os.scandir(self._session / folder) as entries:
                    files |= {folder + each.name: each.inode() for each in entries if each.name != "blobs"}
            if files != self._linked and EVENTS_FILE in files:
                for name, _ in self._linked.items() - files.items():
                    (self._spare / name).unlink()
                    del self._linked[name]
                for name, inode in files.items() - self._linked.items():
                    os.link(self._session / name, self._spare / name)
                    self._linked[name] = inode
