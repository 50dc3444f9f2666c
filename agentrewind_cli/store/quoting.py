"""Writes today's folder into a stored word, which may be a shell script that would split it at a space."""

import re
import shlex
from collections.abc import Sequence

from agentrewind_cli.patterns import lazy_pattern

_SPECIAL = lazy_pattern(r"[\s\"'`$&|;<>()*?\[\]{}#!]")
_BEFORE_A_SCRIPT = lazy_pattern(r"(?:(?<![\w.-])(?:ba|da|z|k|a|fi)?sh(?:\.exe)?(?: \S+)*? -[a-z]*c[a-z]*|\beval) $")
_HAS_OPTIONS = lazy_pattern(r"^--?[\w-]+\s|\s--?[A-Za-z]|&&")
_QUOTED = lazy_pattern(r"""(?s)\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?P<open>["'])""")
_SUBSTITUTION = lazy_pattern(r"\$\(([^)]*)$")


def is_script(earlier_words: Sequence[str]) -> bool:
    return _BEFORE_A_SCRIPT.search(" ".join([*earlier_words, ""])) is not None


def fitted(path: str, before: str, *, in_script: bool) -> str:
    """The path as it must be written after the text `before`. In a plain argument or a prompt, that is as it is."""
    if not _SPECIAL.search(path) or not (in_script or _HAS_OPTIONS.search(before)):
        return path
    opening = next((found for found in _QUOTED.finditer(before) if found["open"]), None)
    if opening is None:
        return shlex.quote(path)
    inside = before[opening.end() :]
    if opening["open"] == '"' and (command := _SUBSTITUTION.search(inside)):
        return fitted(path, command[1], in_script=True)
    inner = fitted(path, inside, in_script=is_script([before[: opening.start()].rstrip()]))
    return inner.replace("'", r"'\''") if opening["open"] == "'" else re.sub(r'[\\"$`]', r"\\\g<0>", inner)
