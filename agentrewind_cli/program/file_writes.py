"""The gateway's side of the shims that see a program's writes, and that move its paths into a mirror.

They meet in files that hold fields, each of which ends in a NUL. A recording has a private folder:

    settings    The home folder, the temporary folder, and then the paths to leave out.
    log         The shims append three fields before a path first changes: a kind, the path, and the name of its copy.
    (copies)    Each is named by the file's size, mode and modification time, and then a unique part, with "_" between.

The kinds are `kept`, `absent`, `lost` and `temporary`, which also answer for every path below theirs, and `folder`,
which only says that the folder was there. A shim changes a path only after the log has an entry for it. So the first
entry is from before any change, and no lock is needed.

A `folder` with a copy is a state folder. The shims may not see every change in it, so it is compared with that copy.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agentrewind_cli.program.environment import Variables, with_node_shim, with_python_shims

WRITES_VARIABLE = "AGENTREWIND_WRITES"
MIRROR_VARIABLE = "AGENTREWIND_MIRROR"
MOVED_LIST = "agentrewind-moved"
"""The file at the top of a mirror that lists the moved paths. They can be too many for a variable."""


class FirstState(NamedTuple):
    path: Path
    """Absolute, with links resolved. If a link itself was removed or replaced, it is the link's path."""
    copy: Path | None
    """A private copy of the file or link that was there before the first write, or None if nothing was there.

    For a state folder it is a copy of the folder, and each change below it has a first state of its own too.
    """
    is_lost: bool
    """Something was there, but it was too large or could not be copied."""


class OutsideWrites:
    """The first states of the paths that a recorded program changes, except for those in `left_out`."""

    def __init__(self, left_out: Sequence[Path], environ: Mapping[str, str]) -> None:
        temporary = _temporary_folder(environ)
        self.folder = temporary / f"agentrewind-writes-{os.urandom(8).hex()}"
        self.folder.mkdir(0o700)
        home = environ.get("HOME") or os.path.expanduser("~")
        bytecode = filter(None, map(environ.get, ("PYTHONPYCACHEPREFIX", "NODE_COMPILE_CACHE")))
        skipped = [*left_out, self.folder, *bytecode, temporary / "node-compile-cache"]
        _write_fields(self.folder / "settings", (os.path.realpath(str(p)) for p in [home, temporary, *skipped]))
        self._log = (self.folder / "log").open("x+b", buffering=0)
        self._unfinished = b""
        self._known: set[Path] = set()
        self._folders: set[Path] = set()
        self._state_folders: dict[Path, Path] = {}

    def variables(self, environ: Mapping[str, str]) -> Variables:
        return {WRITES_VARIABLE: str(self.folder), **_with_shims(environ)}

    def take(self) -> list[FirstState]:
        """The first states that are new since the last call."""
        states = self._reported()
        for folder, copy in self._state_folders.items():
            states += self._unreported(folder, copy) if self._is_new(folder) else ()
        return states

    def close(self) -> None:
        self._log.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _reported(self) -> list[FirstState]:
        if not (data := self._log.read()):
            return []
        fields = (self._unfinished + data).split(b"\0")
        whole = (len(fields) - 1) // 3 * 3
        self._unfinished = b"\0".join(fields[whole:])
        states = (self._first_state(*map(os.fsdecode, fields[at : at + 3])) for at in range(0, whole, 3))
        return [state for state in states if state]

    def _unreported(self, folder: Path, copy: Path) -> Iterator[FirstState]:
        old, new = _stamps_in(copy), _stamps_in(folder)
        for name in sorted(old.keys() | new.keys()):
            path, is_folder = folder / name, name in old and old[name] is None
            if is_folder and path not in self._known:
                yield from self._unreported(path, copy / name)
            elif (name not in old or old[name] != new.get(name)) and path not in self._known:
                self._known.add(path)
                yield FirstState(path, copy / name if name in old else None, is_lost=False)

    def _is_new(self, path: Path) -> bool:
        return self._known.isdisjoint([path, *path.parents])

    def _first_state(self, kind: str, name: str, copy_name: str) -> FirstState | None:
        path = Path(name)
        if not path.is_absolute() or not self._is_new(path):
            return None
        if kind == "folder" and copy_name and path not in self._state_folders:
            self._folders.add(path)
            self._state_folders[path] = self.folder / os.path.basename(copy_name)
            return FirstState(path, self._state_folders[path], is_lost=False)
        if kind == "folder" or (kind != "lost" and path in self._folders):
            self._folders.add(path)
            return None
        self._known.add(path)
        if kind == "kept":
            with contextlib.suppress(OSError, ValueError):
                return FirstState(path, self._finished(copy_name), is_lost=False)
        return None if kind == "temporary" else FirstState(path, None, is_lost=kind != "absent")

    def _finished(self, name: str) -> Path:
        """Gives a copy its mode and time. Node cannot set a time to the nanosecond."""
        copy = self.folder / os.path.basename(name)
        _, mode, modified = map(int, name.split("_")[:3])
        if not copy.is_symlink():
            os.utime(copy, ns=(modified, modified))
            copy.chmod(stat.S_IMODE(mode))
        return copy


def _stamps_in(folder: Path) -> dict[str, tuple[int, int] | None]:
    """The size and time of each file, and None for each folder. A copy by Node keeps only microseconds."""
    stamps: dict[str, tuple[int, int] | None] = {}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    stamps[entry.name] = None
                elif entry.is_file(follow_symlinks=False):
                    stamps[entry.name] = entry.stat().st_size, entry.stat().st_mtime_ns // 1000
    return stamps


def moved_variables(real: Sequence[Path], mirror: Path, environ: Mapping[str, str]) -> Variables:
    """Sends Python and Node programs from each path in `real` to its twin. Call it after the mirror is built."""
    mirror = mirror.resolve()
    mirror.mkdir(parents=True, exist_ok=True)
    _write_fields(mirror / MOVED_LIST, map(str, _with_whole_folders(real, mirror, _temporary_folder(environ))))
    return {MIRROR_VARIABLE: str(mirror), **_with_shims(environ)}


def _with_whole_folders(real: Sequence[Path], mirror: Path, temporary: Path) -> set[Path]:
    """Adds each folder that holds only moved files, so that a program can remove or rename it as the recording did."""

    def has_twin_folder(path: Path) -> bool:
        twin = mirror / path.relative_to(path.anchor)
        return twin.is_dir() and not twin.is_symlink()

    moved = set(real)
    folders = {path.parent for path in real if not has_twin_folder(path)}
    while folders:
        folder = max(folders, key=lambda each: len(each.parts))
        folders.remove(folder)
        if folder == temporary:  # The run's own files may not be there yet.
            continue
        with contextlib.suppress(OSError):
            if has_twin_folder(folder) and (not folder.exists() or moved.issuperset(folder.iterdir())):
                moved.add(folder)
                folders.update(folder.parents[:1])
    return moved


def _temporary_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("TMPDIR") or environ.get("TEMP") or "/tmp").resolve()


def _with_shims(environ: Mapping[str, str]) -> Variables:
    return {"PYTHONPATH": with_python_shims(environ), "NODE_OPTIONS": with_node_shim(environ, "files.cjs")}


def _write_fields(file: Path, fields: Iterable[str]) -> None:
    file.write_bytes(b"".join(os.fsencode(field) + b"\0" for field in fields))
