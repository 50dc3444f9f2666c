"""The pytest option `--strict-skips`, with which a skipped test fails unless its reason is listed here.

PYTEST_DONT_REWRITE, because conftest.py imports this module before pytest loads it as a plugin.
"""

import pytest

NO_PUBLIC_DATA = "the public test data is missing"

ALLOWED = {
    NO_PUBLIC_DATA: "The recordings and logs belong to other projects, so a clean clone does not have them.",
    "only root can give a file away": "CI may run as an ordinary user.",
    "this user cannot mount a file system": "Many containers forbid it, and the test needs a small disk to fill.",
    "pyenv has no other Python": "Building old interpreters would take longer than all of the tests.",
}
"""How the reason of an allowed skip begins, and why CI cannot run that test."""


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail each skip that support/skips.py does not list")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _checked((yield), collector.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _checked((yield), item.config)


def _checked(report, config):
    # pytest also reports an expected failure as skipped, although that test has run.
    if config.getoption("--strict-skips") and report.skipped and not hasattr(report, "wasxfail"):
        path, line, message = report.longrepr
        reason = message.removeprefix("Skipped: ")
        if not reason.startswith(tuple(ALLOWED)):
            report.outcome = "failed"
            report.longrepr = f"{path}:{line}: --strict-skips does not allow this skip: {reason}"
    return report
