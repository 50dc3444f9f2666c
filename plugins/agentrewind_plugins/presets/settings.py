"""Reads an agent's own settings, to learn which hosts it will call and where it keeps its files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def folder(environ: Mapping[str, str], variable: str, below_home: str) -> Path:
    chosen = environ.get(variable) or f"~/{below_home}"
    return home(environ) / chosen[2:] if chosen.startswith("~/") else Path(chosen)


def text_of(path: Path) -> str:
    """Returns an empty string if the file cannot be read. The agent will report that itself."""
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def strings_named(key: str, text: str) -> list[str]:
    """Returns the values of a key, at any depth. The text may hold comments, so it is not read as JSON."""
    return re.findall(rf'"{key}"\s*:\s*"([^"]+)"', re.sub(r"(?m)^\s*//.*", "", text))


def values_of(arguments: Sequence[str], *flags: str) -> list[str]:
    """Returns the values that are given as `FLAG VALUE` or `FLAG=VALUE`."""
    values = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        flag, _, value = word.partition("=")
        if before in flags:
            values.append(word)
        elif flag in flags and value:
            values.append(value)
    return values


def http_urls(values: Iterable[object]) -> list[str]:
    """Returns the origin of each value that is an HTTP URL. A template with a variable in its host is skipped."""
    found = (
        re.match(r"https?://(?:[^/@]*@)?(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?(?=/|$)", str(v), re.ASCII) for v in values
    )
    return [url[0] for url in found if url]
