"""A timeline as a table."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.entries import TimelineEntry, action_of, as_text
from agentrewind_cli.session.events import KIND_NAMES, ROOT_LANE
from agentrewind_cli.session.model import Session
from agentrewind_cli.views.files import in_words
from agentrewind_cli.views.grid import Cell, Column, Spans, print_grid
from agentrewind_cli.views.quantities import dollars, duration, local_time, token_total, tokens
from agentrewind_cli.views.suggestions import completed
from agentrewind_cli.views.terminal import count_of, one_line, print_styled, print_table

_TSV = "step kind lane site fingerprint detail tokens flags time duration cost input output annotations"
_CELL = 300
_SHORT = 30
_ROLLBACK = "`agentrewind rollback`"
_KIND_STYLES = {"model": "magenta", "user": "bold green", "bash": "yellow", "edit": "blue", "write": "blue"}
_COLUMNS = (
    Column("step", align="right"),
    Column("time", "dim", expendable=1),
    Column("name", least=14, most=26),
    Column("lane", "dim", least=6, most=6, expendable=5),
    Column("fingerprint", "dim"),
    Column("input → output", least=36),
    Column("took", "dim", "right", expendable=3),
    Column("in/out", "dim", "right", expendable=4),
    Column("cost", "dim", "right", expendable=2),
)


def print_timeline(
    session: Session, entries: Iterable[TimelineEntry], *, header: bool = True, rollback: bool = False
) -> None:
    if rollback:
        command = completed(_ROLLBACK)
        entries = (replace(e, rollback=e.rollback and e.rollback.replace(_ROLLBACK, command)) for e in entries)
    if not sys.stdout.isatty():
        more = [name for name, is_shown in (("rollback", rollback), ("files", session.meta.workspace)) if is_shown]
        print_table([*_TSV.split(), *more], (_tsv_row(entry, more) for entry in entries), header=header)
        return
    meta, wording = session.meta, Wording(session.meta.project)
    if header:
        about = [meta.source, local_time(meta.created_at), meta.project]
        print_styled((one_line(meta.title or session.id, shutil.get_terminal_size().columns), "bold"))
        print_styled((one_line(", ".join(filter(None, about))), "dim"))
    print_grid(_COLUMNS, _with_files(entries, wording), header=header)
    if header and wording.rows:
        print_styled((wording.totals(), "dim"))


def _with_files(entries: Iterable[TimelineEntry], wording: "Wording") -> Iterator[list[Cell] | Cell]:
    """A step's files come after the observed tool calls that share its number, and that changed them."""
    for _, rows in groupby(entries, lambda entry: entry.step):
        files = []
        for entry in rows:
            yield from wording.lines(entry)
            files += entry.files
        if files:
            yield in_words(files), "blue"


def _input_of(entry: TimelineEntry) -> str:
    """What went into the step."""
    if entry.kind == "tool_call":
        return action_of(entry.command, entry.paths, entry.args)
    if entry.kind in ("message", "note"):
        return "" if entry.role == "assistant" else entry.text or ""
    return entry.prompt or entry.input or entry.key or (entry.endpoint if entry.text is None else "")


def _output_of(entry: TimelineEntry) -> str:
    """What came out of the step."""
    if entry.error:
        return entry.error_message
    if entry.tool_calls is not None:
        thought = f"(thinking: {entry.reasoning})" if entry.reasoning else ""
        calls = f"(calls {', '.join(entry.tool_calls)})" if entry.tool_calls else ""
        return " ".join(filter(None, (thought, entry.text, calls)))
    if entry.draws is not None:
        return count_of(entry.draws, "automatic draw")
    if entry.role == "assistant":
        return entry.text or ""
    return as_text(next((value for value in (entry.result, entry.value, entry.status) if value is not None), None))


def _flags(entry: TimelineEntry) -> list[str]:
    flags = {
        "error": entry.error,
        "refused": entry.outcome == "refused",
        "destructive": entry.destructive,
        "by-user": entry.by_user,
        entry.provenance: entry.provenance != "live",
    }
    return [name for name, is_set in flags.items() if is_set]


def _tsv_row(entry: TimelineEntry, more: list[str]) -> list[object]:
    optional = {"rollback": entry.rollback, "files": in_words(entry.files, whole=True)}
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
        one_line(_input_of(entry), None if entry.command else _CELL),
        one_line(_output_of(entry), _CELL),
        " | ".join(annotation.text for annotation in entry.annotations),
        *(optional[name] for name in more),
    ]


class Wording:
    """The rows for a terminal, where room is short: paths are relative to the project, and models go in the totals."""

    def __init__(self, project: str) -> None:
        folder = project.rstrip("/\\")
        self._inside = re.compile(rf"(?<![\w/.~-]){re.escape(folder)}[/\\](?=[\w.])") if folder else None
        self._day = ""
        self._spend = Spend.unknown()
        self._models: dict[str, None] = {}
        self._errors = 0
        self.rows = 0

    def lines(self, entry: TimelineEntry) -> Iterator[list[Cell] | Cell]:
        self._count(entry)
        day, _, clock = local_time(entry.time, "%Y-%m-%d %H:%M:%S").partition(" ")
        if day > self._day:
            if self._day:
                yield day, "dim"
            self._day = day
        usage = entry.usage
        yield [
            (str(entry.step) if entry.step >= 0 else "", "dim" if entry.observed or entry.kind == "note" else ""),
            clock,
            label_of(entry),
            "" if entry.lane == ROOT_LANE else entry.lane,
            entry.fingerprint or "",
            self.input_and_output(entry),
            duration(entry.duration_ms),
            f"{usage.input_tokens or 0}/{usage.output_tokens or 0}" if usage and usage.tokens else "",
            dollars(usage),
        ]
        if thought := entry.reasoning or (entry.thinking and entry.text):
            yield thought, "dim italic"
        if entry.rollback:
            if entry.command and len(entry.command) > _SHORT:
                yield f"$ {one_line(entry.command, 2 * _CELL)}", "yellow"
            yield entry.rollback, "green" if entry.restorable else "red"
        for annotation in entry.annotations:
            author = f" by {annotation.author}" if annotation.author else ""
            yield f"{annotation.severity or 'comment'}{author}: {annotation.text}", "italic cyan"

    def totals(self) -> str:
        counts = [count_of(self.rows, "row"), count_of(self._errors, "error") if self._errors else ""]
        used = token_total(self._spend)
        return ", ".join(filter(None, [*counts, used, dollars(self._spend), *map(one_line, self._models)]))

    def _count(self, entry: TimelineEntry) -> None:
        self.rows += 1
        self._errors += entry.error
        self._models[entry.model] = None
        if entry.usage and entry.provenance == "live":
            self._spend.add(entry.usage)

    def input_and_output(self, entry: TimelineEntry, *, marks_problems: bool = True) -> Spans:
        # Every edit overwrites something, so an edit is not flagged as destructive.
        is_plain_edit = not entry.command and set(entry.destructive) <= {"edit", "write"}
        flags = [flag for flag in _flags(entry) if flag != "destructive" or not is_plain_edit]
        if not marks_problems:  # The caller marks errors and destructive steps itself.
            flags = [flag for flag in flags if flag not in ("error", "destructive")]
        asked = _brief_input(entry) if entry.command or not entry.paths else ", ".join(map(self._path, entry.paths))
        answered = "" if entry.thinking else _output_of(replace(entry, reasoning=""))
        asked, answered = (self._relative(text[: 8 * _CELL]) for text in (asked, answered))
        is_reply = entry.kind == "model_call" or entry.role == "assistant"
        input_style, output_style = ("dim", "") if is_reply else ("", "dim")
        return Spans(
            (f"[{', '.join(flags)}]" if flags else "", "bold red" if entry.error or entry.destructive else "yellow"),
            (asked, "bold" if entry.role == "user" or entry.prompt else input_style),
            (answered and f"→ {answered}", "red" if entry.error else output_style),
        )

    def _path(self, path: str) -> str:
        """Shorten a long path from the left. A cell is cut on the right, which would lose the file's name."""
        folders = re.split(r"[/\\]", path := self._relative(path))
        return path if len(path) <= _SHORT or len(folders) < 3 else "/".join(["…", *folders[-2:]])

    def _relative(self, text: str) -> str:
        return self._inside.sub("", text) if self._inside else text


def label_of(entry: TimelineEntry) -> Cell:
    kind = "thinking" if entry.thinking else entry.category or entry.role or KIND_NAMES[entry.kind].word
    name = entry.name or entry.source or entry.site
    label = f"{kind} {name}" if name and kind != "note" else kind
    if entry.category:
        label = name
    return f"> {label}" if entry.nested else label, _KIND_STYLES.get(kind, "cyan")


def _brief_input(entry: TimelineEntry) -> str:
    if entry.command or not isinstance(entry.args, dict):
        return _input_of(entry)
    if entry.category in ("read", "edit", "write"):
        return " ".join(map(as_text, entry.args.values()))
    return " ".join(f"{name}={as_text(value)}" for name, value in entry.args.items())
