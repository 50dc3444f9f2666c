"""Sends a program from real paths to their twins in a mirror, and refuses the changes that it cannot send there."""

import errno
import io
import os
import sys
from _thread import get_ident

from .changes import Refusal, busy, database_file, is_within, lineage, listen, read_fields, replace, resolved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FOLLOWING = "open stat access chdir chmod chown utime truncate statvfs listxattr getxattr setxattr removexattr"
_NOT_FOLLOWING = "lstat readlink mkdir mkfifo rmdir remove unlink lchown lchmod"
_DIR_FDS = {"src": "src_dir_fd", "dst": "dst_dir_fd"}
_REASON = (
    "agentrewind runs this program in a copy, and refused a change to the real path. "
    "To let the program change it, use --isolation none"
)


def install() -> None:
    try:
        mirror = PathMirror(os.environ["AGENTREWIND_MIRROR"])
    except OSError:  # The run is over.
        return
    listen(mirror.guard)
    _move_imports(mirror)
    replace(io, "open", mirror.mover({"file": 0}, follows=True))
    replace(io, "open_code", mirror.mover({"path": 0}, follows=True))
    for name in f"{_FOLLOWING} {_NOT_FOLLOWING}".split():
        replace(os, name, mirror.mover({"path": 0}, follows=name in _FOLLOWING.split()))
    for name in ("rename", "replace", "link"):
        replace(os, name, mirror.mover({"src": 0, "dst": 1}, follows=False))
    replace(os, "symlink", mirror.mover({"dst": 1}, follows=False))
    replace(os, "listdir", mirror.listdir)
    replace(os, "scandir", mirror.scandir)
    _replace_on_import("sqlite3.dbapi2", "_sqlite3", "connect", mirror.connect)
    _replace_on_import("subprocess", "_posixsubprocess", "fork_exec", mirror.fork_exec)
    replace(os, "system", lambda original, command: original(mirror.moved_words(command)))


class PathMirror:
    def __init__(self, root: str) -> None:
        self._root = os.path.join(root, "")
        self._real = set(read_fields(self._root + "agentrewind-moved"))
        self._parents = {os.path.dirname(path) for path in self._real}
        self._above = {folder for parent in self._parents for folder in lineage(parent)}
        is_shared = sys.prefix != sys.base_prefix and not sys.prefix.startswith(self._root)
        self._environment = {os.path.realpath(sys.prefix)} if is_shared else set()

    def moved(self, path: "Any", follows: bool = True) -> "Any":
        """The twin of a path, or the same object if it has none."""
        place = self._place(path, follows)
        if not place or not self._is_real(place):
            return path
        return os.fsencode(self._twin(place)) if isinstance(os.fspath(path), bytes) else self._twin(place)

    def moved_words(self, text: "Any") -> "Any":
        """Moves the paths in a child's argument, which may be a shell script. A shell has no shim."""
        name = os.fsdecode(text)
        named = sorted((path for path in self._real if path in name), key=len, reverse=True)
        if not named or " " in self._root:
            return text
        import re

        pattern = rf"(?<![\w./-])(?:{'|'.join(map(re.escape, [self._root, *named]))})(?:(?<=/)|(?![\w-]|\.\w))"
        return re.sub(pattern, lambda found: found[0] if found[0] == self._root else self._twin(found[0]), name)

    def fork_exec(self, original: "Any", /, words: "Any", *others: "Any") -> "Any":
        move_folder = self.mover({"cwd": 4}, follows=True)
        return move_folder(original, words and [self.moved_words(word) for word in words], *others)

    def guard(self, action: str, path: str, target: str) -> None:
        if action == "temporary" or (action != "write" and os.path.lexists(path) == (action == "create")):
            return  # Nothing will change.
        for each in filter(None, (path, target)):
            if self._is_real(each) or (action == "rename" and each in self._above) or self._is_installed(each):
                raise Refusal(errno.EACCES, _REASON, each)

    def mover(self, positions: "dict[str, int]", follows: bool) -> "Callable[..., Any]":
        """Moves the arguments that have these names and positions."""

        def call(original: "Any", /, *given: "Any", **options: "Any") -> "Any":
            arguments, before = list(given), {}
            for name, position in positions.items():
                holder: Any = arguments if position < len(given) else options
                key = position if position < len(given) else name
                path: Any = given[position] if position < len(given) else options.get(name)
                twin = self.moved(path, follows and options.get("follow_symlinks", True))
                dir_fd = options.get("dir_fd", options.get(_DIR_FDS.get(name, "")))
                # A folder's descriptor was moved when it was opened.
                if twin is not path and (dir_fd is None or os.path.isabs(path)):
                    holder[key], before[twin] = twin, os.fspath(path)
            try:
                result = original(*arguments, **options)
            except OSError as error:
                if before and error.errno == errno.EXDEV and original.__name__ in ("rename", "replace"):
                    return _move_across_disks(*arguments, **options)
                if error.filename in before:
                    error.filename = before[error.filename]
                raise
            if before and isinstance(result, io.IOBase):
                _rename_stream(result, *before.values())
            return result

        return call

    def connect(self, original: "Any", /, database: "Any", *arguments: "Any", **options: "Any") -> "Any":
        name, query = database_file(database)
        if name and (twin := self.moved(name)) is not name:
            if os.fsdecode(database).startswith("file:"):
                from urllib.parse import quote

                twin = f"file:{quote(twin)}?{query}"
            database = twin
        return original(database, *arguments, **options)

    def listdir(self, original: "Any", /, path: "Any" = None) -> "Any":
        entries = self._entries(original, path)
        return original(path) if entries is None else entries

    def scandir(self, original: "Any", /, path: "Any" = None) -> "Any":
        entries = self._entries(original, path)
        return original(path) if entries is None else MovedListing(MovedEntry(each, path) for each in entries)

    def _entries(self, list_folder: "Any", path: "Any") -> "list[Any] | None":
        """What a folder holds, if it or one of its entries is moved."""
        place = self._place("." if path is None else path, follows=True)
        if not place or not (self._is_real(place) or place in self._parents):
            return None
        twin = os.fsencode(self._twin(place)) if path and isinstance(os.fspath(path), bytes) else self._twin(place)
        if self._is_real(place):
            return list(list_folder(twin))

        def is_moved(entry: "Any") -> bool:
            return os.path.join(place, os.fsdecode(getattr(entry, "name", entry))) in self._real

        twins = filter(is_moved, list_folder(twin)) if os.path.isdir(twin) else []
        return [*(entry for entry in list_folder(path) if not is_moved(entry)), *twins]

    def _place(self, path: "Any", follows: bool) -> str:
        """Where a path leads. It is empty for a path in the mirror, and for what is not a path."""
        if not path or not isinstance(path, (str, bytes, os.PathLike)) or get_ident() in busy:
            return ""
        busy.add(get_ident())
        try:
            name = os.fsdecode(path)
            absolute = os.path.abspath(name)
            if (absolute + os.sep).startswith(self._root) or absolute.startswith(("/dev/", "/proc/")):
                return ""
            # Below a moved path, the links that count are those of the twin.
            return absolute if ".." not in name and self._is_real(absolute) else resolved(name, follows)
        except (OSError, TypeError, ValueError):
            return ""
        finally:
            busy.discard(get_ident())

    def _is_real(self, path: str) -> bool:
        return not (path + os.sep).startswith(self._root) and is_within(path, self._real)

    def _is_installed(self, path: str) -> bool:
        """Whether the path is in a virtual environment that has no twin, because the recording did not change it."""
        return is_within(path, self._environment) and not path.startswith(self._root) and "__pycache__" not in path

    def _twin(self, path: str) -> str:
        return self._root + os.path.splitdrive(path)[1].lstrip(os.sep)


class MovedEntry:
    """An entry of a twin, whose path begins with the folder that the program asked for."""

    def __init__(self, entry: "Any", folder: "Any") -> None:
        self._entry = entry
        self.path = os.path.join(folder or ".", entry.name)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._entry, name)

    def __fspath__(self) -> "Any":
        return self.path


class MovedListing:
    """What os.scandir returns for a twin."""

    def __init__(self, entries: "Any") -> None:
        self._entries = entries

    def __next__(self) -> "Any":
        return next(self._entries)

    def __iter__(self) -> "MovedListing":
        return self

    def close(self, *_: object) -> None:
        self._entries.close()

    __enter__, __exit__ = __iter__, close


def _rename_stream(stream: "Any", name: "Any") -> None:
    buffered = getattr(stream, "buffer", stream)
    getattr(buffered, "raw", buffered).name = name


def _move_across_disks(src: "Any", dst: "Any", **_: object) -> None:
    """A file beside a moved path may be on another disk than the mirror."""
    import shutil

    (shutil.copytree if os.path.isdir(src) else shutil.copy2)(src, dst)
    (shutil.rmtree if os.path.isdir(src) else os.remove)(src)


def _replace_on_import(user: str, module: str, name: str, call: "Callable[..., Any]") -> None:
    """Replaces a function of an extension module just before `user` imports it, so that other programs pay nothing."""
    waiting = [user]

    def on_event(event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "import" and arguments[0] in waiting:
            waiting.clear()
            try:
                replace(__import__(module), name, call)
            except ImportError:
                return

    if user in sys.modules:
        on_event("import", (user,))
    else:
        sys.addaudithook(on_event)


def _move_imports(mirror: PathMirror) -> None:
    """An editable install, or the program itself, may name the real folder as a place to import from."""
    shims = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [entry if entry == shims else mirror.moved(entry) for entry in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable___") and isinstance(mapping := getattr(module, "MAPPING", None), dict):
            mapping.update({package: mirror.moved(path) for package, path in mapping.items()})

    def find_in_twin(entry: str) -> "Any":
        if (twin := mirror.moved(entry)) is not entry:
            for hook in sys.path_hooks:
                try:
                    return hook(twin)
                except ImportError:
                    continue
            return None
        raise ImportError

    def load_from_twin(loader: "Any", fullname: str, path: str) -> None:
        loader.name, loader.path = fullname, mirror.moved(path)

    sys.path_hooks.insert(0, find_in_twin)
    sys.modules["_frozen_importlib_external"].SourceFileLoader.__init__ = load_from_twin
