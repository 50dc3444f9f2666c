"""Pairs the items of two sequences by content, so that one insertion shows as one."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import takewhile
from math import inf
from operator import eq
from typing import TypeVar

T = TypeVar("T")
_Match = tuple[int, int]
_EqualRun = tuple[int, int, int]
"""Where a run of equal items starts in each sequence, and its length."""
_SMALL = 40_000


def align(a: Sequence[T], b: Sequence[T], *keys: Callable[[T], Hashable]) -> Iterator[tuple[T | None, T | None]]:
    """Yield every item in order, with its partner or None. Each key pairs the items that earlier keys left."""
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
    return [(i + n, j + n) for i, j, size in _equal_runs(a, b) for n in range(size)]


def aligned_ranges(a: Sequence[Hashable], b: Sequence[Hashable], longest: float = inf) -> Iterator[tuple[slice, slice]]:
    """Cut both sequences into pairs of ranges. Equal pairs and unequal pairs take turns.

    If more than `longest` items lie between the first and the last difference, they all count as unequal.
    """
    start_a = start_b = end_a = end_b = 0
    for i, j, size in [*_equal_runs(a, b, longest), (len(a), len(b), 0)]:
        if (i, j) != (end_a, end_b) or not size:
            if start_a < end_a:
                yield slice(start_a, end_a), slice(start_b, end_b)
            if (i, j) != (end_a, end_b):
                yield slice(end_a, i), slice(end_b, j)
            start_a, start_b = i, j
        end_a, end_b = i + size, j + size


def _equal_runs(a: Sequence[Hashable], b: Sequence[Hashable], longest: float = inf) -> list[_EqualRun]:
    from difflib import SequenceMatcher

    found: list[_EqualRun] = []
    gaps = [(0, len(a), 0, len(b))]
    while gaps:
        i, end_a, j, end_b = gaps.pop()
        head = common_start(a[i:end_a], b[j:end_b])
        tail = common_start(a[i + head : end_a][::-1], b[j + head : end_b][::-1])
        found += [(i, j, head), (end_a - tail, end_b - tail, tail)]
        i, end_a, j, end_b = i + head, end_a - tail, j + head, end_b - tail
        if i == end_a or j == end_b or max(end_a - i, end_b - j) > longest:
            continue
        if (end_a - i) * (end_b - j) <= _SMALL:
            blocks = SequenceMatcher(None, a[i:end_a], b[j:end_b], autojunk=False).get_matching_blocks()
            found += [(i + x, j + y, size) for x, y, size in blocks]
        elif anchors := [(i + x, j + y) for x, y in _anchors(a[i:end_a], b[j:end_b])]:
            for x, y in [*anchors, (end_a, end_b)]:
                if i < x and j < y:
                    gaps.append((i, x, j, y))
                i, j = x + 1, y + 1
            found += [(x, y, 1) for x, y in anchors]
    return sorted(run for run in found if run[2])


def common_start(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    """How many items are equal at the start of both sequences."""
    return sum(takewhile(bool, map(eq, a, b)))


def similarity(a: str, b: str) -> float:
    """From 0 to 1: the share of words that two texts have in the same order."""
    words_a, words_b = a.split(), b.split()
    return 2 * len(matches(words_a, words_b)) / total if (total := len(words_a) + len(words_b)) else 1.0


def _anchors(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[_Match]:
    """Pair the items that occur equally often on both sides, or else any. Unlike difflib, this is not quadratic."""
    counts = Counter(a)
    positions: dict[Hashable, deque[int]] = defaultdict(deque)
    for j, key in enumerate(b):
        positions[key].append(j)
    balanced = {key for key, count in counts.items() if count == len(positions[key])} or counts.keys()
    return _longest_rise(
        [(i, positions[key].popleft()) for i, key in enumerate(a) if key in balanced and positions[key]]
    )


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
