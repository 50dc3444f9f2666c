"""Decides who made each change between two snapshots: a step of the log, or somebody else."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from agentrewind_cli.session.journal import ROOT_PATH, Author, PathChange
from agentrewind_cli.workspace.hooks.marks import Mark
from agentrewind_cli.workspace.hooks.spans import Claim, Span


class Authorship(NamedTuple):
    """The change belongs to a step from `since` to `step`. Somebody else's change sorts first."""

    step: int
    since: int
    author: Author


BY_OTHERS = Authorship(-1, -1, "other")
_CLOCK_TICK_NS = 10**7
"""The times of files come from a clock that lags by up to this much."""


class Interval(NamedTuple):
    """The time between two snapshots, with the tools that ran in it."""

    start: int
    end: Mark
    own: Sequence[Span]
    others: Sequence[Span]
    """Those of other agents in the same folder."""
    settings: Collection[str]
    """The agent's own files. It writes to them when the user grants a permission."""
    is_users_turn: bool
    """It was, for at least a part of the time."""

    def divided(self, changes: Sequence[PathChange], not_own: Collection[str]) -> dict[Authorship, list[PathChange]]:
        verdicts: dict[str, Authorship] = {}
        inside: dict[str, list[Authorship]] = {}
        for change in reversed(changes):  # What a folder holds comes first.
            path = change.path
            if _keeps_mode(change) and (below := inside.get(path)):
                verdicts[path] = max(below) if change.before else min(below)
            else:
                verdicts[path] = BY_OTHERS if path in not_own else self.verdict(change)
            inside.setdefault(path.rpartition("/")[0] or ROOT_PATH, []).append(verdicts[path])
        groups: dict[Authorship, list[PathChange]] = {}
        for change in changes:
            groups.setdefault(verdicts[change.path], []).append(change)
        return dict(sorted(groups.items()))

    def verdict(self, change: PathChange) -> Authorship:
        path = change.path
        claims = {span: self._claim(span, change) for span in self.own}
        best = max(claims.values(), default=Claim.NONE)
        # Another agent's call that is still running may not be in its log yet.
        rival = max((span.claim(path) if span.calls else Claim.POSSIBLE for span in self.others), default=Claim.NONE)
        may_be_permission = path in self.settings and change.after is not None
        if best == Claim.NONE or rival > best or (best == Claim.POSSIBLE and may_be_permission):
            return BY_OTHERS
        spans = [span for span in claims if claims[span] == best]
        authors = [span for span in spans if self._is_author(span, change)]
        spans = [span for span in spans if span in authors or not (authors and span.is_background)]
        likeliest = [(call, span) for span in spans for call in span.calls if not call.is_quiet]
        if len(likeliest) > 1:
            likeliest = [(call, span) for call, span in likeliest if call.mentions(path)] or likeliest
        steps = [call.step for call, _ in likeliest]
        is_sure = rival < best and any(span in authors for _, span in likeliest)
        return Authorship(max(steps), min(steps), "step" if is_sure else "unknown")

    def _claim(self, span: Span, change: PathChange) -> Claim:
        """A server that once named a file has no better claim to it than a command which runs later."""
        claim = span.claim(change.path)
        if span.is_background and not span.is_awaited(self.start, self.end):
            return Claim.IN_SCRIPT if self._is_author(span, change) else min(claim, Claim.POSSIBLE)
        return claim

    def _is_author(self, span: Span, change: PathChange) -> bool:
        # A sub-agent may begin and end a call while it is the user's turn.
        is_named_in_whole_call = span.end < span.pause and span.claim(change.path) > Claim.POSSIBLE
        if span.is_awaited(self.start, self.end) and (is_named_in_whole_call or not self.is_users_turn):
            return True
        if not (span.needs_no_end and span.explains(change)):
            return False
        if change.after is None:  # To bring a file back costs nobody any work.
            return True
        if span.is_background:
            return not self.is_users_turn
        return span.start - _CLOCK_TICK_NS <= change.after.modified <= span.interrupted


def _keeps_mode(change: PathChange) -> bool:
    """Whether it is a folder that only came, went or got a new time."""
    states = [state for state in (change.before, change.after) if state]
    return all(state.is_folder and state.mode == states[0].mode for state in states)
