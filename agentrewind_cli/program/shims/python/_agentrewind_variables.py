"""Tells program/observed_variables.py what a program does with its variables, and which .env files it opens."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any


def install() -> None:
    log = os.path.join(os.environ.get("AGENTREWIND_ENTROPY", ""), "variables")

    def report(*fields: str) -> None:
        try:
            descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
        except OSError:  # The run is over.
            return
        os.write(descriptor, os.fsencode("\0".join([*fields, "", ""][:3]) + "\0"))
        os.close(descriptor)

    def on_event(event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            name = os.path.basename(os.fsdecode(arguments[0]))
            if name.startswith(".env") or name.endswith(".env"):
                report("opened", os.path.abspath(arguments[0]))
                for file in own_files(set()):
                    report("source", file)

    watch(os.environ["AGENTREWIND_VARIABLES"].split(), report)
    sys.addaudithook(on_event)


def watch(names: "Iterable[str]", report: "Callable[..., None]") -> "Callable[[], None]":
    """Starts to report the use of these variables. Returns a function that stops it."""
    kind: Any = type(os.environ)
    get, put, iterate, put_default = kind.__getitem__, kind.__setitem__, kind.__iter__, kind.setdefault
    # Copying the environment reads every variable. It does so with the very strings that iteration gave it.
    listed = {name: _copy(name) for name in names}
    modules: set[str] = set()

    def __getitem__(environ: object, key: "Any") -> "Any":
        if type(key) is str and listed.get(key, key) is not key and listed.pop(key, ""):
            report("read", key)
        return get(environ, key)

    def __setitem__(environ: object, key: "Any", value: "Any") -> None:
        put(environ, key, value)
        if type(key) is str:
            listed[key] = _copy(key)
            report("set", key, value)

    def setdefault(environ: object, key: "Any", value: "Any") -> "Any":
        if type(key) is str and type(value) is str and "://" in value and "\0" not in key + value:
            report("default", key, value)
        return put_default(environ, key, value)

    def __iter__(environ: object) -> "Iterator[Any]":
        if listed and len(modules) != len(sys.modules):
            for file in own_files(modules):
                report("source", file)
        return (listed.get(key, key) if type(key) is str else key for key in iterate(environ))

    def stop() -> None:
        kind.__getitem__, kind.__setitem__, kind.__iter__, kind.setdefault = get, put, iterate, put_default

    kind.__getitem__, kind.__setitem__, kind.__iter__, kind.setdefault = __getitem__, __setitem__, __iter__, setdefault
    return stop


def own_files(seen: "set[str]") -> "Iterator[str]":
    """The program's own source files. Only they show which names it reads from a copy of the environment."""
    ours = os.path.dirname(os.__file__), os.path.dirname(__file__)
    for name, module in list(sys.modules.items()):
        if name not in seen:
            seen.add(name)
            file = vars(module).get("__file__") if type(module) is type(sys) else None
            is_library = not isinstance(file, str) or file.startswith(ours) or "-packages" in file
            if file and not is_library and not name.startswith("agentrewind"):
                yield os.path.abspath(file)


def _copy(name: str) -> str:
    return "".join([name[:1], name[1:]])
