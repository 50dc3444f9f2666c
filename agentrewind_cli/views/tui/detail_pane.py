"""The chosen step in one of several views."""

import threading
from collections.abc import Callable, Iterable
from functools import partial

from rich.text import Text
from textual.message import Message

from agentrewind_cli.views.terminal import Span
from agentrewind_cli.views.tui.feed import Feed, SessionPass, describe
from agentrewind_cli.views.tui.page import Page, PagePane
from agentrewind_cli.views.tui.prompt_pages import diff_page, prompt_page
from agentrewind_cli.views.tui.step_pages import session_page, state_page, step_page

STEP = "step"
_TABS = {STEP: "step", "prompt": "p prompt", "diff": "d diff", "state": "c state", "info": "i info"}
_SLOW_PAGES = {"prompt": prompt_page, "diff": diff_page}


class DetailPane(PagePane):
    class Built(Message, bubble=False):
        def __init__(self, subject: object, page: Page) -> None:
            super().__init__()
            self.subject, self.page = subject, page

    view = STEP
    is_waiting = False
    _subject: object = None

    def describe(self, feed: Feed, reading: SessionPass, position: int | None, warnings: Iterable[str]) -> None:
        """The same step in the same view keeps its scroll position, as when a growing session is read again."""
        began = None if position is None or self.view == "info" else (position, reading.steps[position].row.event.began)
        subject = feed, self.view, began, self.query_text
        is_same = subject == self._subject
        self._subject = subject
        self.is_waiting = False
        if not is_same:
            self._name_tabs()
        if self.view == "info" or (reading.problem and not reading.steps):
            self.show(_page(partial(session_page, reading, warnings)), keep_scroll=is_same)
        elif position is None:
            self.show(Page())
        elif self.view in _SLOW_PAGES:
            self.is_waiting = True
            if not is_same:
                self.show(Page([("Reading…", "dim")]))
            build = partial(_SLOW_PAGES[self.view], reading, position)
            threading.Thread(target=self._build, args=(feed, subject, build), daemon=True).start()
        elif self.view == "state":
            self.show(_page(partial(state_page, reading.steps, position)), keep_scroll=is_same)
        else:
            row = reading.steps[position].row
            self.show(_page(partial(step_page, row, feed.annotations.get(row.event.step, ()))), keep_scroll=is_same)

    def on_detail_pane_built(self, built: Built) -> None:
        if built.subject == self._subject:
            self.is_waiting = False
            self.show(built.page, keep_scroll=bool(self.scroll_offset.y))

    def _build(self, feed: Feed, subject: object, build: Callable[[], Iterable[Span]]) -> None:
        with feed.lock:
            if subject == self._subject:  # The cursor may have moved on while another page was built.
                self.post_message(self.Built(subject, _page(build)))

    def _name_tabs(self) -> None:
        tabs = [(f" {label} ", "bold reverse" if view == self.view else "") for view, label in _TABS.items()]
        self.border_title = Text.assemble(*tabs)


def _page(build: Callable[[], Iterable[Span]]) -> Page:
    try:
        return Page(build())
    except Exception as error:  # One step that cannot be shown must not end the browsing.
        return Page([(describe(error), "yellow")])
