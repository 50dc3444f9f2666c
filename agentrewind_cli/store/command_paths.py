"""Paths in a stored command are kept as `~` or as relative paths, so that it works in a clone and names no user."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agentrewind_cli.patterns import lazy_pattern

if TYPE_CHECKING:
    from agentrewind_cli.session.meta import Meta

HOME = "~"
WordRanges = list[tuple[int, int, int]]


def home_folder() -> str:
    """The user's home folder. Empty if that is the root, which needs no hiding."""
    home = os.path.abspath(os.path.expanduser(HOME))
    return "" if os.path.dirname(home) == home else home


def repository_of(folder: Path) -> Path | None:
    """The root of the folder's git repository. A repository of dotfiles, which holds all of HOME, does not count."""
    root = next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)
    return None if root is None or _holds_home(root) else root


def folders_upward(folder: Path) -> Iterator[Path]:
    """The folder and those above it, up to its repository's root. Anything higher belongs to another project."""
    for above in (folder, *folder.parents):
        yield above
        if os.path.lexists(above / ".git"):
            return


def project_of(folder: Path, session: Path) -> Path:
    above_store = session.parent.parent
    return repository_of(folder) or (above_store if folder.is_relative_to(above_store) else folder)


def path_pattern(folders: Iterable[str]) -> str:
    """A regular expression that finds any of these absolute folders at the start of a path."""
    longest_first = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    return rf"(?:(?<![\w./-])|(?<=://)|(?<=:///)|(?<=^-\w))({longest_first})(?![\w-]|\.\w)"


def shortened(command: list[str], folder: Path, session: Path) -> tuple[list[str], WordRanges]:
    """The command as it is stored, and where in it each short form stands."""
    project = project_of(folder, session)
    forms = dict.fromkeys(filter(None, [home := home_folder(), home and os.path.realpath(home)]), HOME)
    forms |= {str(root): os.path.relpath(root, folder) for root in (project, folder) if not _holds_home(root)}
    words: list[str] = []
    places: WordRanges = []
    for index, word in enumerate(command):
        if any(path in word for path in forms):
            parts = re.split(path_pattern(forms), word)
            word = parts[0]
            for path, rest in zip(parts[1::2], parts[2::2], strict=True):
                places.append((index, len(word), len(word) + len(forms[path])))
                word += forms[path] + rest
        words.append(word)
    return words, places


def expanded(meta: "Meta", folder: Path) -> list[str]:
    """The stored command, for a run in this folder."""
    words = list(meta.command)
    for index, start, end in sorted(meta.command_paths, reverse=True):
        if 0 <= index < len(words):
            before, short, rest = words[index][:start], words[index][start:end], words[index][end:]
            path = _long_form(short, rest, meta, folder)
            if path not in (meta.project, meta.home):
                path = quoted_to_fit(path, before, in_script=is_script(words[:index]))
            words[index] = before + path + rest
    return words


def _long_form(short: str, rest: str, meta: "Meta", folder: Path) -> str:
    if short != HOME:
        return os.path.abspath(folder / short)
    # If this user has no such path, it can only be text for the model, and must stay as it was recorded.
    below = re.split(r"[\s\"',;:]", rest)[0].rstrip(".")
    return meta.home if meta.home and not (below and os.path.exists(home_folder() + below)) else home_folder()


def _holds_home(folder: Path) -> bool:
    return Path(os.path.realpath(os.path.expanduser(HOME))).is_relative_to(os.path.realpath(folder))


_SPECIAL = lazy_pattern(r"[\s\"'`$&|;<>()*?\[\]{}#!]")
_BEFORE_A_SCRIPT = lazy_pattern(r"(?:(?<![\w.-])(?:ba|da|z|k|a|fi)?sh(?:\.exe)?(?: \S+)*? -[a-z]*c[a-z]*|\beval) $")
_HAS_OPTIONS = lazy_pattern(r"^--?[\w-]+\s|\s--?[A-Za-z]|&&")
_QUOTED = lazy_pattern(r"""(?s)\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?P<open>["'])""")
_SUBSTITUTION = lazy_pattern(r"\$\(([^)]*)$")


def is_script(earlier_words: Sequence[str]) -> bool:
    return _BEFORE_A_SCRIPT.search(" ".join([*earlier_words, ""])) is not None


def quoted_to_fit(path: str, before: str, *, in_script: bool) -> str:
    """Quotes the path for its place after the text `before`. A plain argument or a prompt needs no quoting."""
    if not _SPECIAL.search(path) or not (in_script or _HAS_OPTIONS.search(before)):
        return path
    opening = next((found for found in _QUOTED.finditer(before) if found["open"]), None)
    if opening is None:
        return shlex.quote(path)
    inside = before[opening.end() :]
    if opening["open"] == '"' and (command := _SUBSTITUTION.search(inside)):
        return quoted_to_fit(path, command[1], in_script=True)
    inner = quoted_to_fit(path, inside, in_script=is_script([before[: opening.start()].rstrip()]))
    return inner.replace("'", r"'\''") if opening["open"] == "'" else re.sub(r'[\\"$`]', r"\\\g<0>", inner)
