"""The table of a report's texts, in which what repeats is stored once. `assets/texts.js` reads it."""

import hashlib
import re
from collections.abc import Hashable
from itertools import accumulate

_LONG = 1000
_WORTH_A_COPY = 24
_PIECES = re.compile(r"(?<=\n)|(?<=\\n)|(?<=\. )|(?<=\},)")

CopiedRange = tuple[int, int, int]
"""Another text's number, and a start and an end in it. They count UTF-16 units, as JavaScript does."""
Stored = str | list[str | CopiedRange]


class Texts:
    def __init__(self) -> None:
        self.stored: list[Stored] = [""]
        self._numbers: dict[str | bytes, int] = {"": 0}
        self._latest: dict[Hashable, tuple[int, str]] = {}

    def add(self, text: str, series: Hashable = None) -> int:
        """Return the text's number. A long text reuses ranges of the previous text in its series, such as a prompt."""
        key = text if len(text) < _LONG else hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self.stored)
            earlier = self._latest.get(series) if len(text) >= _LONG else None
            self.stored.append(_borrowing(text, *earlier) if earlier else text)
        if series is not None and len(text) >= _LONG:
            self._latest[series] = number, text
        return number


def _borrowing(text: str, number: int, earlier: str) -> Stored:
    known = _PIECES.split(earlier)
    starts = [0, *accumulate(map(_units, known))]
    indexes = {piece: index for index, piece in reversed(list(enumerate(known))) if len(piece) >= _WORTH_A_COPY}
    runs: list[list[str] | range] = [range(0)]
    for piece in _PIECES.split(text):
        last = runs[-1]
        if isinstance(last, range) and last.stop < len(known) and known[last.stop] == piece:
            runs[-1] = range(last.start, last.stop + 1)
        elif (index := indexes.get(piece)) is not None:
            runs.append(range(index, index + 1))
        elif isinstance(last, list):
            last.append(piece)
        else:
            runs.append([piece])
    parts: list[str | CopiedRange] = [
        "".join(run) if isinstance(run, list) else (number, starts[run.start], starts[run.stop]) for run in runs if run
    ]
    size = sum(len(part) if isinstance(part, str) else _WORTH_A_COPY for part in parts)
    return parts if 2 * size < len(text) else text


def _units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2
