"""The folder that an undo may touch, and how a log's paths map onto it."""

import os
import posixpath
import re
import shlex
from collections.abc import Collection
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentrewind_cli.analysis.effects.steps import COARSE_CLOCK_MS, EffectStep
from agentrewind_cli.analysis.effects.words import Word, inside, normal
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import GIT_FOLDER, Workspace, is_inside_path
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.own_folders import STORE_NAME
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.workspace.content import Version
from agentrewind_cli.workspace.git_copies import HEAD, GitCopies
from agentrewind_cli.workspace.roots import root_above, root_of
from agentrewind_cli.workspace.scratch.contents import Contents

if TYPE_CHECKING:
    from agentrewind_cli.workspace.snapshots.database import SnapshotStore

_HOME = re.compile(r"/root(?=/|$)|(?:[A-Za-z]:)?/(?:home|Users)/[^/]+")
_GIT_BASH_DRIVE = re.compile(r"/([a-z])(?:/|$)")
_PROTECTED = (GIT_FOLDER, STORE_NAME)
_NAME_IT = "Name the project's folder with --root DIR."


class Project:
    """`root` is the folder that may change, and `folder` is that folder as the log spells it."""

    def __init__(self, root: Path, folder: str, log: Path, workspace: Path | None = None) -> None:
        self.root = root.resolve()
        self.workspace = workspace or self.root
        """The folder that a journal's paths are relative to."""
        self.contents = Contents(str(self.root))
        self.folder = normal(folder)
        self._prefix = self.folder.rstrip("/") + "/"
        self.git = GitCopies(self.root)
        self._log = log.resolve()
        self.is_link = cache(lambda path: os.path.islink(self.root / path))

    def relative(self, logged: str) -> str | None:
        """The path relative to the root. None if it leads out of the project, or into git's or our own files."""
        if (logged == "~" or logged.startswith("~/")) and (home := _HOME.match(self.folder)):
            logged = home[0] + logged[1:]
        if drive := self.folder[1:2] == ":" and _GIT_BASH_DRIVE.match(logged):
            logged = normal(f"{drive[1]}:/{logged[3:]}")
        if logged == self.folder:
            return "."
        if logged.startswith(self._prefix):
            return self._allowed(logged.removeprefix(self._prefix))
        # The folder may have another name on this machine, as /tmp has on macOS.
        is_same_folder = os.path.isabs(logged) and os.path.realpath(self.folder) == str(self.root)
        return self._allowed(logged) if is_same_folder else None

    def followed(self, logged: str, time: float | None, *, to_end: bool) -> str | None:
        """The path with the links resolved that existed at that time. None if it goes through no link."""
        if not logged.startswith(self._prefix):
            return None
        names, here, has_link = logged.removeprefix(self._prefix).split("/"), ".", False
        for count, name in enumerate(names, 1):
            here = posixpath.normpath(posixpath.join(here, name))
            if (count < len(names) or to_end) and self.is_link(here):
                target = self._link_existed(here, time) and self.link_target(here, os.readlink(self.root / here))
                if not target:  # The rest is kept as typed, so that the walk sees the link and refuses it.
                    return self._prefix + "/".join([here, *names[count:]]).rstrip("/")
                here, has_link = target, True
        return normal(self._prefix + here) if has_link else None

    def _link_existed(self, link: str, time: float | None) -> bool:
        if time is None or (self.root / link).lstat().st_ctime * 1000 <= time + 1:
            return True
        return self.git.holds_link(link, os.readlink(self.root / link), self.git.commit_before(time, 0))

    def was_link_renamed(self, link: str, step: EffectStep) -> bool:
        """Whether the link was made before the step, and got its name during the step."""
        status = (self.root / link).lstat()
        return status.st_mtime * 1000 < (step.began or 0) and step.spans(status.st_ctime * 1000, is_sure=False)

    def folders_above(self, logged: str) -> list[str]:
        """The project's folders above a logged path, with links not resolved."""
        names = logged.removeprefix(self._prefix).split("/") if logged.startswith(self._prefix) else []
        return ["/".join(names[:count]) for count in range(1, len(names))]

    def allows(self, path: str) -> bool:
        return self._allowed(path) == path

    def may_hold(self, path: str) -> bool:
        """Whether the path may change, judged by its name alone."""
        names = path.replace(os.sep, "/")
        is_protected = set(names.lower().split("/")) & set(_PROTECTED) or (self.root / path).is_relative_to(self._log)
        return is_inside_path(names) and not is_protected

    def from_workspace(self, path: str) -> str | None:
        """A journal's path relative to the root. None if it is outside."""
        if self.workspace == self.root:
            return path
        full = self.workspace / path
        return full.relative_to(self.root).as_posix() if full.is_relative_to(self.root) else None

    def link_target(self, path: str, text: str) -> str | None:
        """Where a link with that text leads, if that is in the project."""
        return self._allowed(os.path.realpath((self.root / path).parent / text))

    def _allowed(self, path: str) -> str | None:
        found = contained(self.root, path)
        return None if found is None or (self.root / found).is_relative_to(self._log) else found

    def files_under(self, folder: str) -> list[str]:
        """The files and links on disk."""
        found = []
        for parent, folders, files in os.walk(self.root / folder) if self.is_folder(folder) else ():
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            found += [Path(parent, name).relative_to(self.root).as_posix() for name in files + links]
        return found

    def folders_under(self, folder: str) -> list[str]:
        """The folder itself and all folders below it."""
        walked = os.walk(self.root / folder) if self.is_folder(folder) else ()
        return [Path(parent).relative_to(self.root).as_posix() for parent, _, _ in walked]

    def folder_at(self, path: str) -> Version:
        """The mode and owner of the folder at `path`, or else of the nearest folder above it."""
        nearest = next(each for each in (Path(path), *Path(path).parents) if self.is_folder(each.as_posix()))
        return Version.of((self.root / nearest).lstat())

    def other_names(self, paths: Collection[str]) -> dict[str, list[str]]:
        """The hard links that these files have in the project."""
        linked = {path: status for path in paths if (status := (self.root / path).lstat()).st_nlink > 1}
        names: dict[tuple[int, int], list[str]] = {(each.st_dev, each.st_ino): [] for each in linked.values()}
        for name in self.files_under(".") if linked else ():
            with suppress(OSError):
                status = (self.root / name).lstat()
                names.get((status.st_dev, status.st_ino), []).append(name)
        return {
            path: [name for name in names[status.st_dev, status.st_ino] if name != path and self.allows(name)]
            for path, status in linked.items()
        }

    def was_renamed(self, folder: str) -> bool:
        """Whether the last change to a folder left its entries as they were. A rename does; a move into it does not."""
        status = (self.root / folder).lstat()
        return status.st_ctime_ns > status.st_mtime_ns

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.root / path) and not os.path.islink(self.root / path)

    def went_into(self, source: Word, target: Word, time: float | None) -> bool:
        """Whether the files show that `mv source target` went into a folder, rather than renamed."""
        old, new, within = (self.relative(word.text) for word in (source, target, inside(target, source)))
        if new is not None and self.is_link(new) and os.path.isdir(self.root / new):
            return self._link_existed(new, time)
        if new is None or within is None:
            return False
        committed = self.git.listing(HEAD).keys() | self.git.committed_folders
        if new in self.git.committed_folders and old in committed:
            return True
        name = posixpath.basename(source.text)
        if os.path.lexists(self.root / within):
            is_older = time is not None and (self.root / new).lstat().st_mtime * 1000 < time - COARSE_CLOCK_MS
            return f"{old}/{name}" not in committed and not (is_older and self.was_renamed(new))
        return os.path.isdir(self.root / new) and (old in self.git.files or bool(re.search(r".\.[A-Za-z]+$", name)))


def contained(root: Path, path: str, protected: Collection[str] = _PROTECTED) -> str | None:
    """The path below `root` with the links among its folders resolved, if it is one that may be changed."""
    try:
        full = root / path
        resolved = Path(os.path.realpath(full.parent), full.name).relative_to(root)
    except (ValueError, OSError):
        return None
    is_allowed = "\0" not in path and not {part.lower() for part in resolved.parts} & {"..", *protected}
    return resolved.as_posix() if is_allowed else None


def logged_folder(session: Session) -> str:
    """Where the agent worked; empty if the session does not say."""
    if isinstance(session, StoredSession) and session.meta.command and not session.meta.foreign:
        return session.meta.project or session.folder.as_posix()
    return session.meta.project


def project_of(session: Session, root: Path | None, *, to_change: bool) -> Project:
    """`root` is the folder that the user named, if any."""
    workspace, logged, named = session.meta.workspace, logged_folder(session), root
    root = root or _own_root(session, to_change=to_change)
    if workspace is None:
        return Project(root, logged or root.as_posix(), session.path)
    if named and (place := _workspace_seen_from(named, workspace, session)):
        return Project(root, logged or root.as_posix(), session.path, place)
    logged = posixpath.join(logged, os.path.expanduser(workspace.root)) if logged else root.as_posix()
    return Project(root, logged, session.path)


def was_stored_here(session: Session, id: str, store: "SnapshotStore", *, is_listing: bool) -> bool:
    """Whether the user's own recording put this id into the store. Anyone may have written a session's own files."""
    workspace = session.meta.workspace
    if session.meta.foreign or workspace is None or workspace.packed:
        return False
    with suppress(RewindError, ValueError):
        question = "SELECT 1 FROM kept WHERE uid = ? AND id = ? AND is_listing = ?"
        return store.query(question, session.meta.uid, bytes.fromhex(id), is_listing).fetchone() is not None
    return False


def _workspace_seen_from(named: Path, workspace: Workspace, session: Session) -> Path | None:
    """Returns the workspace, if the user named the command's folder and the workspace is another one."""
    if workspace.folder is None:
        inside = root_of(workspace, named)
        return inside if inside.is_relative_to(named) and inside.is_dir() else None
    is_recorded_folder = isinstance(session, StoredSession) and named == session.folder
    return root_above(workspace, named) if is_recorded_folder or not (named / workspace.folder).is_dir() else None


def _own_root(session: Session, *, to_change: bool) -> Path:
    """The project's folder when the user names none. Raises where the session must not or cannot choose it."""
    if isinstance(session, StoredSession) and session.meta.foreign:
        raise RewindError("An unpacked or imported session is not trusted to choose the folder to change.", _NAME_IT)
    folder = session.folder if isinstance(session, StoredSession) else Path(session.meta.project)
    if not session.meta.project and not folder.is_absolute():
        raise RewindError("The log does not say where the agent worked.", _NAME_IT)
    started_in, workspace = folder, session.meta.workspace
    if workspace and folder.is_absolute():
        folder = root_of(workspace, folder)
    if not folder.is_absolute() or not os.path.isdir(folder):
        raise RewindError(f"The agent worked in {folder}, which is not on this machine.", _NAME_IT)
    if Path.home().resolve().is_relative_to(folder.resolve()):
        raise RewindError(f"The agent worked in {folder}, which is or holds your home folder.", _NAME_IT)
    if not to_change:
        return folder
    here = Path.cwd().resolve()
    # The folder that holds the store is the user's project, even if it is not a repository.
    kept_in = session.path.resolve().parent.parent if session.path.parent.name == STORE_NAME else None
    is_in_stores_project = kept_in and is_in(kept_in, here) and is_in(kept_in, folder.resolve())
    if not (is_in(folder.resolve(), here) or is_in_stores_project or _was_chosen_here(session, started_in, here)):
        fix = f"Run this in that folder, or name the one to change: --root {shlex.quote(str(folder))}"
        raise RewindError(f"The agent worked in {folder}, which is not the project that you are in.", fix)
    return folder


def _was_chosen_here(session: Session, started_in: Path, here: Path) -> bool:
    """Whether the user is in the folder from which they recorded with `--workspace`."""
    if not (session.meta.workspace and is_in(started_in, here)):
        return False
    with closing(Contents(str(here))) as contents:
        return was_stored_here(session, session.meta.workspace.start, contents.store, is_listing=True)


def is_in(project: Path, here: Path) -> bool:
    """Whether `here` belongs to the project: it is in the same repository or, if there is none, below it."""
    repository = _repository(project)
    return _repository(here) == repository and (repository is not None or here.is_relative_to(project))


def _repository(folder: Path) -> Path | None:
    """The repository that holds the folder. One that holds the home folder has many projects, and is ignored."""
    home = Path.home().resolve()
    tops = (each for each in (folder, *folder.parents) if not home.is_relative_to(each))
    return next((each for each in tops if os.path.lexists(each / ".git")), None)
