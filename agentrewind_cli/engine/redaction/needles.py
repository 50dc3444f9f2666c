"""Looks for many short texts in one pass."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ahocorasick_rs import BytesAhoCorasick

_GROWTH = 8
_WORTH_A_DFA = 1 << 18
"""How many bytes are searched before a DFA is built. A DFA runs several times faster, but is slow to build."""


def as_ascii(text: str) -> bytes:
    """The text with one byte for each character, so that positions stay the same."""
    return text.encode("ascii", "replace")


def in_each_case(words: Iterable[str]) -> set[bytes]:
    return {as_ascii(spelling) for word in words for spelling in (word, word.upper(), word.title())}


class Needles:
    """A growing set of texts to search for. An automaton cannot grow, so only the smallest ones are rebuilt."""

    def __init__(self, needles: Iterable[bytes] = ()) -> None:
        self._waiting = list(needles)
        self._searched = 0
        self._automata: list[tuple[list[bytes], BytesAhoCorasick]] = []

    def add(self, needle: bytes) -> None:
        self._waiting.append(needle)

    def find(self, haystack: bytes) -> Iterator[tuple[bytes, int]]:
        """Every occurrence of a needle, with its position."""
        if self._searched < _WORTH_A_DFA <= self._searched + len(haystack):
            self._waiting += (needle for needles, _ in self._automata for needle in needles)
            self._automata = []
        self._searched += len(haystack)
        if self._waiting:
            self._build()
        for needles, automaton in self._automata:
            for index, start, _ in automaton.find_matches_as_indexes(haystack, overlapping=True):
                yield needles[index], start

    def _build(self) -> None:
        from ahocorasick_rs import BytesAhoCorasick, Implementation

        needles, automata = self._waiting, list(self._automata)
        while automata and len(automata[-1][0]) < _GROWTH * len(needles):
            needles = automata.pop()[0] + needles
        is_worth_it = self._searched >= _WORTH_A_DFA and len(needles) < 2000 and not automata
        kind = Implementation.DFA if is_worth_it else Implementation.ContiguousNFA
        self._automata, self._waiting = [*automata, (needles, BytesAhoCorasick(needles, implementation=kind))], []
