"""What `grep` found."""

import shutil
import sys
from collections.abc import Iterable
from itertools import groupby

from rich.cells import cell_len, set_cell_size

from agentrewind_cli.analysis.grep import GrepHit
from agentrewind_cli.views.quantities import local_time
from agentrewind_cli.views.terminal import one_line, plain, print_styled, print_table

_TSV = ("session", "step", "kind", "name", "field", "text")
_LABEL = 20
_FLAT = str.maketrans("\t\n", "  ")


def print_hits(hits: Iterable[GrepHit]) -> None:
    if not sys.stdout.isatty():
        print_table(_TSV, ([getattr(hit, name) for name in _TSV] for hit in hits))
        return
    room = max(20, shutil.get_terminal_size().columns - _LABEL - 10)
    for number, ((session, _), group) in enumerate(groupby(hits, lambda hit: (hit.session, hit.path))):
        if number:
            print()
        for position, hit in enumerate(group):
            if not position:
                print_styled((one_line(session), "bold cyan"), (f"  {local_time(hit.time)}", "dim"))
            before, match, after = _around(hit, room)
            print_styled((f"{hit.step:>5}  ", "green"), (_label(hit), "dim"), before, (match, "bold red"), after)


def _label(hit: GrepHit) -> str:
    field = hit.field.partition(".")[0]
    if hit.kind == "model_call":
        label = hit.field.replace(".", " ") if field == "prompt" else f"model {field}"
    else:
        label = hit.name if hit.kind == "message" else f"{one_line(hit.name or hit.kind, _LABEL - 7)} {field}"
    return one_line(label, _LABEL).ljust(_LABEL + 2)


def _around(hit: GrepHit, room: int) -> tuple[str, str, str]:
    """The text before the match, the match and the text after it, cut to fit one line."""
    parts = hit.text[: hit.start].lstrip(), hit.text[hit.start : hit.end], hit.text[hit.end :]
    before, match, after = (plain(part.translate(_FLAT)) for part in parts)
    match = _start_of(match, room - 2)
    spare = room - cell_len(match)
    before = _start_of(before[::-1], max(spare // 3, spare - cell_len(after), 1))[::-1]
    return before, match, _start_of(after, spare - cell_len(before))


def _start_of(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, max(0, width - 1)) + "…"
