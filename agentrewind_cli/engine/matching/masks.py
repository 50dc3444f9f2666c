"""Masks: kinds of value that are new in every run."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentrewind_cli.engine.codec import Noise
from agentrewind_cli.engine.redaction.rules import compile_pattern
from agentrewind_cli.session.placeholders import OPENING, PLACEHOLDER

MARKER = "\U0010fffd"
"""Stands for a masked value in the text that is compared."""

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?: ?(?:Z|UTC|GMT)\b)?(?: ?[+-]\d\d:?\d\d)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_DATE = (
    rf"\d{{4}}-\d\d-\d\d|\d{{4}}/\d\d/\d\d|\d\d?/\d\d?/\d{{4}}|{_MONTH} +\d\d?(?:st|nd|rd|th)?(?: {_CLOCK})?,? \d{{4}}"
    rf"|\d\d? {_MONTH},? \d{{4}}"
)
_EPOCH = r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?"
NAMED_MASKS = {
    "uuid": r"(?i)(?<![0-9a-f])[0-9a-f]{8}(-?)[0-9a-f]{4}\1[0-9a-f]{4}\1[0-9a-f]{4}\1[0-9a-f]{12}(?![0-9a-f])",
    # A date after a hyphen is part of a name, as in gpt-4o-2024-08-06.
    "time": rf"(?<![\w-])(?:{_WEEKDAY}(?:{_DATE})(?:(?:T|,? | at ){_CLOCK})?|{_CLOCK}|{_EPOCH})(?!\d)",
    "tmp": r"(?:(?<![\w.])(?:/private)?(?:/var/folders/[^/\s]+/[^/\s]+/T|(?:/var)?/tmp)/|\\Temp\\)"
    r"(?:pytest-of-[^/\s]+/pytest-\d+|[\w.+-]*[\w+-])",
    "cwd": "",
}


class Masked(NamedTuple):
    mask: str
    value: str


class Masks:
    """`folders` are what `cwd` stands for: the recorded working folder, and today's."""

    def __init__(self, noise: Noise, folders: Sequence[str] = ()) -> None:
        self.ignored = {"time", *noise.text}
        self._patterns = {
            name: pattern
            for name in sorted({*noise.masks, *noise.text}, key=lambda name: (name != "cwd", name))
            if (pattern := _pattern(name, folders))
        }

    def blur(self, value: Any, found: list[Masked]) -> Any:
        """A copy with each masked value replaced by MARKER and added to `found`, in the order of sorted keys."""
        if not self._patterns:
            return value
        if isinstance(value, str):
            return self._blur_text(value, found)
        if isinstance(value, dict):
            return {key: self.blur(value[key], found) for key in sorted(value)}
        if isinstance(value, list):
            return [self.blur(item, found) for item in value]
        if "time" in self._patterns and type(value) in (int, float) and re.fullmatch(_EPOCH, str(value)):
            found.append(Masked("time", str(value)))
            return MARKER
        return value

    def _blur_text(self, text: str, found: list[Masked]) -> str:
        spans = [
            (*match.span("value" if "value" in pattern.groupindex else 0), name)
            for name, pattern in self._patterns.items()
            for match in pattern.finditer(text)
        ]
        if not spans:
            return text
        if OPENING in text:
            hidden = PLACEHOLDER.sub(lambda secret: "\0" * len(secret[0]), text.replace("\0", " "))
            spans = [span for span in spans if "\0" not in hidden[span[0] : span[1]]]
        parts: list[str] = []
        done = 0
        for start, end, name in sorted(spans, key=lambda span: span[0]):
            if done <= start < end:
                parts += (text[done:start], MARKER)
                found.append(Masked(name, text[start:end]))
                done = end
        return "".join(parts) + text[done:]


def _pattern(name: str, folders: Sequence[str]) -> re.Pattern[str] | None:
    if name != "cwd":
        return compile_pattern(NAMED_MASKS.get(name, name))
    named = sorted((folder for folder in set(folders) if len(folder) > 1), key=len, reverse=True)
    return re.compile(f"(?:{'|'.join(map(re.escape, named))})(?![\\w-])") if named else None
