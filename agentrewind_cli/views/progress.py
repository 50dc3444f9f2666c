"""A progress bar on stderr, where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentrewind_cli.views.terminal import one_line


@contextmanager
def progress_bar(noun: str, total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function to call after each item, with a short status text."""
    if not sys.stderr.isatty():
        yield lambda status: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    words = TextColumn(noun + " {task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), words, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda status: bar.update(task, advance=1, description=one_line(status, 60))
