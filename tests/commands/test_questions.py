import os

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import record


@pytest.fixture
def destructive(cli, upstream, in_place):
    removal = ToolRequest(id="c", name="bash", args={"command": "rm -r data"})
    upstream.answer = lambda request: Reply(tool_calls=[removal])
    record(cli, "message('Clean up'); print('ran')")


@pytest.mark.parametrize(("typed", "status", "output"), [(b"y\n", 0, "ran\n"), (b"\n", 2, ""), (b"\x04", 2, "")])
def test_a_destructive_replay_asks_at_a_terminal(cli, destructive, typed, status, output):
    ours, theirs = os.openpty()
    os.write(ours, typed)
    child = cli.start("replay", "run", stdin=theirs, stderr=theirs)

    assert (child.communicate()[0], child.returncode) == (output, status)
    os.close(ours)
    os.close(theirs)


def test_a_pipe_cannot_agree_because_its_input_is_for_the_program(cli, destructive):
    assert cli("replay", "run", input="y\n", status=2).stdout == ""
