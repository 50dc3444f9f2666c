"""The places of a project's scratch copies. A run locks one, and a later run uses it again."""

import contextlib
import hashlib
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

from agentrewind_cli.store.files import scratch_folder
from agentrewind_cli.workspace.roots import copies_folder
from agentrewind_cli.workspace.scratch import janitor

_REMOVED_AT_ONCE = 100
_janitors: dict[Path, "subprocess.Popen[bytes]"] = {}
_starting = threading.Lock()


class Slot:
    def __init__(self, root: str) -> None:
        try:
            self._folder = copies_folder()
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            self._take(root)
        except OSError:  # A container may have no home folder that can be written.
            self._folder = scratch_folder().resolve()
            self._take(root)

    def remove(self, path: str, *, is_folder: bool) -> None:
        """Removes something from the mirror. A large folder is moved away, and deleted after the command has ended."""
        if not is_folder:
            return os.unlink(path)
        names = (name for _, folders, files in os.walk(path) for name in (*folders, *files))
        if next(itertools.islice(names, _REMOVED_AT_ONCE, None), None) is None:
            return janitor.remove_tree(path)
        janitor.throw_away(path, str(self._folder))
        return self._call_janitor()

    def release(self) -> None:
        if not self._lock.closed:
            with contextlib.suppress(OSError):
                os.utime(self._lock.name)  # The copy that was used last is the one that is kept.
            self._lock.close()

    def _take(self, root: str) -> None:
        project = hashlib.sha256(os.fsencode(root)).hexdigest()[:10]
        used = sorted(self._folder.glob(f"{project}-*{janitor.LOCK}"), key=janitor.last_use, reverse=True)
        fresh = (self._folder / f"{project}-{number}{janitor.LOCK}" for number in itertools.count())
        self._lock = next(filter(None, (janitor.try_lock(str(path)) for path in itertools.chain(used, fresh))))
        self.mirror = str(self._lock.name).removesuffix(janitor.LOCK)
        """The folder that stands for the root of the file system."""
        self.manifest = Path(self.mirror + janitor.MANIFEST)
        is_new = not os.path.isdir(self.mirror)
        if is_new:
            self._lock.truncate(0)
            self._lock.write(os.fsencode(root))
            os.mkdir(self.mirror, 0o700)
        has_spares = len(used) > 1 or not self.mirror.endswith("-0")
        if has_spares or (is_new and janitor.has_stale_copies(str(self._folder))):
            self._call_janitor()

    def _call_janitor(self) -> None:
        """Starts a process that waits for this one to end, in whatever way, and then removes the spare copies."""
        with _starting, contextlib.suppress(OSError):
            if self._folder not in _janitors:
                _janitors[self._folder] = subprocess.Popen(
                    [sys.executable, "-I", "-S", janitor.__file__, str(self._folder)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=self._folder.anchor,
                    env={
                        name: value for name, value in os.environ.items() if name in ("SYSTEMROOT", "LD_LIBRARY_PATH")
                    },
                    start_new_session=True,
                )
