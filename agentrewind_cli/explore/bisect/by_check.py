"""Finds the step after which a shell command fails. It runs the command in snapshots, and asks no model."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli import progress
from agentrewind_cli.analysis.changed_files import ChangedFile
from agentrewind_cli.config.file import Isolation
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore import Positive
from agentrewind_cli.run.guarded_checks import GuardedChecker
from agentrewind_cli.run.snapshot_checks import CANNOT_RUN, Checker, CheckOutcome
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.journal import net_changes
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.history.changes import files_of
from agentrewind_cli.workspace.history.moments import StepEdit, WorkspaceHistory, open_history


class CheckOptions(Struct, kw_only=True):
    check: str
    isolation: Isolation | None = None
    timeout: Positive = 600
    allow_hosts: Sequence[str] = ()
    trust: bool = False


class CheckRun(JsonStruct, kw_only=True):
    """One run of the check. At the moment `step`, it saw the files as that step left them. `setup` is before step 0."""

    moment: Literal["start", "setup", "step", "end"]
    step: int | None
    passed: bool
    exit_status: int
    timed_out: bool = False


class CheckBisection(JsonStruct, kw_only=True):
    """The result of `bisect --check`. It is `not-reproduced` if the check passes at the end.

    It is `unsure` if steps went by without a snapshot: any step from `since` to `step` may have broken the check.
    It is `between-steps` if somebody else broke it, after the step `since` of a log.
    `files` are those that the step changed. `output` is the end of what the failing check printed.
    """

    ok: bool
    verdict: Literal["step", "unsure", "before-first-step", "between-steps", "not-reproduced", "always-fails"]
    step: int | None
    since: int | None = None
    failed_at_start: bool = False
    files: list[ChangedFile] = []
    output: str = ""
    parent: str
    check: str
    isolation: Isolation
    runs: list[CheckRun]
    notes: list[str] = []
    next_commands: list[str] = []


def bisect_by_check(
    session: Session, options: CheckOptions, on_run: Callable[[CheckRun], None] = lambda run: None
) -> CheckBisection:
    if not options.check.strip():
        raise RewindError("--check is empty.", "Give a shell command that exits with 0 while all is well.")
    with open_history(session) as history, progress.working("Running the check") as work:
        if history.session.meta.foreign and not options.trust:
            problem = f"{session.id} came from elsewhere, and the check would run its files."
            raise RewindError(problem, "Pass --trust to allow that.")
        history.note_early_end()
        history.note_lacking()

        def report(run: CheckRun) -> None:
            work.advance()
            on_run(run)

        with contextlib.closing(GuardedChecker(history, options.check, options.isolation, options.timeout)) as checker:
            checker.allow_hosts = options.allow_hosts
            return _Search(history, checker, report).verdict(options.check)


class _Search:
    """Moment 0 is the start, and moment N is what the Nth edit left."""

    def __init__(self, history: WorkspaceHistory, checker: Checker, on_run: Callable[[CheckRun], None]) -> None:
        self._history, self._checker, self._on_run = history, checker, on_run
        self._edits = [_joined(list(own)) for _, own in groupby(history.edits, lambda edit: (edit.step, edit.author))]
        self._results: dict[int, CheckOutcome] = {}
        self._runs: list[CheckRun] = []

    def verdict(self, check: str) -> CheckBisection:
        found = CheckBisection(
            ok=False,
            verdict="not-reproduced",
            step=None,
            parent=self._history.name,
            check=check,
            isolation=self._checker.isolation,
            runs=self._runs,
            notes=self._history.notes,
        )
        end = len(self._edits)
        if self._passes(end):
            return found
        # A check that fails at both ends may have passed at any one moment between them, so all may have to be tried.
        good = next(filter(self._passes, (0, *_coarse_to_fine(0, end))), None)
        found.failed_at_start = good != 0
        if good is None:
            self._refuse_if_never_run(self._results[end])
            return replace(found, verdict="always-fails", output=self._results[0].output)
        bad = min(moment for moment in self._results if moment > good)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._passes(middle) else (good, middle)
        edit = self._edits[good]
        found = replace(found, step=edit.step, files=files_of(self._history, edit), output=self._results[bad].output)
        if edit.step is None:
            return replace(found, verdict="before-first-step")
        if edit.author == "other":
            return replace(found, verdict="between-steps", step=None, since=max(edit.step, 0))
        if edit.since is not None or edit.author == "unknown":
            self._history.note_unsure([edit] if edit.author == "unknown" else [])
            return replace(found, verdict="unsure", since=max(edit.step if edit.since is None else edit.since, 0))
        return replace(found, ok=True, verdict="step")

    def _passes(self, moment: int) -> bool:
        if moment not in self._results:
            edit = self._edits[moment - 1] if moment else None
            result = self._results[moment] = self._checker.run(edit.new if edit else self._history.start)
            run = CheckRun(
                moment="start",
                step=edit.step if edit and edit.position >= 0 else None,
                passed=result.status == 0,
                exit_status=result.status,
                timed_out=result.timed_out,
            )
            if moment == len(self._edits):
                run.moment = "end"
            elif edit:
                run.moment = "setup" if edit.position < 0 else "step"
            self._runs.append(run)
            self._on_run(run)
        return self._results[moment].status == 0

    def _refuse_if_never_run(self, last: CheckOutcome) -> None:
        if all(result.status in CANNOT_RUN for result in self._results.values()):
            reason = last.output.strip().rpartition("\n")[2].rstrip(".") or f"it exits with {last.status}"
            raise RewindError(f"The check cannot be run: {reason}.", "Check its spelling and your PATH.")


def _joined(edits: list[StepEdit]) -> StepEdit:
    """One step may have several snapshots. The check is about what the whole step did."""
    changes = net_changes(change for edit in edits for change in edit.changes)
    return replace(edits[0], new=edits[-1].new, changes=changes)


def _coarse_to_fine(low: int, high: int) -> Iterator[int]:
    """Yields the numbers between the two so that a long stretch of them is soon met. Later halves come first."""
    gaps = deque([(low, high)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            yield (middle := (low + high) // 2)
            gaps += [(middle, high), (low, middle)]
