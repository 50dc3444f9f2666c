"""Holds a re-run's files to the recording's journal, at each moment at which no tool is running."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec.structs import replace

from agentrewind_cli.engine.differences import Difference
from agentrewind_cli.engine.effects import WrongFile
from agentrewind_cli.gateway.quiet import QuietMoments
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.journal import FileState, JournalEntry
from agentrewind_cli.workspace.following import Follower


class JournalCheck:
    def __init__(self, source: Source, journal: Sequence[JournalEntry], follower: Follower) -> None:
        self.repaired: dict[int, list[str]] = {}
        """For each step whose tools could not do their work here, the recorded files that were put in place."""
        self.refusals: Callable[[], int] = lambda: 0
        """How many connections the guard has refused so far."""
        self._source = source
        self._ahead = deque(filter(_is_of_a_snapshot, journal))
        self._follower = follower
        self._steps: dict[str, int | None] = {}
        self._earlier_refusals = 0

    def wrong_files(self, call: Event | None) -> list[WrongFile] | None:
        if call and not self._moments.has_come(call, self._source.matcher.unused):
            return None
        ahead = self._ahead
        while ahead and (call is None or ((tick := ahead[0].tick) is not None and tick <= call.began)):
            entry = ahead.popleft()
            entry = replace(entry, changes=[replace(each, path=self._path_now(each.path)) for each in entry.changes])
            self._follower.expect(entry)
            self._steps |= {change.path: entry.step for change in entry.changes}
        if call and ahead and (since := ahead[0].since) is not None and since < call.step:
            return None  # The recording took no snapshot at this call.
        wrong = self._follower.compare(self._source.matcher.bindings.recorded_spellings, everywhere=call is None)
        return [WrongFile(_difference(path, *states), self._steps.get(path)) for path, states in wrong.items()]

    def settle(self) -> None:
        self._follower.settle(self._source.matcher.bindings.with_todays_folders)
        self._steps, self._earlier_refusals = {}, self.refusals()

    def repair(self, step: int, *, has_failed_tool: bool) -> bool:
        # In a run of today's code, files that differ with no such cause show that the code has changed.
        has_cause = has_failed_tool or self.refusals() > self._earlier_refusals
        if not (has_cause or self._follower.began_as_recorded):
            return False
        placed = self._follower.repair(self._source.matcher.bindings.with_todays_folders)
        if placed is not None:
            self.repaired.setdefault(step, []).extend(placed)
        return placed is not None

    def close(self) -> None:
        self._follower.close()

    def _path_now(self, path: str) -> str:
        """A path may hold a masked value, such as the id of a sub-agent that has a worktree of its own."""
        return str(self._source.matcher.bindings.value(path))

    @cached_property
    def _moments(self) -> QuietMoments:
        return QuietMoments(self._source.events, self._source.matcher.registry)


def _is_of_a_snapshot(entry: JournalEntry) -> bool:
    """The other entries are those of an earlier run, and the first states of files outside the workspace."""
    return not entry.inherited and bool(entry.changes or any(change.after for change in entry.outside))


def _difference(path: str, recorded: FileState | None, live: FileState | None) -> Difference:
    if recorded and live:
        return Difference(path=path, change="changed", recorded=_described(recorded), live=_described(live))
    if recorded:
        return Difference(path=path, change="removed", recorded=_described(recorded))
    return Difference(path=path, change="added", live=live and _described(live))


def _described(state: FileState) -> str:
    """A file may hold secrets, and a report may go into a log of CI. So it never has a file's content."""
    return f"mode {state.mode:o}, {state.size} bytes, blob {state.id[:7] or 'unknown'}"
