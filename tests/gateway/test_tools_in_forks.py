"""Wrapped tools under a fork's policy, from Python and from the shell."""

import pytest

from support.agents import events, record

pytestmark = pytest.mark.slow

AGENT = """
    import subprocess, agentrewind

    @agentrewind.tool
    def refund(reason):
        print("refund ran")
        return "sent"

    @agentrewind.tool
    def lines(reason):
        yield "line"

    agentrewind.checkpoint("start", {"id": agentrewind.uuid()})
    reason = ask("Why?")
    print(refund(reason), list(lines(reason)), flush=True)
    subprocess.run(["arw", "exec", "--", "echo", reason])
"""


@pytest.fixture
def fork(cli, upstream):
    record(cli, AGENT)

    def run(*flags, status=0):
        output = cli("fork", "run", "--id", "child", *flags, status=status).stdout
        if status == 0:
            assert cli("replay", "child").stdout == output.replace("refund ran\n", "")
        return output

    return run


def test_a_miss_in_the_tail_is_an_error_and_runs_nothing(fork):
    assert "refund ran" not in fork("--checkpoint", "start", status=3)


@pytest.mark.parametrize(("mode", "text", "times"), [("stub", "is unavailable", 3), ("live", "refund ran", 1)])
def test_a_miss_in_the_tail_is_stubbed_or_run(cli, fork, mode, text, times):
    assert fork("--checkpoint", "start", "--tool-miss", mode).count(text) == times
    assert [event.provenance for event in events(cli, "child") if event.kind == "tool_call"] == [mode] * 3


@pytest.mark.parametrize(
    ("site", "result", "output"),
    [
        ("lines", '"edited"', "sent ['edited']\nanswer 1\n"),
        ("echo", '{"stdout": "edited"}', "sent ['line']\nedited"),
    ],
)
def test_an_edited_result_reaches_the_program(fork, site, result, output):
    assert output in fork("--site", site, "--tool-result", result)
