"""Applies unified hunks in either direction, exactly or not at all."""

import re
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")


class Mismatch(Exception):
    """The text is not one that the change could have been made to."""


class Ambiguous(Exception):
    """The change fits the text in more than one way."""


@dataclass
class Hunk:
    old_start: int | None = None
    new_start: int | None = None
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    marks: str = ""
    """The first character of each line."""
    anchor: str = ""
    """A line somewhere above a hunk without numbers, as in `@@ def main():`."""

    def flipped(self) -> "Hunk":
        return replace(self, old_start=self.new_start, new_start=self.old_start, old=self.new, new=self.old)

    @property
    def ends_file(self) -> bool:
        """Whether the hunk is at the end of the file: only there does it have less context below than above."""
        above, below = len(self.marks) - len(self.marks.lstrip(" ")), len(self.marks) - len(self.marks.rstrip(" "))
        return self.old_start is not None and below < above


def lines_of(text: str) -> list[str]:
    """The lines with their ends. Only a line feed ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def parse_hunks(diff: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    for line in diff.rstrip("\n").split("\n"):
        if line.startswith("@@"):
            numbers = _HEADER.match(line)
            hunks.append(Hunk(int(numbers[1]), int(numbers[2])) if numbers else Hunk(anchor=line[2:].strip()))
        elif hunks:
            _add_line(hunks[-1], line)
    return [hunk for hunk in hunks if hunk.old != hunk.new]


def _add_line(hunk: Hunk, line: str) -> None:
    mark = line[:1] or " "
    sides = {" ": (hunk.old, hunk.new), "-": (hunk.old,), "+": (hunk.new,)}
    if mark == "\\":  # No newline at end of file.
        for side in sides.get(hunk.marks[-1:], ()):
            side[-1] = side[-1].removesuffix("\n")
    elif mark in sides:
        hunk.marks += mark
        for side in sides[mark]:
            side.append(line[1:] + "\n")


def patched(text: str, hunks: list[Hunk]) -> str:
    lines, position = lines_of(text), 0
    result: list[str] = []
    for hunk in hunks:
        start = _start_of(lines, hunk, position)
        result += lines[position:start] + hunk.new
        position = start + len(hunk.old)
    return "".join(result + lines[position:])


def merged(base: str, wanted: str, present: str) -> str:
    """Apply the change from `base` to `wanted` to `present`. Raises Mismatch if both changed the same lines."""
    old, new, lines = lines_of(base), lines_of(wanted), lines_of(present)
    untouched = SequenceMatcher(None, old, lines, autojunk=False).get_matching_blocks()
    for kind, start, end, new_start, new_end in reversed(SequenceMatcher(None, old, new, autojunk=False).get_opcodes()):
        if kind == "equal":
            continue
        low, high = (start, end) if start < end else (max(start - 1, 0), min(end + 1, len(old)))
        shifts = [there - here for here, there, size in untouched if size and here <= low and high <= here + size]
        if not shifts:
            raise Mismatch
        lines[start + shifts[0] : end + shifts[0]] = new[new_start:new_end]
    if not all(line.endswith("\n") for line in lines[:-1]):
        raise Mismatch
    return "".join(lines)


def _start_of(lines: list[str], hunk: Hunk, earliest: int) -> int:
    size = len(hunk.old)
    if hunk.old_start is None:
        above = (index for index in range(earliest, len(lines)) if hunk.anchor and lines[index].strip() == hunk.anchor)
        earliest = next(above, earliest)
        starts = [start for start in range(earliest, len(lines) - size + 1) if lines[start : start + size] == hunk.old]
        if len(starts) == 1:
            return starts[0]
        raise Ambiguous if starts else Mismatch
    start = hunk.old_start - 1 if size else min(hunk.old_start, len(lines))
    is_whole = not hunk.new and hunk.new_start == 0 and hunk.old_start == 1 and " " not in hunk.marks
    if start < earliest or lines[start : start + size] != hunk.old:
        raise Mismatch
    if (hunk.ends_file or is_whole or (not size and hunk.old_start == 0)) and start + size != len(lines):
        raise Mismatch
    return start
