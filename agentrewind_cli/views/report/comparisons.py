"""Two runs side by side, from their first difference."""

from itertools import dropwhile

from agentrewind_cli.analysis.diff.sessions import FieldDifference, Outline, StepChange, diff_sessions, paired
from agentrewind_cli.engine.differences import word_edits
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.views.report.texts import Texts

_Edits = tuple[str, list[tuple[int, int]]]
"""A field's name, and its `word_edits`. Each piece of text is given as its number in the table of texts."""


class StepPair(JsonStruct, kw_only=True):
    a: int | None
    b: int | None
    change: str = ""
    summary: str = ""
    edits: list[int] = []
    """Indexes into the comparison's `edits`. They are shared, since a changed system prompt repeats at each step."""


class RunComparison(JsonStruct, kw_only=True, omit_defaults=False):
    a: int
    b: int
    """`a` and `b` are indexes into the report's runs."""
    shared: int
    """How many steps come before the first difference."""
    pairs: list[StepPair]
    edits: list[_Edits]


def compare(runs: tuple[int, int], a: Outline, b: Outline, texts: Texts) -> RunComparison:
    changes = diff_sessions(a, b).changes
    of_a = {change.a: change for change in changes if change.a is not None}
    of_b = {change.b: change for change in changes if change.a is None}
    known: dict[tuple[str, str, str], int] = {}
    edits: list[_Edits] = []

    def index_of(difference: FieldDifference) -> int:
        if (key := (difference.field, difference.before, difference.after)) not in known:
            known[key] = len(edits)
            pieces = word_edits(difference.before, difference.after)
            edits.append((difference.field, [(texts.add(old), texts.add(new)) for old, new in pieces]))
        return known[key]

    def pair_of(change: StepChange) -> StepPair:
        summary = change.summary if change.change == "changed" else ""
        found = list(map(index_of, change.differences))
        return StepPair(a=change.a, b=change.b, change=change.change, summary=summary, edits=found)

    pairs = []
    for old, new in paired(a, b):
        step, changes_of = (old, of_a) if old else (new, of_b)
        if step and (change := changes_of.get(step.step)):
            pairs.append(pair_of(change))
        elif old and new:
            pairs.append(StepPair(a=old.step, b=new.step))
    rest = list(dropwhile(lambda pair: not pair.change, pairs))
    return RunComparison(a=runs[0], b=runs[1], shared=len(pairs) - len(rest), pairs=rest, edits=edits)
