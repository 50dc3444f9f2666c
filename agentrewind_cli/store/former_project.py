"""Rewrites stored paths that lead into the checkout where a session was recorded, to lead into this checkout."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agentrewind_cli.store.command_paths import (
    home_folder,
    is_script,
    path_pattern,
    project_of,
    quoted_to_fit,
    repository_of,
)
from agentrewind_cli.store.reader import StoredSession

_ABSOLUTE = r"(?<![\w.~/-])(?:[A-Za-z]:\\|/)[^\s\"',;:]+"
_PATH_IN_A_TEXT = r"[^\s\"',;:=&|<>()]+"
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".php", ".jar", ".go")


def follower(session: StoredSession, folder: Path) -> Callable[[str, Sequence[str]], str]:
    """A function that rewrites a variable's value or a word of the command. It also takes the earlier words."""
    project = project_of(folder, session.path)
    former = _former_root(session, folder, project)
    if former is None or former == project:
        return lambda text, earlier_words: text

    def follow(text: str, earlier_words: Sequence[str]) -> str:
        if Path(text).is_relative_to(project) and not former.is_relative_to(project):
            return text  # This checkout lies inside the former one.
        moved = _replaced(path_pattern([str(former)]), str(project), text, earlier_words)
        return text if _is_installed(Path(text)) and not os.path.exists(moved) else moved

    return follow


def from_outside(session: StoredSession, folder: Path, command: list[str]) -> list[str]:
    """Rewrites a command that ran outside the store's repository and names the original checkout by its path."""
    project = repository_of(session.path.resolve())
    if project is None or folder.is_relative_to(project):
        return command
    own = session.path.resolve().relative_to(project)
    words = list(command)
    for index, word in enumerate(command):
        is_module = command[index - 1] == "-m"
        paths = [word.partition(".")[0]] if is_module else [word, *re.findall(_PATH_IN_A_TEXT, word)]
        names = {path[: end.start()] for path in paths for end in re.finditer(r"(?<=[^/\\])[/\\]|$", path)}
        for name in names:
            if name and os.path.isdir(folder / name / own) and not os.path.samefile(folder / name, project):
                way = str(project) if os.path.isabs(name) else os.path.relpath(project, folder)
                former = rf"(?:^|(?<=cd )|(?<![\w./-])(?={re.escape(name)}/)){re.escape(name)}(?![\w-])"
                words[index] = _replaced(former, way, words[index], command[:index])
    return words


def _replaced(pattern: str, path: str, word: str, earlier_words: Sequence[str]) -> str:
    return re.sub(
        pattern, lambda found: quoted_to_fit(path, word[: found.start()], in_script=is_script(earlier_words)), word
    )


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
    # If the checkout is gone, the only clue is a script that this checkout has too.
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
    """Whether the path is in an installed environment or package. A new checkout does not have those."""
    is_package = "node_modules" in path.parts or any(os.path.isfile(each / "pyvenv.cfg") for each in path.parents)
    return is_package and os.path.exists(path)
