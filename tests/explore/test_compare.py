import pytest

from agentrewind.plugin import Reply, ToolRequest, Usage
from support.agents import record, stored_bytes
from support.forks import PLAIN_TOOLS, SUPPORT_AGENT, support_desk
from support.upstream import RESET, prompt_of

pytestmark = pytest.mark.in_process


@pytest.fixture
def desk(cli, upstream):
    """Three model calls: look_up, refund, and a report."""
    upstream.answer = support_desk
    record(cli, PLAIN_TOOLS + SUPPORT_AGENT)
    (cli.folder / "agent.py").unlink()


def test_the_same_answers_do_not_differ_and_the_requests_go_as_recorded(cli, upstream, desk):
    before = stored_bytes(cli.store)
    found = cli.json("compare", "run", "--exit-code")

    assert (found["differing"], found["steps"]) == (0, [0, 1, 2])
    assert [request.body.data for request in upstream.requests[3:]] == [r.body.data for r in upstream.requests[:3]]
    assert stored_bytes(cli.store) == before


def test_another_model_differs_in_tool_calls_text_and_tokens(cli, upstream, desk):
    def other(request):
        turn = sum(message.role == "tool" for message in prompt_of(request).messages)
        call = ToolRequest(name="look_up" if turn == 0 else "escalate", args={"order": 7}, id="another_id")
        said = {"text": '"look_up done" + "refund undone"'} if turn == 2 else {"tool_calls": [call]}
        return Reply(**said, usage=Usage(input_tokens=20, output_tokens=1))

    upstream.answer = other
    found = cli.json("compare", "run", "--provider", "anthropic", "--model", "n", "--concurrency", 3)

    assert [call["differences"] for call in found["calls"]] == [[], ["toolCalls"], ["text"]]
    assert found["calls"][2]["similarity"] == 0.8
    assert [found[side]["usage"]["inputTokens"] for side in ("recorded", "live")] == [30, 60]
    assert {prompt_of(request).model for request in upstream.requests[3:]} == {"n"}
    assert 'escalate({"order":7})' in cli("compare", "run", "--exit-code", status=1).stdout
    cli("compare", "run", "--from", 2, "--min-similarity", 0.8, "--exit-code")


def test_a_failed_call_is_reported_and_the_others_go_on(cli, upstream, desk):
    upstream.answer = lambda request: RESET if len(upstream.requests) == 4 else support_desk(request)
    found = cli.json("compare", "run", status=1)

    assert [call["differences"] for call in found["calls"]] == [["error"], [], []]


def test_a_secret_that_both_answers_hold_is_neither_a_difference_nor_shown(cli, upstream):
    upstream.answer = lambda request: prompt_of(request).messages[0].content
    record(cli, "ask(os.environ['OPENAI_API_KEY'])")
    (call,) = cli.json("compare", "run")["calls"]

    assert (call["same"], call["live"]["text"]) == (True, "[redacted]")
    assert upstream.bodies[1] == upstream.bodies[0]


def test_a_dry_run_sends_nothing(cli, upstream, desk):
    found = cli.json("compare", "run", "--to", 1, "--dry-run")
    assert (found["steps"], found["recorded"]["usage"]["inputTokens"], len(upstream.requests)) == ([0, 1], 20, 3)
