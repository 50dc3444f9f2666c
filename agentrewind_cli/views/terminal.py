"""Terminal output. Recorded text never reaches the terminal as escape codes or markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from agentrewind_cli.patterns import lazy_pattern

_CONTROL = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = lazy_pattern(r"(?!-\d+(\.\d+)?$)\s*[=+@\uff1d\uff0b\uff0d\uff20-]")
_NAMED = 5
_LONGEST_FIELD = 128 << 10
"""In characters. Python's `csv` module refuses a longer field."""

Span = tuple[str, str]
"""A text and its rich style."""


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
    """Print a message of agentrewind itself on stderr."""
    print(f"agentrewind: {plain(message)}", file=sys.stderr, flush=True)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str]) -> str:
    """The first few names, and the number of the others."""
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def print_json(document: Any) -> None:
    """The document may hold structs."""
    sys.stdout.flush()
    sys.stdout.buffer.write(_indented(document) + b"\n")


def print_json_list(items: Iterable[Any]) -> None:
    """Like `print_json` for a list, but with only one item in memory at a time."""
    sys.stdout.flush()
    before = b"[\n  "
    for item in items:
        sys.stdout.buffer.write(before + _indented(item).replace(b"\n", b"\n  "))
        before = b",\n  "
    sys.stdout.buffer.write(b"[]\n" if before.startswith(b"[") else b"\n]\n")


def _indented(document: Any) -> bytes:
    import msgspec

    from agentrewind_cli.session import jsonio

    data = jsonio.pretty(msgspec.to_builtins(document)).rstrip()
    if data.isascii() and b"\x7f" not in data:
        return data
    return _CONTROL.sub(lambda found: f"\\u{ord(found.group()):04x}", data.decode()).encode()


def print_styled(*parts: str | Span, stderr: bool = False) -> None:
    """Print one line of texts, each alone or with a rich style. Only a terminal gets the styles."""
    spans = [(plain(part), "") if isinstance(part, str) else (plain(part[0]), part[1]) for part in parts]
    file = sys.stderr if stderr else sys.stdout
    if not file.isatty():
        print("".join(text for text, _ in spans), file=file, flush=stderr)
        return

    from rich import get_console
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True) if stderr else get_console()
    console.print(Text.assemble(*spans), soft_wrap=True)


def word_diff(
    edits: Iterable[tuple[str, str]], *, context: int, gap: str = "...", shorten: Callable[[str], str] = str
) -> Iterator[Span]:
    """Edits in the notation of `git diff --word-diff`, `[-old-]{+new+}`, which can be read without colours.

    An unchanged text keeps `context` characters at each end. `shorten` is applied to each changed text.
    """
    for old, new in edits:
        if old == new:
            yield old if len(old) <= 2 * context else f"{old[:context]} {gap} {old[-context:]}", ""
            continue
        if old:
            yield f"[-{shorten(old)}-]", "red"
        if new:
            yield f"{{+{shorten(new)}+}}", "green"


def cut_after(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "..."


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
    """Make a cell safe for a CSV reader or a spreadsheet. Only a cell that starts with a quote is quoted."""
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
