"""Reports which secret variables a program reads, to gateway/read_variables.py."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any


def install() -> None:
    log = os.path.join(os.environ.get("AGENTREWIND_ENTROPY", ""), "read")

    def report(text: str) -> None:
        try:
            descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
        except OSError:  # The run is over.
            return
        os.write(descriptor, os.fsencode(text + "\n"))
        os.close(descriptor)

    watch(os.environ["AGENTREWIND_VARIABLES"].split(), report)


def watch(names: "Iterable[str]", report: "Callable[[str], None]") -> "Callable[[], None]":
    """Returns the way to stop."""
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__
    # Copying the environment reads every variable. It does so with the very strings that iteration gave it.
    listed = {name: name.encode().decode() for name in names}
    modules: set[str] = set()

    def __getitem__(environ: object, key: "Any") -> "Any":
        if type(key) is str and listed.get(key, key) is not key and listed.pop(key, ""):
            report(key)
        return get(environ, key)

    def __iter__(environ: object) -> "Iterator[Any]":
        if listed and len(modules) != len(sys.modules):
            for file in own_files(modules):
                report(file)
        return (listed.get(key, key) if type(key) is str else key for key in iterate(environ))

    def stop() -> None:
        kind.__getitem__, kind.__iter__ = get, iterate

    kind.__getitem__, kind.__iter__ = __getitem__, __iter__
    return stop


def own_files(seen: "set[str]") -> "Iterator[str]":
    """What the program does with a copy shows only in its source."""
    ours = os.path.dirname(os.__file__), os.path.dirname(__file__)
    for name, module in list(sys.modules.items()):
        if name not in seen:
            seen.add(name)
            file = vars(module).get("__file__") if type(module) is type(sys) else None
            is_library = not isinstance(file, str) or file.startswith(ours) or "-packages" in file
            if file and not is_library and not name.startswith("agentrewind"):
                yield os.path.abspath(file)
