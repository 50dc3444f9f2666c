"""The line in which the user types, and the list of keys."""

from collections.abc import Callable, Iterator

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from agentrewind_cli.views.terminal import Span
from agentrewind_cli.views.tui.filters import FLAGS, TYPES
from agentrewind_cli.views.tui.lists import at_once
from agentrewind_cli.views.tui.page import Page, PagePane

KEYS = {
    "↑ ↓  k j": "Move; PgUp and PgDn by a page",
    "g  G": "First step; last step, and follow new ones",
    "]  [": "Next, previous turn",
    "e  E": "Next, previous error (marked ✗)",
    "x  X": "Next, previous destructive step (marked !)",
    "m  M": "Next, previous annotated step (marked *)",
    ":": "Go to a step by its number",
    "/  n  N": "Search; next, previous match",
    "f  t": "Filter; show or hide thinking",
    "Enter": "Copy the rollback hint; open a session",
    "p  d": "The whole prompt; its diff against the call before",
    "c  i": "The checkpoint state; about the session",
    "J  K  y": "Scroll the detail down, up; copy it",
    "a": "Annotate the step",
    "Tab  s  z": "Next pane (also ← →); hide the sessions; zoom the pane",
    "Esc": "Undo the zoom, the view, the search, then the filter",
    "?  q": "These keys; quit",
}


class Question(Horizontal):
    """An input line that replaces the status line until the user presses Enter or Esc."""

    BINDINGS = [at_once("escape,ctrl+c", "cancel"), at_once("tab,shift+tab", "stay")]

    @property
    def is_open(self) -> bool:
        return self.screen.has_class("asking")

    def compose(self) -> ComposeResult:
        yield Label(markup=False)
        yield Input(compact=True, select_on_focus=False)

    def ask(
        self,
        label: str,
        answered: Callable[[str | None], None],
        typed: Callable[[str], object] | None = None,
        *,
        value: str = "",
        example: str = "",
    ) -> None:
        """`answered` gets None after Esc."""
        self._answered, self._typed, self._back = answered, typed, self.screen.focused
        self.query_one(Label).update(f" {label} ")
        field = self.query_one(Input)
        with field.prevent(Input.Changed):
            field.value, field.placeholder, field.cursor_position = value, example, len(value)
        self.screen.add_class("asking")
        self.screen.set_focus(field)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._typed and event.value == event.input.value:  # If keys come fast, only the last one counts.
            self._typed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close(event.value)

    def on_input_blurred(self) -> None:
        if self.app.app_focus and not self.query_one(Input).has_focus:
            self.action_cancel()

    def action_cancel(self) -> None:
        self._close(None)

    def action_stay(self) -> None:
        pass

    def _close(self, answer: str | None) -> None:
        if self.is_open:
            self._typed = None
            self.screen.set_focus(self._back)
            self.screen.remove_class("asking")
            self._answered(answer)


class Help(ModalScreen[None]):
    BINDINGS = [at_once("escape,q,question_mark,enter", "dismiss")]

    def compose(self) -> ComposeResult:
        pane = PagePane()
        pane.page, pane.border_title, pane.border_subtitle = Page(_help()), "Keys", "Esc closes"
        yield pane


def _help() -> Iterator[Span]:
    for keys, purpose in KEYS.items():
        yield from ((keys.ljust(12), "bold cyan"), (f"{purpose}\n", ""))
    yield "\nFilter words  ", "bold"
    yield " ".join([*TYPES, *FLAGS, "turn:N from:N to:N site:TEXT lane:NAME"]), "cyan"
    yield ", or text to look for.", ""
