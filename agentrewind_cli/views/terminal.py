"""Terminal output. Recorded text never reaches the terminal as escape codes or markup."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """The text with its control characters spelled out. Tabs and line ends stay."""
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """Safe for a table cell: no tabs, no line ends, and at most `width` characters."""
    line = plain(" ".join((text if width is None else text[: 8 * width]).split()))
    return line if width is None or len(line) <= width else line[: width - 3] + "..."


def say(message: str) -> None:
    """Our own words, on stderr."""
    print(f"agentrewind: {plain(message)}", file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    import json

    text = json.dumps(document, indent=2, ensure_ascii=False)
    escaped = _CONTROL.sub(lambda found: f"\\u{ord(found.group()):04x}", text)
    sys.stdout.flush()
    sys.stdout.buffer.write(escaped.encode() + b"\n")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, header: bool = True) -> None:
    """A rich table on a terminal, TSV in a pipe. None is an empty cell."""
    cells = (["" if cell is None else one_line(str(cell)) for cell in row] for row in rows)
    if not sys.stdout.isatty():
        if header:
            print("\t".join(columns))
        for row in cells:
            print("\t".join(row))
        return

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*columns, box=None, show_header=header, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)
