"""The interface of a search for secrets or other values, and its result."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol


class SecretSpan(NamedTuple):
    start: int
    end: int
    rule: str


class SpanFinder(Protocol):
    def clues(self, source: str) -> list[int] | None:
        """Quickly find the positions at which `spans` may find something. None means anywhere.

        `source` may still hold escapes. The clue to a field's value may be in the field's name.
        """

    def spans(self, text: str, name: str) -> Iterable[SecretSpan]:
        """What it finds in `text`, which is the value of the field `name`."""

    def cut_span(self, text: str) -> SecretSpan | None:
        """The span of a value that is cut off at the end of `text`, if there is one."""
