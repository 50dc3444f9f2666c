"""What went differently in a replay, explained as data."""

import shlex
from collections.abc import Callable, Sequence
from itertools import islice
from math import inf
from typing import Any, Literal

from msgspec.structs import replace

from agentrewind_cli.engine.differences import Difference, Measure, differences, distance, nearest
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.matcher import Match, Matcher, Reading
from agentrewind_cli.engine.matching.shapes import CallShape
from agentrewind_cli.engine.matching.tool_outputs import ToolOutputs
from agentrewind_cli.engine.noise.suggestions import sure_noise
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.engine.redaction.values import is_distinctive, is_token
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Checkpoint, Entropy, Event, HttpCall, JsonStruct, ModelCall, ToolCall
from agentrewind_cli.session.placeholders import without_numbers

DriftKind = Literal["mismatch", "extra", "unused", "ambiguous", "network", "overrun", "effect"]

_CANDIDATES = 50
_MOST_DIFFERENCES = 50


class Drift(JsonStruct, kw_only=True):
    kind: DriftKind
    message: str
    step: int | None = None
    """The step of the recorded event that the drift is about."""
    site: str = ""
    differences: list[Difference] = []
    suggestion: str = ""
    """An `ignore` command, where every difference is surely noise."""
    tools: list[str] = []
    """If nothing but the results of some tools differs, these are their names."""


def describe(event: Event) -> str:
    if isinstance(event, HttpCall) and event.request:
        return f"{event.request.method} {event.request.route}{event.request.endpoint}"
    if isinstance(event, ToolCall):
        return f"the tool {event.name}"
    if isinstance(event, Checkpoint):
        return f"the checkpoint {event.name}"
    return f"the draw {event.source} {event.key}".rstrip() if isinstance(event, Entropy) else event.kind


def ignore_command(noise: Noise) -> str:
    words = ["agentrewind", "ignore"]
    for flag, rules in (("--mask", noise.masks), ("--path", noise.paths)):
        words += (word for rule in rules for word in (flag, rule))
    return shlex.join(words)


def left_unused(events: Sequence[Event]) -> Drift:
    first = events[0]
    later = f" and {len(events) - 1} more" if len(events) > 1 else ""
    message = f"The run ended without asking for {describe(first)}{later}."
    return Drift(kind="unused", step=first.step, site=first.site, message=without_numbers(message))


class Explainer:
    """Says why a request had no match. Nothing that it returns holds a secret of either run."""

    def __init__(self, matcher: Matcher, rules: Rules) -> None:
        self._matcher = matcher
        self._redactor = Redactor(rules)
        self._blamed: set[int] = set()
        """The `began` of each recorded event that a refused request was compared with. It is no longer due."""

    def expected(self, ask: Event, allowed: Callable[[Event], bool] = lambda event: True) -> Event | None:
        """The recorded call that the request probably replaces. Calls that are due win over later ones."""
        due = self._due()
        first_ends: dict[tuple[str, str, str], int] = {}

        def is_first(event: Event) -> bool:
            """State from an earlier run makes a request look like a later one of the same conversation."""
            if event.began in self._blamed or not allowed(event):
                return False
            if not isinstance(event, HttpCall):
                return True
            lanes = {event.lane, ask.lane}
            ends = (first_ends.get((describe(event), event.site, lane), inf) for lane in lanes)
            is_next = event.began < min(ends)
            first_ends.setdefault((describe(event), event.site, event.lane), event.ended)
            return is_next

        def may_come_now(event: Event) -> bool:
            is_named = bool(ask.site) and event.site == ask.site
            is_open = due is None or event.began < due.ended or event.lane != due.lane or is_named
            return is_open and is_first(event)

        anywhere = self.nearest(ask, allowed)
        if anywhere is None or anywhere.began in self._blamed:  # A retry is about the call that was just refused.
            return anywhere
        return self.nearest(ask, may_come_now) or self.nearest(ask, is_first) or anywhere

    def nearest(self, ask: Event, allowed: Callable[[Event], bool] = lambda event: True) -> Event | None:
        family = HttpCall if isinstance(ask, HttpCall) else type(ask)
        unused = (event for event in self._matcher.unused.values() if isinstance(event, family) and allowed(event))
        shapes = self._matcher.shapes
        live = next(shapes.of(ask))

        def rank(measure: Measure, event: Event) -> tuple[bool, tuple[bool, int], bool]:
            other_site = bool(ask.site) and event.site != ask.site
            return other_site, min(measure(shape, live) for shape in shapes.of(event)), event.lane != ask.lane

        candidates = list(islice(unused, _CANDIDATES))
        return nearest(candidates, rank) if candidates else None

    def miss(self, ask: Event, against: Event | None = None) -> Drift:
        """`against` is the recorded event to compare with; by default, the one that was expected."""
        self._learn_secrets(ask)
        due = self._due()
        step = due.step if due else max((event.step for event in self._matcher.events), default=-1) + 1
        if against is None and (used := self._matcher.equal_used(ask)):
            message = f"{describe(ask)} was asked for again, but the answer of step {used.step} is already used."
            return Drift(kind="extra", step=step, site=used.site, message=self._shown(message))
        if (recorded := against or self.expected(ask)) is None:
            message = f"{describe(ask)} was never recorded: the recording has no call of that kind left."
            return Drift(kind="extra", step=step, site=self._shown(ask.site), message=self._shown(message))
        self._blamed.add(recorded.began)
        return self._mismatch(ask, recorded)

    def ambiguity(self, ask: Event, match: Match, rival: Event) -> Drift:
        self._learn_secrets(ask)
        message = (
            f"{describe(ask)} fits steps {match.event.step} and {rival.step} equally, with different masked values. "
            "Name the calls with a site or a lane."
        )
        return Drift(kind="ambiguous", step=match.event.step, site=match.event.site, message=self._shown(message))

    def hiding_secrets_of(self, ask: Event | None) -> Callable[[str], str]:
        """Returns a function that makes a text fit to be shown."""
        self._learn_secrets(ask)
        return self._shown

    def _due(self) -> Event | None:
        return next((event for began, event in self._matcher.unused.items() if began not in self._blamed), None)

    def _mismatch(self, ask: Event, recorded: Event) -> Drift:
        shape, live = self._compared(ask, recorded)
        message = f"{describe(ask)} differs from the recording."
        suggestion = ""
        if found := differences(shape, live, self._same_but_for_secrets):
            shown = list(map(self._shown_difference, found[:_MOST_DIFFERENCES]))
            noise = sure_noise(shown, shape, self._matcher.folders) if len(found) == len(shown) else None
            suggestion = ignore_command(noise) if noise else ""
            if all(each.recorded == each.live for each in shown):
                message = f"{describe(ask)} has another value where the recording has a secret."
        else:
            found = differences(shape, live, lambda old, new: False, unmask=True)
            shown = list(map(self._shown_difference, found[:_MOST_DIFFERENCES]))
            message = f"{describe(ask)} has a masked value or a secret that is already bound to another."
        return Drift(
            kind="mismatch",
            step=recorded.step,
            site=without_numbers(recorded.site),
            message=self._shown(message),
            differences=shown,
            suggestion=suggestion,
            tools=list(map(self._shown, self._tools_that_differ(ask, recorded))),
        )

    def _tools_that_differ(self, ask: Event, recorded: Event) -> list[str]:
        if not (isinstance(ask, ModelCall) and isinstance(recorded, ModelCall) and ask.request and recorded.request):
            return []
        matcher, requests = self._matcher, (recorded.request, ask.request)
        outputs = ToolOutputs(Noise(tools=("*",)), matcher.registry, matcher.events)
        if matcher.unifier.shapes(*(matcher.shapes.of_request(outputs.hidden(each)) for each in requests)) is None:
            return []
        reducer, names = matcher.shapes.reducer(None), []
        for old, new in zip(*map(outputs.of, requests), strict=False):
            if matcher.unifier.parts(*(reducer.part(each.output.source, frozenset()) for each in (old, new))) is None:
                names.append(old.call.name if old.call else old.output.name)
        return [name for name in dict.fromkeys(names) if name and not matcher.shapes.outputs.ignores(name)]

    def _compared(self, ask: Event, recorded: Event) -> tuple[CallShape, CallShape]:
        """The two requests as they were written, unless that would bury the change under what is forgiven."""
        readings: tuple[Reading, ...] = (self._matcher.shapes, self._matcher.respelled)
        pairs = [
            (min(shapes, key=lambda shape: distance(shape, live)), live)
            for reading in readings
            if (shapes := list(reading.of(recorded))) and (live := next(reading.of(ask), None))
        ]
        return min(pairs, key=lambda pair: len(differences(pair[0], pair[1], self._same_but_for_secrets)) or inf)

    def _learn_secrets(self, ask: Event | None) -> None:
        if isinstance(ask, HttpCall) and ask.request:
            self._redactor.learn_credentials(ask.request)
        for secret in self._matcher.bindings.secrets():
            self._redactor.rules.learn(secret, "recorded")

    def _same_but_for_secrets(self, old: Any, new: Any) -> bool:
        texts, unifier = (jsonio.dumps(old).decode(), jsonio.dumps(new).decode()), self._matcher.unifier
        is_same = unifier.text(*texts) is not None
        # A value in the place of a secret may be a secret too.
        for _, twin in unifier.text(*texts, is_strict=False) or ():
            if is_same or (is_token(twin) and is_distinctive(twin)):
                self._redactor.rules.learn(twin, "recorded")
        return is_same

    def _shown_difference(self, difference: Difference) -> Difference:
        live = self._redactor.value(difference.live, difference.path.rpartition(".")[2])
        recorded, live = without_numbers([difference.recorded, live])
        return replace(difference, path=self._shown(difference.path), recorded=recorded, live=live)

    def _shown(self, text: str) -> str:
        return str(without_numbers(self._redactor.text(text)))
