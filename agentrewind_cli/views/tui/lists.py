"""A list with a cursor that draws only the lines in view, so that its length costs nothing."""

from collections.abc import Iterable

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from agentrewind_cli.views.terminal import Span, plain

_MARGIN = 2


def at_once(keys: str, action: str) -> Binding:
    """A binding that acts before the next key is routed. Otherwise, fast typing after `/` would run commands."""
    return Binding(keys, action, priority=True)


def strip_of(spans: Iterable[Span], width: int, base: Style) -> Strip:
    segments = [Segment(plain(text), base + Style.parse(style or "none")) for text, style in spans]
    return Strip(segments).adjust_cell_length(width, base)


MOVING_KEYS: list[BindingType] = [
    at_once("down,j", "move(1)"),
    at_once("up,k", "move(-1)"),
    at_once("pagedown,space,ctrl+d", "page(1)"),
    at_once("pageup,b,ctrl+u", "page(-1)"),
    at_once("home,g", "first"),
    at_once("end,G", "last"),
]


class CursorList(ScrollView, can_focus=True):
    COMPONENT_CLASSES = {"list--cursor"}
    BINDINGS = MOVING_KEYS

    class Moved(Message):
        pass

    cursor = 0
    count = 0

    def spans(self, index: int, width: int) -> list[Span]:
        raise NotImplementedError

    def placeholder(self) -> str:
        return ""

    def resize_list(self, count: int) -> None:
        self.count = count
        self.cursor = max(0, min(self.cursor, count - 1))
        self.virtual_size = Size(1, count)
        self.refresh()

    def go(self, index: int) -> None:
        """A move that the user asked for."""
        self.put_cursor(index)

    def put_cursor(self, index: int) -> None:
        self.cursor = max(0, min(index, self.count - 1))
        self._reveal()
        # A list that has just grown can scroll further only after the next layout.
        self.call_after_refresh(self._reveal)
        self.refresh()
        self.post_message(self.Moved())

    def _reveal(self) -> None:
        height, top = self.scrollable_content_region.height, self.scroll_offset.y
        margin = min(_MARGIN, max(0, height - 1) // 2)
        is_far = not top - height <= self.cursor < top + 2 * height
        lowest, highest = self.cursor + margin + 1 - height, self.cursor - margin
        wanted = self.cursor - height // 2 if is_far else min(max(top, lowest), highest)
        if height and wanted != top:
            self.scroll_to(y=wanted, animate=False, force=True)

    def render_line(self, y: int) -> Strip:
        index, width, base = y + self.scroll_offset.y, self.scrollable_content_region.width, self.rich_style
        if index >= self.count:
            return strip_of([(f" {self.placeholder()}" if index == 0 else "", "dim")], width, base)
        is_current = index == self.cursor
        if is_current:
            base += Style(bgcolor=self.get_component_rich_style("list--cursor").bgcolor)
        return strip_of([("▌" if is_current else " ", "cyan"), *self.spans(index, width - 1)], width, base)

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and (index := offset.y + self.scroll_offset.y) < self.count:
            self.clicked(index)

    def clicked(self, index: int) -> None:
        self.go(index)

    def action_move(self, lines: int) -> None:
        self.go(self.cursor + lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.scrollable_content_region.height - 1))

    def action_first(self) -> None:
        self.go(0)

    def action_last(self) -> None:
        self.go(self.count - 1)
