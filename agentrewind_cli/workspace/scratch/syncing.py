"""Makes a mirror hold what a blueprint says. A mirror that is used again is changed only where it differs."""

import contextlib
import io
import marshal
import os
import re
import shutil
import stat
import sys
from collections.abc import Collection, Iterator

from agentrewind_cli.session.journal import GIT_FOLDER
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.workspace.listing import (
    CHANGED,
    MODE,
    MODIFIED,
    SIZE,
    Listing,
    is_below,
    is_folder,
    is_settled,
    list_folder,
)
from agentrewind_cli.workspace.scratch.blueprint import LINK, MOUNT, SOURCE, Blueprint, Wanted
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.scratch.relocating import LARGEST_SCRIPT, Relocator, in_mirror, may_name_its_place
from agentrewind_cli.workspace.scratch.slots import Slot

_Manifest = dict[str, bytes]
"""For each folder: what the last blueprint wanted there, and the stamps of what was made for it.

Each stays marshalled until it is needed, which takes a fifth of the memory.
"""
_Synced = tuple[dict[str, Wanted], Listing]
_UNSURE: Wanted = (0, 0, 0, 0, 0)
"""Stands for a real file that may have changed again with no change to its stamp."""
_SHARED_FROM = 8 << 20
_SMALL_FILE = 64 << 10
_CLONE_FILE = 0x40049409
_LOOSE_OBJECTS = re.compile(r"/\.git/objects/[0-9a-f]{2}$")
_NEVER_WRITTEN = re.compile(r"\.(so[.\d]*|dylib|dll|pyd|node|wasm|a|exe|pack|idx)$|/\.git/|/bin/[^/.]+$")


class Syncer:
    def __init__(self, slot: Slot, contents: Contents, relocator: Relocator | None, installed: Collection[str]) -> None:
        """In the `installed` folders, a large program, library or pack is a hard link. Nothing writes into those."""
        self._slot = slot
        self._contents = contents
        self._relocator = relocator
        self._installed = installed
        self._old: _Manifest = {}
        self._new: _Manifest = {}
        self._moves_others = False
        """Whether the last run had other paths moved into the mirror, so that links and scripts must be made again."""
        self._is_again = False
        self._unpacked: dict[str, tuple[bytes, _Synced]] = {}
        """A bisection syncs one copy many times, and then the time counts for more than the memory."""
        self._can_clone = sys.platform == "linux"

    def sync(self, blueprint: Blueprint, top: str, listed_at: int) -> None:
        """`top` is the root of the file system, and `listed_at` is when the real files began to be listed."""
        moved = list(self._relocator.moved) if self._relocator else []
        if self._new:  # The manifest on disk may stay behind: a file that has changed since has another stamp.
            self._old, self._moves_others, self._is_again = dict(self._new), False, True
            self._sync(blueprint, top, listed_at)
            return
        with contextlib.suppress(OSError, ValueError, EOFError, TypeError):
            old_moved, self._old = marshal.loads(self._slot.manifest.read_bytes())
            self._moves_others = old_moved != moved
        self._sync(blueprint, top, listed_at)
        if self._new != self._old or self._moves_others:
            replace_file(self._slot.manifest, marshal.dumps((moved, self._new)), 0o600)
        self._old = {}

    def written(self, folder: str) -> Iterator[str]:
        """Yields the real path of everything at or below `folder` that was created, changed or removed since `sync`."""
        before = _unpacked(self._new, folder)[1]
        try:
            now = list_folder(in_mirror(self._slot.mirror, folder))
        except OSError:
            now = {}
        for name in sorted(now.keys() | before.keys() if now != before else filter(lambda n: is_folder(now[n]), now)):
            path, old, new = os.path.join(folder, name), before.get(name), now.get(name)
            if name == "__pycache__" or path in self._installed:
                continue
            if not (is_folder(old) and is_folder(new)):
                yield from [path] if old != new else []
            elif name != GIT_FOLDER:
                yield from self.written(path)
            elif any(os.path.basename(each) != "index" for each in self.written(path)):  # `git status` writes that.
                yield path

    def _sync(self, blueprint: Blueprint, folder: str, listed_at: int) -> bool:
        """Returns whether the folder's own time or mode may have changed."""
        place, wanted = in_mirror(self._slot.mirror, folder), blueprint.folders.get(folder, {})
        old_wanted, old_made = self._last_synced(folder)
        if self._moves_others:
            old_wanted = {name: each for name, each in old_wanted.items() if not _may_be_relocated(folder, name, each)}
        is_touched = not os.access(place, os.R_OK | os.X_OK)
        if is_touched:
            os.chmod(place, 0o700)
        made = list_folder(place)
        if (wanted, made) != (old_wanted, old_made):
            is_current = {
                n for n, each in wanted.items() if n in made and (each, made[n]) == (old_wanted.get(n), old_made.get(n))
            }
            is_current |= {name for name, each in wanted.items() if is_folder(each) and is_folder(made.get(name))}
            if is_current != made.keys() or is_current != wanted.keys():
                is_touched = True
                os.chmod(place, 0o700)
                for name in made.keys() - is_current:
                    self._slot.remove(os.path.join(place, name), is_folder=is_folder(made.pop(name)))
                for name in wanted.keys() - is_current:
                    self._make(os.path.join(folder, name), os.path.join(place, name), wanted[name])
        must_list = is_touched
        for name, each in wanted.items():
            if stat.S_ISDIR(each[MODE]):
                stamp = made.get(name)
                is_right = stamp and stamp[MODE] == each[MODE] and each[MODIFIED] in (0, stamp[MODIFIED])
                path = os.path.join(folder, name)
                if is_right and stamp == old_made.get(name) and self._keeps_objects(blueprint, path):
                    self._new[path] = self._old[path]
                elif self._sync(blueprint, path, listed_at) or not is_right:
                    set_mode_and_time(os.path.join(place, name), each[MODE], each[MODIFIED])
                    must_list = True
        if wanted != old_wanted:
            wanted = {name: each if is_settled(each[CHANGED], listed_at) else _UNSURE for name, each in wanted.items()}
        made = list_folder(place) if must_list else made
        is_same = folder in self._old and not self._moves_others and (wanted, made) == (old_wanted, old_made)
        self._new[folder] = self._old[folder] if is_same else marshal.dumps((wanted, made))
        return is_touched

    def _keeps_objects(self, blueprint: Blueprint, folder: str) -> bool:
        """Git never rewrites a loose object. So a folder of them that we have synced before need not be listed."""
        is_known = self._is_again and folder in self._old and _LOOSE_OBJECTS.search(folder)
        return bool(is_known) and blueprint.folders.get(folder) == self._last_synced(folder)[0]

    def _last_synced(self, folder: str) -> _Synced:
        if not self._is_again:
            return _unpacked(self._old, folder)
        packed = self._old.get(folder, b"")
        if folder not in self._unpacked or self._unpacked[folder][0] is not packed:
            self._unpacked[folder] = packed, _unpacked(self._old, folder)
        return self._unpacked[folder][1]

    def _make(self, real: str, place: str, wanted: Wanted) -> None:
        mode, source = wanted[MODE], wanted[SOURCE]
        if stat.S_ISDIR(mode):
            return os.mkdir(place, 0o700)
        if source == LINK:
            with contextlib.suppress(PermissionError):  # Windows may not allow links.
                os.symlink(real, place, target_is_directory=os.path.isdir(real))
            return None
        try:
            if stat.S_ISLNK(mode):
                is_stored = isinstance(source, str)
                target = os.fsdecode(b"".join(self._contents.chunks(str(source)))) if is_stored else os.readlink(real)
                os.symlink(self._relocator.link_target(target) if self._relocator else target, place)
            elif isinstance(source, str):
                with open(place, "xb") as file:
                    file.writelines(() if source == MOUNT else self._contents.chunks(source))
            elif wanted[SIZE] >= _SHARED_FROM and self._shares(real, place):
                return None
            else:
                self._copy(real, place, wanted[SIZE])
        except (FileNotFoundError, PermissionError) as error:
            if error.filename != real:
                raise
            return None  # The real file is gone, or the program could not read it either.
        relocator = self._relocator
        if relocator and stat.S_ISREG(mode) and wanted[SIZE] <= LARGEST_SCRIPT and may_name_its_place(real):
            with open(place, "r+b") as file:
                data = relocator.content(file.read())
                file.seek(0)
                file.write(data)
        return set_mode_and_time(place, mode, wanted[MODIFIED])

    def _shares(self, real: str, place: str) -> bool:
        if _NEVER_WRITTEN.search(real) and any(is_below(real, folder) for folder in self._installed):
            with contextlib.suppress(OSError):
                os.link(real, place)
                return True
        return False

    def _copy(self, real: str, place: str, size: int) -> None:
        if size < _SMALL_FILE:  # Most files are, and `copyfile` would spend more on its checks than on the copy.
            with io.FileIO(real) as small, io.FileIO(place, "x") as twin:
                if twin.write(data := small.readall()) == len(data):
                    return
            os.unlink(place)
        if sys.platform == "linux" and self._can_clone:
            import fcntl

            with open(real, "rb") as source, open(place, "xb") as target:
                try:
                    fcntl.ioctl(target.fileno(), _CLONE_FILE, source.fileno())
                    return
                except OSError:  # Only file systems such as Btrfs and XFS can share the blocks of two files.
                    self._can_clone = False
        shutil.copyfile(real, place)


def _may_be_relocated(folder: str, name: str, wanted: Wanted) -> bool:
    return stat.S_ISLNK(wanted[MODE]) or may_name_its_place(os.path.join(folder, name))


def _unpacked(manifest: _Manifest, folder: str) -> _Synced:
    try:
        wanted, made = marshal.loads(manifest.get(folder, b""))
    except (ValueError, EOFError, TypeError):
        return {}, {}
    return wanted, made


def set_mode_and_time(path: str, mode: int, modified: int) -> None:
    """A time of 0 is not set."""
    is_link = stat.S_ISLNK(mode)
    if not is_link:
        os.chmod(path, stat.S_IMODE(mode))
    if modified and (not is_link or os.utime in os.supports_follow_symlinks):
        os.utime(path, ns=(modified, modified), follow_symlinks=not is_link)
