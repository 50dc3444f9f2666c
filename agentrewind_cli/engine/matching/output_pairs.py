"""Pairs each result of an ignored tool with the recorded one, once their requests have matched."""

from typing import NamedTuple

from agentrewind_cli.engine.matching.bindings import Bindings
from agentrewind_cli.engine.matching.masks import Masked, are_alike
from agentrewind_cli.engine.matching.shapes import Part, Shapes
from agentrewind_cli.engine.matching.tool_outputs import Answered, Output
from agentrewind_cli.engine.matching.unify import SECRET, Unifier, ValuePair
from agentrewind_cli.session.events import Event, HttpCall, Request, ToolRequest


class OutputPair(NamedTuple):
    recorded: Output
    live: Output
    call: ToolRequest | None
    """The call as the recording has it."""


class OutputPairs:
    def __init__(self, shapes: Shapes, unifier: Unifier, bindings: Bindings) -> None:
        self.differing: list[OutputPair] = []
        self.has_new_values = False
        """Whether a result had another masked value than the recorded one."""
        self._outputs = shapes.outputs
        self._reducer = shapes.reducer(None)
        self._unifier = unifier
        self._bindings = bindings
        self._seen: set[tuple[Output, Output]] = set()
        self._recorded: dict[Output, bytes] = {}

    def with_other_outcome(self, recorded: Event, ask: Event | None) -> list[tuple[OutputPair, bool]]:
        """The calls that did not succeed or fail as they did in the recording, each with whether it now fails."""
        failures = self._outputs.failures_in
        counted = ((pair, failures(pair.recorded), failures(pair.live)) for pair in self._new(recorded, ask))
        return [(pair, now > then) for pair, then, now in counted if now != then]

    def accept(self, recorded: Event, ask: Event | None) -> None:
        for pair in self._new(recorded, ask):
            self._seen.add(pair[:2])
            if self._unifier.parts(*self._parts(pair)) is None:
                self.differing.append(pair)
                self._recorded[pair.live] = pair.recorded.source

    def bind_values(self, recorded: Event, ask: Event | None) -> None:
        """Binds the secrets and masked values in the results, because files and the next answers may repeat them."""
        for old, new in map(self._parts, self._new(recorded, ask)):
            values = self._unifier.parts(old, new)
            for value in self._paired_by_mask(old.masked, new.masked) if values is None else values:
                self.has_new_values |= value.kind not in (SECRET, "cwd") and value.live != value.recorded
                self._bindings.bind(self._bindings.new_pairs([value]) or ())

    def as_recorded(self, request: Request) -> Request:
        """The request with the recorded result in place of each one that differed."""

        def recorded(output: Output) -> bytes | None:
            source = self._recorded.get(output)
            return source and self._bindings.data(source)

        return self._outputs.replaced(request, recorded) if self._recorded else request

    def _new(self, recorded: Event, ask: Event | None) -> list[OutputPair]:
        if not (isinstance(recorded, HttpCall) and isinstance(ask, HttpCall) and recorded.request and ask.request):
            return []
        old, new = self._outputs.of(recorded.request), self._outputs.of(ask.request)
        if len(old) != len(new):
            return []
        if list(map(_id, old)) != list(map(_id, new)):
            old, new = _in_order_of_calls(old, new)
        pairs = (OutputPair(then.output, now.output, then.call) for then, now in zip(old, new, strict=True))
        return [pair for pair in pairs if pair.recorded.source != pair.live.source and pair[:2] not in self._seen]

    def _parts(self, pair: OutputPair) -> tuple[Part, Part]:
        return self._reducer.part(pair.recorded.source, frozenset()), self._reducer.part(pair.live.source, frozenset())

    def _paired_by_mask(self, old: list[Masked], new: list[Masked]) -> list[ValuePair]:
        pairs = []
        for mask in dict.fromkeys(each.mask for each in old if each.mask not in self._reducer.masks.ignored):
            then, now = (list(dict.fromkeys(each for each in side if each.mask == mask)) for side in (old, new))
            if len(then) == len(now) and all(map(are_alike, then, now)):
                pairs += [ValuePair(mask, a.value, b.value) for a, b in zip(then, now, strict=True)]
        return pairs


def _id(answered: Answered) -> tuple[str, str]:
    return answered.output.call_id, answered.output.name


def _in_order_of_calls(old: list[Answered], new: list[Answered]) -> tuple[list[Answered], list[Answered]]:
    """The results of parallel calls come in any order. Ids that the program makes up are new in every run."""
    if sorted(map(_id, old)) == sorted(map(_id, new)):
        return sorted(old, key=_id), sorted(new, key=_id)
    return sorted(old, key=lambda each: each.order), sorted(new, key=lambda each: each.order)
