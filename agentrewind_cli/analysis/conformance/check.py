"""One check of one plugin, and the helpers that all checks use."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

_SHOWN = 200


@dataclass(frozen=True)
class Check:
    """Call it to run it. It raises AssertionError if the plugin fails, and SkipTest if there is nothing to test."""

    name: str
    _run: Callable[[], object]

    def __call__(self) -> None:
        try:
            self._run()
        except (AssertionError, SkipTest):
            raise
        except (Exception, SystemExit) as error:
            context = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
            raise AssertionError(f"It raised {type(error).__name__}({_short(str(error))}){context}.") from error

    def __str__(self) -> str:
        return self.name


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def expect_equal(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise AssertionError(f"{what} is {_short(repr(found))}, not {_short(repr(wanted))}.")


def shipped_samples(plugin: object, kind: str, name: str) -> list[Path]:
    """Returns the files in `samples/KINDs/NAME/` of the plugin's top-level package."""
    package = sys.modules.get(type(plugin).__module__.partition(".")[0])
    folders = (Path(root, "samples", f"{kind}s", name) for root in getattr(package, "__path__", ()))
    return sorted(path for folder in folders for path in folder.glob("[!.]*"))


def _short(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."


@contextlib.contextmanager
def trying(what: str) -> Iterator[None]:
    """Adds `what`, which describes the plugin's input, to any exception that the plugin raises."""
    try:
        yield
    except Exception as error:
        error.add_note(what)
        raise


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="agentrewind-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def cuts(size: int, most: int) -> range:
    """Returns the lengths at which to cut data of this size: all of them, or about `most` if there are more."""
    return range(0, size, size // most + 1)
