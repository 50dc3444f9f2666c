"""The pytest hooks. pytest loads this in every project, so the rest is imported only when a test needs it."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from agentrewind._pytest.recording import Recording
    from agentrewind._runs import Run

MARKER = "rewind"
_FIXTURE = "_agentrewind_recording"
_RECORDING: pytest.StashKey[Recording] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agentrewind")
    group.addoption("--rewind-record", action="store_true", help="Run the rewind tests live, and record them again.")
    group.addoption("--rewind-record-missing", action="store_true", help="Record only the tests with no recording.")
    parser.addini("rewind_store", "Where recordings are kept, from the root. Default: .rewind beside each test file.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    from agentrewind._pytest.early_hooks import install_if_needed

    install_if_needed(early_config.known_args_namespace, early_config.getini("rewind_store"), early_config.rootpath)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(id=None, **options): replay the test's agentrewind recording.")


@pytest.fixture
def rewind(_agentrewind_recording: Recording) -> Run:
    """Replays the test's agentrewind recording, as the marker does, and gives its Run."""
    return _agentrewind_recording.run


@pytest.fixture
def _agentrewind_recording(request: pytest.FixtureRequest) -> Iterator[Recording]:
    from agentrewind._pytest.recording import Recording

    if earlier := request.node.stash.get(_RECORDING, None):  # A plugin is trying the test again.
        earlier.settle(passed=False)
    recording = request.node.stash[_RECORDING] = Recording(request.node, request.node.get_closest_marker(MARKER))
    yield recording
    recording.finish()


def _is_rewound(item: Any) -> bool:
    names = getattr(item, "fixturenames", None)
    return names is not None and bool(_FIXTURE in names or item.get_closest_marker(MARKER))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, Any, None]:
    if not _is_rewound(item):
        yield
        return
    from agentrewind._pytest.wider_fixtures import watching_model_calls

    with watching_model_calls(item.config):
        yield


def pytest_runtest_setup(item: Any) -> None:
    """The run begins before the test's own fixtures, so that none of them goes live."""
    if _is_rewound(item):
        names, definitions = item.fixturenames, item._fixtureinfo.name2fixturedefs
        wider = [name for name in names if name in definitions and definitions[name][-1].scope != "function"]
        item.fixturenames = list(dict.fromkeys([*wider, _FIXTURE, *names]))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, Any, None]:
    """Notes how the test ended, because some plugins run a test again without making a report."""
    result = yield
    if recording := item.stash.get(_RECORDING, None):
        recording.has_returned = result.excinfo is None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    recording = item.stash.get(_RECORDING, None)
    report = (yield).get_result()
    if call.when != "teardown":
        if recording:
            recording.judge(report, call.excinfo)
    elif recording:
        del item.stash[_RECORDING]
        if (problem := recording.settle(passed=not report.failed)) and not report.failed:
            report.outcome, report.longrepr = "failed", problem


def pytest_sessionfinish(session: pytest.Session) -> None:
    """After Ctrl-C in a teardown, pytest makes no last report for the test, so its recording is still open."""
    for item in getattr(session, "items", ()):
        if recording := item.stash.get(_RECORDING, None):
            recording.interrupt()
