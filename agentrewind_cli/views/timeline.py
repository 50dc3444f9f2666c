"""A timeline as a table."""

import sys
from collections.abc import Iterable

from agentrewind_cli.analysis.entries import Entry, as_text
from agentrewind_cli.session.events import ROOT_LANE
from agentrewind_cli.views.grid import Cell, Column, print_grid
from agentrewind_cli.views.quantities import dollars, duration, local_time, tokens
from agentrewind_cli.views.terminal import count_of, one_line, print_table

_TSV = "step kind lane site fingerprint detail tokens flags time duration cost input output annotations"
_CELL = 300
_KIND_STYLES = {"model": "magenta", "user": "bold green", "bash": "yellow", "edit": "blue", "write": "blue"}
_COLUMNS = (
    Column("step", align="right"),
    Column("time", "dim", expendable=3),
    Column("kind"),
    Column("name", least=10),
    Column("lane", "dim", least=6, expendable=6),
    Column("fingerprint", "dim"),
    Column("input", least=20),
    Column("output", least=14),
    Column("took", "dim", "right", expendable=4),
    Column("tokens", "dim", "right", expendable=5),
    Column("cost", "dim", "right", expendable=2),
    Column("flags", "red", least=9),
)


def print_timeline(entries: Iterable[Entry], *, header: bool = True, rollback: bool = False) -> None:
    if sys.stdout.isatty():
        print_grid(_COLUMNS, (line for entry in entries for line in _lines(entry)), header=header)
        return
    columns = _TSV.split() + ["rollback"] * rollback
    print_table(columns, (_record(entry)[: len(columns)] for entry in entries), header=header)


def input_of(entry: Entry) -> str:
    """What went into the step."""
    if entry.kind == "tool_call":
        return entry.command or ", ".join(entry.paths) or as_text(entry.args)
    if entry.kind in ("message", "note"):
        return "" if entry.role == "assistant" else entry.text or ""
    return entry.input or entry.key or (entry.endpoint if entry.text is None else "")


def output_of(entry: Entry) -> str:
    """What came of it."""
    if entry.error:
        return entry.error_message
    if entry.tool_calls is not None:
        thought = f"(thinking: {entry.reasoning})" if entry.reasoning else ""
        calls = f"-> {', '.join(entry.tool_calls)}" if entry.tool_calls else ""
        return " ".join(filter(None, (thought, entry.text, calls)))
    if entry.draws is not None:
        return count_of(entry.draws, "automatic draw")
    if entry.role == "assistant":
        return entry.text or ""
    return as_text(next((value for value in (entry.result, entry.value, entry.status) if value is not None), None))


def _flags(entry: Entry) -> list[str]:
    flags = {
        "error": entry.error,
        "refused": entry.outcome == "refused",
        "destructive": entry.destructive,
        "by-user": entry.by_user,
        entry.provenance: entry.provenance != "live",
    }
    return [name for name, is_set in flags.items() if is_set]


def _record(entry: Entry) -> list[object]:
    details = {key: getattr(entry, key) for key in ("model", "name", "category", "source", "role")}
    flags = _flags(entry) + [name for name in ("streamed", "observed", "thinking", "nested") if getattr(entry, name)]
    return [
        entry.step,
        entry.kind,
        entry.lane,
        entry.site,
        entry.fingerprint,
        " ".join(f"{key}={value}" for key, value in details.items() if value),
        tokens(entry.usage),
        ",".join(flags),
        entry.time,
        duration(entry.duration_ms),
        dollars(entry.usage),
        one_line(input_of(entry), None if entry.command else _CELL),
        one_line(output_of(entry), _CELL),
        " | ".join(annotation.text for annotation in entry.annotations),
        entry.rollback,
    ]


def _lines(entry: Entry) -> Iterable[list[Cell] | Cell]:
    kind = "thinking" if entry.thinking else entry.category or entry.role or entry.kind.removesuffix("_call")
    kind = "tool" if kind == "other" else kind
    usage = entry.usage
    yield [
        (str(entry.step) if entry.step >= 0 else "", "dim" if entry.observed or entry.kind == "note" else ""),
        local_time(entry.time, "%H:%M:%S"),
        ("> " * entry.nested + kind, _KIND_STYLES.get(kind, "cyan")),
        entry.name or entry.source or entry.site or entry.model,
        "" if entry.lane == ROOT_LANE else entry.lane,
        entry.fingerprint or "",
        input_of(entry),
        (output_of(entry), "red" if entry.error else ""),
        duration(entry.duration_ms),
        f"{usage.input_tokens or 0}/{usage.output_tokens or 0}" if usage and usage.tokens else "",
        dollars(usage),
        ",".join(_flags(entry)),
    ]
    if entry.rollback:
        yield entry.rollback, "green" if entry.restorable else "red"
    for annotation in entry.annotations:
        yield f"{annotation.author or 'annotation'}: {annotation.text}", "italic"
