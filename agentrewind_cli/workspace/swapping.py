"""Takes a project's files from one version to another, each in one rename."""

import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.progress import counted
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.workspace.content import Content, Version, chunks_of, identity
from agentrewind_cli.workspace.project import contained

_OPEN = stat.S_IRWXU


class Swap(JsonStruct, kw_only=True):
    path: str
    before: Version | None = None
    after: Version | None = None

    def reversed(self) -> "Swap":
        return Swap(path=self.path, before=self.after, after=self.before)


class Swapper:
    """Replaces files below `root`. `blobs` is the folder that holds each content under its digest."""

    def __init__(self, root: Path, blobs: Path) -> None:
        self._root = root
        self._blobs = blobs
        self._left: dict[str, str] = {}
        self._names: dict[str, Path] = {}
        """For each file that must get another name: a name that it has now."""
        self._paths: set[str] = set()

    def swap(self, files: Sequence[Swap], folders: Sequence[Swap]) -> dict[str, str]:
        """Returns the files that were left alone, with reasons."""
        folders = sorted(folders, key=lambda each: Path(each.path).parts)
        self._paths = {each.path for each in files}
        modes = {each.path: self._open(each.path) for each in folders}
        keys = [_file_key(version) for each in files for version in (each.before, each.after)]
        try:
            self._pin_moved(files)
            self._swap_all([each for each in files if not each.after])  # Removals make room.
            for folder in reversed([each for each in folders if not each.after and self._is_folder(each.path)]):
                with suppress(OSError):
                    (self._root / folder.path).rmdir()
            for folder in folders:
                if folder.after and self._make(folder.path):
                    modes[folder.path] = None
            self._swap_all([each for each in files if each.after])
        finally:
            for key in keys:
                with suppress(OSError):
                    self._temporary(self._root, key).unlink()
            for folder in reversed(folders):  # Only now, since the mode may forbid writing.
                with suppress(OSError):
                    self._close(folder, modes[folder.path])
        return self._left

    def _open(self, folder: str) -> int | None:
        """Makes a folder writable, and returns the mode that it had."""
        if not self._is_folder(folder):
            return None
        mode = (self._root / folder).lstat().st_mode
        if not os.access(self._root / folder, os.W_OK | os.X_OK):
            with suppress(OSError):
                (self._root / folder).chmod(stat.S_IMODE(mode) | _OPEN)
        return mode

    def _close(self, folder: Swap, found: int | None) -> None:
        """`found` is the mode that the folder had, if it was there. It stays if the user has chosen it since."""
        if not self._is_folder(folder.path):
            return
        path, old, new = self._root / folder.path, folder.before, folder.after
        if new and found is None:
            _set_rights(path, new)
        elif found is not None:
            # After a crash, the folder may still be open.
            if old and new and found in (old.mode, old.mode | _OPEN, new.mode | _OPEN):
                found = new.mode
            if found != path.lstat().st_mode:
                path.chmod(stat.S_IMODE(found))
        if new:
            _set_time(path, new)

    def _pin_moved(self, files: Sequence[Swap]) -> None:
        """Hard-link each moved file, so that it goes back with its times, attributes and other names."""
        wanted = {_file_key(each.after) for each in files} - {""}
        for each in files:
            if (key := _file_key(each.before)) in wanted and key not in self._names and self._is_safe(each.path):
                with suppress(OSError):
                    if identity(Content.at(self._root / each.path)) == identity(each.before):
                        (pin := self._temporary(self._root, key)).unlink(missing_ok=True)
                        os.link(self._root / each.path, pin)
                        self._names[key] = pin

    def _swap_all(self, files: Sequence[Swap]) -> None:
        for each in counted(files, "Changing files"):
            try:
                if reason := self._swap_one(each.path, each.before, each.after):
                    self._left[each.path] = reason
            except OSError as error:
                self._left[each.path] = f"it cannot be written ({error.strerror})"

    def _swap_one(self, path: str, old: Version | None, new: Version | None) -> str:
        if not self._is_safe(path):
            if new is None and any(each.as_posix() in self._paths for each in Path(path).parents):
                return ""  # After a crash, the link that was to become its folder may still be there.
            return "its folder is now a link to another place"
        file = self._root / path
        temporary = self._temporary(file.parent, path)
        with suppress(FileNotFoundError, NotADirectoryError):
            temporary.unlink()
        present = Content.at(file)
        if identity(present) not in (identity(old), identity(new)):
            return "it has changed since"
        if new is None:
            if present:
                file.unlink()
            return ""
        is_edit = bool(present and old and old.inode == new.inode and not (old.is_link or new.is_link))
        if present and old and is_edit and old.mode == new.mode:  # The user may have changed these since.
            new = replace(new, mode=present.version.mode, owner=present.version.owner)
        if identity(present) != identity(new):
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._write(new, temporary, file if is_edit else None)
                temporary.replace(file)
            finally:
                temporary.unlink(missing_ok=True)
            self._names.setdefault(_file_key(new), file)
        elif present and old:
            if present.version.mode == old.mode != new.mode:
                _set_rights(file, new)
            if file.lstat().st_mtime_ns == old.modified != new.modified:
                _set_time(file, new)
        return ""

    def _write(self, version: Version, path: Path, edited: Path | None) -> None:
        if (key := _file_key(version)) and key in self._names:
            with suppress(OSError):  # Not every file system has hard links.
                os.link(self._names[key], path)
                return
        blob = self._blobs / version.digest
        if version.is_link:
            path.symlink_to(os.fsdecode(blob.read_bytes()))
        else:
            save(chunks_of(blob), path)
            if edited:  # Keep its extended attributes and its access list.
                shutil.copystat(edited, path)
                os.utime(path)
        _set_time(path, version)
        _set_rights(path, version)

    def _is_safe(self, path: str) -> bool:
        """A path is safe if it goes through no link. The plan has decided whether git's own files may change."""
        return contained(self._root, path, protected=()) == path

    def _is_folder(self, path: str) -> bool:
        return self._is_safe(path) and os.path.isdir(self._root / path) and not os.path.islink(self._root / path)

    @staticmethod
    def _temporary(folder: Path, name: str) -> Path:
        """A temporary name. It is the same in every run, so that a file left by a crash is found."""
        return folder / f".agentrewind-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.tmp"

    def _make(self, folder: str) -> bool:
        if self._is_safe(folder):
            with suppress(OSError):
                (self._root / folder).mkdir()
                return True
        return False


def save(chunks: Iterable[bytes], path: Path, *, flush: bool = False) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(chunks)
        if flush:
            file.flush()
            os.fsync(file.fileno())


def _file_key(version: Version | None) -> str:
    """A key that is equal for all names of one file in one state. It is empty if the inode is not known."""
    if version is None or not version.inode or version.is_link:
        return ""
    return f"{version.inode} {version.digest} {version.mode}"


def _set_time(path: Path, version: Version) -> None:
    if version.modified is None:
        return
    times = version.modified, version.modified
    if not version.is_link:
        os.utime(path, ns=times)
    elif os.utime in os.supports_follow_symlinks:
        os.utime(path, ns=times, follow_symlinks=False)


def _set_rights(path: Path, version: Version) -> None:
    if sys.platform != "win32" and version.owner and version.owner != Version.of(path.lstat()).owner:
        with suppress(PermissionError):  # The plan has left alone each file whose known owner cannot be kept.
            os.chown(path, *version.owner, follow_symlinks=False)
    if not version.is_link:
        path.chmod(stat.S_IMODE(version.mode))
