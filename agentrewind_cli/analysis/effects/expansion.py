"""Expands a shell word: its quotes, escapes and braces, and the variables that the script itself set."""

import re
from collections.abc import Mapping

from tree_sitter import Node

from agentrewind_cli.analysis.effects.words import Word

ShellVariables = Mapping[str, Word]

_MAX_WORDS = 256
_MAX_LENGTH = 1 << 16
_EXPANSIONS = ("simple_expansion", "expansion")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?\?[^}]*)?\})")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*|\d{1,3}\.\.\d{1,3})\}")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}
# While braces and globs are read, quoted characters are replaced by lone surrogates, which a script never holds.
_HIDE = {ord(char): 0xD800 + index for index, char in enumerate("{},*?[~ \t\n")}
_SHOW = {hidden: char for char, hidden in _HIDE.items()}


class _Unknown(Exception):
    """The value is known only when the command runs."""


def source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def expand(node: Node, variables: ShellVariables) -> list[Word]:
    """The words that one argument becomes."""
    try:
        text = _value(node, variables)
        fields = [field for choice in _unbrace(text) for field in re.findall(r"[^ \t\n]+", choice) or [""]]
    except _Unknown:
        return [Word(source(node).replace('"', ""), known=False)]
    return [_word(field) for field in fields]


def expand_whole(node: Node, variables: ShellVariables) -> Word:
    """The value where the shell does not split words, as in an assignment."""
    try:
        return Word(_value(node, variables).translate(_SHOW))
    except _Unknown:
        return Word(source(node).replace('"', ""), known=False)


def here_document(redirect: Node) -> Word:
    """The text that a here-document feeds to its command."""
    parts = {child.type: child for child in redirect.children}
    if "heredoc_body" not in parts or "heredoc_end" not in parts:
        return Word("", known=False)
    # The parser drops the first line's indentation, so the body is cut from the source.
    whole, offset = redirect.text or b"", redirect.start_byte
    first = whole.find(b"\n", parts["heredoc_body"].prev_sibling.end_byte - offset)  # type: ignore[union-attr]
    text = whole[first + 1 : whole.rfind(b"\n", 0, parts["heredoc_end"].end_byte - offset) + 1].decode(errors="replace")
    if "<<-" in parts:
        text = re.sub(r"(?m)^\t+", "", text)
    is_quoted = re.search(r"['\"\\]", source(parts["heredoc_start"]))
    return Word(text, known=bool(is_quoted) or not re.search(r"[$`\\]", text))


def c_unescaped(text: str, extra: str = "") -> str | None:
    """The text with its common backslash escapes read, or None if it has others."""
    escapes = _C_ESCAPES | {char: char for char in extra}
    if any(found[1] not in escapes for found in _ESCAPE.finditer(text)):
        return None
    return _ESCAPE.sub(lambda found: escapes[found[1]], text)


def _word(field: str) -> Word:
    is_glob = bool(re.search(r"[*?]|^[^[]*\[.+\]", field))
    text = field.translate(_SHOW)
    if field.startswith("~"):
        return Word(text, known=field == "~" or field.startswith("~/"), glob=is_glob)
    return Word(f"./{text}" if text == "~" or text.startswith("~/") else text, glob=is_glob)


def _value(node: Node, variables: ShellVariables) -> str:
    text = source(node)
    match node.type:
        case "word" | "number" | "brace_expression" | "variable_name" | "==" | "=~":
            return _ESCAPE.sub(lambda found: found[1].translate(_HIDE), text.replace("\\\n", ""))
        case "raw_string":
            return text[1:-1].translate(_HIDE)
        case "ansi_c_string" if (value := c_unescaped(text[2:-1], "'\"")) is not None:
            return value.translate(_HIDE)
        case "string":
            return _double_quoted(node, variables)
        case "concatenation" | "command_name":
            return "".join(_value(child, variables) for child in node.children)
        case "simple_expansion" | "expansion" | "command_substitution":
            return _variable(text, variables)
    raise _Unknown


def _double_quoted(node: Node, variables: ShellVariables) -> str:
    if any(child.type not in ("string_content", *_EXPANSIONS, "command_substitution") for child in node.named_children):
        raise _Unknown

    def piece(found: re.Match[str]) -> str:
        return found[0][1:].strip("\n") if found[0][0] == "\\" else _variable(found[0], variables)

    text = source(node).lstrip()[1:-1]
    value = re.sub(r'\\[$`"\\\n]|\$\(pwd\)|\$\{[^}]*\}|\$\d|\$\w+|\$[(@*#?!$-]|`', piece, text)
    is_home = value.startswith("~") and text.startswith("$")
    return "~" + value[1:].translate(_HIDE) if is_home else value.translate(_HIDE)


def _variable(text: str, variables: ShellVariables) -> str:
    found = _VARIABLE.fullmatch("$PWD" if text in ("$(pwd)", "`pwd`") else text)
    value = variables.get(found[1] or found[2]) if found else None
    if value is None or not value.exact or len(value.text) > _MAX_LENGTH:
        raise _Unknown
    return value.text


def _unbrace(text: str) -> list[str]:
    done, waiting = [], [text]
    while waiting:
        text = waiting.pop()
        if not (found := _BRACES.search(text)):
            done.append(text)
            continue
        waiting += [text[: found.start()] + choice + text[found.end() :] for choice in reversed(_choices(found[1]))]
        if len(done) + len(waiting) > _MAX_WORDS:
            raise _Unknown
    return list(dict.fromkeys(done))


def _choices(braced: str) -> list[str]:
    if "," in braced:
        return braced.split(",")
    first, last = braced.split("..")
    if int(first) > int(last):
        raise _Unknown
    width = len(first) if first.startswith("0") else 0
    return [str(number).zfill(width) for number in range(int(first), int(last) + 1)]
