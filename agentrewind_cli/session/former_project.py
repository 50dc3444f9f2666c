"""Absolute paths that lead into the checkout where a session was recorded are turned to lead into this one."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from agentrewind_cli.session.command_paths import home_folder, path_pattern, project_of
from agentrewind_cli.session.reader import StoredSession

_ABSOLUTE = r"(?<![\w.~/-])(?:[A-Za-z]:\\|/)[^\s\"',;:]+"
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".php", ".jar", ".go")


def follower(session: StoredSession, folder: Path) -> Callable[[str], str]:
    """For a word of the stored command or a stored variable's value, in a run in `folder`."""
    project = project_of(folder, session.path)
    former = _former_root(session, folder, project)
    if former is None or former == project:
        return lambda text: text

    def follow(text: str) -> str:
        if Path(text).is_relative_to(project) and not former.is_relative_to(project):
            return text  # This checkout lies inside the former one.
        moved = re.sub(path_pattern([str(former)]), lambda found: str(project), text)
        return text if _is_installed(Path(text)) and not os.path.exists(moved) else moved

    return follow


def _former_root(session: StoredSession, folder: Path, project: Path) -> Path | None:
    below = folder.relative_to(project).parts
    recorded = Path(session.meta.project)
    if recorded.is_absolute() and recorded.parts[len(recorded.parts) - len(below) :] == below:
        root = Path(*recorded.parts[: len(recorded.parts) - len(below)])
        return root if _may_be_project(root) else None
    paths = [path for path in _paths_in(session) if not path.is_relative_to(project)]
    places = [(path, root) for path in paths for root in (path, *path.parents) if _may_be_project(root)]
    # A checkout that is still there has this session, or at least its store and the same file.
    if session.path.is_relative_to(project):
        own = session.path.relative_to(project)
        for path, root in places:
            has_twin = path != root and os.path.exists(project / path.relative_to(root))
            if os.path.isdir(root / own) or (has_twin and own.parent.name and os.path.isdir(root / own.parent)):
                return root
    # Of one that is gone, only the script is left to go by.
    for path, root in reversed(places):
        twin = project / path.relative_to(root)
        is_script = os.path.isfile(twin) and (twin.suffix in _SCRIPTS or os.access(twin, os.X_OK))
        if is_script and not os.path.exists(path):
            return root
    return None


def _paths_in(session: StoredSession) -> Iterator[Path]:
    meta = session.meta
    for text in (*([] if meta.command_paths else meta.command), *filter(None, meta.env.values())):
        whole = text.partition("=")[2] if text.startswith("-") else text  # It may hold spaces.
        yield from (Path(each) for each in (whole, *re.findall(_ABSOLUTE, text)) if os.path.isabs(each))


def _may_be_project(root: Path) -> bool:
    return root != root.parent and str(root) != home_folder()


def _is_installed(path: Path) -> bool:
    """Git does not bring an interpreter or a package into a new checkout."""
    is_package = "node_modules" in path.parts or any(os.path.isfile(each / "pyvenv.cfg") for each in path.parents)
    return is_package and os.path.exists(path)
