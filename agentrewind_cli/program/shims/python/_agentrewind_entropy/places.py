"""Names the place of a draw by module, function and the text of its line, and finds it again after an edit."""

import sys
from binascii import crc32

from . import Capturing
from .callers import LIBRARY, OWN, kind_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType

_open = open
_lines: "dict[str, list[bytes]]" = {}
_digests: "dict[tuple[str, bool], list[str]]" = {}


def digest(data: bytes) -> str:
    return f"{crc32(data):08x}"


def place_of(frame: "FrameType") -> str:
    """`module:function#digest`. The script is `__main__` under any file name."""
    lines, number = _lines_of(frame.f_code.co_filename), frame.f_lineno or 0
    text = _line_digest(lines[number - 1]) if 0 < number <= len(lines) else ""
    return "_".join(f"{_module_of(frame)}:{frame.f_code.co_name}#{text}".split())


def key_of(function: str, frame: "FrameType", origin: "FrameType") -> str:
    """The callers' places are part of it, so that a new use of a helper like `now()` takes no other use's values."""
    frames, caller = [frame], frame.f_back
    if caller is not None and kind_of(caller) in (OWN, kind_of(frame)):
        frames.append(caller)
    if origin not in frames and kind_of(origin) == OWN:
        frames.append(origin)
    return " ".join([function, *map(place_of, frames)])


def former_key(key: str, frame: "FrameType", recorded: "Iterable[str]") -> "str | None":
    """The recorded key that stood for this draw before an edit, a move, a renamed module or a library's upgrade."""
    function, place = key.split()[:2]
    module, name, text = _parts(place)
    same_text, same_name = [], []
    for old in recorded:
        if old.startswith(f"{function} "):
            _, old_name, old_text = _parts(old.split()[1])
            if old_text == text:
                same_text.append(old)
            elif old_name == name:
                same_name.append(old)
    if not (same_text or same_name):
        return None
    stack = _Stack(frame)

    def is_this_line(old: str) -> bool:
        old_module, old_name, old_text = _parts(old)
        if old_module == module and old_text == text:
            return old_name == name or _digests_of(frame.f_code.co_filename).count(text) == 1
        if old_module == module or old_text == text:
            return stack.is_gone(old)
        # Both the line and its module have changed, so only the function's name is left to go by.
        is_related = kind_of(frame) == OWN or old_module.partition(".")[0] == module.partition(".")[0]
        return is_related and not name.startswith("<") and stack.is_gone(old)

    def fits(old: str, *callers: str) -> bool:
        if not is_this_line(old):
            return False
        remaining = [_parts(caller)[2] for caller in callers if not stack.is_gone(caller)]
        if not all(each in stack.callers for each in remaining):
            return False
        return old != place or len(remaining) < len(callers) or any(stack.callers[each] == OWN for each in remaining)

    return next((old for old in same_text + same_name if fits(*old.split()[1:])), None)


class _Stack:
    def __init__(self, frame: "FrameType") -> None:
        self._files = {_module_of(frame): frame.f_code.co_filename}
        self.callers: dict[str, int] = {}
        """The kind of each caller, by the digest of its line."""
        while frame.f_back is not None:
            frame = frame.f_back
            if kind_of(frame) in (OWN, LIBRARY):
                self._files.setdefault(_module_of(frame), frame.f_code.co_filename)
                self.callers[_parts(place_of(frame))[2]] = kind_of(frame)

    def is_gone(self, place: str) -> bool:
        """Whether today's code no longer has that line in that module."""
        module, _, text = _parts(place)
        return bool(text) and text not in _digests_of(self._files.get(module) or _file_of(module))


def _file_of(module: str) -> str:
    """Finds a module without importing it. Returns "" if there is none."""
    from importlib.machinery import PathFinder

    name, file, folders = "", None, sys.path
    for part in module.split("."):
        name = f"{name}.{part}" if name else part
        if name in sys.modules:
            fields = object.__getattribute__(sys.modules[name], "__dict__")  # A lazy module must not load.
            file, folders = fields.get("__file__"), fields.get("__path__")
        elif spec := PathFinder.find_spec(part, list(folders or ())):
            file, folders = spec.origin, spec.submodule_search_locations or []
        else:
            return ""
    return file or ""


def _module_of(frame: "FrameType") -> str:
    return str(frame.f_globals.get("__name__")).replace("__mp_main__", "__main__")


def _parts(place: str) -> "tuple[str, str, str]":
    rest, _, text = place.rpartition("#")
    module, _, name = rest.partition(":")
    return module, name, text


def _line_digest(line: bytes) -> str:
    """A digest and not the line itself, as that may hold a secret. Spacing and the kind of quote do not count."""
    return digest(b"".join(line.split()).replace(b"'", b'"'))


def _digests_of(file: str) -> "list[str]":
    """Of the lines that this re-run may reach. In a block, those are not the lines of the block that recorded."""
    key = file, Capturing.is_block
    if key not in _digests:
        lines = _lines_of(file)
        passed = _in_record_blocks(b"\n".join(lines)) if Capturing.is_block else ()
        _digests[key] = [_line_digest(line) for number, line in enumerate(lines, 1) if number not in passed]
    return _digests[key]


def _in_record_blocks(source: bytes) -> "set[int]":
    """The numbers of the lines of every `with record(...)` statement."""
    if b"agentrewind" not in source:
        return set()
    import ast

    try:
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, (ast.With, ast.AsyncWith))]
    except (SyntaxError, ValueError):  # The file has changed since it was imported.
        return set()
    numbers: set[int] = set()
    for statement in statements:
        called = [item.context_expr.func for item in statement.items if isinstance(item.context_expr, ast.Call)]
        if any(ast.unparse(function).rpartition(".")[2] == "record" for function in called):
            numbers.update(range(statement.lineno, (statement.end_lineno or 0) + 1))
    return numbers


def _lines_of(file: str) -> "list[bytes]":
    if file not in _lines:
        _lines[file] = _source(file).splitlines()
    return _lines[file]


def _source(file: str) -> bytes:
    if file == "<string>":
        arguments = getattr(sys, "orig_argv", [])
        return arguments[-len(sys.argv)].encode(errors="replace") if arguments and sys.argv[0] == "-c" else b""
    try:
        with _open(file, "rb") as source:
            return source.read()
    except OSError:
        return b""
