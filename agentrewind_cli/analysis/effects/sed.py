"""Computes the result of simple sed scripts. It refuses any script that real sed might read differently."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentrewind_cli.analysis.effects.hunks import lines_of

_ADDRESS = r"\d+|\$|/(?:\\.|[^/\\\n])+/"
_COMMAND = re.compile(
    rf"[\s;]*(?:(?P<first>{_ADDRESS})(?:,(?P<last>{_ADDRESS}))?)? *(?:"
    r"(?:s(?P<mark>[^\w\s\\])(?P<old>(?:\\.|(?!(?P=mark))[^\\\n])+)(?P=mark)"
    r"(?P<new>(?:\\[\s\S]|(?!(?P=mark))[^\\\n])*)(?P=mark)(?P<flags>[gIi]*)|d) *(?:[;\n]|\Z)"
    r"|(?P<verb>[aic])(?:\\\n| *\\(?![nt\\])| *+(?!\\))(?P<text>(?:\\[\s\S]|[^\\\n])+)(?:\n|\Z))"
)
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|.")
_CLASSES = {"space": r"\s", "blank": r" \t", "digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9"}
_OPERATORS = "(){}+?|"
_MAX_REPEATS = 2


@dataclass(frozen=True)
class Sed:
    script: str
    extended: bool = False

    def result(self, text: str) -> str | None:
        """None unless the script only substitutes, deletes and adds lines, with simple patterns."""
        lines = [_Line(line) for line in lines_of(text)]
        try:
            for command in self._commands():
                for line in list(self._addressed(command, lines)):
                    self._run(command, line)
        except (re.error, IndexError):
            return None
        return "".join(map(str, lines))

    def only_adds(self) -> bool:
        """Whether it leaves the lines that were there as they are."""
        try:
            return all(command["verb"] in ("a", "i") for command in self._commands())
        except re.error:
            return False

    def may_have_changed(self, line: str) -> bool:
        """Whether the script may have made this line. It did not if the line lacks the new text of every command."""
        try:
            news = [command["new"] for command in self._commands()]
        except re.error:
            return True
        # A later command may have rewritten what an earlier one put there, but then it left its own text.
        return any(
            new is None or "\\n" in new or "\n" in new or all(_text(part) in line for part in re.split(r"&|\\\w", new))
            for new in (new and re.sub(r"\\[&\\]", "&", new) for new in news)
        )

    def _commands(self) -> Iterator[re.Match[str]]:
        position = 0
        while self.script[position:].strip("; \n"):
            if not (found := _COMMAND.match(self.script, position)):
                raise re.error("unknown command")
            yield found
            position = found.end()

    def _addressed(self, command: re.Match[str], lines: list["_Line"]) -> Iterator["_Line"]:
        first, last, is_open = command["first"], command["last"], False
        is_numbered = bool(last and last.isdigit())

        def matches(address: str, number: int, body: str) -> bool:
            if address[0] == "/":
                return bool(re.search(self._pattern(address[1:-1]), body))
            return number == (len(lines) if address == "$" else int(address))

        if last and (command["verb"] == "c" or any(line.body is None for line in lines)):
            raise re.error("a range that sed treats in its own way")
        for number, line in enumerate(lines, 1):
            if line.body is None:
                continue
            if is_open:
                is_open = not matches(last, number, line.body)
                yield line
            elif not first or matches(first, number, line.body):
                is_open = bool(last) and (not is_numbered or number < int(last))
                yield line

    def _run(self, command: re.Match[str], line: "_Line") -> None:
        if command["old"]:
            line.body = self._substituted(command, line.body or "")
        elif command["verb"] == "a":
            line.below += _text(command["text"]) + "\n"
        else:
            line.above += _text(command["text"]) + "\n" if command["verb"] else ""
            line.body = line.body if command["verb"] == "i" else None

    def _substituted(self, command: re.Match[str], body: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            def piece(mark: re.Match[str]) -> str:
                char = mark[0][-1]
                if mark[0] == "&":
                    return found[0]
                return (found[int(char)] or "") if char.isdigit() else _text(mark[0])

            return re.sub(r"&|\\[\s\S]", piece, command["new"])

        flags, old = command["flags"].lower(), command["old"]
        pattern = re.compile(self._pattern(old), re.DOTALL | (re.IGNORECASE if "i" in flags else 0))
        matches = [found[0] for found in pattern.finditer(body)] if "g" in flags else []
        is_choice = "|" in (self._operator(piece) for piece in _PIECE.findall(old))
        # sed takes the longest choice, and skips an empty match beside another.
        if is_choice or (len(matches) > 1 and "" in matches) or (command["mark"] in _OPERATORS and "\\|" in old):
            raise re.error("sed matches otherwise")
        return pattern.sub(replacement, body, count=0 if "g" in flags else 1)

    def _operator(self, piece: str) -> str:
        """The operator that a piece of a pattern is, if any."""
        is_one = piece[-1] in _OPERATORS and len(piece) == (1 if self.extended else 2)
        return piece[-1] if is_one or piece == "*" else ""

    def _pattern(self, source: str) -> str:
        """The pattern in Python's syntax. A pattern that could backtrack without end is refused."""
        pieces = _PIECE.findall(source)
        shape = "".join(self._operator(piece) or "x" for piece in pieces)
        if len(re.findall(r"[*+?{|]", shape)) > _MAX_REPEATS or re.search(r"\)[*+{]|[*+?}][*+?{]|\(\?", shape):
            raise re.error("too complex")
        anchors = {0: "^", len(pieces) - 1: "$"} if len(pieces) > 1 else {0: source}
        return "".join(
            self._operator(piece) or self._atom(piece, anchors.get(index) == piece)
            for index, piece in enumerate(pieces)
        )

    def _atom(self, piece: str, is_at_edge: bool) -> str:
        if piece in ("^", "$") and (is_at_edge or self.extended):
            return "^" if piece == "^" else r"\Z"
        if piece[0] == "[":
            if re.search(r"\\[^t]|\[(?!:)|--|&&|~~|\|\|", piece[1:]) or len(piece) == 1:
                raise re.error("a set that Python reads otherwise")
            return re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], r"\L"), piece)
        if piece[0] == "\\" and piece[-1] in "bBsSwWnt123456789":
            return piece
        if piece in ("\\<", "\\>"):
            return r"\b(?=\w)" if piece == "\\<" else r"\b(?<=\w)"
        if piece[0] == "\\" and (piece[-1].isalnum() or piece[-1] in "`'"):
            raise re.error("an unknown escape")
        return piece if piece in (".", ",") else re.escape(piece[-1])


class _Line:
    """One line on its way through a script. Its body is None once it is deleted."""

    def __init__(self, text: str) -> None:
        self.body: str | None = text.removesuffix("\n")
        self.above = self.below = ""
        self._is_ended = text.endswith("\n")

    def __str__(self) -> str:
        end = "\n" if self._is_ended or self.below else ""
        return self.above + ("" if self.body is None else self.body + end) + self.below


def perl_as_sed(script: str) -> Sed | None:
    """The sed script for one Perl substitution, if the two differ only in how they name a group."""
    found = _COMMAND.fullmatch(script)
    if not (found and found["old"]) or found["first"] or found["mark"] == "'":
        return None
    new = re.sub(r"\$(\d)(?!\d)", r"\\\1", found["new"])
    # Perl expands variables, and it matches a line together with its line end.
    if re.search(r"[$@&]", new) or re.search(r"\$.|@|\\[nsW<>]|\[\^|\[:", found["old"]):
        return None
    return Sed(script[: found.start("new")] + new + script[found.end("new") :], extended=True)


def _text(source: str) -> str:
    def unescaped(found: re.Match[str]) -> str:
        if found[1].isalnum() and found[1] not in "nt":
            raise re.error("an unknown escape")
        return {"n": "\n", "t": "\t"}.get(found[1], found[1])

    return re.sub(r"\\([\s\S])", unescaped, source)
