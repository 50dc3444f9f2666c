"""Markdown in which a user's text stays text."""

import re


def on_one_line(text: str) -> str:
    """Spell out line ends, so that a name cannot start a line of its own."""
    return text.replace("\n", "\\n")


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def block(text: str, language: str) -> list[str]:
    return [_ticks(text, 3) + language, text, _ticks(text, 3)]


def code(text: str) -> str:
    ticks = _ticks(text, 1)
    space = " " if "`" in text else ""
    return f"{ticks}{space}{on_one_line(text)}{space}{ticks}"


def prose(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&]", r"\\\g<0>", on_one_line(text))
