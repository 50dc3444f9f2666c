import pytest

from support.agents import record
from support.forks import CONVERSATION, Relay
from support.upstream import Answer


@pytest.fixture
def relay(cli, upstream):
    """Five turns, of which the third went wrong."""
    upstream.answer = model = Relay(turns=5, fault=2)
    record(cli, CONVERSATION, "--env", "TURNS", env={"TURNS": 5})
    model.fault = None
    upstream.requests.clear()
    return model


def bisect(cli, *flags, **options):
    return cli.json("bisect", "run", "--goal-contains", "solved", *flags, **options)


def test_the_faulty_step_is_named(cli, relay):
    found = bisect(cli)

    assert (found["verdict"], found["step"], found["site"]) == ("step", 2, "s2")
    assert [(probe["step"], probe["reachedGoal"]) for probe in found["history"]] == [(2, True), (3, False)]
    assert found["tokensSpent"]["outputTokens"] == 5 * (3 + 2)
    assert [session["id"] for session in cli.json("list")] == ["run"]


def test_a_fault_that_every_run_has_is_no_step(cli, relay):
    relay.fault = 2
    result = cli("bisect", "run", "--goal-contains", "solved", status=1)

    assert "always fails" in result.stdout
    assert "Live from step 0: misses" in result.stderr


def test_a_recording_that_meets_the_goal_costs_nothing(cli, upstream, relay):
    found = cli.json("bisect", "run", "--goal-contains", "lost", status=1)

    assert (found["verdict"], found["step"], found["probes"], upstream.requests) == ("not-reproduced", None, 0, [])


def test_repeats_outvote_a_noisy_model(cli, upstream, relay):
    upstream.answer = lambda request: "lost" if len(upstream.requests) == 1 else relay(request)
    assert bisect(cli)["step"] == 1

    upstream.requests.clear()
    found = bisect(cli, "--repeats", 3)
    assert (found["step"], found["noisy"], [probe["runs"] for probe in found["history"]]) == (2, True, [3, 2])


def test_a_provider_that_fails_is_no_verdict(cli, upstream, relay):
    upstream.answer = lambda request: Answer(b"{}", 500)
    assert "no verdict" in cli("bisect", "run", "--goal-contains", "solved", status=2).stderr


def test_a_program_that_has_changed_is_drift_before_any_token(cli, upstream, relay):
    cli("bisect", "run", "--goal-contains", "solved", env={"PROMPT": "edited"}, status=3)
    assert upstream.requests == []
