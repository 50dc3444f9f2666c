"""A table for a terminal with one line a row, printed as its rows arrive."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple

from rich import get_console
from rich.cells import cell_len, set_cell_size
from rich.segment import Segment, Segments
from rich.style import Style

from agentrewind_cli.views.terminal import one_line, plain

Cell = str | tuple[str, str]
"""A text, alone or with a rich style."""

_BATCH = 500
_GAP = "  "
_INDENT = " " * 6
_LONGEST = 400


class Column(NamedTuple):
    name: str
    style: str = ""
    align: Literal["left", "right"] = "left"
    least: int = 0
    """The width to which it may be cut; 0 keeps it whole."""
    expendable: int = 0
    """Columns are dropped to make room, the highest first; 0 stays."""


def print_grid(columns: Sequence[Column], rows: Iterable[list[Cell] | Cell], *, header: bool = True) -> None:
    """A cell in place of a row is a remark, shown whole below the row before it. Empty columns are left out."""
    console, rest = get_console(), iter(rows)
    needed = [0] * len(columns)
    while batch := list(islice(rest, _BATCH)):
        lines = [list(map(_one_line, row)) if isinstance(row, list) else _styled(row) for row in batch]
        for cells in (line for line in lines if isinstance(line, list)):
            needed = [max(width, cell_len(text)) for width, (text, _) in zip(needed, cells, strict=True)]
        widths = _fit(columns, needed, console.width)
        if header:
            lines.insert(0, [(column.name, "bold") for column in columns])
            header = False
        parts = (_row(line, columns, widths) if isinstance(line, list) else _remark(*line) for line in lines)
        console.print(Segments(chain.from_iterable(parts)), crop=False)


def _row(row: list[tuple[str, str]], columns: Sequence[Column], widths: dict[int, int]) -> Iterator[Segment]:
    cells = [(_sized(row[i][0], width, columns[i]), row[i][1] or columns[i].style) for i, width in widths.items()]
    while len(cells) > 1 and cells[-1][0].isspace():
        cells.pop()
    *leading, (last, last_style) = cells
    yield from (Segment(text + _GAP, Style.parse(style)) for text, style in leading)
    yield from (Segment(last.rstrip(), Style.parse(last_style)), Segment.line())


def _remark(text: str, style: str) -> Iterator[Segment]:
    for line in plain(text).splitlines():
        yield from (Segment(_INDENT + line, Style.parse(style)), Segment.line())


def _styled(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell


def _one_line(cell: Cell) -> tuple[str, str]:
    text, style = _styled(cell)
    return one_line(text, _LONGEST), style


def _fit(columns: Sequence[Column], needed: list[int], room: int) -> dict[int, int]:
    """The width of each column that is shown, by its index."""
    wanted = {i: max(width, len(columns[i].name)) for i, width in enumerate(needed) if width or not i}
    widths = {i: min(width, columns[i].least or width) for i, width in wanted.items()}

    def spare() -> int:
        return room - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    for i in sorted(widths, key=lambda i: -columns[i].expendable):
        if spare() < 0 and columns[i].expendable:
            del widths[i]
    while spare() > 0 and (cut := [i for i in widths if widths[i] < wanted[i]]):
        widths[min(cut, key=lambda i: widths[i] / columns[i].least)] += 1
    return widths


def _sized(text: str, width: int, column: Column) -> str:
    missing = width - cell_len(text)
    if missing < 0:
        return set_cell_size(text, width - 1) + "…"
    return " " * missing + text if column.align == "right" else text + " " * missing
