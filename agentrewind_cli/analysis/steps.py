"""Choosing rows of a timeline: many by a filter, or one by its step or name."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from msgspec import Struct

from agentrewind_cli.analysis.context import message_count
from agentrewind_cli.analysis.effects.destruction import destruction_of, hint_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.analysis.user_prompts import typed_prompt
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import KIND_NAMES, Entropy, Event, Message, ModelCall, ToolCall

_LISTED = 20
_NEAR = 8
_SEE_STEPS = "`agentrewind inspect` shows its steps."


class RowFilter(Struct, kw_only=True):
    """A row must pass every test that is set."""

    kinds: Collection[str] = ()
    categories: Collection[str] = ()
    site: str = ""
    """Text that the row's site must contain."""
    errors: bool = False
    live: bool = False
    destructive: bool = False
    first: int | None = None
    last: int | None = None
    turn: int | None = None
    thinking: bool = False
    """Whether to keep the model's reasoning."""

    def apply(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows that pass, and stop reading once no later row can."""
        return filter(self.passes, takewhile(self._is_in_reach, rows))

    def _is_in_reach(self, row: Row) -> bool:
        is_past_turn = self.turn is not None and (row.event.turn or 0) > self.turn
        return not is_past_turn and (self.last is None or row.event.step <= self.last)

    def passes(self, row: Row) -> bool:
        event = row.event
        return not (
            (self.kinds and event.kind not in self.kinds)
            or (self.categories and category_of(row, self.thinking) not in self.categories)
            or self.site not in event.site
            or (self.errors and not row.error)
            or (self.live and event.provenance != "live")
            or (self.first is not None and event.step < self.first)
            or (self.last is not None and event.step > self.last)
            or (self.turn is not None and event.turn != self.turn)
            or (isinstance(event, Message) and event.thinking and not self.thinking)
            or (self.destructive and not destruction_of(hint_of(row)))
        )


def with_turns(rows: Iterable[Row]) -> Iterator[Row]:
    """Give each row a turn. A log has its own. In a recording, a request with a new prompt starts one."""
    turn, latest = 0, None
    for row in rows:
        if row.event.turn is None:
            if (said := typed_prompt(row.prompt)) and (words := (message_count(row), said)) != latest:
                turn, latest = turn + 1, words
            row.event.turn = turn or None
        else:
            turn = row.event.turn
        yield row


def category_of(row: Row, thinking: bool = False) -> str | None:
    """A model call that said something counts as a message."""
    if isinstance(row.event, ToolCall):
        return row.event.category
    has_words = row.reply and (row.reply.text or (thinking and row.reply.reasoning))
    return "message" if isinstance(row.event, Message) or has_words else None


def _name_of(event: Event) -> str:
    """What a user calls the event: a tool's name, a draw's source, or a model call's site."""
    if isinstance(event, ToolCall):
        return event.name
    return event.source if isinstance(event, Entropy) else event.site


def choose(
    rows: Iterable[Row], kind: str, *, step: int | None = None, name: str | None = None, index: int | None = None
) -> Row:
    """The row of this kind with that step and name, or the first. `index` picks among several matches, from 0."""
    noun = KIND_NAMES[kind].noun
    choices: dict[str, None] = {}
    found: list[Row] = []
    wants_one = index is not None or (step is None and name is None)
    last_needed = (index or 0) if wants_one else _LISTED
    for row in rows:
        event = row.event
        if event.kind != kind:
            continue
        if step is not None and event.step > step:
            later_choices = sum(int(near) > step for near in choices)
            if found or later_choices >= _NEAR // 2:
                break
        if step in (None, event.step) and name in (None, _name_of(event)):
            found.append(row)
            if len(found) > last_needed:
                break
        elif step is not None:
            choices[str(event.step)] = None
            if len(choices) > _NEAR:
                del choices[next(iter(choices))]
        elif len(choices) <= _LISTED:
            choices[_name_of(event)] = None
    wanted = "" if name is None else f" called {name!r}"
    if step is not None:
        wanted += f" at step {step}"
    if not found:
        lead = f"Its {noun}s are called" if step is None else "The nearest are at steps"
        known = f"{lead} {listed(list(filter(None, choices)))}."
        raise RewindError(f"The session has no {noun}{wanted}.", known if any(choices) else _SEE_STEPS)
    return found[chosen_position([row.event for row in found], index, f"{noun}s{wanted}")]


def chosen_position(found: Sequence[Event], index: int | None, what: str) -> int:
    """Which of the matching events the user means. `what` names them in the error, if that is not clear."""
    if index is not None:
        if index >= len(found):
            raise RewindError(f"There are only {len(found)} {what}.", "--index counts from 0.")
        return index
    steps = list(dict.fromkeys(event.step for event in found))
    if len(steps) > 1:
        raise RewindError(f"There are several {what}, at steps {listed(steps)}.", "Choose one with --step.")
    # An automatic draw or an observed tool call only shares a step, so the event that owns the step wins.
    owners = [position for position, event in enumerate(found) if event.numbered or len(found) == 1]
    if len(owners) == 1:
        return owners[0]
    names = [f"{position} ({_name_of(event)})" for position, event in enumerate(found)]
    raise RewindError(f"There are several {what}: {listed(names)}.", "Choose one with --index.")


def listed(items: Sequence[object]) -> str:
    """The first few items, for an error message."""
    return ", ".join(map(str, items[:_LISTED])) + (", ..." if len(items) > _LISTED else "")


def model_call_pair(rows: Iterable[Row], first: Row | None = None, second: Row | None = None) -> tuple[Row, Row]:
    """Two model calls to compare. A missing one is the neighbour of the other. The default is the first two."""
    if first and second:
        return first, second
    for before, after in pairwise(row for row in rows if isinstance(row.event, ModelCall)):
        if all(end is None or end.event.began == at.event.began for end, at in ((first, before), (second, after))):
            return before, after
    if first or second:
        side, flag = ("after", "--to") if first else ("before", "--from")
        raise RewindError(f"There is no model call {side} that one.", f"Name the other with {flag}.")
    raise RewindError("The session has fewer than two model calls.", "To compare two sessions, name both.")
