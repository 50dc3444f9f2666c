"""One test's run. It starts before the test's fixtures, and ends after them."""

import hashlib
import os
import re
import shlex
from pathlib import Path
from typing import Any

import pytest

from agentrewind._draws import note
from agentrewind._errors import RewindError
from agentrewind._runs import Run, record, replay
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.drift import Drift, left_unused
from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.session.events import Event, Note
from agentrewind_cli.store.folder import check_id, is_session
from agentrewind_cli.store.own_folders import STORE_NAME
from agentrewind_cli.store.replacing import is_failed_attempt, readable, set_aside
from agentrewind_cli.views.runs import not_replaced

_RECORD_OPTIONS = ("tags", "env", "redact", "upstreams", "intercept", "entropy")
_REPLAY_OPTIONS = ("drift", "speed", "allow_hosts", "upstreams")
_TEST_ENDED = "The test ended. Its fixtures are torn down."
_OLD_CLOCK = (
    "This test ran with the clock of its recording, from {}. A wider fixture, a file's time and a server have today's. "
    "If that is the cause, record it again with @pytest.mark.rewind(entropy=False)."
)
_LONGEST_NAME = 100


class Recording:
    def __init__(self, item: pytest.Item, marker: pytest.Mark | None) -> None:
        self._item = item
        self.has_returned = False
        """This is True once the test function has returned without an error."""
        self._has_failed = self._is_xfail = self._is_skipped = False
        self._outcome: RunOutcome | None = None
        """This is set when the run is closed, and cleared by `settle`."""
        try:
            self.run = self._run(*(marker.args if marker else ()), **(marker.kwargs if marker else {})).__enter__()
        except RewindError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self._plan = self.run._active.plan

    def judge(self, report: pytest.TestReport, raised: pytest.ExceptionInfo[BaseException] | None) -> None:
        """Makes the report fail if the run drifted. The drift is shown before any error that it caused."""
        drifts = list(self._plan.policy.drifts)
        # A subtest is reported while the test is still running.
        if report.when == "call" and report.passed and self.has_returned and not self._has_failed:
            note(_TEST_ENDED)
            drifts = drifts or self._left_unused()
        is_xfail = hasattr(report, "wasxfail")
        if drifts and (is_xfail or not report.skipped):
            sequel = f"\nThe test then raised {raised.exconly():.300}" if raised else ""
            report.outcome, report.longrepr = "failed", self._report(drifts) + sequel
            vars(report).pop("wasxfail", None)
        elif report.failed and (source := self._plan.source) and source.session.meta.entropy:
            report.sections.append(("agentrewind", _OLD_CLOCK.format(source.session.meta.created_at)))
        self._has_failed |= report.failed
        self._is_xfail |= is_xfail and report.when == "call"
        self._is_skipped = report.skipped and not is_xfail

    def finish(self) -> None:
        """Ends the run. It is not yet known whether the teardown of a fixture failed."""
        __tracebackhide__ = True
        has_run = (self.has_returned or self._is_xfail) and not self._is_skipped
        if self._is_skipped or not (has_run or self._has_failed):
            return self.run._abandon()
        self._outcome = outcome = self.run._close()
        if not (self._has_failed or self._is_xfail) and (outcome.drifts or outcome.failure):
            pytest.fail(self._report(outcome.drifts) if outcome.drifts else outcome.failure, pytrace=False)

    def settle(self, *, passed: bool) -> str:
        """Keeps the recording if the whole test passed. If it cannot replace the old one, returns the reason."""
        outcome, self._outcome = self._outcome, None
        if outcome is None:
            return ""
        if not outcome.source and (self._has_failed or not passed):
            if recorder := self._plan.recorder:  # A failed attempt replaces no earlier recording.
                set_aside(recorder.draft, recorder.path)
            return ""
        self.run._keep(outcome)
        return not_replaced(outcome) if outcome.kept else ""

    def interrupt(self) -> None:
        self._is_skipped = True
        self.settle(passed=False)

    def _run(self, id: str | None = None, *others: object, store: str | None = None, **options: Any) -> Run:
        if others or options.keys() - {*_RECORD_OPTIONS, *_REPLAY_OPTIONS} or not isinstance(id, str | None):
            names = ", ".join(dict.fromkeys(("store", *_RECORD_OPTIONS, *_REPLAY_OPTIONS)))
            raise RewindError("The rewind marker has an argument that it does not know.", f"It takes an id, {names}.")
        config = self._item.config
        folder = self._store(store)
        path = folder / check_id(id or _id_of(self._item, folder))
        if config.getoption("rewind_record") or (config.getoption("rewind_record_missing") and _is_missing(path)):
            return record(path.name, store=path.parent, force=True, **_only(options, _RECORD_OPTIONS))
        if not is_session(path):
            raise RewindError(f"This test has no recording at {path}.", "Make it with: pytest --rewind-record-missing")
        return replay(path, store=path.parent, **_only(options, _REPLAY_OPTIONS))

    def _store(self, chosen: str | None) -> Path:
        config = self._item.config
        if named := chosen or config.getini("rewind_store"):
            return config.rootpath / named
        return Path(os.environ.get("AGENTREWIND_STORE") or self._item.path.parent / STORE_NAME).absolute()

    def _left_unused(self) -> list[Drift]:
        """Reports the recorded calls that the test did not make. The calls of its teardown are still to come."""
        source = self._plan.source
        if source is None or self._plan.policy.forked_at is not None:  # A live run has no calls left to make.
            return []
        end = next((event.began for event in source.events if _is_test_end(event)), float("inf"))
        unused = [event for event in source.matcher.unused.values() if event.ended < end]
        return [left_unused(unused)] if unused else []

    def _report(self, drifts: list[Drift]) -> str:
        test = os.path.relpath(self._item.path) + "::" + str(self._item.nodeid).partition("::")[2]
        again = shlex.join(["pytest", "--rewind-record", test])
        return self.run._explain(drifts, f"record it again:  {again}")


def _is_missing(path: Path) -> bool:
    """A recording also counts as missing if its test was killed, or failed before the first answer."""
    if (session := readable(path)) is None:
        return not is_session(path)
    if not session.meta.finished:
        return True
    return is_failed_attempt(path) and not any(map(_is_test_end, session.events()))


def _is_test_end(event: Event) -> bool:
    return isinstance(event, Note) and event.text == _TEST_ENDED


def _id_of(item: pytest.Item, store: Path) -> str:
    """Builds an id from the names of the file, class and test. If characters are lost, a hash is added."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    above = next(filter(item.path.is_relative_to, (store.parent, item.config.rootpath, item.path.parent)))
    exact = ".".join([*item.path.relative_to(above).with_suffix("").parts, *classes, _without_secrets(item)])
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", exact).strip(".-")[:_LONGEST_NAME]
    return name if name == exact else f"{name}-{hashlib.sha256(os.fsencode(exact)).hexdigest()[:8]}"


def _without_secrets(item: pytest.Item) -> str:
    """Returns the test's name without a parameter that is a secret, because the name becomes a folder's name."""
    if (callspec := getattr(item, "callspec", None)) is None:
        return item.name
    name = item.name.partition("[")[0]
    redactor = Redactor(secret_rules())
    for parameter, value in callspec.params.items():
        if isinstance(value, str):
            redactor.value(value, parameter)
    if redactor.value(callspec.id) == callspec.id:
        return item.name
    return f"{name}[secret-{'-'.join(map(str, callspec.indices.values()))}]"


def _only(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in names}
