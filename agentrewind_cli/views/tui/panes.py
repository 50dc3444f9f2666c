"""The three panes. They are kept consistent with each other and with the files on disk."""

import threading
from functools import partial

from textual.app import ComposeResult
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Static

from agentrewind_cli.analysis.effects.destruction import hint_of
from agentrewind_cli.views.tui import status
from agentrewind_cli.views.tui.catalog import Catalog, file_of
from agentrewind_cli.views.tui.detail_pane import DetailPane
from agentrewind_cli.views.tui.dialogs import Question
from agentrewind_cli.views.tui.feed import Feed, describe
from agentrewind_cli.views.tui.filters import Filter
from agentrewind_cli.views.tui.sessions_pane import SessionsPane
from agentrewind_cli.views.tui.timeline_pane import TimelinePane

_POLL = 0.1
_RELIST = 2.0
_SESSIONS_A_SECOND = 200


class Panes(Screen[None]):
    AUTO_FOCUS = "TimelinePane"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (150, "wide")]

    def __init__(self, catalog: Catalog, wanted: Filter) -> None:
        super().__init__()
        self.catalog = catalog
        self.sessions, self.timeline, self.detail = SessionsPane(), TimelinePane(wanted), DetailPane()
        self.question, self.status = Question(), Static(id="status", markup=False)
        self.sessions.opened = file_of(catalog.first)
        self.feed = Feed(partial(catalog.open, self.sessions.opened), catalog.first)
        self.message = ""
        """The message stays in the status line until the next key is pressed."""
        self._items = catalog.opening_items()
        self._unmounted = threading.Event()
        self._seen: object = None
        self._is_new = True

    def compose(self) -> ComposeResult:
        yield Container(Container(self.sessions, self.timeline, id="lists"), self.detail, id="panes")
        yield self.status
        yield self.question

    def on_mount(self) -> None:
        self.feed.start()
        threading.Thread(target=self._keep_listing, name="catalog", daemon=True).start()
        self.set_interval(_POLL, self._poll)

    def on_unmount(self) -> None:
        self.feed.stop()
        self._unmounted.set()

    def on_sessions_pane_clicked(self) -> None:
        self.open_chosen()

    def open_chosen(self) -> None:
        file = self.sessions.current.file if self.sessions.current else None
        if file and (file != self.sessions.opened or self.feed.reading.problem):
            self.feed.stop()
            self.feed = Feed(partial(self.catalog.open, file))
            self.sessions.opened = file
            self._is_new = True
            self.feed.start()
            self.timeline.reset()
            self.sessions.refresh()
        self.minimize()
        self.set_focus(self.timeline)

    def on_cursor_list_moved(self) -> None:
        self.show_detail()
        self.show_status()

    def on_descendant_focus(self) -> None:
        self.show_status()

    def on_resize(self) -> None:
        self.show_status()

    def say(self, text: str) -> None:
        self.message = text
        self.show_status()

    def forget_message(self) -> None:
        if self.message:
            self.say("")

    def show_detail(self) -> None:
        self.detail.describe(self.feed, self.timeline.reading, self.timeline.position, list(self.catalog.warnings))

    def show_status(self) -> None:
        timeline, item = self.timeline, self.sessions.current
        timeline.border_title, timeline.border_subtitle = status.title(timeline), status.subtitle(timeline, self.feed)
        if self.message:
            line = status.message(self.message, "bold")
        elif self.focused is self.sessions and item:
            line = status.about(item)
        elif timeline.reading.problem:
            line = status.message(f"Not all could be read (press i for more): {timeline.reading.problem}", "red")
        else:
            line = status.key_hints(self.size.width, has_hint=bool(timeline.current and hint_of(timeline.current.row)))
        self.status.update(line, layout=False)

    def _poll(self) -> None:
        feed, reading = self.feed, self.feed.reading
        self.sessions.show(self._items)
        if self._is_new and reading.session:
            self._is_new = False
            self.timeline.is_following |= feed.is_recording
        seen = reading, reading.is_done, reading.problem, len(reading.steps), feed.is_recording
        if seen != self._seen or feed.annotations is not self.timeline.annotations:
            self._seen = seen
            self.timeline.show(reading, feed.annotations)
            self.timeline.refresh()
            self.show_status()
            if self.detail.view == "info" or reading.problem:
                self.show_detail()

    def _keep_listing(self) -> None:
        """The store is listed again and again, so that new recordings and forks appear."""
        try:
            self._items = self.catalog.items()
            self.catalog.find_logs()
            while not self._unmounted.is_set():
                self._items = self.catalog.items()
                self._unmounted.wait(max(_RELIST, len(self._items) / _SESSIONS_A_SECOND))
        except Exception as error:  # The open session can still be browsed.
            self.catalog.warnings[describe(error)] = None
