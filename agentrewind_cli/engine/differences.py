"""Where two requests differ, field by field."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, Literal, TypeVar

from agentrewind_cli.engine import jsonpath
from agentrewind_cli.engine.matching.masks import MARKER, NAMED_MASKS
from agentrewind_cli.engine.matching.shapes import WHOLE_BODY, CallShape, Part
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct

T = TypeVar("T")
Same = Callable[[Any, Any], bool]
Measure = Callable[[CallShape, CallShape], tuple[bool, int]]

_WORD = lazy_pattern(r"\w+|\s+|[^\w\s]")
_LONGEST_ALIGNED = 4000
_ABSENT: Any = object()


class Difference(JsonStruct, kw_only=True):
    path: str
    """A JSON path into the body, or `endpoint`, `query.NAME`, `header.NAME`, `tool` and the like."""
    change: Literal["changed", "added", "removed"]
    recorded: Any = None
    live: Any = None


def distance(recorded: CallShape, live: CallShape) -> tuple[bool, int]:
    """Whether they ask different endpoints or tools, and how many words only one of them has."""
    return recorded.head.digest != live.head.digest, sum(map(abs, _word_balance(recorded, live).values()))


def nearest(candidates: Sequence[T], rank: Callable[[Measure, T], Any]) -> T:
    """The first is the one that is due. A short request is near to any, so another must also explain more words."""
    bar = rank(_novelty, candidates[0])
    better = (candidate for candidate in candidates[1:] if rank(_novelty, candidate) < bar)
    return min([candidates[0], *better], key=lambda candidate: rank(distance, candidate))


def _novelty(recorded: CallShape, live: CallShape) -> tuple[bool, int]:
    """As `distance`, but counting only the words that the recorded one lacks."""
    return recorded.head.digest != live.head.digest, (-_word_balance(recorded, live)).total()


def _word_balance(recorded: CallShape, live: CallShape) -> Counter[str]:
    old, new = ({part.digest: part for part in shape.parts()} for shape in (recorded, live))
    words = Counter(word for digest in old.keys() - new.keys() for word in re.findall(r"\w+", old[digest].text))
    words.subtract(word for digest in new.keys() - old.keys() for word in re.findall(r"\w+", new[digest].text))
    return words


def differences(recorded: CallShape, live: CallShape, same: Same, *, unmask: bool = False) -> list[Difference]:
    """`same` has the last word on two unequal values. With `unmask`, masked values are compared too."""
    old_head, new_head = _value(recorded.head, unmask), _value(live.head, unmask)
    found = list(_compare("", old_head, new_head, same))
    return found + list(_compare("$", _body(recorded, unmask), _body(live, unmask), same))


def token_edits(old: str, new: str, token: re.Pattern[str] = _WORD) -> list[tuple[str, str]]:
    """Both texts in pairs of runs. The runs of a pair are equal, or one replaces the other."""
    lines = _runs(old.splitlines(keepends=True), new.splitlines(keepends=True))
    edits: list[tuple[str, str]] = []
    for before, after in lines:
        for run in [(before, after)] if before == after else _runs(token.findall(before), token.findall(after)):
            if edits and (run[0] == run[1]) == (edits[-1][0] == edits[-1][1]):
                edits[-1] = (edits[-1][0] + run[0], edits[-1][1] + run[1])
            else:
                edits.append(run)
    return edits


def _runs(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    return [("".join(old[before]), "".join(new[after])) for before, after in _aligned(old, new)]


def _aligned(old: list[Any], new: list[Any]) -> list[tuple[slice, slice]]:
    """Alternating equal and unequal ranges. The common ends are cut first, since aligning is quadratic."""
    shortest = min(len(old), len(new))
    head = next((index for index in range(shortest) if old[index] != new[index]), shortest)
    tail = next((index for index in range(shortest - head) if old[-1 - index] != new[-1 - index]), shortest - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    middle = [(0, old_end - head, 0, new_end - head)]
    if max(old_end, new_end) - head <= _LONGEST_ALIGNED:
        from difflib import SequenceMatcher

        middle = [codes[1:] for codes in SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()]
    ranges = [(0, head, 0, head), *(tuple(head + at for at in each) for each in middle)]
    ranges.append((old_end, len(old), new_end, len(new)))
    return [(slice(a, b), slice(c, d)) for a, b, c, d in ranges if a < b or c < d]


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
    for before, after in _aligned(old_texts, new_texts):
        if old_texts[before] != new_texts[after]:
            for offset, pair in enumerate(zip_longest(old[before], new[after], fillvalue=_ABSENT)):
                index = offset + (before.start if pair[1] is _ABSENT else after.start)
                yield from _compare(jsonpath.child(path, index), *pair, same)
