"""Choosing rows of a timeline: many by a filter, or one by its step or name."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct

from agentrewind_cli.analysis.destruction import destruction_of, hint_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Entropy, Message, ModelCall, ToolCall

_NOUNS = {"model_call": "model call", "tool_call": "tool call", "entropy": "draw"}
_LISTED = 20


class RowFilter(Struct, kw_only=True):
    """A row must pass every test that is set."""

    kinds: Collection[str] = ()
    categories: Collection[str] = ()
    site: str = ""
    """A part of the site."""
    errors: bool = False
    live: bool = False
    destructive: bool = False
    first: int | None = None
    last: int | None = None
    turn: int | None = None
    thinking: bool = False
    """Whether to keep the model's reasoning."""

    def apply(self, rows: Iterable[Row]) -> Iterator[Row]:
        return filter(self.passes, rows)

    def passes(self, row: Row) -> bool:
        event = row.event
        return not (
            (self.kinds and event.kind not in self.kinds)
            or (self.categories and category_of(row) not in self.categories)
            or self.site not in event.site
            or (self.errors and not row.error)
            or (self.live and event.provenance != "live")
            or (self.first is not None and event.step < self.first)
            or (self.last is not None and event.step > self.last)
            or (self.turn is not None and event.turn != self.turn)
            or (isinstance(event, Message) and event.thinking and not self.thinking)
            or (self.destructive and not destruction_of(hint_of(row)))
        )


def category_of(row: Row) -> str | None:
    """A model call that said something counts as a message."""
    if isinstance(row.event, ToolCall):
        return row.event.category
    return "message" if isinstance(row.event, Message) or (row.reply and row.reply.text) else None


def name_of(row: Row) -> str:
    """What a user calls the row: a tool's name, a draw's source, or a model call's site."""
    event = row.event
    return event.name if isinstance(event, ToolCall) else event.source if isinstance(event, Entropy) else event.site


def choose(
    rows: Iterable[Row], kind: str, *, step: int | None = None, name: str | None = None, index: int | None = None
) -> Row:
    """The row of this kind with that step and name, or the first. `index` picks among several matches, from 0."""
    noun = _NOUNS[kind]
    choices: dict[str, None] = {}
    found: list[Row] = []
    enough = index if index is not None else 0 if step is None and name is None else _LISTED
    for row in rows:
        event = row.event
        if event.kind != kind:
            continue
        if found and step is not None and event.step > step:
            break
        if step in (None, event.step) and name in (None, name_of(row)):
            found.append(row)
            if len(found) > enough:
                break
        elif len(choices) <= _LISTED:
            choices[name_of(row) if step is None else str(event.step)] = None
    wanted = "".join([f" called {name!r}" * (name is not None), f" at step {step}" * (step is not None)])
    if not found:
        known = f"Its {noun}s are {'called' if step is None else 'at steps'} {_listed(list(filter(None, choices)))}."
        raise RewindError(f"The session has no {noun}{wanted}.", known if any(choices) else _SEE_STEPS)
    return _single(found, index, f"{noun}s{wanted}")


_SEE_STEPS = "`agentrewind inspect` shows its steps."


def _single(found: list[Row], index: int | None, what: str) -> Row:
    if index is not None:
        if index >= len(found):
            raise RewindError(f"There are only {len(found)} {what}.", "--index counts from 0.")
        return found[index]
    # A draw made with no code change, or a tool call seen only in traffic, shares a step that is not its own.
    numbered = [row for row in found if row.event.numbered]
    steps = [str(step) for step in dict.fromkeys(row.event.step for row in found)]
    if len(found) == 1 or (len(steps) == 1 and len(numbered) == 1):
        return (numbered or found)[0]
    if len(steps) > 1:
        raise RewindError(f"There are several {what}, at steps {_listed(steps)}.", "Choose one with --step.")
    names = [f"{number} ({name_of(row)})" for number, row in enumerate(found)]
    raise RewindError(f"There are several {what}: {_listed(names)}.", "Choose one with --index.")


def _listed(words: Sequence[str]) -> str:
    return ", ".join(words[:_LISTED]) + ", ..." * (len(words) > _LISTED)


def model_call_pair(rows: Iterable[Row], first: Row | None = None, second: Row | None = None) -> tuple[Row, Row]:
    """Fill in the missing ends: the neighbour of the one given, or the first two model calls."""
    if first and second:
        return first, second
    before = None
    for row in rows:
        if not isinstance(row.event, ModelCall):
            continue
        if before and all(
            end is None or end.event.began == at.event.began for end, at in ((first, before), (second, row))
        ):
            return before, row
        before = row
    if first or second:
        side, flag = ("after", "--to") if first else ("before", "--from")
        raise RewindError(f"There is no model call {side} that one.", f"Name the other with {flag}.")
    raise RewindError("The session has fewer than two model calls.", "To compare two sessions, name both.")
