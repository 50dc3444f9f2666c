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


class Interval(NamedTuple):
    """The time between two snapshots, with the tools that ran in it."""

    start: int
    end: Mark
    own: Sequence[Span]
    others: Sequence[Span]
    """Those of other agents in the same folder."""
    settings: Collection[str]
    """The agent's own files. It writes to them when the user grants a permission."""

    def divided(self, changes: Sequence[PathChange], earlier: Collection[str]) -> dict[Authorship, list[PathChange]]:
        verdicts: dict[str, Authorship] = {}
        inside: dict[str, list[Authorship]] = {}
        for change in reversed(changes):  # What a folder holds comes first.
            path = change.path
            if _keeps_mode(change) and (below := inside.get(path)):
                verdicts[path] = max(below) if change.before else min(below)
            else:
                verdicts[path] = BY_OTHERS if path in earlier else self.verdict(path)
            inside.setdefault(path.rpartition("/")[0] or ROOT_PATH, []).append(verdicts[path])
        groups: dict[Authorship, list[PathChange]] = {}
        for change in changes:
            groups.setdefault(verdicts[change.path], []).append(change)
        return dict(sorted(groups.items()))

    def verdict(self, path: str) -> Authorship:
        claims = {span: span.claim(path) for span in self.own}
        best = max(claims.values(), default=Claim.NONE)
        # Another agent's call that is still running may not be in its log yet.
        rival = max((span.claim(path) if span.calls else Claim.POSSIBLE for span in self.others), default=Claim.NONE)
        if best == Claim.NONE or rival > best or (best == Claim.POSSIBLE and path in self.settings):
            return BY_OTHERS
        likeliest = [(call, span) for span in claims if claims[span] == best for call in span.calls]
        likeliest = [(call, span) for call, span in likeliest if not call.is_quiet]
        if len(likeliest) > 1:
            likeliest = [(call, span) for call, span in likeliest if call.mentions(path)] or likeliest
        steps = [call.step for call, _ in likeliest]
        is_sure = rival < best and any(span.is_sure(self.start, self.end) for _, span in likeliest)
        # A command, such as a server, may run on while it is the user's turn.
        is_sure &= self.end.moment != "prompt" or best > Claim.POSSIBLE
        return Authorship(max(steps), min(steps), "step" if is_sure else "unknown")


def _keeps_mode(change: PathChange) -> bool:
    """Whether it is a folder that only came, went or got a new time."""
    states = [state for state in (change.before, change.after) if state]
    return all(state.is_folder and state.mode == states[0].mode for state in states)
