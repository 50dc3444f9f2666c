import itertools

import pytest

from support.agents import record
from support.forks import CONVERSATION, WRAPPED_TOOLS, Relay
from support.upstream import Answer, prompt_of

pytestmark = pytest.mark.in_process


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


@pytest.mark.slow
def test_the_faulty_step_is_named(cli, upstream, relay):
    found = bisect(cli)

    assert (found["verdict"], found["step"], found["site"]) == ("step", 2, "s2")
    assert found["candidates"][0] == {"step": 2, "probability": found["confidence"]}
    assert found["confidence"] >= 0.9 and not found["noisy"]
    assert all(probe["reachedGoal"] == (probe["step"] <= 2) for probe in found["history"])
    assert found["tokensSpent"]["outputTokens"] == 5 * len(upstream.requests)
    assert [session["id"] for session in cli.json("list")] == ["run"]


@pytest.mark.slow
def test_a_fault_that_every_run_has_is_no_step(cli, relay):
    relay.fault = 2
    result = cli("bisect", "run", "--goal-contains", "solved", "--confidence", 0.6, status=1)

    assert "always fails" in result.stdout
    assert "Live from step 0: misses" in result.stderr


def test_a_recording_that_meets_the_goal_costs_nothing(cli, upstream, relay):
    found = cli.json("bisect", "run", "--goal-contains", "lost", status=1)

    assert (found["verdict"], found["step"], found["probes"], upstream.requests) == ("not-reproduced", None, 0, [])


@pytest.mark.slow
def test_an_unlucky_fork_does_not_mislead(cli, upstream, relay):
    upstream.answer = lambda request: "lost" if len(upstream.requests) == 1 else relay(request)
    found = bisect(cli, "--repeats", 2)

    assert (found["step"], found["noisy"]) == (2, True)
    assert min(probe["runs"] for probe in found["history"]) >= 2


def test_too_few_forks_leave_it_unsure(cli, relay):
    found = bisect(cli, "--max-forks", 3, "--concurrency", 2, status=1)

    assert (found["verdict"], found["rollouts"], found["step"]) == ("unsure", 3, found["candidates"][0]["step"])
    assert found["confidence"] < 0.9
    assert "unsure" in cli("bisect", "run", "--goal-contains", "solved", "--max-forks", 1, status=1).stdout
    for flags in (["--max-forks", 1, "--repeats", 2], ["--confidence", 1]):
        cli("bisect", "run", "--goal-contains", "solved", *flags, status=2)


@pytest.mark.slow
def test_a_failure_that_the_program_swallows_is_no_evidence(cli, upstream, relay):
    failures = iter([Answer(b"{}", 503)] * 2)

    def flaky(request):
        messages = prompt_of(request).messages
        if any("HTTP" in message.content for message in messages):
            return "lost"
        return (len(messages) == 6 and next(failures, None)) or relay(request)

    upstream.answer = flaky
    found = bisect(cli)

    assert (found["step"], found["noisy"], sum(probe["noEvidence"] for probe in found["history"])) == (2, False, 2)
    assert "503" in found["problems"][0]


@pytest.mark.slow
def test_forks_that_we_stop_do_not_make_a_run_seem_hopeless(cli, upstream):
    upstream.answer = lambda request: "basic"
    record(cli, WRAPPED_TOOLS + "    tool('policy', ask('Plan?'))\n")
    answers = itertools.cycle(["basic", "enterprise"])
    upstream.answer = lambda request: next(answers)
    found = bisect(cli, "--confidence", 0.6, "--max-forks", 8, status=1)

    assert (found["verdict"], found["history"][0]["diverged"], found["history"][0]["noEvidence"]) == ("unsure", 4, 4)


def test_a_provider_that_fails_is_no_verdict(cli, upstream, relay):
    upstream.answer = lambda request: Answer(b"{}", 500)
    assert "no verdict" in cli("bisect", "run", "--goal-contains", "solved", status=2).stderr


def test_a_program_that_has_changed_is_drift_before_any_token(cli, upstream, relay):
    cli("bisect", "run", "--goal-contains", "solved", env={"PROMPT": "edited"}, status=3)
    assert upstream.requests == []
