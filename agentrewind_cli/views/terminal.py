"""Terminal output. Recorded text never reaches the terminal as escape codes or markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agentrewind_cli.patterns import lazy_pattern

_CONTROL = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = lazy_pattern(r"(?!-\d+(\.\d+)?$)\s*[=+@\uff1d\uff0b\uff0d\uff20-]")
_LONGEST_FIELD = 128 << 10
"""Characters. Python's `csv` refuses a longer one."""


def plain(text: str) -> str:
    """The text with its control characters spelled out. Tabs and line ends stay."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """Safe for a table cell: no tabs, no line ends, and at most `width` characters."""
    line = plain(" ".join((text if width is None else text[: 8 * width]).split()))
    return line if width is None or len(line) <= width else line[: width - 3] + "..."


def say(message: str) -> None:
    """Our own words, on stderr."""
    print(f"agentrewind: {plain(message)}", file=sys.stderr, flush=True)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def print_json(document: Any) -> None:
    """Builtins or structs."""
    sys.stdout.flush()
    sys.stdout.buffer.write(_indented(document) + b"\n")


def print_json_list(items: Iterable[Any]) -> None:
    """As `print_json`, holding one item at a time."""
    sys.stdout.flush()
    before = b"[\n  "
    for item in items:
        sys.stdout.buffer.write(before + _indented(item).replace(b"\n", b"\n  "))
        before = b",\n  "
    sys.stdout.buffer.write(b"[]\n" if before.startswith(b"[") else b"\n]\n")


def _indented(document: Any) -> bytes:
    import msgspec

    try:
        data = msgspec.json.format(msgspec.json.encode(document), indent=2)
    except UnicodeError:
        import json

        text = json.dumps(msgspec.to_builtins(document), indent=2, ensure_ascii=False)
    else:
        if data.isascii() and b"\x7f" not in data:
            return data
        text = data.decode()
    return _CONTROL.sub(lambda found: f"\\u{ord(found.group()):04x}", text).encode()


def print_styled(*parts: str | tuple[str, str]) -> None:
    """One line of texts, each alone or with a rich style. Only a terminal gets the styles."""
    spans = [(plain(part), "") if isinstance(part, str) else (plain(part[0]), part[1]) for part in parts]
    if not sys.stdout.isatty():
        print("".join(text for text, _ in spans))
        return

    from rich import get_console
    from rich.text import Text

    get_console().print(Text.assemble(*spans), soft_wrap=True)


def print_fields(fields: Mapping[str, object]) -> None:
    """Names and values, one pair a line. Empty values are left out."""
    shown = {name: str(value) for name, value in fields.items() if value not in (None, "")}
    width = max(map(len, shown), default=0) + 2
    for name, value in shown.items():
        print_styled((name.ljust(width), "bold"), value.rstrip("\n").replace("\n", "\n" + " " * width))


def _cell(value: object) -> str:
    """Spaces stay as they are, so that a path or a command can be used."""
    text = "" if value is None else str(value)
    return text if text.isprintable() else one_line(text)


def _field(cell: str) -> str:
    """For a CSV reader or a spreadsheet. A quote counts only at the start, so other cells stay fit for `cut`."""
    if _FORMULA.match(cell):
        cell = "'" + cell
    if len(cell) > _LONGEST_FIELD:
        cell = cell[: _LONGEST_FIELD - 3] + "..."
    return '"' + cell.replace('"', '""') + '"' if cell.lstrip().startswith('"') else cell


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, header: bool = True) -> None:
    """A rich table on a terminal, TSV in a pipe. None is an empty cell."""
    cells = (list(map(_cell, row)) for row in rows)
    if not sys.stdout.isatty():
        if header:
            print("\t".join(columns))
        for row in cells:
            sys.stdout.write("\t".join(map(_field, row)) + "\n")
        return

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*columns, box=None, show_header=header, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)
