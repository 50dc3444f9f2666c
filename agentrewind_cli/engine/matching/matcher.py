"""Finds the recorded event that a live one asks for. Each is served once."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.jsonrpc import IDS, id_shift
from agentrewind_cli.engine.matching.bindings import Bindings
from agentrewind_cli.engine.matching.output_pairs import OutputPairs
from agentrewind_cli.engine.matching.respelling import SPELLING, Respelled
from agentrewind_cli.engine.matching.secrets import Secrets
from agentrewind_cli.engine.matching.shapes import TOOL_OUTPUT, CallShape, Shapes
from agentrewind_cli.engine.matching.unify import SECRET, Unifier, ValuePair
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.redaction.texts import as_bytes, as_text
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Checkpoint, Entropy, Event, HttpCall, ModelCall, Request, ToolCall
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.placeholders import restore

_LOOK_AHEAD, _MOST_QUOTING = 256, 16
_SECRETS = "secrets"

_INVALID_REQUEST = (400, 422)

_Rank = tuple[bool, bool, int, bool, bool]
Reading = Shapes | Respelled
"""A way to read requests: as they are written, or for what they mean."""


class Match(Struct):
    event: Event
    pairs: set[ValuePair] = set()
    """The values that become bound when this match is served."""
    forgiven: set[str] = set()
    """The rules without which it would not match."""
    rival: Event | None = None
    """Another event that fits as well with other masked values, which makes the match ambiguous."""
    shift: float | None = None
    """By how much the id of a JSON-RPC request has moved."""
    ask: Event | None = None
    """The live call, if its results of ignored tools are to be compared with the recorded ones."""


def is_askable(event: Event) -> bool:
    """Whether a program must ask for this event again."""
    if isinstance(event, HttpCall):
        return event.request is not None
    return isinstance(event, ToolCall | Entropy | Checkpoint) and event.numbered


class Matcher:
    def __init__(
        self,
        events: Sequence[Event],
        meta: Meta,
        registry: Registry,
        *,
        noise: Noise,
        vault: Mapping[str, str],
        folders: Mapping[str, str] = {},
        rules: Callable[[], Rules] = Rules,
    ) -> None:
        """`folders` maps each folder that the recording may name to the place where the program finds it now."""
        self.events = events
        self.registry = registry
        self.folders = [*folders, *folders.values()]
        if any(old != new for old, new in folders.items()):
            noise += Noise(masks=("cwd",))
        self.shapes = Shapes(registry, noise, self.folders, recorded=events, imported=bool(meta.source))
        self.respelled = Respelled(self.shapes, registry)
        self.unifier = Unifier(Secrets(vault, meta.redaction, rules))
        self.forgiven: Counter[str] = Counter()
        """By rule, the served calls that differed from the recorded ones."""
        self.bindings = Bindings(vault, folders)
        self.outputs = OutputPairs(self.shapes, self.unifier, self.bindings)
        self.unused: OrderedDict[int, Event] = OrderedDict((e.began, e) for e in events if is_askable(e))
        self._has_masks = bool(noise.masks)
        self._shifts: dict[str, float] = {}
        """For each route, the `shift` of its last match."""
        self._by_key: dict[Reading, dict[object, OrderedDict[int, Event]]] = {}
        self._children: dict[int, list[Event]] = {}
        for event in events:
            if event.parent is not None:
                self._children.setdefault(event.parent, []).append(event)
        requests = (event.request for event in self.unused.values() if isinstance(event, HttpCall))
        self._recorded_noise = {each for request in requests if request for each in self._noise_of(request).items()}
        self._tools = {event.began for event in self.unused.values() if isinstance(event, ToolCall)}

    def find(self, ask: Event, allowed: Callable[[Event], bool] = lambda event: True) -> Match | None:
        """The best unused event. Equal values rank first, then the site, the noise, the lane and the order."""
        following = next(iter(self.unused.values()), None)
        if following and not self._has_masks and allowed(following) and self._is_identical(following, ask):
            forgiven = self._header_noise(following, ask)
            if not self._in_some_recording(forgiven, ask):
                return Match(following, forgiven=forgiven)
        fits = list(self._best_fits(self.shapes, ask, allowed))
        # A call with the same masked values wins, even if it is spelled differently.
        if all(_masked_changes(match.pairs) for _, match in fits):
            found = {match.event.began for _, match in fits}
            fits += self._best_fits(self.respelled, ask, lambda event: event.began not in found and allowed(event))
        if not fits:
            return self._with_quoted_values(ask, allowed) if self.outputs.has_new_values else None
        rank, best = min(fits, key=lambda fit: (fit[0], fit[1].event.began))
        rivals = (m for r, m in fits if r == rank and _masked_changes(m.pairs) != _masked_changes(best.pairs))
        best.rival = next((match.event for match in rivals), None)
        best.ask = ask if self.shapes.outputs.are_ignored else None
        return best

    def use(self, match: Match) -> list[Event]:
        """Mark the event as served, with all events that happened inside it. Returns those events."""
        self.bindings.bind(match.pairs)
        self.outputs.accept(match.event, match.ask)
        self.forgiven.update(match.forgiven - {TOOL_OUTPUT})
        if match.shift is not None:
            self._shifts[_route(match.event)] = match.shift
        self.unused.pop(match.event.began, None)
        inside = list(self._children.pop(match.event.began, ()))
        for event in inside:
            self.unused.pop(event.began, None)
            inside += self._children.pop(event.began, ())
        return inside

    def equal_used(self, ask: Event) -> Event | None:
        """The last served event that would have fitted."""
        readings = [(each, live) for each in (self.shapes, self.respelled) for live in islice(each.of(ask), 1)]
        used = (event for event in reversed(self.events) if is_askable(event) and event.began not in self.unused)
        recent = islice(used, _LOOK_AHEAD)
        return next((event for event in recent if any(self._fit(each, event, live) for each, live in readings)), None)

    def _with_quoted_values(self, ask: Event, allowed: Callable[[Event], bool]) -> Match | None:
        """A model may quote a tool's masked value in words that no mask knows. The program got the new value there."""
        calls = (event for event in self.unused.values() if isinstance(event, ModelCall) and allowed(event))
        for event in islice(calls, _MOST_QUOTING):
            if event.request is None or not self._is_within_reach(event, ask):
                continue
            body = Body(as_bytes(self.bindings.with_twins(as_text(event.request.body.data))))
            served = replace(event, request=replace(event.request, body=body))
            for reading in (self.shapes, self.respelled):
                for recorded, live in zip(reading.of(served), islice(reading.of(ask), 1), strict=False):
                    if (pairs := self.unifier.shapes(recorded, live)) is not None:
                        others = (p for p in pairs if p.live != p.recorded or not self.bindings.is_twin(p.live))
                        if (fresh := self.bindings.new_pairs(others)) is not None:
                            return Match(event, fresh, recorded.differing_noise(live), ask=ask)
        return None

    def _is_identical(self, recorded: Event, ask: Event) -> bool:
        """Whether the two requests are equal byte for byte. This is the usual case, and it needs no parsing."""
        if not (isinstance(recorded, HttpCall) and isinstance(ask, HttpCall) and recorded.request and ask.request):
            return False
        old, new = recorded.request, ask.request
        codec = self.registry.codec_for(new)
        return (
            (old.method, old.route, old.path) == (new.method, new.route, new.path)
            and not self._shifts.get(new.route)
            and (recorded.site, recorded.lane) == (ask.site, ask.lane)
            and self._is_within_reach(recorded, ask)
            and self.shapes.headers(old, codec) == self.shapes.headers(new, codec)
            and old.body.data == new.body.data
        )

    def _is_within_reach(self, recorded: Event, ask: Event) -> bool:
        """A call that a wrapped tool made never answers a call that the program makes outside any tool."""
        return ask.parent is not None or recorded.parent not in self._tools

    def _best_fits(
        self, reading: Reading, ask: Event, allowed: Callable[[Event], bool]
    ) -> Iterator[tuple[_Rank, Match]]:
        if (live := next(reading.of(ask), None)) is None:
            return
        for key in (live.key, live.outline):
            for rank, match in islice(self._fits(reading, key, ask, live, allowed), _LOOK_AHEAD):
                yield rank, match
                if not any(rank):
                    break

    def _fits(
        self, reading: Reading, key: object, ask: Event, live: CallShape, allowed: Callable[[Event], bool]
    ) -> Iterator[tuple[_Rank, Match]]:
        bucket = self._index(reading).get(key, OrderedDict())
        while bucket and next(iter(bucket)) not in self.unused:
            bucket.popitem(last=False)
        first_ends: dict[object, int] = {}
        for began, event in bucket.items():
            is_open = began in self.unused and allowed(event) and self._is_within_reach(event, ask)
            if is_open and (match := self._fit(reading, event, live)) is not None:
                is_bound = any(pair.kind == SECRET or pair.live != pair.recorded for pair in match.pairs)
                in_headers = self._header_noise(event, ask)
                disagreements = len(match.forgiven - {IDS}) + len(self._in_some_recording(in_headers, ask))
                match.forgiven = match.forgiven | in_headers
                rank = is_bound, event.site != ask.site, disagreements, event.lane != ask.lane
                match.shift = _id_shift(event, ask)
                # Equal calls that overlapped may arrive in any order. Their ids have moved as much as the last one did.
                is_unlikely = match.shift is not None and (
                    began > first_ends.setdefault(rank, event.ended) or match.shift != self._shifts.get(_route(ask), 0)
                )
                yield (*rank, is_unlikely), match

    def _fit(self, reading: Reading, event: Event, live: CallShape) -> Match | None:
        for recorded in map(self.unifier.with_own_keys, reading.of(event)):
            pairs = self.unifier.shapes(recorded, live)
            if pairs is not None and (fresh := self.bindings.new_pairs(pairs)) is not None:
                forgiven = recorded.differing_noise(live)
                if SPELLING in forgiven and _was_invalid(event):  # The spelling may be what the provider refused.
                    continue
                has_new_secret = any(pair.kind == SECRET for pair in fresh)
                return Match(event, fresh, forgiven | ({_SECRETS} if has_new_secret else set()))
        return None

    def _header_noise(self, recorded: Event, ask: Event) -> set[str]:
        """The rules for headers that the two differ in."""
        old, new = (event.request if isinstance(event, HttpCall) else None for event in (recorded, ask))
        if not old or not new or old.noise is None or new.noise is None:
            return set()
        return {rule for rule, _ in self._noise_of(old).items() ^ new.noise.items()}

    def _in_some_recording(self, rules: set[str], ask: Event) -> set[str]:
        """The rules under which some recorded call may equal this request. Only those can choose between calls."""
        noise = ask.request.noise if rules and isinstance(ask, HttpCall) and ask.request else None
        return {
            rule
            for rule in rules
            if noise is not None and (rule not in noise or (rule, noise[rule]) in self._recorded_noise)
        }

    def _noise_of(self, request: Request) -> dict[str, str]:
        return {rule: restore(value, self.bindings.vault) for rule, value in (request.noise or {}).items()}

    def _index(self, reading: Reading) -> dict[object, OrderedDict[int, Event]]:
        """The unused events by their key. A request with placeholders has no fixed key, so its outline is used."""
        if (by_key := self._by_key.get(reading)) is None:
            by_key = self._by_key[reading] = {}
            for began, event in self.unused.items():
                for shape in map(self.unifier.with_own_keys, reading.of(event)):
                    key = shape.outline if any(part.has_placeholder for part in shape.parts()) else shape.key
                    by_key.setdefault(key, OrderedDict())[began] = event
        return by_key


def _route(event: Event) -> str:
    return event.request.route if isinstance(event, HttpCall) and event.request else ""


def _id_shift(recorded: Event, ask: Event) -> float | None:
    if isinstance(recorded, HttpCall) and isinstance(ask, HttpCall) and recorded.request and ask.request:
        return None if ask.codec else id_shift(recorded.request.body.data, ask.request.body.data)
    return None


def _was_invalid(event: Event) -> bool:
    return isinstance(event, HttpCall) and event.response is not None and event.response.status in _INVALID_REQUEST


def _masked_changes(pairs: Iterable[ValuePair]) -> set[ValuePair]:
    return {pair for pair in pairs if pair.kind != SECRET and pair.live != pair.recorded}
