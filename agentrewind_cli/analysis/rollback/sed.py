"""What the plainest sed scripts make of a text. It serves to check a guess, never to write a file."""

import re

from agentrewind_cli.analysis.rollback.hunks import lines_of

_SUBSTITUTION = re.compile(r"\s*s([^\w\s\\])((?:\\.|(?!\1).)+)\1((?:\\.|(?!\1).)*)\1(g?)\s*(?:[;\n]|$)")
_DELETION = re.compile(r"\s*(?:(\d+)(?:,(\d+))?|/((?:\\.|[^/])+)/)d\s*(?:[;\n]|$)")
_PIECE = re.compile(r"\\.|\[\^?[\w -]+\]|.")
_MAX_STARS = 2


def sed_result(script: str, text: str) -> str | None:
    """None unless the script is only substitutions and deletions with simple patterns."""
    lines, position = dict(enumerate(lines_of(text), 1)), 0
    try:
        while position < len(script):
            if found := _SUBSTITUTION.match(script, position):
                lines = {number: _substituted(found, line) for number, line in lines.items()}
            elif found := _DELETION.match(script, position):
                lines = {number: line for number, line in lines.items() if not _is_deleted(found, number, line)}
            else:
                return None
            position = found.end()
    except (re.error, IndexError):
        return None
    return "".join(lines.values())


def _substituted(command: re.Match[str], line: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        def piece(mark: re.Match[str]) -> str:
            char = mark[0][-1]
            if mark[0] == "&" or char.isdigit():
                return found[0 if char == "&" else int(char)] or ""
            return {"n": "\n", "t": "\t"}.get(char, char)

        return re.sub(r"&|\\.", piece, command[3])

    body = line.removesuffix("\n")
    return re.sub(_pattern(command[2]), replacement, body, count=0 if command[4] else 1) + line[len(body) :]


def _is_deleted(command: re.Match[str], number: int, line: str) -> bool:
    if command[3]:
        return bool(re.search(_pattern(command[3]), line))
    return int(command[1]) <= number <= int(command[2] or command[1])


def _pattern(basic: str) -> str:
    """A basic regular expression in Python's syntax. One that could backtrack for ever is refused."""
    if basic.count("*") > _MAX_STARS or "\\)*" in basic:
        raise re.error("too complex")

    def piece(found: re.Match[str]) -> str:
        text = found[0]
        if text in ("\\(", "\\)"):
            return text[1]
        return text if len(text) > 1 or text in ".*^$" else re.escape(text)

    return _PIECE.sub(piece, basic)
