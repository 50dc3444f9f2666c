"""Adds a coding agent's own files to a blueprint, so that a re-run has its settings and cannot change the real ones.

Old logs are left out, and are never listed. A link stays a link, but what it leads to is copied too.
"""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from agentrewind_cli.engine.interfaces import OwnFiles
from agentrewind_cli.errors import RewindError
from agentrewind_cli.workspace.listing import (
    LARGE_FILE,
    MODE,
    MODIFIED,
    SIZE,
    FolderTooLarge,
    Weight,
    is_below,
    is_folder,
    list_folder,
    path_and_above,
    stamp_of,
)
from agentrewind_cli.workspace.roots import shortened
from agentrewind_cli.workspace.scratch.blueprint import LINK_TO_REAL, MOUNT, PLAIN_FOLDER, SOURCE, Blueprint, Wanted
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.scratch.relocating import Relocator, in_mirror
from agentrewind_cli.workspace.scratch.view import FileView
from agentrewind_cli.workspace.standard_folders import XDG_FOLDERS

_LARGEST_ENTRY = Weight(30_000, 400 << 20)
_MOST_LINKS = 40


class Agent(Struct, kw_only=True):
    """One coding agent of a re-run, with the folder and the variables that it would have outside a copy."""

    files: OwnFiles
    folder: Path
    environ: Mapping[str, str]
    entry_for: Callable[[str], str]
    edit: Callable[[str, str], str]
    """Takes the name and the text of a settings file, and returns the text for the re-run."""


class AgentFiles:
    def __init__(
        self,
        agents: Sequence[Agent],
        blueprint: Blueprint,
        contents: Contents,
        trees: Sequence[str],
        *,
        in_sandbox: bool,
    ) -> None:
        """The `trees` are the project's folders, which the blueprint holds already."""
        self.tops: list[str] = []
        """The real paths that have a private twin. None of them is below another."""
        self._links: set[str] = set()
        """The real links on the ways to them."""
        self._shared: set[str] = set()
        """Folders such as `~/.config`. What a re-run adds to them must vanish."""
        self.too_large: list[str] = []
        self.agents, self._blueprint, self._contents = agents, blueprint, contents
        self._trees, self._in_sandbox = trees, in_sandbox
        self._borrowed: list[str] = []
        self._seen: set[str] = set()
        self._weight = Weight(0, 0)
        self._home = os.path.realpath(os.path.expanduser("~"))
        for agent in agents:
            for path, logs in agent.files.paths.items():
                self._add(self._follow(agent.folder / path), logs, agent.files.installed)
            for path in (*agent.files.memory, *agent.files.settings, *agent.files.logins):
                self._add(self._follow(agent.folder / path), (), ())
            usual = (os.path.expanduser(default) for default in XDG_FOLDERS.values())
            folders = [*usual, *filter(None, map(agent.environ.get, XDG_FOLDERS))]
            self._shared.update(self._follow(agent.folder / each) for each in folders)

    @property
    def around(self) -> set[str]:
        """The folders that a mirror needs beside those above the tops, filled with links to the real entries."""
        folders = {*filter(os.path.isdir, self._shared), *map(os.path.dirname, self._links), self._home}
        return {folder for folder in folders if not self.is_in_project(folder)}

    @property
    def moved(self) -> list[str]:
        """The paths that are replaced in a text. It may name one of the tops by a link."""
        return [*self.tops, *sorted(link for link in self._links if os.path.realpath(link) in self.tops)]

    def holds(self, path: str) -> bool:
        return any(is_below(path, top) for top in self.tops)

    def is_login(self, path: str) -> bool:
        return any(path == os.path.realpath(each) for agent in self.agents for each in agent.files.logins)

    def is_in_project(self, path: str) -> bool:
        return any(is_below(path, tree) for tree in self._trees)

    def add_log(self, path: Path) -> str:
        """Adds a log as it is today, and returns its real path."""
        self._add(real := self._follow(path), (), ())
        return real

    def adapt(self, relocator: Relocator | None, logs: Collection[str]) -> None:
        """Makes the settings and the continued `logs` fit the re-run. Call it after the blueprint is rewound."""
        for agent in self.agents:
            above = path_and_above(os.path.realpath(agent.folder))[:-1] if self._trees else []
            for path in (*agent.files.settings, *agent.files.logins):
                self._rewrite(os.path.realpath(agent.folder / path), relocator, above, agent.edit, path.name)
            if relocator and agent.files.projects and above:
                self._name_entries_anew(agent, relocator, [*above, *map(os.path.dirname, self._trees[1:])])
        for log in logs if relocator else ():
            if not self._rewrite(log, relocator, [], lambda name, text: text, "") and self._trees:
                problem = f"The command continues a conversation in {shortened(log)}, which names the real project."
                raise RewindError(f"{problem} A copy cannot take its place.", "Use --isolation sandbox or none.")

    def variables(self, mirror: str = "") -> dict[str, str]:
        """Returns the variables that lead the agents into a mirror, or else to the real folders."""
        moved = {}
        for agent in self.agents:
            environ = {"HOME": os.path.expanduser("~"), **agent.environ}
            for name in filter(environ.get, ("HOME", "USERPROFILE")):
                moved[name] = in_mirror(mirror, os.path.realpath(environ[name]))
            for name in filter(environ.get, (*XDG_FOLDERS, *agent.files.variables)):
                moved[name] = in_mirror(mirror, os.path.abspath(agent.folder / os.path.expanduser(environ[name])))
        return moved

    def show_in(self, view: FileView, mirror: str) -> None:
        """Makes a sandbox show the twins in place of the real paths."""
        view.earlier = {path: twin for path, twin in view.earlier.items() if not self.holds(str(path))}
        for top in self.tops:
            wanted, twin = self._blueprint.get(top), Path(in_mirror(mirror, top))
            if is_folder(wanted):
                view.copies[Path(top)] = twin
            else:
                view.earlier[Path(top)] = twin if wanted else None
        view.borrowed += [Path(path) for path in self._borrowed if self._blueprint.get(path)]

    def _follow(self, path: Path) -> str:
        """Returns where a path leads. Each link on the way is added, and leads to the twin of its target."""
        place = path.anchor
        for name in path.parts[1:]:
            place = os.path.normpath(os.path.join(place, name))
            if os.path.islink(place):
                target = os.path.realpath(place)
                if not self.is_in_project(place):
                    self._link(place, target)
                    if self.holds(place) and os.path.isdir(target):
                        self._make_private(target)
                place = target
        return place

    def _link(self, path: str, target: str) -> None:
        relative = os.fsencode(os.path.relpath(target, os.path.dirname(path)))
        self._blueprint.put(path, (stat.S_IFLNK | 0o777, 0, 0, 0, self._contents.add(relative)))
        self._links.add(path)

    def _make_private(self, path: str) -> bool:
        """Returns False if the path cannot have a twin of its own."""
        if self.is_in_project(path) or any(is_below(each, path) for each in (self._home, os.path.realpath("/tmp"))):
            return False
        if not self.holds(path):
            if not any(is_below(top, path) for top in self.tops):
                self._remove(path)  # It may have been copied with a cache around it, logs and all.
            self.tops = [*(top for top in self.tops if not is_below(top, path)), path]
        if os.path.isdir(path) and not self._blueprint.get(path):
            self._blueprint.put(path, PLAIN_FOLDER)
        return True

    def _add(self, path: str, logs: Collection[str], installed: Collection[str]) -> None:
        if path in self._seen or path.startswith("/dev/") or not self._make_private(path):
            return
        if "*" not in logs:
            self._seen.add(path)
        try:
            stamp = stamp_of(os.lstat(path))
            if not is_folder(stamp):
                return None if "*" in logs else self._put_file(path, stamp)
            listing = {} if "*" in logs else list_folder(path)
        except OSError:
            return
        self._blueprint.put(path, stamp)
        for name, stamp in listing.items():
            entry, self._weight = os.path.join(path, name), Weight(0, 0)
            if name in installed and is_folder(stamp):
                self._borrow(entry, stamp)
                continue
            try:
                self._add_entry(entry, stamp, name, logs)
            except (FolderTooLarge, RecursionError):
                self._leave_out(entry, stamp)
        return None

    def _add_entry(self, path: str, stamp: Wanted, relative: str, logs: Collection[str], links: int = 0) -> None:
        """`relative` is how the patterns in `logs` name it."""
        is_log = any(fnmatchcase(relative, pattern) for pattern in logs)
        if path in self._trees or (is_log and not stat.S_ISLNK(stamp[MODE])):
            return
        self._weight = Weight(self._weight.paths + 1, self._weight.size + min(stamp[SIZE], LARGE_FILE))
        if self._weight.exceeds(_LARGEST_ENTRY):
            raise FolderTooLarge
        if stat.S_ISLNK(stamp[MODE]):
            self._add_link(path, relative, logs, links, is_log=is_log)
        elif not is_folder(stamp):
            self._put_file(path, stamp)
        elif path not in self._seen:
            self._seen.add(path)
            self._blueprint.put(path, stamp)
            with contextlib.suppress(OSError):
                for name, inner in list_folder(path).items():
                    self._add_entry(os.path.join(path, name), inner, f"{relative}/{name}", logs, links)

    def _add_link(self, path: str, relative: str, logs: Collection[str], links: int, *, is_log: bool) -> None:
        target = os.path.realpath(path)
        if self.is_in_project(target):
            self._link(path, target)
        elif target.startswith("/dev/"):
            self._blueprint.put(path, LINK_TO_REAL if not self._in_sandbox else stamp_of(os.lstat(path)))
        elif links < _MOST_LINKS and (os.path.isdir(target) or not is_log):
            tops = self.tops
            if not self._make_private(target):
                return
            self._link(path, target)
            try:
                with contextlib.suppress(OSError):
                    self._add_entry(target, stamp_of(os.lstat(target)), relative, logs, links + 1)
            except FolderTooLarge:
                if self.tops != tops:  # A sandbox must not hide another project that the link leads to.
                    self.tops = tops
                    self._remove(target)
                raise

    def _put_file(self, path: str, stamp: Wanted) -> None:
        if stat.S_ISREG(stamp[MODE]) and stamp[SIZE] > LARGE_FILE:
            self._leave_out(path, stamp)
        elif stat.S_ISREG(stamp[MODE]):
            self._blueprint.put(path, stamp)

    def _leave_out(self, path: str, stamp: Wanted) -> None:
        """Only a sandbox can show the real one and keep it from being written."""
        self._remove(path)
        if not self._in_sandbox:
            self.too_large.append(path)
        elif stat.S_ISLNK(stamp[MODE]):
            self._blueprint.put(path, stamp)
        elif not any(is_below(tree, path) for tree in self._trees):
            self._borrow(path, stamp)

    def _remove(self, path: str) -> None:
        if not any(is_below(tree, path) for tree in self._trees):
            self._blueprint.remove(path)

    def _borrow(self, path: str, stamp: Wanted) -> None:
        self._borrowed.append(path)
        self._blueprint.put(path, (stamp[MODE], 0, stamp[MODIFIED], 0, MOUNT) if self._in_sandbox else LINK_TO_REAL)

    def _rewrite(
        self, path: str, relocator: Relocator | None, above: list[str], edit: Callable[[str, str], str], name: str
    ) -> bool:
        """Returns False if the file is not text. A setting for a folder `above` the project then holds for its twin."""
        wanted = self._blueprint.get(path)
        if not (wanted and stat.S_ISREG(wanted[MODE]) and wanted[SOURCE] != MOUNT) or self.is_in_project(path):
            return True
        with contextlib.suppress(OSError):
            source = wanted[SOURCE]
            old = b"".join(self._contents.chunks(source)) if isinstance(source, str) else Path(path).read_bytes()
            if b"\0" in old:
                return False
            text = old.decode("utf-8", "surrogateescape")
            if relocator:
                text = relocator.text(text)
            if relocator and above:
                quoted = rf"""(?<=["'])(?:{"|".join(map(re.escape, above))})(?=["'])"""
                text = re.sub(quoted, lambda found: relocator.twin(found[0]), text)
            if (new := edit(name, text).encode("utf-8", "surrogateescape")) != old:
                self._blueprint.put(path, (wanted[MODE], len(new), wanted[MODIFIED], 0, self._contents.add(new)))
        return True

    def _name_entries_anew(self, agent: Agent, relocator: Relocator, folders: list[str]) -> None:
        """The agent names a project's logs and memory after its path, which is another one in the copy."""
        assert agent.files.projects
        projects = os.path.realpath(agent.folder / agent.files.projects)
        for folder in folders:
            old = os.path.realpath(os.path.join(projects, agent.entry_for(folder)))
            if is_folder(self._blueprint.get(old)):
                self._link(os.path.join(projects, agent.entry_for(relocator.twin(folder))), old)
