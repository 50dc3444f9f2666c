"""The application: its layout, and how it runs."""

import gc
import sys

from rich.terminal_theme import TerminalTheme
from textual import events
from textual.app import App

from agentrewind_cli.views.tui.catalog import Catalog
from agentrewind_cli.views.tui.filters import Filter
from agentrewind_cli.views.tui.keys import Browsing, Redact

# Black, red, green, yellow, blue, magenta, cyan and white. In Textual's own, magenta looks like an error.
_COLOURS = [
    (18, 18, 18), (255, 110, 110), (135, 210, 125), (235, 195, 105),
    (115, 170, 255), (200, 155, 240), (100, 205, 215), (224, 224, 224),
]  # fmt: skip


class Browser(App[None]):
    TITLE = "agentrewind"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    CSS = """
    CursorList, PagePane {
        border: round $foreground 30%;
        border-title-color: $foreground;
        border-subtitle-color: $foreground 80%;
        background: $background;
        overflow-x: hidden;
        scrollbar-size-vertical: 1;
        scrollbar-gutter: stable;
        scrollbar-background: $background;
        &:focus { border: round $primary; border-title-style: bold; }
        & > .list--cursor { background: $foreground 12%; }
        &:focus > .list--cursor { background: $primary 35%; }
    }
    PagePane { padding-left: 1; }
    #lists { layout: horizontal; height: 1fr; }
    SessionsPane { width: 25%; min-width: 18; max-width: 32; }
    DetailPane { height: 1fr; }
    .wide #panes { layout: horizontal; }
    .wide #lists { width: 3fr; }
    .wide DetailPane { width: 2fr; }
    #status, Question { height: 1; background: $panel; text-wrap: nowrap; text-overflow: ellipsis; }
    Question Label { color: $accent; text-style: bold; }
    Question Input { width: 1fr; }
    Question, .asking #status { display: none; }
    .asking Question { display: block; }
    Help { align: center middle; }
    Help PagePane { width: 80; max-width: 100%; height: 23; max-height: 100%; }
    """

    def __init__(self, catalog: Catalog, redact: Redact, *, words: str = "", thinking: bool = False) -> None:
        super().__init__()
        self.ansi_theme_dark = TerminalTheme(_COLOURS[0], _COLOURS[-1], _COLOURS)
        self.panes = Browsing(catalog, Filter(words, thinking=thinking), redact)

    def get_default_screen(self) -> Browsing:
        return self.panes

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent) and not isinstance(event, events.MouseMove) and not event.is_forwarded:
            self.panes.forget_message()
        await super().on_event(event)

    def browse(self) -> None:
        """A failure is raised once the terminal is restored."""
        # Keys must stay fast while a long session loads. So threads switch often, and garbage is collected rarely.
        sys.setswitchinterval(0.001)
        gc.set_threshold(20_000, 10, 1000)
        self.run()
        if self._exception:
            raise self._exception

    def _fatal_error(self) -> None:
        """Textual would print every local variable, and so recorded text. It has no public hook for this."""
        self.panic()
