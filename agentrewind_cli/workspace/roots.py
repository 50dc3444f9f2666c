"""Decides which folder is a workspace, and which parts of it belong to agentrewind itself."""

import os
from collections.abc import Mapping
from pathlib import Path

from agentrewind_cli.session.journal import GIT_FOLDER, ROOT_PATH, Workspace
from agentrewind_cli.store.command_paths import home_folder, repository_of
from agentrewind_cli.store.own_folders import cache_folder, state_folder
from agentrewind_cli.workspace.listing import is_below


def usual_roots(folder: Path) -> list[Path]:
    """The folders that may be the workspace of a command that runs in `folder`. The first that fits is used."""
    folder = folder.resolve()
    return [root for root in dict.fromkeys([repository_of(folder), folder]) if root and not is_home(root)]


def is_home(folder: Path) -> bool:
    """The root of the file system counts too. Neither is a project."""
    return folder == folder.parent or folder == Path(os.path.realpath(os.path.expanduser("~")))


def copies_folder() -> Path:
    return Path(os.path.realpath(cache_folder())) / "copies"


def own_paths(session: Path, root: Path, environ: Mapping[str, str]) -> list[str]:
    """The paths that agentrewind writes during a run of this session. No snapshot and no copy holds them."""
    session = Path(os.path.realpath(session))
    store = session.parents[2] if session.parent.parent.name == "searches" else session.parent
    stored = [session, session.with_name(".new-*")] if root.is_relative_to(store) else [store]
    return [*map(str, stored), *private_paths(environ)]


def private_paths(environ: Mapping[str, str]) -> list[str]:
    """The paths that agentrewind writes for any session."""
    temporary = (Path(os.path.realpath(each), "agentrewind-*") for each in ("/tmp", environ.get("TMPDIR") or "/tmp"))
    return list(map(str, [os.path.realpath(state_folder()), copies_folder().parent, *temporary]))


def described(root: Path, folder: Path, start: str) -> Workspace:
    """Returns the workspace as a session stores it. No stored path has the user's name."""
    folder = folder.resolve()
    if folder.is_relative_to(root):
        inside = folder.relative_to(root).as_posix()
        return Workspace(root=Path(os.path.relpath(root, folder)).as_posix(), folder=inside, start=start)
    is_from_home = shortened(str(root)).startswith("~") and not shortened(str(folder)).startswith("~")
    return Workspace(root=shortened(str(root)) if is_from_home else os.path.relpath(root, folder), start=start)


def root_of(workspace: Workspace, folder: Path) -> Path:
    """Returns the root of a workspace whose command ran in `folder`."""
    return (folder.resolve() / os.path.expanduser(workspace.root)).resolve()


def root_above(workspace: Workspace, folder: Path) -> Path | None:
    """Returns the root, if `folder` is at the same place in some project as the command's folder was in its own."""
    if workspace.folder in (None, ROOT_PATH):
        return None
    parts = tuple(str(workspace.folder).split("/"))
    return folder.parents[len(parts) - 1] if folder.parts[1:][-len(parts) :] == parts else None


def shortened(path: str) -> str:
    home = home_folder() and os.path.realpath(home_folder())
    return Path("~", os.path.relpath(path, home)).as_posix() if home and Path(path).is_relative_to(home) else path


def outside_git_folder(checkout: str, root: str) -> str:
    """Returns the folder with git's state if that is outside the project, as it is for a worktree or a submodule."""
    own = os.path.join(checkout, GIT_FOLDER)
    folder = _named_in(own, "gitdir: ") or os.path.realpath(own)
    folder = _named_in(os.path.join(folder, "commondir")) or folder
    return folder if not is_below(folder, root) and os.path.isdir(os.path.join(folder, "objects")) else ""


def _named_in(file: str, prefix: str = "") -> str:
    """Returns the folder that one of git's files leads to. Asking git would take a process for each submodule."""
    try:
        with open(file, "rb") as stream:
            named = os.fsdecode(stream.readline(4096)).rstrip("\r\n").removeprefix(prefix)
        return os.path.realpath(os.path.join(os.path.dirname(file), named))
    except (OSError, ValueError):
        return ""
