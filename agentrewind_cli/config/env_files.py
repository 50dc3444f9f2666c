"""Finds and reads a program's .env files. The environment that we start it with does not show their variables."""

import contextlib
import io
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.store.command_paths import repository_of
from agentrewind_cli.store.files import read_small

_NAME = lazy_pattern(r"\.env(?:[.-][\w.-]+|rc)?|[\w.-]+\.env")
_SAMPLE = lazy_pattern(r"example|sample|template|\.dist\b")
_USUAL = (".env.local", ".env")
"""The usual names. Loaders that read both files prefer the first."""
_LINE = lazy_pattern(r"""(?m)^[ \t#]*(?:(?:export|set)[ \t]+)?['"]?([\w.-]+)['"]?[ \t]*[=:][ \t]*(\S[^\r\n]*)""")
_QUOTED = lazy_pattern(r"""(['"`])((?:\\.|(?!\1).)*)\1""")


class EnvFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = ""
        with contextlib.suppress(OSError, RewindError):  # If we cannot read it, the program cannot either.
            self._text = read_small(path).decode(errors="replace")

    @cached_property
    def settings(self) -> dict[str, str]:
        """The variables as python-dotenv or another loader reads them. Names are in upper case, as pydantic ignores
        case.
        """
        from dotenv.main import resolve_variables
        from dotenv.parser import parse_stream

        # `dotenv_values` would log each line that it cannot read.
        lines = parse_stream(io.StringIO(self._text, newline=None))
        resolved = resolve_variables(((line.key, line.value) for line in lines if line.key), override=False)
        others = (line.groups() for line in _LINE.finditer(self._text) if not line[0].lstrip().startswith("#"))
        settings = {name: rest.split()[0].strip("'\"") for name, rest in others} | dict(resolved)
        return {name.upper(): _as_node_reads(value) for name, value in settings.items() if value}

    def has_other_key(self, names: Collection[str], keys: Collection[str]) -> bool:
        """Whether it sets one of these variables, and none of them to one of these keys."""
        return bool(keys) and not self.settings.keys().isdisjoint(names) and not self.has_key(names, keys)

    def has_key(self, names: Collection[str], keys: Collection[str]) -> bool:
        return any(name.upper() in names and value.strip() in keys for name, value in self.readings())

    def readings(self) -> Iterator[tuple[str, str]]:
        """Every name and value that some loader may read from the file. Comments count, as they may hold real keys."""
        yield from self.settings.items()
        for name, rest in _LINE.findall(self._text):
            if quoted := _QUOTED.match(rest):
                yield name, quoted[2]
            else:
                yield from ((name, value) for value in (rest.partition("#")[0], rest.split()[0].strip("'\"`")))


class EnvFiles:
    """The .env files that a program may load, the likeliest first: those in or above its script's folder and its own.
    `known` are files that it loaded when it was recorded.
    """

    def __init__(self, folder: Path, command: Sequence[str] = (), known: Sequence[str] = ()) -> None:
        self._folder = folder
        self._files: dict[Path, EnvFile] = {}
        self.loaded: list[EnvFile] = []
        self.defaults: dict[str, str] = {}
        """What the program's own code sets a variable to if it is not set."""
        words = (folder / word.rpartition("=")[2] for word in command[1:] if len(word) < 1000)
        files = [Path(os.path.abspath(path)) for path in words if os.path.isfile(path)]
        for path in files:
            self.add(path, is_loaded=True)
        starts = [*(path.parent for path in files[:1]), folder]
        folders = dict.fromkeys(above for start in starts for above in (start, *start.parents))
        recorded = (Path(os.path.abspath(folder / os.path.expanduser(name))) for name in known)
        for path in (*recorded, *(path for each in folders for path in _files_in(each))):
            self.add(path, is_loaded=False)

    @property
    def all(self) -> list[EnvFile]:
        return list(self._files.values())

    def add(self, path: Path, *, is_loaded: bool) -> EnvFile | None:
        # Something called .env may also be a virtual environment, or a password manager's pipe.
        if not _NAME.fullmatch(path.name) or _SAMPLE.search(path.name) or not os.path.isfile(path):
            return None
        file = self._files[path] = self._files.get(path) or EnvFile(path)
        if is_loaded and file not in self.loaded:
            self.loaded.append(file)
        return file

    def with_urls(self, variable: str) -> dict[str, EnvFile]:
        """The likeliest file for each URL that the files give this variable, by the start of the URL's SHA-256."""
        files = [file for file in self._own() if file.settings.get(variable, "").startswith(("http://", "https://"))]
        if not files:
            return {}
        from hashlib import sha256

        return {sha256(file.settings[variable].encode()).hexdigest()[:12]: file for file in reversed(files)}

    def likely_settings(self, names: Collection[str] = (), keys: Collection[str] = ()) -> dict[str, str]:
        """What the program has most likely loaded, given that it sends one of `keys` for the variables `names`."""
        holders = [file for file in self._own() if file.has_key(names, keys)] if keys else []
        if self.loaded and not (holders and set(holders).isdisjoint(self.loaded)):
            files = sorted(self.loaded, key=lambda file: file not in holders)
        elif holders:
            beside = (file for file in self._own() if file.path.parent == holders[0].path.parent)
            files = [holders[0], *(file for file in beside if _is_usual(file) and not file.has_other_key(names, keys))]
        else:
            top = repository_of(self._folder)
            usual = [file for file in self._own() if _is_usual(file) and (not top or file.path.is_relative_to(top))]
            files = [file for file in usual if file.path.parent == usual[0].path.parent]
            files = [] if any(file.has_other_key(names, keys) for file in files) else files
        return self.defaults | {name: value for file in reversed(files) for name, value in file.settings.items()}

    def _own(self) -> list[EnvFile]:
        """The files without those that another user has left in a folder such as /tmp. They must not choose a host."""
        return [file for file in self.all if not _is_planted(file.path)]


def _is_usual(file: EnvFile) -> bool:
    return file.path.name in _USUAL


def _as_node_reads(value: str) -> str:
    """Removes backticks, and a comment right after a URL. python-dotenv keeps both, but Node's loaders do not."""
    value = value[1:-1] if value.startswith("`") and value.endswith("`") else value
    return value.partition("#")[0] if value.startswith("http") else value


def _files_in(folder: Path) -> list[Path]:
    try:
        names = [name for name in os.listdir(folder) if "env" in name and _NAME.fullmatch(name)]
    except OSError:
        names = list(_USUAL)
    names.sort(key=lambda name: (_USUAL.index(name) if name in _USUAL else len(_USUAL), name))
    return [folder / name for name in names]


def _is_planted(path: Path) -> bool:
    with contextlib.suppress(OSError):
        is_shared = path.parent.stat().st_mode & stat.S_ISVTX
        return bool(is_shared) and hasattr(os, "getuid") and path.lstat().st_uid != os.getuid()
    return False
