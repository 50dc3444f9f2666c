"""Finds the calls in a short piece of JavaScript, and the values of their arguments, without running it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

UNKNOWN = "${unknown}"
"""Stands for a value, or a part of a text, that only running the code would show."""
Value = str | list["Value"] | dict[str, "Value"]

_TOKEN = re.compile(
    r"""\s+|//[^\n]*|/\*.*?\*/|(?P<token>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[\w$]+|=>|[=!]==?|\+=|\?\.|[^"'])""",
    re.DOTALL,
)
_REGEX = re.compile(r"/(?![/*])(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/")
_BEFORE_REGEX = frozenset({*"(,=:[!&|?{;", "=>", "return"})
_TEMPLATE_TEXT = re.compile(r"(?:[^`\\$]|\\.|\$(?!\{))*+", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "${": "}"}
_BRANCHES = ("if", "while", "switch", "catch", "function", "?", "&", "|")
_MOST_VALUES = 100
_LONGEST_TEXT = 1 << 22


@dataclass
class _Group:
    """What stands between brackets. A template is a group of its texts and its `${}` groups."""

    opener: str
    nodes: list["str | _Group"]


_Nodes = list[str | _Group]
_Scope = dict[str, list[Value]]


@dataclass
class MethodCall:
    name: str
    """Empty if the object was used in another way, such as `tools[name]`."""
    argument: Value
    is_conditional: bool


def calls_on(owner: str, source: str) -> list[MethodCall]:
    """The calls of an object's methods, in order. A call in a loop over a literal list is there once for each item."""
    try:
        return list(_Reader(owner).calls(_parse(source, 0, "")[0], {}))
    except (ValueError, RecursionError):
        return [MethodCall("", UNKNOWN, False)]


def _parse(source: str, at: int, closer: str) -> tuple[_Nodes, int]:
    nodes: _Nodes = []
    while at < len(source):
        may_be_regex = not nodes or (isinstance(nodes[-1], str) and nodes[-1] in _BEFORE_REGEX)
        if may_be_regex and (regex := _REGEX.match(source, at)):
            nodes.append("/regex/")
            at = regex.end()
            continue
        if not (found := _TOKEN.match(source, at)):
            raise ValueError("A string has no end.")
        token, at = found["token"], found.end()
        if token == closer:
            return nodes, at
        if token == "`" or token in _CLOSERS:
            inner, at = _template(source, at) if token == "`" else _parse(source, at, _CLOSERS[token])
            nodes.append(_Group(token, inner))
        elif token:
            nodes.append(token)
    if closer:
        raise ValueError("A bracket is not closed.")
    return nodes, at


def _template(source: str, at: int) -> tuple[_Nodes, int]:
    nodes: _Nodes = []
    while text := _TEMPLATE_TEXT.match(source, at):
        nodes.append(text[0])
        if source.startswith("`", text.end()):
            break
        inner, at = _parse(source, text.end() + 2, "}")
        nodes.append(_Group("${", inner))
    return nodes, at + len(str(nodes[-1])) + 1


class _Reader:
    """Follows the code from top to bottom. A scope has, for each name, every value that the name takes."""

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._has_branched = False

    def calls(self, nodes: _Nodes, scope: _Scope) -> Iterator[MethodCall]:
        for at, node in enumerate(nodes):
            self._has_branched |= node in _BRANCHES
            match nodes[at : at + 4]:
                case [self._owner, "." | "?.", str(name), _Group("(", inner)]:
                    for argument in _values(_split(inner, ",")[0], scope):
                        yield MethodCall(name, argument, self._has_branched)
                case [self._owner | "eval" | "globalThis", *_]:
                    yield MethodCall("", UNKNOWN, self._has_branched)
                case [str(name), "=", *_] if nodes[at - 1] in ("const", "let", "var"):
                    scope[name] = _values(_first_statement(nodes[at + 2 :]), scope)
                case [str(name), "=" | "+=", *_] | [str(name), ".", "push" | "unshift" | "splice", *_]:
                    scope[name] = [UNKNOWN]
                case [str(name), ".", str(), "=" | "+="] | [str(name), _Group("["), "=" | "+=", *_]:
                    scope[name] = [UNKNOWN]
                case ["function", str(name), _Group("(", parameters), *_]:
                    scope.update(_passed(parameters, name, nodes[at + 3 :] + nodes[:at], scope))
                case [target, "=>", *_]:
                    named = [word for word in nodes[max(0, at - 3) : at] if word not in ("async", "=")][-1:]
                    parameters = target.nodes if isinstance(target, _Group) else [target]
                    scope.update(_passed(parameters, named[0] if named else "", nodes[at + 2 :], scope))
                case ["for", _Group("(", [_, target, "of", *items]), *_]:
                    scope.update(_bound(target, _values(items, scope)))
            if isinstance(node, _Group):
                yield from self._calls_inside(node, nodes[max(0, at - 3) : at], scope)

    def _calls_inside(self, group: _Group, before: _Nodes, scope: _Scope) -> Iterator[MethodCall]:
        nodes = [node for node in group.nodes if group.opener != "`" or isinstance(node, _Group)]
        match before, [node for node in nodes[:3] if node != "async"]:
            case [items, ".", "map" | "forEach"], [target, "=>", *_]:
                target = target.nodes[0] if isinstance(target, _Group) and target.nodes else target
                scope = scope | _bound(target, _values([items], scope))
                nodes = nodes[nodes.index("=>") + 1 :]
        yield from self.calls(nodes, scope)


def _bound(target: str | _Group, lists: list[Value]) -> _Scope:
    """The values of a loop's variable, which may be a pattern such as `[label, cmd]` or `{cmd}`."""
    items = [item for each in lists for item in (each if isinstance(each, list) else [UNKNOWN])]
    if isinstance(target, str):
        return {target: items}
    names = [part[0] if len(part) == 1 and isinstance(part[0], str) else "" for part in _split(target.nodes, ",")]
    rows = [dict(zip(names, item, strict=False)) if isinstance(item, list) else item for item in items]
    return {name: [_member(row, name) for row in rows] for name in names}


def _passed(parameters: _Nodes, function: object, rest: _Nodes, scope: _Scope) -> _Scope:
    """The values of a helper function's parameters, one for each use of the function in the rest of the code."""
    uses = [_split(arguments, ",") for arguments in _uses(function, rest)]
    passed: _Scope = {}
    for index, (name, *_) in enumerate(filter(None, _split(parameters, ","))):
        values = [value for use in uses for value in _values(use[index] if index < len(use) else [], scope)]
        passed |= _bound(name, [values or [UNKNOWN]])
    return passed


def _uses(function: object, nodes: _Nodes) -> Iterator[_Nodes]:
    """The arguments of each call. A function that is passed on is called with something unknown."""
    for node, following in zip(nodes, [*nodes[1:], ""], strict=False):
        if isinstance(node, _Group):
            yield from _uses(function, node.nodes)
        elif node == function:
            yield following.nodes if isinstance(following, _Group) and following.opener == "(" else []


def _member(value: Value, name: str) -> Value:
    return value.get(name, UNKNOWN) if isinstance(value, dict) else UNKNOWN


def _first_statement(nodes: _Nodes) -> _Nodes:
    """A semicolon may be left out, so a word that follows a value also begins a new statement."""
    for at, node in enumerate(nodes):
        is_word = isinstance(node, str) and node.isidentifier()
        if node in (";", ",") or (at and is_word and nodes[at - 1] not in ("+", ".")):
            return nodes[:at]
    return nodes


def _split(nodes: _Nodes, separator: str) -> list[_Nodes]:
    parts: list[_Nodes] = [[]]
    for node in nodes:
        if node == separator:
            parts.append([])
        else:
            parts[-1].append(node)
    return parts


def _values(nodes: _Nodes, scope: _Scope) -> list[Value]:
    """Every value that an expression can have."""
    if len(terms := _split(nodes, "+")) > 1:
        return [_joined(texts) for texts in _combinations([_values(term, scope) for term in terms])]
    match nodes:
        case [str(token)] if token[0] in "\"'":
            return [_unescaped(token[1:-1])]
        case [str(name)]:
            return scope.get(name, [UNKNOWN])
        case [str(name), ".", str(member)]:
            return [_member(value, member) for value in scope.get(name, [UNKNOWN])]
        case [_Group("(", inner)]:
            return _values(inner, scope)
        case [_Group("`", parts)] | ["String", ".", "raw", _Group("`", parts)]:
            read = _unescaped if len(nodes) == 1 else str
            choices: list[list[Value]] = [
                [read(part)] if isinstance(part, str) else _values(part.nodes, scope) for part in parts
            ]
            return [_joined(texts) for texts in _combinations(choices)]
        case [_Group("[", inner)]:
            return [*_combinations([_values(item, scope) for item in _split(inner, ",") if item])]
        case [_Group("{", inner)]:
            fields = [_field(part) for part in _split(inner, ",") if part]
            rows = _combinations([_values(value, scope) for _, value in fields])
            return [{key: value for (key, _), value in zip(fields, row, strict=True)} for row in rows]
        case [items, ".", "join", _Group("(", [str(glue)])] if glue[0] in "\"'":
            return [_joined(each, _unescaped(glue[1:-1])) for each in _values([items], scope)]
    return [UNKNOWN]


def _field(nodes: _Nodes) -> tuple[str, _Nodes]:
    match nodes:
        case [str(key), ":", *value]:
            return key.strip("\"'"), value
        case [str(key)]:
            return key, nodes
    return UNKNOWN, []


def _combinations(choices: list[list[Value]]) -> list[list[Value]]:
    rows = [list(row) for row in islice(product(*choices), _MOST_VALUES + 1)]
    if len(rows) > _MOST_VALUES:
        raise ValueError("The code has too many values to follow.")
    return rows


def _joined(texts: Value, glue: str = "") -> str:
    parts = [text if isinstance(text, str) else UNKNOWN for text in texts] if isinstance(texts, list) else [UNKNOWN]
    return glue.join(parts) if sum(map(len, parts)) < _LONGEST_TEXT else UNKNOWN


def _unescaped(text: str) -> str:
    def meaning(found: re.Match[str]) -> str:
        digits = found[1] or found[2] or found[3]
        return chr(int(digits, 16)) if digits else _ESCAPED.get(found[4], found[4])

    # An escaped emoji comes as two halves, which this joins.
    return _ESCAPE.sub(meaning, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
