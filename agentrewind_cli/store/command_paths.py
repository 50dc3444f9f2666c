"""A stored command names no home folder and follows its project: such paths are kept as `~` or as relative ones."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.quoting import fitted, is_script

HOME = "~"
Places = list[tuple[int, int, int]]


def home_folder() -> str:
    """Empty where it is the root, which gives nothing away."""
    home = os.path.abspath(os.path.expanduser(HOME))
    return "" if os.path.dirname(home) == home else home


def repository_of(folder: Path) -> Path | None:
    """Not one that holds the whole home folder, as a repository of dotfiles does."""
    root = next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)
    return None if root is None or _holds_home(root) else root


def folders_upward(folder: Path) -> Iterator[Path]:
    """It and those above it, as far as its repository's root. What lies higher is another project's."""
    for above in (folder, *folder.parents):
        yield above
        if os.path.lexists(above / ".git"):
            return


def project_of(folder: Path, session: Path) -> Path:
    above_store = session.parent.parent
    return repository_of(folder) or (above_store if folder.is_relative_to(above_store) else folder)


def path_pattern(folders: Iterable[str]) -> str:
    """Finds these absolute folders where a path begins with one."""
    longest_first = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    return rf"(?:(?<![\w./-])|(?<=://)|(?<=:///)|(?<=^-\w))({longest_first})(?![\w-]|\.\w)"


def shortened(command: list[str], folder: Path, session: Path) -> tuple[list[str], Places]:
    """The command as it is stored, and where in it each short form stands."""
    project = project_of(folder, session)
    forms = dict.fromkeys(filter(None, [home := home_folder(), home and os.path.realpath(home)]), HOME)
    forms |= {str(root): os.path.relpath(root, folder) for root in (project, folder) if not _holds_home(root)}
    words: list[str] = []
    places: Places = []
    for index, word in enumerate(command):
        if any(path in word for path in forms):
            parts = re.split(path_pattern(forms), word)
            word = parts[0]
            for path, rest in zip(parts[1::2], parts[2::2], strict=True):
                places.append((index, len(word), len(word) + len(forms[path])))
                word += forms[path] + rest
        words.append(word)
    return words, places


def expanded(meta: Meta, folder: Path) -> list[str]:
    """The stored command, for a run in this folder."""
    words = list(meta.command)
    for index, start, end in sorted(meta.command_paths, reverse=True):
        if 0 <= index < len(words):
            before, short, rest = words[index][:start], words[index][start:end], words[index][end:]
            path = _long_form(short, rest, meta, folder)
            if path not in (meta.project, meta.home):
                path = fitted(path, before, in_script=is_script(words[:index]))
            words[index] = before + path + rest
    return words


def _long_form(short: str, rest: str, meta: Meta, folder: Path) -> str:
    if short != HOME:
        return os.path.abspath(folder / short)
    # A path that this user lacks can only be text for the model, and must then be the recorded text.
    below = re.split(r"[\s\"',;:]", rest)[0].rstrip(".")
    return meta.home if meta.home and not (below and os.path.exists(home_folder() + below)) else home_folder()


def _holds_home(folder: Path) -> bool:
    return Path(os.path.realpath(os.path.expanduser(HOME))).is_relative_to(os.path.realpath(folder))
