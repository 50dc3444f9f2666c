"""Where the debugger stops: at breakpoints, and where a watched value changes."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from agentrewind_cli.engine import jsonpath
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Checkpoint, Entropy, Event, HttpCall, ToolCall

_LISTED = 20


class Changed(Struct):
    path: str
    old: list[Any] | None
    """This is None the first time that the path has a value."""
    new: list[Any]


class Stop(Struct, kw_only=True):
    """A call that the program is waiting on."""

    ask: Event
    step: int
    recorded: Event | None = None
    """This recorded event will answer the call. If there is none, `drift` says why."""
    drift: Drift | None = None
    checkpoint: Checkpoint | None = None
    """This is the latest checkpoint that the program has reached. It may be this call itself."""
    changes: list[Changed] = []


def content_of(event: Event) -> Any:
    """Returns the value that JSON paths start from: a request's body, a tool's arguments or a checkpoint's state."""
    if isinstance(event, HttpCall) and event.request:
        parsed = event.request.body.json()
        return event.request.body.text if parsed is None else parsed
    if isinstance(event, Entropy):
        return {"source": event.source, "key": event.key}
    if isinstance(event, ToolCall):
        return event.args
    return event.state if isinstance(event, Checkpoint) else None


def values_at(path: str, content: Any) -> list[Any]:
    return [content] if path == "$" else jsonpath.select(content, frozenset([jsonpath.parse(path)]))


def names_of(event: Event) -> list[str]:
    """Returns the names by which a breakpoint can refer to this event, apart from its step number."""
    name = event.name if isinstance(event, ToolCall | Checkpoint) else ""
    return list(dict.fromkeys(filter(None, (event.site, name))))


def boundaries(events: Sequence[Event]) -> list[Event]:
    """Returns the steps that a replayed program asks for. Steps inside a wrapped tool are not among them."""
    skipped: set[int | None] = set()
    found = []
    for event in events:
        if event.parent not in skipped and is_askable(event):
            found.append(event)
        if event.parent in skipped or (isinstance(event, ToolCall) and is_askable(event)):
            skipped.add(event.began)
    return found


class Breakpoints:
    def __init__(self, events: Sequence[Event]) -> None:
        self.steps = boundaries(events)
        self.hits: dict[int | str, int] = {}
        """Maps each breakpoint, a step or a name, to the number of times that the program has reached it."""
        self._events = events

    def add(self, word: str) -> None:
        self.hits.setdefault(self._breakpoint(word), 0)

    def remove(self, word: str) -> None:
        if self.hits.pop(self._breakpoint(word), None) is None:
            raise RewindError(f"There is no breakpoint at {word}.", "`break` lists them.")

    def hit(self, step: int, ask: Event) -> bool:
        reached = self.hits.keys() & {step, *names_of(ask)}
        for target in reached:
            self.hits[target] += 1
        return bool(reached)

    def _breakpoint(self, word: str) -> int | str:
        names = list(dict.fromkeys(name for event in self.steps for name in names_of(event)))
        if word in names and not word.isdecimal():
            return word
        if step := next((event for event in self.steps if str(event.step) == word), None):
            return step.step
        if word in names:
            return word
        if any(event.numbered and word in (str(event.step), *names_of(event)) for event in self._events):
            problem = f"Cannot stop at {word}: it is inside a wrapped tool, which a replay does not run."
            raise RewindError(problem, "Stop at that tool instead.")
        if not self.steps:
            raise RewindError("The session has no step to stop at.", "`agentrewind inspect` shows what it holds.")
        known = f"Its steps go from {self.steps[0].step} to {self.steps[-1].step}"
        more = ", ..." if len(names) > _LISTED else ""
        sites = f", and its sites are {', '.join(names[:_LISTED])}{more}" if names else ""
        raise RewindError(f"The session has no step or site {word!r}.", f"{known}{sites}.")


class Watches:
    """Follows the values at JSON paths. A call that has no value at a path does not count as a change."""

    def __init__(self) -> None:
        self.values: dict[str, list[Any] | None] = {}

    def add(self, path: str, stop: Stop) -> list[Any]:
        """Returns the current values at the path, from the held call or else from the latest checkpoint."""
        now = values_at(path, content_of(stop.ask)) or values_at(path, stop.checkpoint and stop.checkpoint.state)
        self.values[path] = now or None
        return now

    def remove(self, path: str) -> None:
        if path not in self.values:
            raise RewindError(f"{path} is not being watched.", "`watch` lists what is.")
        del self.values[path]

    def changes(self, ask: Event) -> list[Changed]:
        content = content_of(ask) if self.values else None
        seen = (Changed(path, old, values_at(path, content)) for path, old in self.values.items())
        changes = [change for change in seen if change.new and change.new != change.old]
        self.values.update((change.path, change.new) for change in changes)
        return changes
