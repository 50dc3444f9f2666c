"""The serve-or-go-live decision. Recording, replaying and forking differ only here."""

from collections.abc import Callable

from msgspec import Struct

from agentrewind_cli.engine.allowance import Allowance
from agentrewind_cli.engine.drift import Drift, Explainer, left_unused
from agentrewind_cli.engine.effects import Effects, FileCheck
from agentrewind_cli.engine.matching.matcher import Match, Matcher
from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.session.events import Event, HttpCall, ModelCall, Provenance, Request

MOST_DRIFTS = 100


class Serve(Struct):
    event: Event
    """The recorded event, with its secrets and masked values put back. It keeps its recorded ticks."""
    inside: list[Event] = []
    """The events that happened inside it. The program does not ask for them again."""
    provenance: Provenance = "recorded"


class GoLive(Struct):
    override: Request | None = None
    redirect: bool = False
    """Whether the call goes to the provider that the fork chose."""


class Refuse(Struct):
    drift: Drift
    at_limit: bool = False
    """The call would have gone live, had the run been allowed to spend more."""


Decision = Serve | GoLive | Refuse


class Policy:
    """The policy of a recording, in which everything goes live. It is the base of the other policies."""

    def __init__(self) -> None:
        self.drifts: list[Drift] = []
        self.forked_at: int | None = None
        """The recorded step at which the run left its recording."""
        self.first_miss: Drift | None = None
        """The drift that made a passthrough go live."""
        self.allowance: Allowance | None = None
        self.is_allowed: Callable[[str], bool] = lambda route: False
        """Whether a route leads to a host that the user allowed."""
        self.renews_tokens = False
        self.files: FileCheck | None = None
        """This is set if the output of some tool is ignored, and the recording has snapshots."""

    @property
    def is_live(self) -> bool:
        """Whether the run may call providers by now."""
        return True

    @property
    def is_unguarded(self) -> bool:
        """Whether the program may reach any host by now."""
        return True

    def patience(self, ask: Event) -> float:
        """The seconds to wait before deciding. The wait ends early when another call is decided."""
        return 0

    def decide(self, ask: Event) -> Decision:
        return self.within_allowance(ask, GoLive())

    def within_allowance(self, ask: Event, decision: Decision) -> Decision:
        """Refuse a live call if the allowance is used up. This refusal is not counted as a drift."""
        if isinstance(decision, GoLive) and self.allowance and not self.allowance.grants(ask):
            return Refuse(Drift(kind="extra", message=f"This run was {self.allowance.refusal}."), at_limit=True)
        return decision

    def note(self, drift: Drift) -> None:
        if len(self.drifts) < MOST_DRIFTS:
            self.drifts.append(drift)

    def finish(self) -> None:
        """Called when the program has ended, to note the recorded calls that it never made."""


class Strict(Policy):
    """Serves exact matches and refuses everything else."""

    stops_at_wrong_files = True

    def __init__(self, matcher: Matcher, rules: Rules) -> None:
        super().__init__()
        self.matcher = matcher
        self.explainer = Explainer(matcher, rules)

    @property
    def is_live(self) -> bool:
        return self.forked_at is not None and not self.drifts

    @property
    def is_unguarded(self) -> bool:
        return False

    def decide(self, ask: Event) -> Decision:
        match = self.matcher.find(ask)
        if match is None:
            return self.miss(ask)
        if match.rival:
            return self.refuse(self.explainer.ambiguity(ask, match, match.rival))
        drift = self.check_effects(match)
        return self.refuse(drift) if drift else self.serve(match)

    def check_effects(self, match: Match | None) -> Drift | None:
        """Checks what the ignored tools did before this call, or, without one, by the end of the run."""
        if not self.matcher.shapes.outputs.are_ignored or (match and not isinstance(match.event, ModelCall)):
            return None
        files = self.files if self.forked_at is None else None
        if match:
            self.matcher.bindings.bind(match.pairs)  # A new file may be named after one of these.
            self.matcher.outputs.bind_values(match.event, match.ask)
        effects = Effects.before(match, self.matcher, files)
        if effects.differ and not self.excuses(effects, match):
            return effects.drift(match, self.matcher, self.explainer)
        if match and files and effects.files is not None:
            files.settle()
        return None

    def excuses(self, effects: Effects, match: Match | None) -> bool:
        """Whether the run goes on, though a tool did not do what it did in the recording."""
        return False

    def miss(self, ask: Event) -> Decision:
        if len(self.drifts) >= MOST_DRIFTS:  # A program may retry without end, so only the first misses are explained.
            return Refuse(self.drifts[0])
        return self.refuse(self.explainer.miss(ask))

    def note(self, drift: Drift) -> None:
        # An agent whose edit has failed may ask something that was never recorded, or give up. The file says why.
        if self.files and not self.drifts and self.forked_at is None and drift.kind in ("mismatch", "extra", "unused"):
            due = next((event for event in self.matcher.unused.values() if isinstance(event, ModelCall)), None)
            if wrong := due and self.files.wrong_files(due):
                drift.message += f" By then: {Effects([], wrong).drift(None, self.matcher, self.explainer).message}"
        super().note(drift)

    def refuse(self, drift: Drift) -> Refuse:
        # With the wrong files, whatever the program asks next is wrong too.
        if not (self.drifts and self.drifts[0].kind == "effect" and self.stops_at_wrong_files):
            self.note(drift)
        return Refuse(drift)

    def serve(self, match: Match) -> Serve:
        inside = self.matcher.use(match)
        return Serve(self._restored(match.event), [self._restored(event, whole=True) for event in inside])

    def finish(self) -> None:
        # Calls that are left over after a refusal follow from that refusal, so they are not reported.
        if self.matcher.unused and not self.drifts:
            self.note(left_unused(list(self.matcher.unused.values())))
        if not self.drifts and (drift := self.check_effects(None)):
            self.note(drift)

    def _restored(self, event: Event, *, whole: bool = False) -> Event:
        codec = codec_of(event, self.matcher.registry) if isinstance(event, HttpCall) else None
        return self.matcher.bindings.served(event, codec, whole=whole)


class Warn(Strict):
    """Answers a changed model call with the next recorded answer, so that one run lists every drift."""

    stops_at_wrong_files = False

    def miss(self, ask: Event) -> Decision:
        answers = [event for event in self.matcher.unused.values() if isinstance(event, ModelCall)]
        if not isinstance(ask, ModelCall) or not answers:
            return super().miss(ask)
        following = min(answers, key=lambda event: (event.site != ask.site, event.lane != ask.lane))
        if len(self.drifts) < MOST_DRIFTS:
            self.note(self.explainer.miss(ask, against=following))
        self.check_effects(match := Match(following))
        return self.serve(match)

    def excuses(self, effects: Effects, match: Match | None) -> bool:
        self.note(effects.drift(match, self.matcher, self.explainer))
        return True

    def finish(self) -> None:
        if self.matcher.unused:
            self.note(left_unused(list(self.matcher.unused.values())))
        else:
            self.check_effects(None)
