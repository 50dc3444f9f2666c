"""What a search for secrets, or for other values, gives."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol


class SecretSpan(NamedTuple):
    start: int
    end: int
    rule: str


class SpanFinder(Protocol):
    def clues(self, source: str) -> list[int] | None:
        """A cheap look at text that may still hold escapes: where `spans` may find something, or None for anywhere.

        The clue to a field's value may lie in the field's name.
        """

    def spans(self, text: str, name: str) -> Iterable[SecretSpan]:
        """What it finds in `text`, which is the value of the field `name`."""

    def cut_span(self, text: str) -> SecretSpan | None:
        """The beginning of something that it would find, at the very end of `text`."""
