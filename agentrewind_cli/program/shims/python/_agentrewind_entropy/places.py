"""Names the place of a draw by module, function and the text of its line, and finds it again after an edit."""

import sys
from binascii import crc32

from . import OWN, kind_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType

_open = open
_files: "dict[str, list[str]]" = {}


def digest(data: bytes) -> str:
    return f"{crc32(data):08x}"


def place_of(frame: "FrameType") -> str:
    """`module:function#digest`. The script is `__main__` under any file name."""
    lines, number = _line_digests(frame.f_code.co_filename), frame.f_lineno or 0
    text = lines[number - 1] if 0 < number <= len(lines) else ""
    module = str(frame.f_globals.get("__name__")).replace("__mp_main__", "__main__")
    return "_".join(f"{module}:{frame.f_code.co_name}#{text}".split())


def key_of(frame: "FrameType", function: str) -> str:
    """The caller's place is part of it, so that a new use of a helper like `now()` takes no other use's values."""
    caller = frame.f_back
    if caller is None or kind_of(caller) != OWN:
        return f"{function} {place_of(frame)}"
    return f"{function} {place_of(frame)} {place_of(caller)}"


def former_key(key: str, frame: "FrameType | None", recorded: "Iterable[str]") -> "str | None":
    """The recorded key that stood for this draw before its line, or its caller's, was edited or moved."""
    stack: list[str] = []
    sources: dict[str, list[str]] = {}
    while frame is not None:
        if kind_of(frame) == OWN:
            stack.append(place_of(frame))
            sources[_parts(stack[-1])[0]] = _line_digests(frame.f_code.co_filename)
        frame = frame.f_back
    function, place = key.split()[:2]
    module, name, text = _parts(place)

    def is_gone(old: str) -> bool:
        old_module, _, old_text = _parts(old)
        return old_module in sources and old_text not in sources[old_module]

    def fits(old: str, old_caller: str = "") -> bool:
        old_module, old_name, old_text = _parts(old)
        has_moved = old_text == text and sources[module].count(text) == 1
        if old != place and not (old_module == module and (has_moved or (old_name == name and is_gone(old)))):
            return False
        if not old_caller:
            return old != place
        return is_gone(old_caller) or any(_parts(old_caller)[2] == _parts(each)[2] for each in stack[1:])

    return next((old for old in recorded if old.startswith(f"{function} ") and fits(*old.split()[1:3])), None)


def _parts(place: str) -> "tuple[str, str, str]":
    rest, _, text = place.rpartition("#")
    module, _, name = rest.partition(":")
    return module, name, text


def _line_digests(file: str) -> "list[str]":
    """Digests and not the lines themselves, as those may hold secrets. Spacing and the kind of quote do not count."""
    if file not in _files:
        _files[file] = [digest(b"".join(line.split()).replace(b"'", b'"')) for line in _source(file).splitlines()]
    return _files[file]


def _source(file: str) -> bytes:
    if file == "<string>":
        arguments = getattr(sys, "orig_argv", [])
        return arguments[-len(sys.argv)].encode(errors="replace") if arguments and sys.argv[0] == "-c" else b""
    try:
        with _open(file, "rb") as source:
            return source.read()
    except OSError:
        return b""
