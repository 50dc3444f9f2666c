"""Many programs load their variables from a file, so the environment that we start them with does not show them."""

import contextlib
import io
import os
import stat
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.files import read_small

_NAME = lazy_pattern(r"\.env(?:[.-][\w.-]+|rc)?|[\w.-]+\.env")
_SAMPLE = lazy_pattern(r"example|sample|template|\.dist\b")
_USUAL = (".env.local", ".env")
"""Loaders that read both prefer the first."""
_LINE = lazy_pattern(r"""(?m)^[ \t#]*(?:(?:export|set)[ \t]+)?['"]?([\w.-]+)['"]?[ \t]*[=:][ \t]*(\S[^\r\n]*)""")
_QUOTED = lazy_pattern(r"""(['"`])((?:\\.|(?!\1).)*)\1""")


class EnvFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = ""
        with contextlib.suppress(OSError, RewindError):  # No loader could use it either.
            self._text = read_small(path).decode(errors="replace")

    @cached_property
    def settings(self) -> dict[str, str]:
        """As python-dotenv loads them. Its own `dotenv_values` would log each line that it cannot read."""
        from dotenv.main import resolve_variables
        from dotenv.parser import parse_stream

        lines = parse_stream(io.StringIO(self._text, newline=None))
        resolved = resolve_variables(((line.key, line.value) for line in lines if line.key), override=False)
        return {name: value for name, value in resolved.items() if value}

    def readings(self) -> Iterator[tuple[str, str]]:
        """What any language's loader may take from it. A line that is commented out may still hold a live key."""
        yield from self.settings.items()
        for name, rest in _LINE.findall(self._text):
            if quoted := _QUOTED.match(rest):
                yield name, quoted[2]
            else:
                yield from ((name, value) for value in (rest.partition("#")[0], rest.split()[0].strip("'\"`")))


class EnvFiles:
    """Those that the command names, and those at and above its script and its folder; the likeliest first."""

    def __init__(self, folder: Path, command: Sequence[str] = ()) -> None:
        words = (folder / word.rpartition("=")[2] for word in command[1:] if len(word) < 1000)
        files = [Path(os.path.abspath(path)) for path in words if os.path.isfile(path)]
        self._named = [path for path in files if _NAME.fullmatch(path.name)]
        starts = [*(path.parent for path in files[:1]), folder]
        folders = dict.fromkeys(above for start in starts for above in (start, *start.parents))
        found = (path for each in folders for path in _files_in(each))
        self.all = [EnvFile(path) for path in dict.fromkeys([*self._named, *found])]

    @cached_property
    def settings(self) -> dict[str, str]:
        """What the program most likely loads: the files that it names, or else the nearest usual ones."""
        usual = [file for file in self.own if file.path.name in _USUAL]
        chosen = [file for file in self.own if file.path in self._named]
        chosen = chosen or [file for file in usual if file.path.parent == usual[0].path.parent]
        return {name: value for file in reversed(chosen) for name, value in file.settings.items()}

    @cached_property
    def own(self) -> list[EnvFile]:
        """Less what another user has left in a folder such as /tmp, which must not choose a host."""
        return [file for file in self.all if not _is_planted(file.path)]


def _files_in(folder: Path) -> list[Path]:
    try:
        names = [name for name in os.listdir(folder) if "env" in name and _NAME.fullmatch(name)]
    except OSError:
        names = list(_USUAL)
    names.sort(key=lambda name: (_USUAL.index(name) if name in _USUAL else len(_USUAL), name))
    # It may be a virtual environment, or a password manager's pipe.
    return [folder / name for name in names if not _SAMPLE.search(name) and os.path.isfile(folder / name)]


def _is_planted(path: Path) -> bool:
    is_shared = path.parent.stat().st_mode & stat.S_ISVTX
    return bool(is_shared) and hasattr(os, "getuid") and path.lstat().st_uid != os.getuid()
