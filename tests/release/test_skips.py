"""`--strict-skips`, tried in real pytest processes."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

TESTS = Path(__file__).parents[1]
IN_TESTS = """
import pytest
from support.skips import NO_PUBLIC_DATA

@pytest.fixture
def skips_first():
    pytest.skip("no tool")

@pytest.fixture
def skips_last():
    yield
    pytest.skip("no tool")

@pytest.mark.skipif(True, reason="no tool")
def test_marked(): ...

@pytest.mark.parametrize("nothing", [])
def test_no_parameters(nothing): ...

def test_in_fixture(skips_first): ...
def test_in_teardown(skips_last): ...
def test_in_body(): pytest.skip("no tool")
def test_no_module(): pytest.importorskip("no_such_module")
def test_listed(): pytest.skip(NO_PUBLIC_DATA + ": more words")
def test_passes(): ...

@pytest.mark.xfail
def test_expected_failure(): assert False
"""
UNLISTED = ["marked", "no_parameters", "in_fixture", "in_teardown", "in_body", "no_module"]


def run_pytest(folder, *flags):
    """The exit status, and how each test or module ended."""
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--junit-xml", folder / "report.xml", *flags]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(TESTS)}, capture_output=True)
    endings = {}
    for case in ElementTree.parse(folder / "report.xml").iter("testcase"):
        name = case.get("name").removeprefix("test_").partition("[")[0]
        if any("does not allow this skip" in (ending.text or "") for ending in case):
            endings[name] = "refused"
        else:
            endings[name] = case[0].tag if len(case) else "passed"
    return done.returncode, endings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "status", "unlisted"),
    [([], 0, "skipped"), (["--strict-skips"], 1, "refused"), (["--strict-skips", "-n", "2"], 1, "refused")],
)
def test_a_skip_in_a_test_or_its_fixture(tmp_path, flags, status, unlisted):
    (tmp_path / "test_some.py").write_text(IN_TESTS)
    others = {"listed": "skipped", "passes": "passed", "expected_failure": "skipped"}

    assert run_pytest(tmp_path, "-p", "support.skips", *flags) == (status, dict.fromkeys(UNLISTED, unlisted) | others)


@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
@pytest.mark.slow
def test_a_skip_of_a_whole_module(tmp_path, flags):
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    (tmp_path / "test_other.py").write_text("def test_passes(): ...")

    status, endings = run_pytest(tmp_path, "-p", "support.skips", "--strict-skips", *flags)

    assert status != 0 and endings["module"] == "refused"


def test_this_suite_has_the_option_and_may_lack_the_public_data(tmp_path, monkeypatch):
    (tmp_path / "test_some.py").write_text("def test_data(shared): ...")
    monkeypatch.setenv("AGENTREWIND_TEST_DATA", str(tmp_path / "missing"))

    assert run_pytest(tmp_path, "-p", "conftest", "--strict-skips") == (0, {"data": "skipped"})
