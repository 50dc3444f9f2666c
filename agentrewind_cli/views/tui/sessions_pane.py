"""The list of sessions, with each fork under its parent."""

from rich.cells import cell_len
from textual.message import Message

from agentrewind_cli.store.sources import SessionFile
from agentrewind_cli.views.grid import fitted
from agentrewind_cli.views.tui.catalog import Item
from agentrewind_cli.views.tui.lists import CursorList, StyledText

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
        places = [item.place for item in items]
        kept = [self.current.place if self.current else None, self.opened]
        self.items = items
        self.resize_list(len(items))
        self.put_cursor(next((places.index(place) for place in kept if place and place in places), 0))

    def go(self, index: int) -> None:
        """Passes over headings. Each has a session under it."""
        index = max(0, min(index, self.count - 1))
        if self.items and self.items[index].place is None:
            index += -1 if 0 < index < self.cursor else 1
        self.put_cursor(index)

    def spans(self, index: int, width: int) -> list[StyledText]:
        item = self.items[index]
        if item.place is None:
            return [(item.name.upper(), "dim")]
        tail = [(f" @{item.forked_at}" * (item.forked_at is not None), "dim"), _STATES.get(item.state, ("", ""))]
        room = width - len(item.branch) - sum(cell_len(text) for text, _ in tail)
        name = fitted((item.name, "bold cyan" if item.place == self.opened else ""), max(1, room))
        return [(item.branch, "dim"), *name, *tail]

    def clicked(self, index: int) -> None:
        self.go(index)
        self.post_message(self.Clicked())
