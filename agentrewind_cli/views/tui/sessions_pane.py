"""The list of sessions, with each fork under its parent."""

from rich.cells import cell_len
from textual.message import Message

from agentrewind_cli.store.sources import SessionFile
from agentrewind_cli.views.grid import fitted
from agentrewind_cli.views.terminal import Span
from agentrewind_cli.views.tui.catalog import Item
from agentrewind_cli.views.tui.lists import CursorList

_STATES = {"recording": (" ●", "green"), "failed": (" ✗", "red"), "unfinished": (" ?", "yellow")}


class SessionsPane(CursorList):
    BORDER_TITLE = "Sessions"

    class Clicked(Message):
        pass

    items: list[Item] = []
    opened: SessionFile | None = None

    @property
    def current(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: list[Item]) -> None:
        if items == self.items:
            return
        files = [item.file for item in items]
        kept = [self.current.file if self.current else None, self.opened]
        self.items = items
        self.resize_list(len(items))
        self.put_cursor(next((files.index(file) for file in kept if file and file in files), 0))

    def go(self, index: int) -> None:
        """The cursor skips headings. Every heading has a session under it."""
        index = max(0, min(index, self.count - 1))
        if self.items and self.items[index].file is None:
            index += -1 if 0 < index < self.cursor else 1
        self.put_cursor(index)

    def spans(self, index: int, width: int) -> list[Span]:
        item = self.items[index]
        if item.file is None:
            return [(item.name.upper(), "dim")]
        tail = [("" if item.forked_at is None else f" @{item.forked_at}", "dim"), _STATES.get(item.state, ("", ""))]
        room = width - len(item.branch) - sum(cell_len(text) for text, _ in tail)
        name = fitted((item.name, "bold cyan" if item.file == self.opened else ""), max(1, room))
        return [(item.branch, "dim"), *name, *tail]

    def clicked(self, index: int) -> None:
        self.go(index)
        self.post_message(self.Clicked())
