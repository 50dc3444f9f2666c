"""The words that narrow a timeline."""

from collections.abc import Container
from typing import get_args

from agentrewind_cli.analysis.steps import RowFilter, category_of
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import KIND_NAMES, Category, Message
from agentrewind_cli.views.tui.feed import FeedRow

TYPES = tuple(dict.fromkeys([*get_args(Category), "message", "user", *(name.word for name in KIND_NAMES.values())]))
FLAGS = ("errors", "destructive", "annotated", "live")
_NUMBERS = {"turn": "turn", "from": "first", "to": "last"}


class Filter:
    """A step must be of one of the types named, and pass every other word. An unknown word is text to look for."""

    def __init__(self, words: str = "", *, thinking: bool = False) -> None:
        self.words = " ".join(words.split())
        self.thinking = thinking
        self._rows = RowFilter(thinking=thinking)
        self._types: set[str] = set()
        self._flags: set[str] = set()
        self._texts: list[str] = []
        self._lane = ""
        for word in words.split():
            self._take(word)

    def passes(self, step: FeedRow, annotated: Container[int]) -> bool:
        event = step.row.event
        if not self.words:
            return self.thinking or not (isinstance(event, Message) and event.thinking)
        return not (
            (self._types and self._types.isdisjoint(self._types_of(step)))
            or ("destructive" in self._flags and not step.is_destructive)
            or ("annotated" in self._flags and not is_annotated(step, annotated))
            or self._lane not in ("", event.lane)
            or (self._texts and not all(text in step.text for text in self._texts))
            or not self._rows.passes(step.row)
        )

    def _types_of(self, step: FeedRow) -> tuple[str | None, ...]:
        event = step.row.event
        role = event.role if isinstance(event, Message) else None
        return KIND_NAMES[event.kind].word, category_of(step.row, self.thinking), role

    def _take(self, word: str) -> None:
        name, colon, value = word.partition(":")
        if word in TYPES:
            self._types.add(word)
        elif word in FLAGS:
            self._flags.add(word)
            self._rows.errors, self._rows.live = "errors" in self._flags, "live" in self._flags
        elif colon and name in _NUMBERS:
            setattr(self._rows, _NUMBERS[name], whole_number(value))
        elif colon and name == "kind":
            self._rows.kinds = [*self._rows.kinds, value]
        elif colon and name == "site":
            self._rows.site = value
        elif colon and name == "lane":
            self._lane = value
        else:
            self._texts.append(word.strip('"').lower())


def is_annotated(step: FeedRow, annotated: Container[int]) -> bool:
    return step.row.event.step in annotated and step.row.event.numbered


def whole_number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 20):
        raise RewindError(f"{text!r} is not a number.", "Type digits only.")
    return int(text)


def words_for(wanted: RowFilter) -> str:
    """The filter words that have the same effect as the command line's flags."""
    values = {name: getattr(wanted, field) for name, field in _NUMBERS.items()} | {"site": wanted.site or None}
    return " ".join(
        [
            *wanted.categories,
            *(f"kind:{kind}" for kind in wanted.kinds),
            *(flag for flag in FLAGS if getattr(wanted, flag, False)),
            *(f"{name}:{value}" for name, value in values.items() if value is not None),
        ]
    )
