"""Tells apart the threads, tasks and processes that draw at one place, by the work that each was given.

Which worker of a pool gets which item changes from run to run, and so does the order in which threads wake. The
arguments of the function that a library called into do not.
"""

import os
import sys

from .callers import OWN, kind_of
from .places import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType
    from typing import Any

_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})
_MOST_ITEMS = 16
_LONGEST_TEXT = 400
_VARIADIC_FLAGS = (0x04, 0x08)


class Strands:
    def __init__(self, folder: str, arguments: "list[str]") -> None:
        self._folder = folder
        self._command = repr(arguments)
        self._plain_digest = _digest(self._command)
        self._pid = self._launch = 0
        self.of_process = ""

    def of(self, frame: "FrameType") -> str:
        """Three parts, the steadiest first: plain arguments, what other arguments hold, and which launch this is."""
        if self._pid != os.getpid():
            self._pid, self._launch = os.getpid(), self._count_launch()
            self.of_process = f"{self._plain_digest}..{self._launch}"
        inner, caller = None, frame.f_back
        while caller is not None and kind_of(caller) == OWN:
            inner, frame, caller = frame, caller, caller.f_back
        if frame.f_code.co_name == "<module>":
            return self.of_process
        work = _arguments(frame)
        if _takes_from_a_queue(frame, work):  # Its work is the item: what it passes on, or else its first variable.
            work = (inner and _arguments(inner)) or _variables(frame, frame.f_code.co_varnames[_arity(frame) :][:1])
        plain, held = [self._command], []
        for value in work:
            if type(value) in _PLAIN:
                plain += _texts([value])
            elif type(value) is tuple:
                plain += _texts(value)
            else:
                held += _texts(_contents(value))
        return f"{_digest(*plain)}.{_digest(*held) if held else ''}.{self._launch}"

    def _count_launch(self) -> int:
        """How many processes with these arguments drew before this one. Each adds a byte to one file."""
        descriptor = os.open(f"{self._folder}/launches-{self._plain_digest}", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        try:
            os.write(descriptor, b".")
            return os.lseek(descriptor, 0, os.SEEK_CUR) - 1
        finally:
            os.close(descriptor)


def _takes_from_a_queue(frame: "FrameType", arguments: "list[Any]") -> bool:
    names = frame.f_code.co_names
    if "get" not in names and "get_nowait" not in names:
        return False
    fields = (field for each in arguments for field in _contents(each))
    return any(
        type(each).__name__.endswith("Queue") for each in (*arguments, *fields, *map(frame.f_globals.get, names))
    )


def _arity(frame: "FrameType") -> int:
    code = frame.f_code
    return code.co_argcount + code.co_kwonlyargcount + sum(bool(code.co_flags & flag) for flag in _VARIADIC_FLAGS)


def _arguments(frame: "FrameType") -> "list[Any]":
    return _variables(frame, frame.f_code.co_varnames[: _arity(frame)] + frame.f_code.co_freevars)


def _variables(frame: "FrameType", names: "tuple[str, ...]") -> "list[Any]":
    if not names:
        return []
    code, variables = frame.f_code, frame.f_locals
    values = [variables.get(name) for name in names]
    # Before 3.13 that was a copy, which the frame keeps and which would keep the program's objects alive.
    if sys.version_info < (3, 13) and sys.getrefcount(variables) <= 3 and frame.f_trace is None:
        for name in code.co_varnames + code.co_cellvars:
            variables.pop(name, None)
    return values


def _contents(value: "Any") -> "Iterable[Any]":
    """The values inside a container or an object, found without running any of the program's code."""
    if type(value) is list:
        return value[:_MOST_ITEMS]
    try:
        fields = value if type(value) is dict else object.__getattribute__(value, "__dict__")
    except AttributeError:
        return ()
    if type(fields) is not dict or len(fields) > 4 * _MOST_ITEMS:
        return ()
    return [field for name, field in fields.copy().items() if type(name) is not str or not name.startswith("_")]


def _texts(values: "Iterable[Any]") -> "list[str]":
    texts = []
    for _, value in zip(range(_MOST_ITEMS), values):
        if type(value) in (str, bytes) and len(value) > _LONGEST_TEXT:
            texts.append(repr((value[: _LONGEST_TEXT // 2], len(value), value[-_LONGEST_TEXT // 2 :])))
        elif type(value) in _PLAIN:
            texts.append(hex(value) if type(value) is int else repr(value))
    return texts


def _digest(*texts: str) -> str:
    return digest(",".join(texts).encode(errors="replace"))[:6]
