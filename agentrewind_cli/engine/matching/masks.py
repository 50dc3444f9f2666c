"""Masks: kinds of value that are new in every run."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentrewind_cli import clock
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.folders import folder_pattern
from agentrewind_cli.engine.redaction.rules import compile_pattern
from agentrewind_cli.engine.redaction.values import is_like_a_word
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.placeholders import OPENING, PLACEHOLDER

MARKER = "\U0010fffd"
"""Stands for a masked value in the text that is compared."""

_ZONE = r"(?: ?(?:Z|UTC|GMT)\b)?(?: ?[+-]\d\d:?\d\d)?"
_SECONDS = r":[0-6]\d(?:[.,]\d+)?"
_AM_OR_PM = r" ?[AaPp][Mm]\b"
_CLOCK = rf"[0-2]?\d:[0-5]\d(?:{_SECONDS})?(?:{_AM_OR_PM})?{_ZONE}"
_CLOCK_ALONE = rf"(?<![:.])(?=(?:[01]\d|2[0-3]):|\d:\d\d(?:{_SECONDS}|{_AM_OR_PM})){_CLOCK}(?!:\w)"
"""A time without a date. It does not match a verse or a score, such as 3:16."""
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]?\d"
_DATE = (
    rf"{_YEAR}[-/](?:0\d|1[0-2])[-/][0-3]\d(?!-\w)|{_DAY}/{_DAY}/{_YEAR}"
    rf"|{_MONTH} +{_DAY}(?:st|nd|rd|th)?(?: {_CLOCK})?,? {_YEAR}|{_DAY} {_MONTH},? {_YEAR}"
)
_EPOCH = r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?"
_IS_EPOCH = lazy_pattern(_EPOCH)
_NAMES_A_TIME = lazy_pattern(
    r"(?i:time|date|stamp|epoch|created|updated|expire\w*|\b(?:ts|now|at|iat|exp)|_at|_ts|_ms)\W*$|At\W*$"
)
_NAMES_AN_ID = lazy_pattern(
    r"(?i:ids?|order|number|\bno|phone|tel|call|ticket|account|invoice|amount|sku|status/|#)\W*$"
)
_RECENT = range(1_600_000_000, int(clock.now()) + 400 * 86400)
_HEX = "[0-9a-f]"
NAMED_MASKS = {
    # In a UUID without hyphens, only the version and variant digits show that it is not a hash.
    "uuid": rf"(?i)(?<!{_HEX})(?:{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"
    rf"|{_HEX}{{12}}[1-8]{_HEX}{{3}}[89ab]{_HEX}{{15}})(?!{_HEX})",
    # A date after a hyphen is part of a name, as in gpt-4o-2024-08-06.
    "time": rf"(?<![\w-])(?:{_WEEKDAY}(?:{_DATE})(?:(?:T|,? | at ){_CLOCK})?|{_CLOCK_ALONE}|{_EPOCH})(?!\d)",
    "tmp": r"(?:(?<![\w.])(?:/private)?(?:/var/folders/[^/\s]+/[^/\s]+/T|(?:/var)?/tmp)/|\\Temp\\)"
    r"(?:pytest-of-[^/\s]+/pytest-\d+|[\w.+-]*[\w+-])",
    "cwd": "",
}


class Masked(NamedTuple):
    mask: str
    value: str


def are_alike(old: Masked, new: Masked) -> bool:
    """Whether two masked values may be paired. Temporary names may differ only in a random part."""
    if old.mask != "tmp" or new.mask != "tmp" or "/pytest-" in old.value:
        return old.mask == new.mask
    names = [re.split(r"[/\\]", each.value)[-1] for each in (old, new)]
    if re.sub(r"\d{3,}", "0", names[0]) == re.sub(r"\d{3,}", "0", names[1]):
        return True
    changed = [at for at, (was, now) in enumerate(zip(*names, strict=False)) if was != now]
    parts = [name[changed[0] : changed[-1] + 1] for name in names] if changed else []
    return len(names[0]) == len(names[1]) and len(changed) >= 3 and not all(map(is_like_a_word, parts))


class Masks:
    """Finds masked values. `folders` are what `cwd` stands for: the recorded and the present working folder."""

    def __init__(self, noise: Noise, folders: Sequence[str] = ()) -> None:
        self.ignored = {"time", *noise.text}
        self._patterns = {
            name: pattern
            for name in sorted({*noise.masks, *noise.text}, key=lambda name: (name != "cwd", name))
            if (pattern := _pattern(name, folders))
        }

    def blur(self, value: Any, found: list[Masked], field: str = "") -> Any:
        """A copy with each masked value replaced by MARKER and added to `found`, in the order of sorted keys."""
        if not self._patterns:
            return value
        if isinstance(value, str):
            return self._blur_text(value, found, field)
        if isinstance(value, dict):
            return {key: self.blur(value[key], found, key) for key in sorted(value)}
        if isinstance(value, list):
            return [self.blur(item, found, field) for item in value]
        if "time" in self._patterns and type(value) in (int, float) and _is_unix_time(str(value), field):
            found.append(Masked("time", str(value)))
            return MARKER
        return value

    def _blur_text(self, text: str, found: list[Masked], field: str) -> str:
        spans = [
            (*match.span("value" if "value" in pattern.groupindex else 0), name)
            for name, pattern in self._patterns.items()
            for match in pattern.finditer(text)
            if name != "time"
            or not _IS_EPOCH.fullmatch(match[0])
            or _is_unix_time(match[0], text[max(0, match.start() - 30) : match.start()] or field)
        ]
        if not spans:
            return text
        if OPENING in text:
            hidden = PLACEHOLDER.sub(lambda secret: "\0" * len(secret[0]), text.replace("\0", " "))
            spans = [span for span in spans if "\0" not in hidden[span[0] : span[1]]]
        parts: list[str] = []
        done = 0
        # The longest wins, so that a rule for a whole path is not cut short by the folder that the path begins with.
        for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
            if done <= start < end:
                parts += (text[done:start], MARKER)
                found.append(Masked(name, text[start:end]))
                done = end
        return "".join(parts) + text[done:]


def _is_unix_time(number: str, before: str) -> bool:
    """Whether a number is a Unix time. The text before it helps, since ids and phone numbers are as long."""
    if not _IS_EPOCH.fullmatch(number):
        return False
    return bool(_NAMES_A_TIME.search(before) or (int(number[:10]) in _RECENT and not _NAMES_AN_ID.search(before)))


def _pattern(name: str, folders: Sequence[str]) -> re.Pattern[str] | None:
    return folder_pattern(folders) if name == "cwd" else compile_pattern(NAMED_MASKS.get(name, name))
