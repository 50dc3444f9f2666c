"""Finds a folder's path in a text, also where it is escaped for a shell, a script or a URL."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from agentrewind_cli.patterns import lazy_pattern

_SPECIAL = lazy_pattern(r"[^A-Za-z0-9_./-]")
_FOR_A_SHELL = lazy_pattern(r"[^\w./+:,@%=-]")
_QUOTE = r"""(?:\\{0,7}["'])"""


def folder_pattern(folders: Iterable[str]) -> re.Pattern[str] | None:
    named = sorted((folder for folder in set(folders) if len(folder) > 1), key=len, reverse=True)
    return re.compile(f"(?<![\\w.])(?:{'|'.join(map(_any_spelling, named))})(?![\\w-]|\\.\\w)") if named else None


def moved_spelling(spelled: str, folders: Mapping[str, str]) -> str:
    """Returns the new place of a folder that `folder_pattern` has found, escaped in the same way."""
    if spelled in folders:
        return folders[spelled]
    old = next((each for each in folders if re.fullmatch(_any_spelling(each), spelled)), None)
    if old is None or (new := folders[old]) == old:
        return spelled
    if new.endswith(old) and not _SPECIAL.search(mirror := new.removesuffix(old)):
        return mirror + spelled
    if not {"'", '"'} & set(old) and (quotes := re.findall(_QUOTE, spelled)):
        mark, names = quotes[-1], new.split("/")
        quoted = [mark + name + mark if _FOR_A_SHELL.search(name) else name for name in names]
        if len(quotes) % 2:  # The last quote closes after the path.
            quoted[-1] = mark + names[-1]
        return "/".join(quoted)
    if escape := re.search(r"(\\+)[^\w\\]", spelled):
        return _FOR_A_SHELL.sub(lambda found: escape[1] + found[0], new)
    return quote(new, errors="surrogateescape") if spelled.count("%") > old.count("%") else new


def _any_spelling(folder: str) -> str:
    if not (folder.startswith("/") and _SPECIAL.search(folder)):
        return re.escape(folder)
    return f"/{_QUOTE}?" + f"{_QUOTE}?/{_QUOTE}?".join(map(_name, folder.split("/")[1:]))


def _name(name: str) -> str:
    return f"{_QUOTE}?".join(map(_character, name)) if _SPECIAL.search(name) else re.escape(name)


def _character(character: str) -> str:
    if not _SPECIAL.match(character):
        return re.escape(character)
    forms = [r"\\{0,8}" + re.escape(character), f"(?i:{quote(character, errors='surrogateescape')})"]
    if not character.isascii():
        forms.append("(?i:" + json.dumps(character)[1:-1].replace("\\", r"\\{1,4}") + ")")
    return f"(?:{'|'.join(forms)})"
