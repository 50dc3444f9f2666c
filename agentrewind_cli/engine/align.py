"""Pairs the items of two sequences by content, so that one insertion shows as one."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeVar

from agentrewind_cli.engine.differences import token_edits
from agentrewind_cli.patterns import lazy_pattern

T = TypeVar("T")
_Match = tuple[int, int]
_SMALL = 40_000
_WHOLE_VALUE = lazy_pattern(r"\w+(?:[-:.]\w+){0,6}|\s+|[^\w\s]")


def align(a: Sequence[T], b: Sequence[T], *keys: Callable[[T], Hashable]) -> Iterator[tuple[T | None, T | None]]:
    """Every item in order, with its partner or None. What the first key leaves unpaired, the next one may pair."""
    if not (a and b and keys):
        yield from ((item, None) for item in a)
        yield from ((None, item) for item in b)
        return
    done_a = done_b = 0
    for i, j in matches(list(map(keys[0], a)), list(map(keys[0], b))):
        if (i, j) != (done_a, done_b):
            yield from align(a[done_a:i], b[done_b:j], *keys[1:])
        yield a[i], b[j]
        done_a, done_b = i + 1, j + 1
    yield from align(a[done_a:], b[done_b:], *keys[1:])


def matches(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[_Match]:
    """The positions of equal items, rising on both sides."""
    found: list[_Match] = []
    gaps = [(0, len(a), 0, len(b))]
    while gaps:
        i, end_a, j, end_b = gaps.pop()
        while i < end_a and j < end_b and a[i] == b[j]:
            found.append((i, j))
            i, j = i + 1, j + 1
        while i < end_a and j < end_b and a[end_a - 1] == b[end_b - 1]:
            end_a, end_b = end_a - 1, end_b - 1
            found.append((end_a, end_b))
        if i == end_a or j == end_b:
            continue
        if (end_a - i) * (end_b - j) <= _SMALL:
            blocks = SequenceMatcher(None, a[i:end_a], b[j:end_b], autojunk=False).get_matching_blocks()
            found += [(i + x + n, j + y + n) for x, y, size in blocks for n in range(size)]
        elif anchors := [(i + x, j + y) for x, y in _anchors(a[i:end_a], b[j:end_b])]:
            found += anchors
            starts = [(i, j), *((x + 1, y + 1) for x, y in anchors)]
            gaps += [
                (x, to_x, y, to_y) for (x, y), (to_x, to_y) in zip(starts, [*anchors, (end_a, end_b)], strict=True)
            ]
    return sorted(found)


def similarity(a: str, b: str) -> float:
    """From 0 to 1: the share of words that two texts have in the same order."""
    words_a, words_b = a.split(), b.split()
    return 2 * len(matches(words_a, words_b)) / total if (total := len(words_a) + len(words_b)) else 1.0


def word_edits(old: str, new: str) -> list[tuple[str, str]]:
    """As `token_edits`, but to be read: a UUID or a time stays whole, and changes that only a space parts are one."""
    edits: list[tuple[str, str]] = []
    for before, after in token_edits(old, new, _WHOLE_VALUE):
        if before != after and len(edits) > 1 and edits[-1] == (" ", " "):
            _, earlier = edits.pop(), edits.pop()
            before, after = f"{earlier[0]} {before}", f"{earlier[1]} {after}"
        edits.append((before, after))
    return edits


def _anchors(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[_Match]:
    """As in patience diff, since difflib is quadratic: pair the items that each side has equally often, else any."""
    counts = Counter(a)
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for j, key in enumerate(b):
        places[key].append(j)
    steady = {key for key, count in counts.items() if count == len(places[key])} or counts.keys()
    return _longest_rise([(i, places[key].popleft()) for i, key in enumerate(a) if key in steady and places[key]])


def _longest_rise(pairs: list[_Match]) -> list[_Match]:
    lowest_ends: list[int] = []
    lengths = []
    for _, j in pairs:
        lengths.append(length := bisect_left(lowest_ends, j))
        lowest_ends[length : length + 1] = [j]
    chain: list[_Match] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(lowest_ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]
