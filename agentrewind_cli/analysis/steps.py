"""Choosing rows of a timeline: many by a filter, or one by its step or name."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile

from msgspec import Struct

from agentrewind_cli.analysis.context import message_count
from agentrewind_cli.analysis.effects.destruction import destruction_of, hint_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Entropy, Message, ModelCall, ToolCall

_NOUNS = {"model_call": "model call", "tool_call": "tool call", "entropy": "draw"}
_LISTED = 20
_NEAR = 8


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
        """Reads no further than the last row that can pass."""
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
    """A log numbers its turns. In a recording, one begins with each request that ends in new words of the user."""
    turn, latest = 0, None
    for row in rows:
        if row.event.turn is None:
            last = row.prompt.messages[-1] if row.prompt and row.prompt.messages else None
            if last and last.role == "user" and (words := (message_count(row), last.content)) != latest:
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
        if (
            step is not None
            and event.step > step
            and (found or sum(int(near) > step for near in choices) >= _NEAR // 2)
        ):
            break
        if step in (None, event.step) and name in (None, name_of(row)):
            found.append(row)
            if len(found) > enough:
                break
        elif step is not None:
            choices[str(event.step)] = None
            if len(choices) > _NEAR:
                del choices[next(iter(choices))]
        elif len(choices) <= _LISTED:
            choices[name_of(row)] = None
    wanted = "".join([f" called {name!r}" * (name is not None), f" at step {step}" * (step is not None)])
    if not found:
        lead = f"Its {noun}s are called" if step is None else "The nearest are at steps"
        known = f"{lead} {_listed(list(filter(None, choices)))}."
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
