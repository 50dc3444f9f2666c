"""What the keys do."""

import contextlib
import threading
from collections.abc import Callable, Sequence

from agentrewind_cli.analysis.effects.destruction import hint_of
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.annotations import add_annotation
from agentrewind_cli.views.terminal import plain
from agentrewind_cli.views.tui.catalog import Catalog
from agentrewind_cli.views.tui.detail_pane import STEP
from agentrewind_cli.views.tui.dialogs import Help
from agentrewind_cli.views.tui.feed import FeedRow
from agentrewind_cli.views.tui.filters import Filter, is_annotated, whole_number
from agentrewind_cli.views.tui.lists import at_once
from agentrewind_cli.views.tui.panes import Panes

Redact = Callable[[Sequence[str], Session], list[str]]

_JUMPS = {"e": "error", "x": "destructive step", "m": "annotated step", "n": "match"}
_VIEWS = {"p": "prompt", "d": "diff", "c": "state", "i": "info"}


class Browsing(Panes):
    BINDINGS = [
        *(at_once(key, f"jump({target!r}, 1)") for key, target in _JUMPS.items()),
        *(at_once(key.upper(), f"jump({target!r}, -1)") for key, target in _JUMPS.items()),
        *(at_once(key, f"view({view!r})") for key, view in _VIEWS.items()),
        at_once("right_square_bracket", "turn(1)"),
        at_once("left_square_bracket", "turn(-1)"),
        at_once("colon", "go_to"),
        at_once("slash", "search"),
        at_once("f", "filter"),
        at_once("t", "thinking"),
        at_once("enter", "enter"),
        at_once("tab,right,l", "pane(1)"),
        at_once("shift+tab,left,h", "pane(-1)"),
        at_once("y", "copy_detail"),
        at_once("J", "scroll_detail(3)"),
        at_once("K", "scroll_detail(-3)"),
        at_once("a", "annotate"),
        at_once("s", "sessions"),
        at_once("z", "zoom"),
        at_once("escape", "back"),
        at_once("question_mark", "help"),
        at_once("q,ctrl+c", "quit"),
    ]
    ALLOW_IN_MAXIMIZED_VIEW = "#status, Question"
    ESCAPE_TO_MINIMIZE = False

    def __init__(self, catalog: Catalog, wanted: Filter, redact: Redact) -> None:
        super().__init__(catalog, wanted)
        self._redact = redact

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.question.is_open

    def action_pane(self, direction: int) -> None:
        self.minimize()
        panes = [pane for pane in (self.sessions, self.timeline, self.detail) if pane.display]
        here = next((index for index, pane in enumerate(panes) if pane is self.focused), 0)
        self.set_focus(panes[(here + direction) % len(panes)])

    def action_enter(self) -> None:
        if self.focused is self.sessions:
            self.open_chosen()
        else:
            self._copy_hint()

    def action_jump(self, target: str, direction: int) -> None:
        timeline = self.timeline
        tests: dict[str, Callable[[FeedRow], bool]] = {
            "error": lambda step: bool(step.row.error),
            "destructive step": lambda step: step.is_destructive,
            "annotated step": lambda step: is_annotated(step, timeline.annotations),
            "match": self._matches,
        }
        if target == "match" and not timeline.query_text:
            self.say("Search with / first.")
        elif (line := timeline.find(tests[target], direction)) is None:
            self._say_missing(target)
        else:
            if (line - timeline.cursor) * direction <= 0:
                self.say(f"This is the only {target}." if line == timeline.cursor else "The search wrapped around.")
            timeline.go(line)

    def action_turn(self, direction: int) -> None:
        if (line := self.timeline.turn_start(direction)) is None:
            self._say_missing("later turn" if direction > 0 else "earlier turn")
        else:
            self.timeline.go(line)

    def action_go_to(self) -> None:
        def answered(text: str) -> None:
            number = whole_number(text)
            if (line := self.timeline.find(lambda step: step.row.event.step == number, 1, start=0)) is None:
                self._say_missing(f"step {number}")
            else:
                self.timeline.go(line)

        self.question.ask("Go to step", self._checked(answered))

    def action_search(self) -> None:
        timeline, start, before = self.timeline, self.timeline.cursor, self.timeline.query_text

        def typed(text: str) -> bool:
            self._highlight(text.lower())
            line = timeline.find(self._matches, 1, start) if text else None
            timeline.go(start if line is None else line)
            return line is not None

        def answered(text: str | None) -> None:
            if text is None:
                self._highlight(before)
                timeline.go(start)
            elif not typed(text) and text:
                self._say_missing("match")

        self.question.ask("Search", answered, typed, example="text in any prompt, reply, command or result")

    def action_filter(self) -> None:
        before = self.timeline.wanted.words

        def typed(words: str) -> None:
            with contextlib.suppress(RewindError):  # A word may be half typed.
                self._narrow(words)

        def answered(words: str | None) -> None:
            try:
                self._narrow(before if words is None else words)
            except RewindError as error:
                self._narrow(before)
                self.say(str(error))

        example = "bash edit write read mcp message errors destructive turn:2, or text"
        self.question.ask("Filter", answered, typed, value=before and f"{before} ", example=example)

    def action_thinking(self) -> None:
        wanted = self.timeline.wanted
        self.timeline.narrow(Filter(wanted.words, thinking=not wanted.thinking))
        self.say(f"Thinking is {'hidden' if wanted.thinking else 'shown'}.")

    def action_view(self, view: str) -> None:
        self.detail.view = STEP if self.detail.view == view else view
        if self.maximized not in (None, self.detail):
            self.minimize()
        self.show_detail()

    def action_copy_detail(self) -> None:
        self._copy(self.detail.page.text)
        self.say("Copied the detail pane's text.")

    def action_scroll_detail(self, lines: int) -> None:
        self.detail.action_move(lines)

    def action_annotate(self) -> None:
        step, session, feed = self.timeline.current, self.timeline.reading.session, self.feed
        if step is None or session is None or (number := step.row.event.step) < 0:
            self.say("There is no step here to annotate.")
            return

        def answered(text: str) -> None:
            add_annotation(session, number, self._redact([text], session)[0])
            feed.read_annotations()
            self.say(f"Added the comment to step {number}.")

        self.question.ask(f"Comment on step {number}", self._checked(answered))

    def action_sessions(self) -> None:
        self.minimize()
        self.sessions.display = not self.sessions.display
        self.set_focus(self.sessions if self.sessions.display else self.timeline)

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def action_back(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.detail.view != STEP:
            self.action_view(STEP)
        elif self.timeline.query_text:
            self._highlight("")
        else:
            self._narrow("")

    def action_quit(self) -> None:
        self.app.exit()

    def action_help(self) -> None:
        self.app.push_screen(Help())

    def _copy(self, text: str) -> None:
        """Copy through both the terminal and the desktop. Some terminals ignore it, and SSH has no desktop."""
        text = plain(text)  # Control characters would take effect when the text is pasted.
        self.app.copy_to_clipboard(text)
        if not self.app.is_headless:
            threading.Thread(target=_copy_to_desktop, args=(text,), daemon=True).start()

    def _copy_hint(self) -> None:
        step = self.timeline.current
        if step and (hint := hint_of(step.row)):
            self._copy(hint.text)
            self.say(f"Copied the rollback hint of step {step.row.event.step}.")
        else:
            self.say("This step has no rollback hint. x goes to the next destructive step.")

    def _matches(self, step: FeedRow) -> bool:
        return self.timeline.query_text in step.text

    def _highlight(self, text: str) -> None:
        self.timeline.query_text = self.detail.query_text = text
        self.timeline.refresh()
        self.on_cursor_list_moved()

    def _narrow(self, words: str) -> None:
        self.timeline.narrow(Filter(words, thinking=self.timeline.wanted.thinking))

    def _say_missing(self, what: str) -> None:
        where = "passes the filter" if self.timeline.wanted.words else "in this session"
        self.say(f"No {what} {where}{'' if self.timeline.reading.is_done else ' so far'}.")

    def _checked(self, act: Callable[[str], None]) -> Callable[[str | None], None]:
        """Wrap `act`, so that it is skipped for an empty answer and its error is shown in the status line."""

        def answered(text: str | None) -> None:
            try:
                if text and text.strip():
                    act(text.strip())
            except (RewindError, OSError) as error:
                self.say(str(error))

        return answered


def _copy_to_desktop(text: str) -> None:
    import pyperclip

    with contextlib.suppress(pyperclip.PyperclipException, OSError):
        pyperclip.copy(text)
