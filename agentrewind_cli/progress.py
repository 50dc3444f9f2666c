"""What a command is busy with. Any layer may say so here, and `views/progress.py` draws it on a terminal."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

_Item = TypeVar("_Item")


class Work:
    def __init__(self, label: str, total: int | None) -> None:
        self.label, self.total = label, total
        self.done = 0
        self.status = ""

    def advance(self, status: str = "") -> None:
        """Counts one more item as done. `status` is a few words to show beside the count."""
        self.done += 1
        self.status = status


under_way: list[Work] = []
"""The outermost comes first."""
pause_bar: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
"""The bar puts its own function here, if there is a terminal to draw on."""


@contextlib.contextmanager
def working(label: str, total: int | None = None) -> Iterator[Work]:
    """Names the work of this block, as in "Copying files". It is shown only once the command has become slow."""
    under_way.append(work := Work(label, total))
    try:
        yield work
    finally:
        under_way.remove(work)


def counted(items: Iterable[_Item], label: str, total: int | None = None) -> Iterator[_Item]:
    """Yields the items. Each counts as done when the next is asked for."""
    with working(label, len(items) if isinstance(items, Sized) else total) as work:
        for item in items:
            yield item
            work.advance()


def paused() -> contextlib.AbstractContextManager[None]:
    """Keeps the bar away from a block in which a program, a prompt or the TUI has the terminal."""
    return pause_bar()
