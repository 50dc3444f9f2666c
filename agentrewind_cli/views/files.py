"""Patches, lists of changed files, and blame."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentrewind_cli.analysis.changed_files import ChangedFile, PatchedFile
from agentrewind_cli.views.terminal import count_of, one_line, plain, print_styled, print_table, say, some_of

if TYPE_CHECKING:
    from agentrewind_cli.workspace.history.blame import BlamedLine

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def print_patch(patch: bytes) -> None:
    """A pipe or a file gets the exact bytes. A terminal gets colours, no control character and no binary data."""
    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(patch)
        return
    from rich import get_console
    from rich.segment import Segment, Segments
    from rich.style import Style

    part, segments = "header", []
    for line in patch.decode(errors="backslashreplace").removesuffix("\n").split("\n"):
        if line.startswith(("diff --git ", "@@ ")):
            part = "hunk" if line.startswith("@") else "header"
        elif part == "binary":
            continue
        elif line == "GIT binary patch":
            part, line = "binary", "Binary file (a patch in a pipe or a file has its content)"
        style = _LINE_STYLES.get(line[:1], "") if part == "hunk" else "bold"
        segments += [Segment(plain(line), Style.parse(style)), Segment.line()]
    get_console().print(Segments(segments), crop=False)


def print_stat(files: Sequence[PatchedFile]) -> None:
    rows = ([each.status, each.path, each.added, each.removed, ",".join(map(str, each.steps))] for each in files)
    print_table(["status", "path", "added", "removed", "steps"], rows)
    if sys.stdout.isatty():
        added, removed = sum(each.added or 0 for each in files), sum(each.removed or 0 for each in files)
        print_styled((f"{count_of(len(files), 'file')}, {count_of(added, 'line')} added, {removed:,} removed", "dim"))


def print_blame(lines: Sequence["BlamedLine"]) -> None:
    steps = ["-" if each.step is None else f"step {each.step}" for each in lines]
    width, digits = max(map(len, steps), default=0), len(str(len(lines)))
    for step, each in zip(steps, lines, strict=True):
        style = "dim" if each.step is None else "bold yellow"
        print_styled((step.ljust(width), style), (f"  {each.line:{digits}}  ", "dim"), each.text)


def in_words(files: Sequence[ChangedFile], *, whole: bool = False) -> str:
    """As in "modified calc.py; deleted a.txt, b.txt". Unless it is `whole`, a long list is cut."""
    groups: dict[str, list[str]] = {}
    for file in files:
        groups.setdefault(file.status, []).append(one_line(file.path))
    return "; ".join(f"{status} {', '.join(paths) if whole else some_of(paths)}" for status, paths in groups.items())


def say_missing(notes: Sequence[str], left_out: Sequence[str] = (), what: str = "") -> None:
    sys.stdout.flush()
    for note in notes:
        say(note)
    if left_out:
        say(f"{what} lacks {some_of([one_line(path) for path in left_out])}, which snapshots leave out.")
