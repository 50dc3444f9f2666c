"""The text that a terminal shows. A full-screen program draws only the cells that change, so its output is no guide."""

import codecs
import re
import unicodedata

_PIECE = re.compile(
    r"\x1b\[(?P<numbers>[0-?]*)[ -/]*(?P<action>[@-~])|\x1b[\]P_^X].*?(?:\x07|\x1b\\)"
    r"|\x1b(?:[ -/]+[0-~]|(?P<short>[0-OQ-WYZ\\`-~]))"
    r"|(?P<control>[\x00-\x1a\x1c-\x1f\x7f])|(?P<text>[^\x00-\x1f\x7f]+)",
    re.DOTALL,
)
_LONGEST_CODE = 1 << 16
_TAB = 8


class Screen:
    """It follows the cursor, erasing and scrolling, and skips every other code."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._lines: list[list[str]] = []
        self._row = self._column = 0
        self._saved = (0, 0)
        self.is_alternate = False
        """The program has put the user's own screen aside."""
        self._rows = self._columns = 0
        self.resize(size)

    @property
    def text(self) -> str:
        return "\n".join("".join(line).rstrip(" ") for line in self._lines).rstrip("\n")

    def resize(self, size: tuple[int, int]) -> None:
        rows, columns = size if all(size) else (24, 80)
        if (rows, columns) != (self._rows, self._columns):
            self._rows, self._columns = rows, columns
            kept = [(line + self._blank())[:columns] for line in self._lines[-rows:]]
            self._lines = kept + [self._blank() for _ in range(rows - len(kept))]
            self._top, self._bottom = 0, rows - 1
            self._move(self._row, self._column)

    def feed(self, data: bytes) -> None:
        text, at = self._unfinished + self._decoder.decode(data), 0
        while at < len(text):
            if (piece := _PIECE.match(text, at)) is None:
                if len(text) - at < _LONGEST_CODE and re.match(r"\x1b(?:[\]P_^X]|\[?[ -?]*\Z)", text[at : at + 99]):
                    break
                at += 1
                continue
            at = piece.end()
            if piece["text"]:
                self._write(piece["text"])
            elif piece["action"]:
                self._act(piece["action"], piece["numbers"])
            else:
                self._control(piece["control"] or piece["short"] or "")
        self._unfinished = text[at:]

    def _write(self, text: str) -> None:
        for character in text:
            if unicodedata.category(character) in ("Mn", "Me", "Cf"):
                continue
            cells = [character, ""] if unicodedata.east_asian_width(character) in "WF" else [character]
            if self._column + len(cells) > self._columns:
                self._control("\n")
            self._lines[self._row][self._column : self._column + len(cells)] = cells
            self._column += len(cells)

    def _control(self, code: str) -> None:
        """The output comes without the carriage return that the terminal adds to a line feed."""
        if code in ("\r", "\n", "E"):
            self._column = 0
        if code in ("\n", "D", "E") and self._row == self._bottom:
            self._scroll(self._top, 1)
        elif code in ("\n", "D", "E"):
            self._move(self._row + 1, self._column)
        elif code == "M" and self._row == self._top:
            self._scroll(self._top, -1)
        elif code == "M":
            self._move(self._row - 1, self._column)
        elif code in ("\b", "\t"):
            self._move(self._row, self._column - 1 if code == "\b" else (self._column // _TAB + 1) * _TAB)
        elif code == "7":
            self._saved = self._row, self._column
        elif code == "8":
            self._move(*self._saved)

    def _act(self, action: str, numbers: str) -> None:
        if numbers == "?1049" and action in "hl":
            self.is_alternate = action == "h"
            self._erase(0, self._rows)
        if not re.fullmatch(r"\d{0,5}(;\d{0,5})?", numbers):
            return
        first, second, *_ = (int(number or 0) for number in f"{numbers};".split(";"))
        count, row, column, line = first or 1, self._row, self._column, self._lines[self._row]
        places = {
            "A": (row - count, column),
            "B": (row + count, column),
            "C": (row, column + count),
            "D": (row, column - count),
            "E": (row + count, 0),
            "F": (row - count, 0),
            "G": (row, count - 1),
            "d": (count - 1, column),
            "H": (count - 1, second - 1),
            "f": (count - 1, second - 1),
        }
        if action in places:
            self._move(*places[action])
        elif action in "JKX":
            start, end = {0: (column, self._columns), 1: (0, column + 1)}.get(first, (0, self._columns))
            start, end = (column, column + count) if action == "X" else (start, end)
            line[start:end] = [" "] * len(line[start:end])
            if action == "J" and first < 3:
                self._erase(*{0: (row + 1, self._rows), 1: (0, row)}.get(first, (0, self._rows)))
        elif action in "STLM":
            self._scroll(self._top if action in "ST" else row, count if action in "SM" else -count)
        elif action == "r":
            self._bottom = min(second or self._rows, self._rows) - 1
            self._top = min(count - 1, self._bottom)
            self._move(0, 0)

    def _move(self, row: int, column: int) -> None:
        self._row, self._column = max(0, min(row, self._rows - 1)), max(0, min(column, self._columns - 1))

    def _erase(self, start: int, end: int) -> None:
        self._lines[start:end] = [self._blank() for _ in range(start, end)]

    def _scroll(self, top: int, count: int) -> None:
        """Moves the lines from `top` on up, or down if `count` is negative."""
        lines = self._lines[top : self._bottom + 1]
        new = [self._blank() for _ in lines[: abs(count)]]
        self._lines[top : self._bottom + 1] = lines[len(new) :] + new if count > 0 else (new + lines)[: len(lines)]

    def _blank(self) -> list[str]:
        return [" "] * self._columns
