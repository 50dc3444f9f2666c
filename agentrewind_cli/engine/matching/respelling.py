"""A second shape for a model's request, in its codec's one spelling and with tool results in the order of their calls.

It is made only for a request that has no match as it is written. Each piece of a history is respelled once.
"""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.matching.shapes import WHOLE_BODY, CallShape, Part, Reducer, Shapes, members_of, requests_of
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.limits import MEMORY_BUDGET
from agentrewind_cli.session.placeholders import OPENING

SPELLING = "spelling"
RESULT_ORDER = "tool result order"
_EXACT = 2**53


class _Piece(Struct):
    """Some items of a history, or all the other fields of a request."""

    members: dict[str, Part | list[Part]]
    left_out: list[Part]
    written: bytes | None
    """A hash of how it was spelled. None if a placeholder hides that."""
    order: list[int]


class RespelledShape(CallShape):
    pieces: list[_Piece] = []
    endpoint: str = ""
    """The endpoint as it was written."""

    def differing_noise(self, other: CallShape) -> set[str]:
        assert isinstance(other, RespelledShape)
        rules = set() if self.endpoint == other.endpoint else {SPELLING}
        for ours, theirs in zip_longest(self.pieces, other.pieces):
            if not (ours and theirs) or (ours.written and theirs.written and ours.written != theirs.written):
                rules.add(SPELLING)
            if ours and theirs and ours.order != theirs.order:
                rules.add(RESULT_ORDER)
        return (rules or {SPELLING}) | super().differing_noise(other)


class Respelled:
    """Ignore rules name fields as they were written, so they are applied before the codec sees anything."""

    def __init__(self, shapes: Shapes, registry: Registry) -> None:
        self._shapes = shapes
        self._registry = registry
        self._pieces: dict[object, _Piece] = {}
        self._has_results: dict[Part, bool] = {}
        self._size = 0

    def of(self, event: Event) -> Iterator[CallShape]:
        """Yields nothing for an event that no codec reads."""
        for request in requests_of(event):
            if codec := self._registry.codec_for(request):
                shape = self._shapes.of_request(request)
                if WHOLE_BODY not in shape.members:
                    yield self._respelled(shape, codec)

    def _respelled(self, shape: CallShape, codec: Codec) -> CallShape:
        if self._size > MEMORY_BUDGET:
            self._pieces, self._has_results, self._size = {}, {}, 0
        reducer, fields, name = self._shapes.reducer(codec), dict(shape.members), codec.history_field
        history = fields.get(name)
        if not isinstance(history, list):
            history = []
        elif history:
            del fields[name]
        rounds = [self._piece({name: items}, codec, reducer) for items in self._rounds(history, codec)]
        rest = self._piece(fields, codec, reducer)
        members = dict(rest.members)
        if rounds:
            members[name] = [part for piece in rounds for member in piece.members.values() for part in _listed(member)]
        head = jsonio.loads(shape.head.source)
        usual = head | {"endpoint": codec.respell_endpoint(head["endpoint"])}
        return RespelledShape(
            reducer.part(jsonio.dumps(usual), shape.head.paths),
            dict(sorted(members.items())),
            [*shape.left_out, *(part for piece in (rest, *rounds) for part in piece.left_out)],
            [rest, *rounds],
            head["endpoint"],
        )

    def _rounds(self, history: Sequence[Part], codec: Codec) -> Iterator[list[Part]]:
        """Cuts a history after each run of tool results, so that these stay with their calls."""

        def has_results(part: Part) -> bool:
            if part not in self._has_results:
                self._has_results[part] = codec.has_tool_results(part.kept())
            return self._has_results[part]

        waiting: list[Part] = []
        for are_results, parts in groupby(history, has_results):
            waiting += parts
            if are_results:
                yield waiting
                waiting = []
        yield from ([part] for part in waiting)

    def _piece(self, fields: dict[str, Part | list[Part]], codec: Codec, reducer: Reducer) -> _Piece:
        key = tuple((name, tuple(each) if isinstance(each, list) else each) for name, each in fields.items())
        if known := self._pieces.get((codec, key)):
            return known
        body = {
            name: [part.kept() for part in each] if isinstance(each, list) else each.kept()
            for name, each in fields.items()
        }
        history = body.get(codec.history_field)
        order = codec.order_tool_results(history) if isinstance(history, list) else []
        written = jsonio.dumps(reducer.masks.blur(body, []), sort_keys=True)
        self._size += len(written)
        parts = (part for each in fields.values() for part in _listed(each))
        piece = self._pieces[codec, key] = _Piece(
            members_of(reducer, codec.respell(_with_whole_numbers(body)), {}, frozenset())[0],
            [replace(part, ignored=pruned) for part in parts if (pruned := part.ignored[len(part.masked) :])],
            None if OPENING.encode() in written else hashlib.sha256(written).digest(),
            order,
        )
        return piece


class Fingerprints:
    """Hashes events. Two events get the same hash if a replay with no ignore rules would match them."""

    def __init__(self, registry: Registry) -> None:
        self._shapes = Shapes(registry)
        self._respelled = Respelled(self._shapes, registry)

    def of(self, event: Event) -> str | None:
        shape = next(self._respelled.of(event), None) or next(self._shapes.of(event), None)
        return shape.key.hex() if shape else None


def _listed(member: Part | list[Part]) -> list[Part]:
    return member if isinstance(member, list) else [member]


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT else value
