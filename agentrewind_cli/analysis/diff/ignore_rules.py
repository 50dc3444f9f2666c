"""Learns ignore rules from two recordings of the same work."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations

from agentrewind_cli.engine.differences import Difference, Measure, differences, nearest, token_edits
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.masks import NAMED_MASKS, Masks
from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.engine.matching.shapes import CallShape, Shapes
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Entropy, Event, HttpCall, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import PLACEHOLDER

_ID_ALPHABETS = (r"[0-9a-f]", r"[0-9A-F]", r"[a-z0-9]", r"[A-Z0-9]", r"[A-Za-z0-9]")
_SHORTEST_ID = 4
_CONTEXT = re.compile(r"(?:[A-Za-z]{1,20}[^A-Za-z0-9]{0,6}|[^A-Za-z0-9]{1,6})\Z")
_ID_FIELD = re.compile(
    r"(?i)(?:[._-](?:id|key)|(?-i:Id)|\.user|seed|nonce|trace\w*|timestamp|identifier|_at|_ms)(?:\[\d+\])?$|\.metadata\."
)
_NAME_FIELD = re.compile(r"(?:^|\.)(?:model|endpoint|method|tool|name|role|type|checkpoint|draw)$")


class Proposal:
    """Collects the rules. `is_echo` says whether a value came from an earlier answer, which a replay repeats."""

    def __init__(self, folders: Sequence[str], is_echo: Callable[[str, str], bool]) -> None:
        self.unexplained: list[Difference] = []
        self._paths: dict[str, None] = {}
        self._masks: dict[str, None] = {}
        self._masked_ids: set[str] = set()
        self._is_echo = is_echo
        self._named = [
            (names, Masks(Noise(masks=names), folders))
            for size in range(len(NAMED_MASKS) + 1)
            for names in combinations(NAMED_MASKS, size)
        ]

    @property
    def noise(self) -> Noise:
        return Noise(paths=tuple(self._paths), masks=tuple(self._masks))

    def add(self, found: Iterable[Difference]) -> "Proposal":
        for difference in found:
            if difference.change != "changed" or _NAME_FIELD.search(difference.path) or not self._cover(difference):
                self.unexplained.append(difference)
        return self

    def _cover(self, difference: Difference) -> bool:
        old, new = difference.recorded, difference.live
        for names, masks in self._named:
            if masks.blur(old, []) == masks.blur(new, []):
                self._masks |= dict.fromkeys(names)
                return bool(names)
        is_text = isinstance(old, str) and isinstance(new, str)
        if is_text and old not in self._masked_ids and self._is_echo(old, new):
            return True
        in_history = bool(re.match(r"\$\.\w+\[", difference.path))
        if _ID_FIELD.search(difference.path) and not in_history:
            self._paths[re.sub(r"\[\d+\]", "[*]", difference.path)] = None
            return True
        return is_text and any(self._cover_ids(old, new, names, masks) for names, masks in self._named)

    def _cover_ids(self, old: str, new: str, names: Sequence[str], masks: Masks) -> bool:
        rules = {}
        for before, old_id, new_id in _replaced_words(masks.blur(old, []), masks.blur(new, [])):
            if old_id not in self._masked_ids and self._is_echo(old_id, new_id):
                continue
            if (pattern := self._id_pattern(old_id, new_id)) is None:
                return False
            context = _CONTEXT.search(before[-30:])
            rules[f"{re.escape(context[0]) if context else '^'}(?P<value>{pattern})(?![A-Za-z0-9])"] = old_id
        self._masks |= dict.fromkeys([*names, *rules])
        self._masked_ids.update(rules.values())
        return True

    def _id_pattern(self, old: str, new: str) -> str | None:
        """A pattern for both values, if they look like ids of one length. Words and small numbers are not ids."""
        both = old + new
        if len(old) != len(new) or len(old) < _SHORTEST_ID or both.isalpha():
            return None
        return next((f"{kind}{{{len(old)}}}" for kind in _ID_ALPHABETS if re.fullmatch(f"{kind}+", both)), None)


def _replaced_words(old: str, new: str) -> Iterator[tuple[str, str, str]]:
    """For each change: the text before it, the old and the new word. A shared prefix like `call_` goes before."""
    before = ""
    for was, now in token_edits(old, new):
        if was != now:
            prefix = was[: was.rfind("_") + 1]
            shared = prefix if now.startswith(prefix) else ""
            yield before + shared, was.removeprefix(shared), now.removeprefix(shared)
        before = was


_WINDOW = 8


def learn_noise(first: Session, second: Session, known: Noise, registry: Registry) -> Proposal:
    folders = (first.meta.project, second.meta.project)
    shapes = Shapes(registry, known, folders)
    answers = bytearray(), bytearray()

    def is_echo(old: str, new: str) -> bool:
        return all(jsonio.dumps(text)[1:-1] in received for text, received in zip((old, new), answers, strict=True))

    proposal = Proposal(folders, is_echo)
    seen: set[bytes] = set()
    for pair in _pairs(first, second, shapes):
        old, new = (next(shapes.of(event)) for event in pair)
        found = {jsonio.dumps(each): each for each in differences(old, new, _same_but_for_secrets)}
        proposal.add(difference for key, difference in found.items() if key not in seen)
        seen.update(found)
        for received, event in zip(answers, pair, strict=True):
            received += _answer(event, registry)
    return proposal


def _pairs(first: Session, second: Session, shapes: Shapes) -> Iterator[tuple[Event, Event]]:
    """Pair each call with the most similar of the next few, since concurrent calls may begin in another order."""
    others = list(filter(is_askable, second.events()))

    def rank(shape: CallShape, measure: Measure, index: int) -> tuple[bool, int]:
        return measure(next(shapes.of(others[index])), shape)

    for event in filter(is_askable, first.events()):
        if near := [index for index, other in enumerate(others[:_WINDOW]) if other.kind == event.kind]:
            yield event, others.pop(nearest(near, partial(rank, next(shapes.of(event)))))


def _answer(event: Event, registry: Registry) -> bytes:
    if isinstance(event, HttpCall) and event.response:
        return event.response.body.data + jsonio.dumps(read_reply(event, registry))
    if isinstance(event, ToolCall):
        return jsonio.dumps([event.result, event.stream])
    return jsonio.dumps(event.value) if isinstance(event, Entropy) else b""


def _same_but_for_secrets(old: object, new: object) -> bool:
    return isinstance(old, str) and isinstance(new, str) and PLACEHOLDER.sub("", old) == PLACEHOLDER.sub("", new)
