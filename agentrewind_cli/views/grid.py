"""A table for a terminal with one line a row, printed as its rows arrive."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple

from rich import get_console
from rich.cells import cell_len, set_cell_size
from rich.segment import Segment, Segments
from rich.style import Style

from agentrewind_cli.views.terminal import Span, one_line, plain

_BATCH = 500
_GAP = "  "
_INDENT = " " * 6
_LONGEST = 400
_WORD = re.compile(r"(?:`[^`]*`|\S)+")


class Spans:
    """Several styled texts in one cell. If the cell is too narrow, each text is cut, so that all of them show."""

    def __init__(self, *spans: Span) -> None:
        self.spans = spans


Cell = str | Span | Spans
"""A text, alone or with a rich style."""


class Column(NamedTuple):
    name: str
    style: str = ""
    align: Literal["left", "right"] = "left"
    least: int = 0
    """The narrowest width to which the column may be cut. With 0 it is never cut."""
    expendable: int = 0
    """To make room, the column with the highest number is dropped first. With 0 it is never dropped."""
    most: int = 3 * _LONGEST


def print_grid(columns: Sequence[Column], rows: Iterable[list[Cell] | Cell], *, header: bool = True) -> None:
    """A cell in place of a row is a remark, shown whole below the row before it. Empty columns are left out."""
    console, rest = get_console(), iter(rows)
    needed = [0] * len(columns)
    while batch := list(islice(rest, _BATCH)):
        lines = [list(map(_one_line, row)) if isinstance(row, list) else _spans(row)[0] for row in batch]
        for cells in (line for line in lines if isinstance(line, list)):
            needed = [max(width, _width(cell)) for width, cell in zip(needed, cells, strict=True)]
        widths = _fit(columns, needed, console.width)
        if header:
            lines.insert(0, [[(column.name, "bold")] for column in columns])
            header = False
        parts = (
            _row(line, columns, widths) if isinstance(line, list) else _remark(*line, console.width) for line in lines
        )
        console.print(Segments(chain.from_iterable(parts)), crop=False)


def fitted(cell: Cell, width: int) -> list[Span]:
    """The cell's texts, cut so that they fit this width when they are joined with spaces."""
    return _cut(_one_line(cell), width)


def _row(row: list[list[Span]], columns: Sequence[Column], widths: dict[int, int]) -> Iterator[Segment]:
    pending = ""
    for index, width in widths.items():
        column, spans = columns[index], _cut(row[index], width)
        padding = " " * (width - _width(spans))
        before, after = (padding, "") if column.align == "right" else ("", padding)
        pending += before
        for number, (text, style) in enumerate(spans):
            yield from (Segment(" " if number else pending), Segment(text, Style.parse(style or column.style)))
            pending = ""
        pending += after + _GAP
    yield Segment.line()


def _remark(text: str, style: str, width: int) -> Iterator[Segment]:
    """Wrapped between words, but never inside a command between backticks, which may be copied."""
    for paragraph in plain(text).splitlines():
        lines: list[str] = []
        for word in _WORD.findall(paragraph):
            if lines and cell_len(f"{_INDENT}{lines[-1]} {word}") <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        for line in lines:
            yield from (Segment(_INDENT + line, Style.parse(style)), Segment.line())


def _spans(cell: Cell) -> Sequence[Span]:
    return cell.spans if isinstance(cell, Spans) else [(cell, "") if isinstance(cell, str) else cell]


def _one_line(cell: Cell) -> list[Span]:
    return [(line, style) for text, style in _spans(cell) if (line := one_line(text, _LONGEST))]


def _width(spans: list[Span]) -> int:
    return max(0, sum(cell_len(text) + 1 for text, _ in spans) - 1)


def _fit(columns: Sequence[Column], needed: list[int], room: int) -> dict[int, int]:
    """The width of each column that is shown, by its index."""
    wanted = {
        i: max(min(width, columns[i].most), len(columns[i].name)) for i, width in enumerate(needed) if width or not i
    }
    widths = {i: min(width, columns[i].least or width) for i, width in wanted.items()}

    def spare() -> int:
        return room - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    for i in sorted(widths, key=lambda i: -columns[i].expendable):
        if spare() < 0 and columns[i].expendable:
            del widths[i]
    while spare() < 0 and (wide := [i for i in widths if columns[i].least and widths[i] > len(columns[i].name)]):
        widths[max(wide, key=widths.__getitem__)] -= 1
    while spare() > 0 and (cut := [i for i in widths if widths[i] < wanted[i]]):
        widths[min(cut, key=lambda i: widths[i] / columns[i].least)] += 1
    return widths


def _cut(spans: list[Span], width: int) -> list[Span]:
    """Each span gets twice the room of the next, and leaves to the others what it does not need."""
    if _width(spans) <= width:
        return spans
    sizes = [cell_len(text) for text, _ in spans]
    weights = {index: 2.0**-index for index in range(len(spans))}
    room, cut = width - len(spans) + 1, list(spans)
    for index in sorted(weights, key=lambda index: sizes[index] / weights[index]):
        share = max(1, int(room * weights[index] / sum(weights.values())))
        del weights[index]
        if sizes[index] > share:
            cut[index] = set_cell_size(spans[index][0], share - 1) + "…", spans[index][1]
        room -= min(share, sizes[index])
    return cut
