import os
import subprocess
import sys

import pytest

from support.agents import agent

TESTS = """
    import unittest
    import pytest

    WORD = os.environ.get("WORD", "Hi")

    @pytest.fixture(autouse=True)
    def talkative():
        ask("setup")
        yield
        ask("teardown")

    @pytest.mark.rewind
    @pytest.mark.parametrize("text", ["a/b", "a b"])
    def test_marked(text):
        assert ask(text).startswith("answer")

    def test_fixture(rewind):
        assert os.environ["AGENTREWIND_URL"] == rewind.url
        if WORD != "skip":
            ask(WORD)
        assert not os.environ.get("BREAK")

    @pytest.mark.rewind("named", tags=["smoke"])
    class TestOld(unittest.TestCase):
        def test_case(self):
            self.assertNotEqual(ask(WORD.replace("skip", "Hi")), "HTTP 400")
"""


@pytest.fixture
def run_tests(cli, upstream):
    agent(TESTS, "test_agent.py")

    def run(*args, status=0, **env):
        environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        environ |= cli.env | env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-p", "agentrewind", "--strict-markers", *args]
        result = subprocess.run(command, env=environ, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    return run


def test_a_missing_recording_fails_and_nothing_goes_live(run_tests, upstream):
    output = run_tests(status=1)

    assert output.count("\nThis test has no recording at") == 4
    assert "pytest --rewind-record-missing" in output
    assert upstream.requests == []


@pytest.mark.parametrize("flags", [(), pytest.param(("-p", "xdist", "-n2"), marks=pytest.mark.slow)])
@pytest.mark.slow
def test_record_then_replay_and_drift(cli, run_tests, upstream, flags):
    run_tests(*flags, "--rewind-record")
    assert len(upstream.requests) == 12
    assert len(list(cli.store.glob("*/meta.json"))) == 4
    assert "4 passed" in run_tests(*flags, "--rewind-record-missing")

    drifted = run_tests(*flags, status=1, WORD="Bye")
    assert "2 failed, 2 passed in" in drifted
    assert drifted.count("\n    [-Hi-]{+Bye+}") >= 2
    assert "pytest --rewind-record test_agent.py::test_fixture" in drifted

    unused = run_tests(status=1, WORD="skip")
    assert "1 failed, 3 passed in" in unused
    assert "without asking for" in unused
    assert len(upstream.requests) == 12


def test_a_test_that_fails_while_recording_keeps_its_old_recording(cli, run_tests):
    run_tests("-k", "test_fixture", "--rewind-record-missing", "-o", "rewind_store=tapes")
    kept = (cli.folder / "tapes" / "test_agent.test_fixture" / "events.jsonl").read_bytes()
    run_tests("-k", "test_fixture", "--rewind-record", "-o", "rewind_store=tapes", status=1, BREAK="1")

    assert (cli.folder / "tapes" / "test_agent.test_fixture" / "events.jsonl").read_bytes() == kept


PARTS = """
    import pytest

    pytestmark = pytest.mark.rewind

    @pytest.fixture
    def graded():
        yield
        assert ask("grade") == "good"

    def test_teardown(graded):
        ask("one")

    def test_subtests(subtests):
        for text in ("two", "three"):
            with subtests.test(text):
                assert ask(text) == "good"

    def test_needs_a_key():
        assert os.environ.get("QUIET") or ask("four") == "good"
"""
RETRYING = """
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
    if any(report.failed for report in runtestprotocol(item, log=False, nextitem=nextitem)):
        runtestprotocol(item, nextitem=nextitem)
    return True
"""


@pytest.mark.slow
def test_only_a_test_that_passed_in_every_part_is_recorded(cli, run_tests, upstream):
    agent(PARTS, "test_agent.py")
    run_tests("--rewind-record-missing", status=1)
    assert not list(cli.store.glob("test_*"))
    upstream.answer = lambda request: "good"
    run_tests("--rewind-record-missing")

    upstream.answer = lambda request: "bad"
    assert "made no call" in run_tests("--rewind-record", status=1, QUIET="1")

    run_tests()
    assert not list(cli.store.glob(".new-*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["test_teardown", "test_needs_a_key"])
def test_of_a_retried_test_the_attempt_that_passed_is_kept(cli, run_tests, upstream, name):
    agent(PARTS, "test_agent.py")
    (cli.folder / "conftest.py").write_text(RETRYING)
    upstream.answer = lambda request: "good" if upstream.bodies.count(request.body.json()) > 1 else "bad"

    run_tests("-k", name, "--rewind-record-missing")

    (cli.folder / "conftest.py").unlink()
    run_tests("-k", name)


def test_a_skipped_test_leaves_no_recording_and_xfail_does_not_hide_drift(cli, run_tests):
    source = """
        import pytest

        pytestmark = pytest.mark.rewind

        def test_skipped():
            pytest.skip("no key")

        @pytest.mark.xfail
        def test_known_fault():
            assert ask(os.environ.get("WORD", "Hi")) == "right"
    """
    agent(source, "test_agent.py")
    run_tests("--rewind-record")

    assert [path.name for path in cli.store.glob("test_*")] == ["test_agent.test_known_fault"]
    assert "[-Hi-]{+Bye+}" in run_tests("-k", "known", status=1, WORD="Bye")


def test_a_project_that_does_not_use_it_is_left_alone(cli, run_tests):
    source = """
        import pytest

        @pytest.fixture
        def rewind():
            return "mine"

        def test_plain(rewind, request):
            assert request.fixturenames == ["rewind", "request"]
            assert "AGENTREWIND_URL" not in os.environ
            assert [name for name in sys.modules if name.startswith("agentrewind")] == [
                "agentrewind", "agentrewind._pytest", "agentrewind._pytest.plugin", "agentrewind._pytest.early_hooks"
            ]
    """
    agent(source, "test_agent.py")

    assert "1 passed" in run_tests()
    assert not cli.store.exists()


@pytest.mark.slow
def test_a_secret_parameter_stays_out_of_the_recordings_name(cli, upstream):
    source = """
        import pytest

        @pytest.mark.rewind
        @pytest.mark.parametrize("password", ["c41e9b07" + "d2f85a36", "9f2d71b0" + "e3a64c58"])
        def test_login(password):
            ask("Hi")
    """
    command = [sys.executable, "-m", "pytest", "--rewind-record", agent(source, "test_login.py")[1]]

    subprocess.run(command, env=cli._environment({}), check=True, capture_output=True)

    names = [path.name for path in cli.store.glob("test_login*")]
    assert len(names) == 2 and not any("c41e9b07" in name or "9f2d71b0" in name for name in names)
