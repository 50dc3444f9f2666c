"""Tells the other shims which paths a program is about to change."""

import os
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterator
    from typing import Any

    Listener = Callable[[str, str, str], None]

SYSTEM = ("/dev/", "/proc/", "/sys/")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each audit event: the action, and the positions of the path and of its dir_fd.
_EVENTS = {
    "open": ("write", 0, None),
    "sqlite3.connect": ("write", 0, None),
    "os.truncate": ("alter", 0, None),
    "os.chmod": ("alter", 0, 2),
    "os.chown": ("alter", 0, 3),
    "os.utime": ("alter", 0, 3),
    "os.mkdir": ("create", 0, 2),
    "os.link": ("create", 1, 3),
    "os.symlink": ("create", 1, 2),
    "os.remove": ("remove", 0, 1),
    "os.rmdir": ("remove", 0, 1),
    "os.rename": ("rename", 0, 2),
    "tempfile.mkstemp": ("temporary", 0, None),
    "tempfile.mkdtemp": ("temporary", 0, None),
}

busy: "set[int]" = set()
"""The threads that are inside a shim. Their file operations are ours, not the program's."""
_listeners: "list[Listener]" = []
_opening_in: "dict[int, int]" = {}


class Refusal(PermissionError):
    """The only error that a listener can raise into the program."""


class StandIn:
    """Takes the place of a built-in function. A plain function would become a method when a class holds it."""

    def __init__(self, module: str, original: "Any", call: "Callable[..., Any]") -> None:
        self.__wrapped__, self._call = original, call
        self.__module__, self.__doc__ = module, original.__doc__

    def __call__(self, /, *arguments: "Any", **options: "Any") -> "Any":
        return self._call(self.__wrapped__, *arguments, **options)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> str:
        return str(self.__name__)


def replace(module: "Any", name: str, call: "Callable[..., Any]") -> None:
    """Has `call` take the calls of a function. It gets the function as its first argument."""
    original = getattr(module, name, None)
    if original is None:
        return
    stand_in = StandIn(module.__name__, original, call)
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if original in functions:
            functions.add(stand_in)
    # A .pth file may have imported modules that hold the function already.
    loaded = sys.modules.get
    holders = [module, *map(loaded, ("builtins", "sqlite3", "sqlite3.dbapi2"))]
    holders += [getattr(loaded("pathlib"), "_NormalAccessor", None), getattr(loaded("glob"), "_Globber", None)]
    for holder in holders:
        if getattr(holder, name, None) is original:
            setattr(holder, name, stand_in)
    if getattr(loaded("subprocess"), "_" + name, None) is original:
        setattr(loaded("subprocess"), "_" + name, stand_in)


def listen(listener: "Listener") -> None:
    """Calls the listener with an action, a resolved path and, for a rename, the new path."""
    if not _listeners:
        replace(os, "open", _open)
        sys.addaudithook(_on_event)
    _listeners.append(listener)


def resolved(path: "Any", follows: bool, dir_fd: "int | None" = None) -> str:
    """The absolute path without links. Unless the action `follows` links, the last name stays as it is."""
    name = os.fsdecode(path)
    if dir_fd is not None and dir_fd >= 0 and not os.path.isabs(name):
        name = os.path.join(_path_of(dir_fd), name)
    folder, last = os.path.split(name.rstrip(os.sep) or name)
    if follows or last in ("", ".", ".."):
        return os.path.realpath(name)
    return os.path.join(os.path.realpath(folder), last)


def lineage(path: str) -> "Iterator[str]":
    """The path, and then each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def is_within(path: str, roots: "Container[str]") -> bool:
    return any(each in roots for each in lineage(path))


def read_fields(file: str) -> "list[str]":
    with open(file, "rb") as stream:
        return os.fsdecode(stream.read()).split("\0")[:-1]


def database_file(database: "Any") -> "tuple[str, str]":
    """The file that SQLite opens, which is empty for a database in memory, and the query of its URI."""
    name, query = os.fsdecode(database), ""
    if name.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        parts = urlsplit(name)
        name, query = unquote(parts.path), parts.query
        if sys.platform == "win32" and name[2:3] == ":":
            name = name[1:]
    return "" if name == ":memory:" or "mode=memory" in query else name, query


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    else:
        return os.readlink(f"/proc/self/fd/{descriptor}")


def _open(original: "Callable[..., int]", /, *arguments: "Any", **options: "Any") -> int:
    """The audit event of os.open leaves out its dir_fd."""
    if options.get("dir_fd") is None or get_ident() in busy:
        return original(*arguments, **options)
    _opening_in[get_ident()] = options["dir_fd"]
    try:
        return original(*arguments, **options)
    finally:
        _opening_in.pop(get_ident(), None)


def _on_event(event: str, arguments: "tuple[Any, ...]") -> None:
    if event not in _EVENTS or get_ident() in busy:
        return
    busy.add(get_ident())
    try:
        for change in _changes(event, arguments):
            for listener in _listeners:
                listener(*change)
    except Refusal as refusal:
        raise PermissionError(refusal.errno, refusal.strerror, refusal.filename) from None
    except Exception:  # A bad argument is for the operation itself to report.
        pass
    finally:
        busy.discard(get_ident())


def _changes(event: str, arguments: "tuple[Any, ...]") -> "Iterator[tuple[str, str, str]]":
    action, at, dir_fd_at = _EVENTS[event]
    if isinstance(arguments[at], int) or (event == "open" and not arguments[2] & _WRITING):
        return
    name = os.fsdecode(arguments[at])
    dir_fd = _opening_in.get(get_ident()) if dir_fd_at is None else arguments[dir_fd_at]
    endings = [""]
    if event == "sqlite3.connect":
        name, query = database_file(name)
        endings = [] if "mode=ro" in query.split("&") else ["", "-wal", "-shm", "-journal"]
    elif event == "open" and arguments[2] & os.O_EXCL and _is_trying_temporary_folder():
        action = "temporary"
    if name and not name.startswith(SYSTEM):
        path = resolved(name, action in ("write", "alter"), dir_fd)
        target = resolved(arguments[1], False, arguments[3]) if action == "rename" else ""
        for ending in endings:
            yield action, path + ending, target


def _is_trying_temporary_folder() -> bool:
    """The tempfile module tries its folder with a randomly named file, and has no audit event for that."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("_agentrewind_"):
        frame = frame.f_back
    return bool(frame and frame.f_code.co_name == "_get_default_tempdir")
