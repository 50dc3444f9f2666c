"""A replayed program's other traffic. Each attempt here ends at the guard, or at a loopback server of the test's."""

import shutil

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import agent, record, replay_report

# It talks to the proxy that it is given and to nothing else, so no name is ever looked up.
THROUGH_THE_PROXY = """
    import http.client
    ask("Hi")
    connection = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"))
    connection.request("CONNECT", sys.argv[1] + ":443")
    print(connection.getresponse().status)
"""
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


@pytest.fixture
def recorded(cli, upstream):
    record(cli, "ask('Hi')")


def test_other_traffic_is_refused_and_listed(cli, recorded):
    result = replay_report(cli, "--", *agent(THROUGH_THE_PROXY), "telemetry.test")

    assert result.stdout == "403\n" and "--allow-host" in result.stderr
    assert result.report["blocked"] == [{"address": "telemetry.test:443", "attempts": 1}]


def test_an_attempt_at_a_providers_host_is_drift(cli, recorded):
    result = replay_report(cli, "--", *agent(THROUGH_THE_PROXY), "api.openai.com", status=3)

    assert [drift["kind"] for drift in result.report["drifts"]] == ["network"]


@needs_node
@pytest.mark.parametrize("allowed", [False, True])
def test_nodes_fetch_is_guarded(cli, upstream, in_place, allowed):
    cli("record", "--id", "run", "--", "true")
    script = f"""
        require("dns").lookup = (host, options, done) => done(null, [{{ address: "127.0.0.1", family: 4 }}]);
        fetch("http://other.test:{upstream.port}/").then(r => console.log(r.status), () => console.log("refused"));
    """

    result = replay_report(cli, *["--allow-host", "other.test"] * allowed, "--", "node", "-e", script)

    seen = (result.stdout, len(upstream.requests), len(result.report["blocked"]))
    assert seen == (("200\n", 1, 0) if allowed else ("refused\n", 0, 1))


def test_unwrapped_tools_are_announced_and_a_destructive_one_needs_consent(cli, upstream, in_place):
    upstream.answer = lambda request: Reply(
        tool_calls=[ToolRequest(id="c", name="bash", args={"command": "rm -r data"})]
    )
    record(cli, "message('Clean up'); print('ran')")

    refused = cli("replay", "run", status=2)

    assert "rm -r data" in refused.stderr and "--yes" in refused.stderr and refused.stdout == ""
    assert "will run again in the real folder: bash" in cli("replay", "run", "--yes").stderr
