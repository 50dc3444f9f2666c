"""Shell words after expansion, and the paths that they name."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

_DRIVE = re.compile(r"[A-Za-z]:[\\/]")


class Word(NamedTuple):
    text: str
    known: bool = True
    """False if the value is known only when the command runs. `text` is then as it was typed."""
    glob: bool = False

    @property
    def exact(self) -> bool:
        return self.known and not self.glob

    def quoted(self) -> str:
        """The text quoted as one word, which is safe to paste into a shell."""
        if self.text.startswith("~/"):
            return "~/" + shlex.quote(self.text[2:])
        return shlex.quote(self.text)


HERE = Word(".")


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "~/")) or path == "~" or bool(_DRIVE.match(path))


def normal(path: str) -> str:
    """The path with forward slashes and without `.` or `..`, whichever system wrote it."""
    return posixpath.normpath(path[0].upper() + path[1:].replace("\\", "/") if _DRIVE.match(path) else path)


def located(word: Word, folder: Word) -> Word:
    """The path that `word` names for a command running in `folder`."""
    if is_absolute(word.text) or (not word.known and word.text.startswith(("$", "`"))):
        return word._replace(text=normal(word.text)) if word.known else word
    known = word.known and folder.exact
    joined = word.text if folder == HERE else f"{folder.text}/{word.text}"
    return Word(normal(joined) if known else joined, known, word.glob)


def inside(folder: Word, entry: Word) -> Word:
    """Where `entry` lands when it is moved or copied into `folder`."""
    return located(entry._replace(text=posixpath.basename(entry.text)), folder)


def covers(scope: Word, path: str, *, below: bool = True) -> bool:
    """Whether `scope` names `path` or, with `below`, a folder above it."""
    if not scope.glob:
        return path == scope.text or (below and path.startswith(scope.text.rstrip("/") + "/"))
    return _matches(scope.text.split("/"), path.split("/"), below)


def entries_matching(pattern: Word, paths: Iterable[str]) -> list[Word]:
    """The files and folders that a pattern without `**` matches, as far as `paths` show."""
    depth = pattern.text.count("/") + 1
    entries = {"/".join(path.split("/")[:depth]) for path in paths if covers(pattern, path)}
    return [] if "**" in pattern.text else [Word(entry) for entry in sorted(entries)]


def _matches(patterns: Sequence[str], names: Sequence[str], below: bool) -> bool:
    if not patterns or not names:
        return not patterns and (below or not names)
    pattern, name = patterns[0], names[0]
    if pattern == "**":
        return any(_matches(patterns[1:], names[start:], below) for start in range(len(names)))
    hidden = name.startswith(".") and not pattern.startswith(".")
    fits = name == pattern or (not hidden and fnmatchcase(name, pattern))
    return fits and _matches(patterns[1:], names[1:], below)


class CommandArguments:
    """A command's options and operands, split as getopt does. `valued` lists the options that take a value."""

    def __init__(self, words: Sequence[Word], valued: str = "", *, options_first: bool = False) -> None:
        self.options: list[tuple[str, Word]] = []
        self.operands: list[Word] = []
        self.after_dashes: list[Word] | None = None
        takes_value, rest = valued.split(), list(reversed(words))
        while rest:
            word = rest.pop()
            if word.text == "--":
                self.after_dashes = rest[::-1]
                break
            if word.text.startswith("-") and word.text != "-":
                self._read_option(word, takes_value, rest)
                continue
            self.operands.append(word)
            if options_first:
                break
        self.operands += reversed(rest)

    def _read_option(self, word: Word, takes_value: list[str], rest: list[Word]) -> None:
        if word.text.startswith("--"):
            name, equals, value = word.text.partition("=")
            is_next = name in takes_value and not equals and rest
            self.options.append((name, rest.pop() if is_next else word._replace(text=value)))
            return
        for end, letter in enumerate(word.text[1:], start=2):
            if f"-{letter}" in takes_value:
                value = word.text[end:]
                self.options.append((f"-{letter}", rest.pop() if rest and not value else word._replace(text=value)))
                return
            self.options.append((f"-{letter}", Word("")))

    def values(self, names: str) -> list[Word]:
        return [value for name, value in self.options if name in names.split()]

    def has(self, names: str) -> bool:
        return bool(self.values(names))
