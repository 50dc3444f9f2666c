"""Learns ignore rules from two recordings of the same work."""

from collections.abc import Iterator
from functools import partial

from agentrewind_cli.engine.differences import Measure, differences, nearest
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.engine.matching.shapes import CallShape, Shapes
from agentrewind_cli.engine.noise.proposals import Proposal
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Entropy, Event, HttpCall, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import PLACEHOLDER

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
