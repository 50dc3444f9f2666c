"""The policies that leave a recording: at a chosen step, or at the first miss."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.drift import Drift, left_unused
from agentrewind_cli.engine.effects import Effects
from agentrewind_cli.engine.fork_changes import ChangeReach, Edit, ForkChange, changed_request
from agentrewind_cli.engine.live_requests import LiveRequests, asks_for_a_token
from agentrewind_cli.engine.matching.matcher import Match, Matcher, is_askable
from agentrewind_cli.engine.policies import Decision, GoLive, Refuse, Serve, Strict
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Checkpoint, Event, HttpCall, ModelCall, Request, Response, ToolCall

ToolMiss = Literal["error", "stub", "live"]

STUB_RESULT = {"error": "This tool is unavailable: the run is a fork, and its recording has no such call."}
_PATIENCE_S = 2
_PATIENCE_WHEN_RECORDED_S = 10
_LONGEST_PAUSE_S = 60


class ForkPoint(Struct):
    """Where a fork leaves its recording."""

    event: Event

    def follows(self, other: Event) -> bool:
        """Whether `other` is in the prefix. A checkpoint at the fork's step is, so that its state is compared."""
        return other.ended < self.event.began or (isinstance(other, Checkpoint) and other.began == self.event.began)

    def overlaps(self, other: Event) -> bool:
        event = self.event
        return other.began != event.began and other.began < event.ended and other.ended > event.began

    def enclosing(self, events: Sequence[Event]) -> list[Event]:
        """The wrapped tools inside which the fork's step happened, innermost first."""
        by_id = {event.began: event for event in events}
        found, inner = [], self.event
        while inner.parent is not None and (outer := by_id.pop(inner.parent, None)):
            found.append(inner := outer)
        return list(filter(is_askable, found))


class Branching(Strict):
    """The base of both kinds of fork. After the fork point, it serves only what cannot depend on a live answer."""

    def __init__(self, matcher: Matcher, rules: Rules, tool_miss: ToolMiss, changes: Sequence[ForkChange] = ()) -> None:
        super().__init__(matcher, rules)
        self._tool_miss = tool_miss
        self._changes = list(changes)
        self._steps = 0
        self.said_at: dict[int, HttpCall] = {}
        """For each recorded step at which a change adds a user message: the call that the program made for it."""
        self.applied: set[str] = set()
        self._other_effects: Drift | None = None
        """Why the last call that had a match was not served."""

    @property
    def is_unguarded(self) -> bool:
        """A tool that runs live needs its network."""
        return self.is_live and self._tool_miss == "live"

    def decide(self, ask: Event) -> Decision:
        decision = self.within_allowance(ask, self._decide(ask))
        if isinstance(decision, Serve):
            self._steps += sum(event.numbered for event in decision.inside)
            if isinstance(ask, ModelCall):
                if decision.provenance == "recorded":
                    self._note_step(decision.event.step, ask)
                self._use_recorded_outputs(ask)
                ask.variant = self._changed(ask)
        if not isinstance(decision, Refuse):
            self._steps += 1
        return decision

    def _decide(self, ask: Event) -> Decision:
        raise NotImplementedError

    def _in_tail(self, ask: Event, may_serve: Callable[[Event], bool]) -> Decision:
        match = self.matcher.find(ask, may_serve)
        if match and not match.rival:
            self._other_effects = self.check_effects(match)
            if self._other_effects is None:
                return self.serve(match)
        is_allowed = isinstance(ask, HttpCall) and ask.request and self.is_allowed(ask.request.route)
        if not self._is_like_a_tool(ask) or self._tool_miss == "live" or is_allowed:
            return self._go_live(ask)
        if self._tool_miss == "stub":
            return Serve(_stubbed(ask), provenance="stub")
        return self.refuse(replace(self.explainer.miss(ask), step=self._steps, suggestion=""))

    def _is_like_a_tool(self, ask: Event) -> bool:
        """Whether the call may change something real. It is then served wherever the recording has it."""
        return isinstance(ask, ToolCall) or (isinstance(ask, HttpCall) and not self._live_requests.is_harmless(ask))

    @cached_property
    def _live_requests(self) -> LiveRequests:
        return LiveRequests(self.matcher.events, self.matcher.registry)

    def _use_recorded_outputs(self, ask: Event) -> None:
        """The model has answered the recorded results, and the files are as they say. So the fork keeps those."""
        if isinstance(ask, ModelCall) and ask.request:
            ask.request = self.matcher.outputs.as_recorded(ask.request)

    def _go_live(self, ask: Event) -> GoLive:
        self._use_recorded_outputs(ask)
        if not (isinstance(ask, ModelCall) and ask.request and self._changes):
            return GoLive()
        codec = self.matcher.registry.codec_for(ask.request)
        return GoLive(
            self._changed(ask, self.applied), redirect=codec is not None and self._changes[-1].reaches(ask, codec)
        )

    def _note_step(self, step: int, ask: Event) -> None:
        if isinstance(ask, ModelCall) and any(each.say is not None and each.step == step for each in self._changes):
            self.said_at[step] = ask

    def _changed(self, ask: ModelCall, applied: set[str] | None = None) -> Request | None:
        codec = ask.request and self.matcher.registry.codec_for(ask.request)
        return changed_request(ask, codec, self._changes, self.said_at, applied) if codec else None


class Passthrough(Branching):
    """A fork at the first miss."""

    def __init__(self, matcher: Matcher, rules: Rules) -> None:
        super().__init__(matcher, rules, "live")
        self._point: ForkPoint | None = None

    def _decide(self, ask: Event) -> Decision:
        is_like_a_tool = self.first_miss is not None and self._is_like_a_tool(ask)
        decision = self._in_tail(ask, lambda event: is_like_a_tool or self._may_serve(event))
        if isinstance(decision, GoLive) and self.first_miss is None:
            expected = self.explainer.expected(ask)
            self.first_miss = self._other_effects or self.explainer.miss(ask)
            self.forked_at = (expected.step if expected and self._other_effects else self.first_miss.step) or 0
            self._point = ForkPoint(expected) if expected else None
        return decision

    def _may_serve(self, event: Event) -> bool:
        if self.first_miss is None or not isinstance(event, HttpCall):
            return True
        return self._point is not None and event.began < self._point.event.ended

    def finish(self) -> None:
        if self.first_miss is None:
            super().finish()


class Fork(Branching):
    """Replays the prefix strictly, and then goes live. The last of `changes` belongs to this fork."""

    def __init__(
        self,
        matcher: Matcher,
        rules: Rules,
        point: ForkPoint,
        changes: Sequence[ForkChange],
        edit: Edit | None = None,
        tool_miss: ToolMiss = "error",
    ) -> None:
        super().__init__(matcher, rules, tool_miss, changes)
        self._point = point
        self.step = point.event.step
        self._edit = edit
        self.renews_tokens = True
        # A program asks for a token when its last one has expired, so it may ask at other times than it did.
        earlier = (event for event in matcher.unused.values() if point.follows(event))
        self._prefix = {event.began for event in earlier if not asks_for_a_token(event)}
        self._enclosing = {event.began for event in point.enclosing(matcher.events)}

    def patience(self, ask: Event) -> float:
        """A call waits while another thread of the program may still be making the calls of the prefix."""
        missing = self._missing()
        if missing is None or self.drifts or asks_for_a_token(ask) or self.matcher.find(ask, self._precedes):
            return 0
        is_recorded = self.matcher.find(ask) is not None
        return (_PATIENCE_WHEN_RECORDED_S if is_recorded else _PATIENCE_S) + self._pause_before(missing)

    def _decide(self, ask: Event) -> Decision:
        if self.drifts:  # After a drift, a fork spends nothing more.
            return Refuse(self.drifts[0])
        if asks_for_a_token(ask) and not (asks_for_a_token(self._point.event) and self._missing() is None):
            if match := self.matcher.find(ask, lambda event: event.began != self._point.event.began):
                self.matcher.use(match)
            return GoLive()
        if not self._is_pending():
            return self._after_prefix(ask)
        missing = self._missing()
        match = self.matcher.find(ask, self._precedes if missing else self._precedes_or_is_step)
        if match and match.rival:
            return self.refuse(self.explainer.ambiguity(ask, match, match.rival))
        if match and match.event.began in self._enclosing:
            del self.matcher.unused[match.event.began]
            return GoLive()
        if match and self._precedes(match.event):
            drift = self.check_effects(match)
            return self.refuse(drift) if drift else self.serve(match)
        if missing:
            return self.refuse(self._prefix_drift(ask, missing))
        if match or self._is_changed_step(ask):
            match = match or Match(self._point.event, ask=ask)
            drift = self.check_effects(match)
            return self.refuse(drift) if drift else self._at_step(ask, match)
        return self._after_prefix(ask)

    def excuses(self, effects: Effects, match: Match | None) -> bool:
        """The prefix only has to reach the recorded state, so the recorded files can stand in for a tool."""
        if self.files is None or effects.files is None:
            return False
        has_failed_tool = any(fails_now for _, fails_now in effects.outcomes)
        return self.files.repair(effects.step(match, self.matcher), has_failed_tool=has_failed_tool)

    def finish(self) -> None:
        if self.drifts:
            return
        if self._missing():
            self.note(left_unused([event for event in self.matcher.unused.values() if event.began in self._prefix]))
        elif self._is_pending() and (self._edit or self.forked_at is None):
            self.note(left_unused([self._point.event]))
        else:
            self.forked_at = self._point.event.step

    def _at_step(self, ask: Event, match: Match) -> Decision:
        if self._is_like_a_tool(ask) and self._edit is None:
            return self._after_prefix(ask)
        self.forked_at = self._point.event.step
        self.matcher.use(match)
        self._note_step(self.forked_at, ask)
        codec = self.matcher.registry.codec_for(ask.request) if isinstance(ask, HttpCall) and ask.request else None
        own = self._changes[-1]
        if own.scope and codec and isinstance(ask, ModelCall) and ask.request and not own.reaches(ask, codec):
            self._changes[-1] = replace(own, scope=ChangeReach.of(ask.site, codec.read_request(ask.request)))
        return Serve(self._edit.answer(ask, codec), provenance="stub") if self._edit else self._go_live(ask)

    def _after_prefix(self, ask: Event) -> Decision:
        self.forked_at = self._point.event.step
        is_like_a_tool = self._is_like_a_tool(ask)
        return self._in_tail(ask, lambda event: is_like_a_tool or self._point.overlaps(event))

    def _is_changed_step(self, ask: Event) -> bool:
        """Whether a request that has no match is the fork's step in a changed form, and not another call."""
        step = self._point.event
        if ask.kind != step.kind or getattr(ask, "name", "") != getattr(step, "name", ""):
            return False

        def may_come_now(event: Event) -> bool:
            return event.began == step.began or event.lane != step.lane or self._point.overlaps(event)

        nearest = self.explainer.nearest(ask, may_come_now)
        return nearest is not None and nearest.began == step.began and self.matcher.find(ask) is None

    def _prefix_drift(self, ask: Event, missing: Event) -> Drift:
        if self.matcher.find(ask):
            return replace(left_unused([missing]), message="The program went on without making this call.")
        expected = self.explainer.expected(ask, lambda event: event.began in self._prefix)
        return self.explainer.miss(ask, against=expected)

    def _is_pending(self) -> bool:
        return self._point.event.began in self.matcher.unused or self._missing() is not None

    def _missing(self) -> Event | None:
        """The first call of the prefix that has not been asked for."""
        if self.forked_at is not None:
            return None
        return next((event for began, event in self.matcher.unused.items() if began in self._prefix), None)

    def _precedes(self, event: Event) -> bool:
        return event.began in self._prefix or self._point.overlaps(event)

    def _precedes_or_is_step(self, event: Event) -> bool:
        return event.began == self._point.event.began or self._precedes(event)

    def _pause_before(self, event: Event) -> float:
        """The seconds that the recorded program took between the previous call of this lane and this call."""
        earlier = [other for other in self.matcher.events if other.ended < event.began and other.time]
        last = next((other for other in reversed(earlier) if other.lane == event.lane), earlier[0] if earlier else None)
        if last is None or last.time is None or event.time is None:
            return 0
        return min(_LONGEST_PAUSE_S, max(0, event.time - last.time - (last.duration_ms or 0)) / 1000)


def _stubbed(ask: Event) -> Event:
    if not isinstance(ask, HttpCall):
        return replace(ask, result=STUB_RESULT)
    # An error status would make most clients raise or retry, and a stub is there to let the program go on.
    response = Response(status=200, headers={"content-type": "application/json"}, body=Body.of_json(STUB_RESULT))
    return replace(ask, response=response)
