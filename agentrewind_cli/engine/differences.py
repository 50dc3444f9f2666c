"""Where two requests differ, field by field, and where two texts differ, word by word."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from math import inf
from typing import Any, Literal, TypeVar

from agentrewind_cli.engine import jsonpath
from agentrewind_cli.engine.align import aligned_ranges
from agentrewind_cli.engine.matching.masks import MARKER, NAMED_MASKS
from agentrewind_cli.engine.matching.shapes import WHOLE_BODY, CallShape, Part
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct

T = TypeVar("T")
Same = Callable[[Any, Any], bool]
Measure = Callable[[CallShape, CallShape], tuple[bool, int]]

_WORD = lazy_pattern(r"\w+|\s+|[^\w\s]")
_WHOLE_VALUE = lazy_pattern(r"\w+(?:[-:.]\w+){0,6}|\s+|[^\w\s]")
_MOST_ALIGNED_TOKENS = 4000
_LARGE_TEXT = 20_000
_ABSENT: Any = object()


class Difference(JsonStruct, kw_only=True):
    path: str
    """A JSON path into the body, or `endpoint`, `query.NAME`, `header.NAME`, `tool` and the like."""
    change: Literal["changed", "added", "removed"]
    recorded: Any = None
    live: Any = None


def distance(recorded: CallShape, live: CallShape) -> tuple[bool, int]:
    """Return whether the calls go to different endpoints or tools, and how many words only one of them has."""
    return recorded.head.digest != live.head.digest, sum(map(abs, _word_balance(recorded, live).values()))


def nearest(candidates: Sequence[T], rank: Callable[[Measure, T], Any]) -> T:
    """Choose the candidate that is most like the live call. The first candidate is the one that was expected.

    A short request is near to every request. So another candidate wins only if it also lacks fewer of the live words.
    """
    limit = rank(_novelty, candidates[0])
    better = (candidate for candidate in candidates[1:] if rank(_novelty, candidate) < limit)
    return min([candidates[0], *better], key=lambda candidate: rank(distance, candidate))


def _novelty(recorded: CallShape, live: CallShape) -> tuple[bool, int]:
    """Like `distance`, but count only the words that the recorded call lacks."""
    return recorded.head.digest != live.head.digest, (-_word_balance(recorded, live)).total()


def _word_balance(recorded: CallShape, live: CallShape) -> Counter[str]:
    old, new = ({part.digest: part for part in shape.parts()} for shape in (recorded, live))
    words = Counter(word for digest in old.keys() - new.keys() for word in re.findall(r"\w+", old[digest].text))
    words.subtract(word for digest in new.keys() - old.keys() for word in re.findall(r"\w+", new[digest].text))
    return words


def differences(recorded: CallShape, live: CallShape, same: Same, *, unmask: bool = False) -> list[Difference]:
    """`same` can declare two unequal values to be the same. With `unmask`, masked values are compared too."""
    old_head, new_head = _value(recorded.head, unmask), _value(live.head, unmask)
    found = list(_compare("", old_head, new_head, same))
    return found + list(_compare("$", _body(recorded, unmask), _body(live, unmask), same))


def token_edits(old: str, new: str, token: re.Pattern[str] = _WORD) -> list[tuple[str, str]]:
    """Cut both texts into pairs of pieces. The pieces of a pair are equal, or the second replaces the first."""
    lines = _pieces(old.splitlines(keepends=True), new.splitlines(keepends=True))
    if len(old) > _LARGE_TEXT and sum(len(before) for before, after in lines if before == after) < len(old) / 4:
        lines = [(old, new)]  # A large text was rewritten. Comparing each of its lines would be slow and show nothing.
    edits: list[tuple[str, str]] = []
    for before, after in lines:
        runs = [(before, after)]
        if before != after:
            runs = _pieces(token.findall(before), token.findall(after), _MOST_ALIGNED_TOKENS)
        for run in runs:
            if edits and (run[0] == run[1]) == (edits[-1][0] == edits[-1][1]):
                edits[-1] = (edits[-1][0] + run[0], edits[-1][1] + run[1])
            else:
                edits.append(run)
    return edits


def word_edits(old: str, new: str) -> list[tuple[str, str]]:
    """`token_edits` for people: a UUID or a time stays whole, and two changes with one space between are joined."""
    edits: list[tuple[str, str]] = []
    for before, after in token_edits(old, new, _WHOLE_VALUE):
        if before != after and len(edits) > 1 and edits[-1] == (" ", " "):
            _, earlier = edits.pop(), edits.pop()
            before, after = f"{earlier[0]} {before}", f"{earlier[1]} {after}"
        edits.append((before, after))
    return edits


def _pieces(old: list[str], new: list[str], longest: float = inf) -> list[tuple[str, str]]:
    return [("".join(old[before]), "".join(new[after])) for before, after in aligned_ranges(old, new, longest)]


def _body(shape: CallShape, unmask: bool) -> Any:
    body = {
        key: [_value(part, unmask) for part in member] if isinstance(member, list) else _value(member, unmask)
        for key, member in shape.members.items()
    }
    return body.get(WHOLE_BODY, body)


def _value(part: Part, unmask: bool) -> Any:
    text, *rests = part.text.split(MARKER, len(part.masked))
    for (mask, value), rest in zip(part.masked, rests, strict=True):
        label = f"<{mask if mask in NAMED_MASKS else 'masked'}>"
        shown = value if unmask and mask not in part.reducer.masks.ignored else label
        text += jsonio.dumps(shown).decode()[1:-1] + rest
    return jsonio.loads(text)


def _compare(path: str, old: Any, new: Any, same: Same) -> Iterator[Difference]:
    if old is _ABSENT:
        yield Difference(path=path, change="added", live=new)
    elif new is _ABSENT:
        yield Difference(path=path, change="removed", recorded=old)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            below = jsonpath.child(path, key).removeprefix(".")
            yield from _compare(below, old.get(key, _ABSENT), new.get(key, _ABSENT), same)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _compare_lists(path, old, new, same)
    elif jsonio.dumps(old) != jsonio.dumps(new) and not same(old, new):
        yield Difference(path=path, change="changed", recorded=old, live=new)


def _compare_lists(path: str, old: list[Any], new: list[Any], same: Same) -> Iterator[Difference]:
    old_texts, new_texts = list(map(jsonio.dumps, old)), list(map(jsonio.dumps, new))
    for before, after in aligned_ranges(old_texts, new_texts):
        if old_texts[before] != new_texts[after]:
            for offset, pair in enumerate(zip_longest(old[before], new[after], fillvalue=_ABSENT)):
                index = offset + (before.start if pair[1] is _ABSENT else after.start)
                yield from _compare(jsonpath.child(path, index), *pair, same)
