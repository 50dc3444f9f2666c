"""The steps of the open session, one a line."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import chain

from rich.cells import cell_len

from agentrewind_cli.analysis.entries import TimelineEntry, entry_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import ROOT_LANE
from agentrewind_cli.store.annotations import Annotation
from agentrewind_cli.views.grid import Cell, Spans, fitted
from agentrewind_cli.views.quantities import dollars, duration, local_time
from agentrewind_cli.views.terminal import Span
from agentrewind_cli.views.timeline import Wording, label_of
from agentrewind_cli.views.tui.feed import FeedRow, SessionPass
from agentrewind_cli.views.tui.filters import Filter, is_annotated
from agentrewind_cli.views.tui.lists import CursorList

_ROOMY, _WIDE = 80, 110
_CACHED_LINES = 2000


class TimelinePane(CursorList):
    def __init__(self, wanted: Filter) -> None:
        super().__init__()
        self.wanted = wanted
        self.reading = SessionPass()
        self.annotations: dict[int, list[Annotation]] = {}
        self.query_text = ""
        self.is_following = False
        self._shown: list[int] = []
        """Positions in the reading of the steps that pass the filter."""
        self._filtered = 0
        self._digits = 1
        self._anchor = (-1, 0)
        """The `_identity` of the step that the user chose. The cursor returns to it after a new filter or pass."""
        self._wording = Wording("")
        self._lines: dict[tuple[int, int], list[Span]] = {}

    @property
    def position(self) -> int | None:
        return self._shown[self.cursor] if self._shown else None

    @property
    def current(self) -> FeedRow | None:
        return None if self.position is None else self.reading.steps[self.position]

    def reset(self) -> None:
        self._anchor, self.is_following = (-1, 0), False
        self.show(SessionPass(), {})

    def show(self, reading: SessionPass, annotations: dict[int, list[Annotation]]) -> None:
        if reading is not self.reading or annotations is not self.annotations:
            self.reading, self.annotations = reading, annotations
            self._wording = Wording(reading.session.meta.project if reading.session else "")
            self.narrow(self.wanted)
        elif self._filtered < len(reading.steps):
            self._filter_new_steps()
            if self.is_following:
                self.put_cursor(self.count - 1)

    def narrow(self, wanted: Filter) -> None:
        self.wanted, self._shown, self._filtered = wanted, [], 0
        self._lines.clear()
        self._filter_new_steps()
        began, offset = self._anchor
        self.put_cursor(self.count if self.is_following else bisect_left(self._shown, self._start_of(began) + offset))

    def go(self, index: int) -> None:
        self.put_cursor(index)
        self.is_following = False
        if self.position is not None:
            self._anchor = self._identity(self.position)

    def action_last(self) -> None:
        super().action_last()
        self.is_following = True

    def find(self, test: Callable[[FeedRow], bool], direction: int, start: int | None = None) -> int | None:
        """The next line that passes, from `start` or else after the cursor. The search wraps around at the end."""
        start = min(self.cursor + direction if start is None else start, self.count)
        ahead = chain(range(start, self.count), range(start))
        behind = chain(range(start, -1, -1), range(self.count - 1, start, -1))
        return next((line for line in (ahead if direction > 0 else behind) if test(self._step(line))), None)

    def turn_start(self, direction: int) -> int | None:
        """The first line of the next turn. Backwards, the nearest first line of a turn above the cursor."""
        if direction > 0:
            line = bisect_left(range(self.count), self._turn(self.cursor) + 1, key=self._turn) if self.count else 0
            return line if line < self.count else None
        return bisect_left(range(self.count), self._turn(self.cursor - 1), key=self._turn) if self.cursor else None

    def placeholder(self) -> str:
        if self.reading.steps:
            return "No step passes the filter. Esc clears it."
        return "No steps." if self.reading.is_done else "Reading…"

    def spans(self, index: int, width: int) -> list[Span]:
        step, key = self._step(index), (self._shown[index], width)
        if key not in self._lines:
            if len(self._lines) > _CACHED_LINES:
                self._lines.clear()
            self._lines[key] = self._cells(_entry(step.row, self.wanted.thinking), width - 3 - self._digits)
        event = step.row.event
        style = "" if event.numbered else "dim"
        if self.query_text and self.query_text in step.text:
            style = "black on yellow"
        elif index and self._turn(index) != self._turn(index - 1):
            style = "bold green"
        mark = ("!", "bold yellow") if step.is_destructive else (" ", "")
        if step.row.error:
            mark = ("✗", "bold red")
        number = str(event.step) if event.step >= 0 else ""

        note = "*" if is_annotated(step, self.annotations) else " "
        return [(number.rjust(self._digits), style), (note, "bold cyan"), mark, (" ", ""), *self._lines[key]]

    def _cells(self, entry: TimelineEntry, width: int) -> list[Span]:
        before = _cell((local_time(entry.time, "%H:%M:%S"), "dim"), 9) if width >= _WIDE and entry.time else []
        before += _cell(label_of(entry), 16 if width >= _ROOMY else 14)
        before += _cell((f"[{entry.lane}]", "dim"), min(len(entry.lane) + 3, 9)) if entry.lane != ROOT_LANE else []
        after = [(f"{duration(entry.duration_ms):>6}", "dim")] if width >= _ROOMY else []
        after += [(f"{dollars(entry.usage):>9}", "dim")] if width >= _WIDE else []
        room = width - sum(cell_len(text) for text, _ in before + after)
        return [*before, *_cell(self._words(entry), room), *after]

    def _words(self, entry: TimelineEntry) -> Cell:
        if entry.thinking:
            return entry.text or "", "dim italic"
        words = self._wording.input_and_output(entry, marks_problems=False)
        if entry.reasoning:
            return Spans((entry.reasoning, "dim italic"), *words.spans)
        if entry.tool_calls and not (entry.input or entry.text or entry.error) and entry.provenance == "live":
            return f"calls {', '.join(entry.tool_calls)}", "dim"
        return words

    def _filter_new_steps(self) -> None:
        steps, end = self.reading.steps, len(self.reading.steps)
        was_empty = not self._shown
        self._shown += [i for i in range(self._filtered, end) if self.wanted.passes(steps[i], self.annotations)]
        self._filtered = end
        digits = len(str(steps[end - 1].row.event.step)) if end else 1
        if digits != self._digits:
            self._digits = digits
            self._lines.clear()
        self.resize_list(len(self._shown))
        if was_empty:
            self.post_message(self.Moved())

    def _step(self, line: int) -> FeedRow:
        return self.reading.steps[self._shown[line]]

    def _turn(self, line: int) -> int:
        return self._step(line).row.event.turn or 0

    def _identity(self, position: int) -> tuple[int, int]:
        """A step's `began`, and its offset among the steps with that tick: observed tool calls share their caller's."""
        began = self.reading.steps[position].row.event.began
        return began, position - self._start_of(began)

    def _start_of(self, began: int) -> int:
        return bisect_left(self.reading.steps, began, key=lambda step: step.row.event.began)


def _entry(row: Row, thinking: bool) -> TimelineEntry:
    """A tool's result is on the line above, so the model call that was sent it need not repeat it."""
    entry = entry_of(row, thinking=thinking)
    if row.prompt and row.prompt.messages and row.prompt.messages[-1].role == "tool":
        entry.input = ""
    return entry


def _cell(cell: Cell, width: int) -> list[Span]:
    """Exactly this wide, with a space at its end."""
    spans = [(f"{text} ", style) for text, style in fitted(cell, max(1, width - 1))]
    return [*spans, (" " * (width - sum(cell_len(text) for text, _ in spans)), "")]
