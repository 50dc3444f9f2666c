"""The cells below a column's name: in CSV, in Markdown, in what a database prints, and in an INSERT."""

import re
from collections.abc import Iterator

from agentrewind_cli.patterns import lazy_pattern

_LONGEST_LINE = 2000
_HEAD = lazy_pattern(r"[\w \"|,\t.-]+\r?")
_VALUES = lazy_pattern(r"[\w `\",]*\)\s*(?i:values)")
_ROW = lazy_pattern(r"\s*,?\s*\(((?:'[^'\n]*'|[^()'\n]|\(\))*)\)")
_ITEM = lazy_pattern(r"'[^']*'|[^,\s][^,]*")


def column_below(text: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    """The cells below the column name at `start:end`, each with its position."""
    if not text[max(0, start - 30) : start].rstrip(' "`').endswith(("|", ",", "\t", "(", "\n")) and start:
        return
    line_start = max(text.rfind("\n", max(0, start - _LONGEST_LINE), start) + 1, start - _LONGEST_LINE)
    before = text[line_start:start]
    if values := _VALUES.match(text, end, end + _LONGEST_LINE):
        yield from _inserted(text, values.end(), before.rpartition("(")[2].count(","))
    elif (line_end := text.find("\n", end, end + _LONGEST_LINE)) > 0 and _HEAD.fullmatch(text, line_start, line_end):
        head = text[line_start:line_end]
        # A comma with a space after it separates the arguments of a call, not columns.
        if sign := next((sign for sign in "|\t," if sign in head.strip().rstrip(",") and ", " not in head), None):
            yield from _cells(text, line_end + 1, sign, before.count(sign), head.count(sign))


def _inserted(text: str, at: int, column: int) -> Iterator[tuple[int, str]]:
    while row := _ROW.match(text, at):
        at = row.end()
        for item in list(_ITEM.finditer(text, *row.span(1)))[column : column + 1]:
            if item[0].startswith("'"):
                yield item.start() + 1, item[0][1:-1]


def _cells(text: str, at: int, sign: str, column: int, signs: int) -> Iterator[tuple[int, str]]:
    while at < len(text):
        end = text.find("\n", at, at + _LONGEST_LINE) + 1 or min(len(text), at + _LONGEST_LINE)
        line = text[at:end]
        if line.count(sign) == signs:
            cells = line.split(sign)
            cell = cells[column].strip().strip('"`')
            yield at + sum(len(each) + 1 for each in cells[:column]) + cells[column].find(cell), cell
        elif re.search(r"\w", line) or not line.strip():
            return
        at = end
