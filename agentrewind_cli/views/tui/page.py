"""Styled text of any length, wrapped once and drawn a line at a time."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from rich.cells import chop_cells
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from agentrewind_cli.views.terminal import Span, plain
from agentrewind_cli.views.tui.lists import MOVING_KEYS, strip_of

_FOUND = "black on yellow"


class Page:
    """The line ends are part of the spans' texts."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        safe = [(plain(text).expandtabs(4), style) for text, style in spans if text]
        self.text = "".join(text for text, _ in safe)
        self._ends = list(accumulate(len(text) for text, _ in safe))
        self._styles = [style for _, style in safe]

    def lines(self, width: int) -> Iterator[tuple[int, int]]:
        """Where each line begins and ends. It breaks after a space, if there is one."""
        start = 0
        for paragraph in self.text.rstrip("\n").split("\n"):
            end = start + len(paragraph)
            while (stop := self._reach(start, end, width)) < end:
                stop = self.text.rfind(" ", start + width // 8, stop) + 1 or stop
                yield start, stop
                start = stop
            yield start, end
            start = end + 1

    def spans(self, start: int, end: int, query: str = "") -> Iterator[Span]:
        pattern = re.compile(re.escape(query), re.IGNORECASE)
        found = pattern.finditer(self.text, max(0, start - len(query) + 1), end + len(query) - 1) if query else ()
        for match in found:
            first, last = max(start, match.start()), min(end, match.end())
            yield from self._styled(start, first)
            yield self.text[first:last], _FOUND
            start = last
        yield from self._styled(start, end)

    def _styled(self, start: int, end: int) -> Iterator[Span]:
        while start < end:
            index = bisect_right(self._ends, start)
            stop = min(end, self._ends[index])
            yield self.text[start:stop], self._styles[index]
            start = stop

    def _reach(self, start: int, end: int, width: int) -> int:
        piece = self.text[start : min(end, start + width)]
        return start + (len(piece) if piece.isascii() else max(1, len(chop_cells(piece, width)[0])))


class PagePane(ScrollView, can_focus=True):
    BINDINGS = MOVING_KEYS

    page = Page()
    query_text = ""
    _rows: list[tuple[int, int]] = []
    _wrapped_to = 0

    def show(self, page: Page, *, keep_scroll: bool = False) -> None:
        """A new page opens at its first match of the search."""
        self.page = page
        self._wrap()
        if not keep_scroll:
            found = re.search(re.escape(self.query_text), page.text, re.IGNORECASE) if self.query_text else None
            line = bisect_right(self._rows, found.start(), key=lambda row: row[0]) - 1 if found else 0
            top = line - 2 if line >= self.scrollable_content_region.height else 0
            self._scroll_to_line(top)
            if top:
                self.call_after_refresh(self._scroll_to_line, top)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        spans = self.page.spans(*self._rows[index], self.query_text) if index < len(self._rows) else ()
        return strip_of(spans, self.scrollable_content_region.width, self.rich_style)

    def on_resize(self) -> None:
        if self._wrapped_to != self.scrollable_content_region.width:
            self._wrap()

    def action_move(self, lines: int) -> None:
        self._scroll_to_line(self.scroll_offset.y + lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.scrollable_content_region.height - 1))

    def action_first(self) -> None:
        self._scroll_to_line(0)

    def action_last(self) -> None:
        self._scroll_to_line(len(self._rows))

    def _scroll_to_line(self, line: int) -> None:
        self.scroll_to(y=line, animate=False, force=True)

    def _wrap(self) -> None:
        self._wrapped_to = self.scrollable_content_region.width
        self._rows = list(self.page.lines(self._wrapped_to if self._wrapped_to > 1 else 80))
        self.virtual_size = Size(1, len(self._rows))
        self.refresh()
