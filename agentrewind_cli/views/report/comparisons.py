"""Two runs side by side, from where they part."""

from itertools import dropwhile

from agentrewind_cli.analysis.diff.sessions import FieldDifference, Outline, StepChange, diff_sessions, paired
from agentrewind_cli.engine.differences import word_edits
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.views.report.texts import Texts

_Edits = tuple[str, list[tuple[int, int]]]
"""A field, and its two texts in pairs of pieces, by their numbers. The pieces of a pair are equal or replaced."""


class StepPair(JsonStruct, kw_only=True):
    a: int | None
    b: int | None
    change: str = ""
    summary: str = ""
    edits: list[int] = []
    """Places in the comparison's `edits`, since a changed system prompt differs in the same way at every step."""


class RunComparison(JsonStruct, kw_only=True, omit_defaults=False):
    a: int
    b: int
    """Places in the report's runs."""
    shared: int
    """How many steps come before the first difference."""
    pairs: list[StepPair]
    edits: list[_Edits]


def compare(places: tuple[int, int], a: Outline, b: Outline, texts: Texts) -> RunComparison:
    changes = diff_sessions(a, b).changes
    of_a = {change.a: change for change in changes if change.a is not None}
    of_b = {change.b: change for change in changes if change.a is None}
    known: dict[tuple[str, str, str], int] = {}
    edits: list[_Edits] = []

    def place_of(difference: FieldDifference) -> int:
        if (key := (difference.field, difference.before, difference.after)) not in known:
            known[key] = len(edits)
            pieces = word_edits(difference.before, difference.after)
            edits.append((difference.field, [(texts.add(old), texts.add(new)) for old, new in pieces]))
        return known[key]

    def pair_of(change: StepChange) -> StepPair:
        summary = change.summary if change.change == "changed" else ""
        found = list(map(place_of, change.differences))
        return StepPair(a=change.a, b=change.b, change=change.change, summary=summary, edits=found)

    pairs = []
    for old, new in paired(a, b):
        if change := of_a.get(old.step) if old else of_b.get(new.step) if new else None:
            pairs.append(pair_of(change))
        elif old and new:
            pairs.append(StepPair(a=old.step, b=new.step))
    parted = list(dropwhile(lambda pair: not pair.change, pairs))
    return RunComparison(a=places[0], b=places[1], shared=len(pairs) - len(parted), pairs=parted, edits=edits)
