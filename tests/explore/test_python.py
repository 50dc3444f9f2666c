"""Forks, searches and bisections through the SDK, where a callable stands for the command."""

import asyncio
import multiprocessing
import os
import pickle
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest

import agentrewind
from agentrewind.plugin import Reply, ToolRequest
from agentrewind_cli.store.bundle import PackedSession
from support.agents import meta, record
from support.client import ask, message
from support.forks import CONVERSATION, Relay, echo
from support.upstream import prompt_of

pytestmark = pytest.mark.in_process


@pytest.fixture(autouse=True)
def provider(upstream, monkeypatch):
    for name, value in upstream.env.items():
        monkeypatch.setenv(name, value)
    upstream.answer = echo


def talk(turns=3):
    history = [{"role": "system", "content": "plain"}]
    for turn in range(turns):
        history.append({"role": "user", "content": f"turn {turn}"})
        history.append({"role": "assistant", "content": ask(history)})
    return history[-1]["content"]


def recorded(function, id="run"):
    with agentrewind.record(id):
        function()
    return id


def test_a_fork_gives_the_callables_value_and_a_session_that_replays():
    async def agent():
        return await asyncio.to_thread(talk)

    result = agentrewind.fork(recorded(talk), agent, step=1, system="bold")

    assert result.value == "bold/m(bold/m(plain/m()))"
    assert (result.trace.live_model_calls, result.session.meta.parent.step) == (2, 1)
    with agentrewind.replay(result.session):
        assert talk() == result.value


def test_edits_take_python_values_and_repeat_no_side_effect():
    effects = []

    @agentrewind.tool
    def stock():
        effects.append(1)
        return {"left": 3}

    def agent():
        return message(str(stock()))

    run = recorded(agent)
    assert "{'left': 0}" in agentrewind.fork(run, agent, step=0, tool_result={"left": 0}).value["content"]
    assert "None" in agentrewind.fork(run, agent, step=0, tool_result=None).value["content"]
    forced = agentrewind.fork(run, agent, reply=Reply(tool_calls=[ToolRequest(name="order", args={})]))
    assert forced.value["tool_calls"][0]["function"]["name"] == "order"
    assert effects == [1]


def test_drift_the_callables_own_error_and_bad_arguments_are_raised(upstream):
    run = recorded(talk)
    with pytest.raises(agentrewind.DriftError, match="step 1"):
        agentrewind.fork(run, lambda: talk(1), step=2)
    with pytest.raises(ZeroDivisionError):
        agentrewind.fork(run, lambda: 1 / 0, step=2)
    with pytest.raises(agentrewind.RewindError, match="tool_miss"):
        agentrewind.fork(run, talk, step=2, tool_miss="maybe")
    with pytest.raises(TypeError, match="sytem"):
        agentrewind.fork(run, talk, step=2, sytem="x")
    with pytest.raises(agentrewind.RewindError, match="shares"):
        agentrewind.search(run, talk, step=2, candidates={"a": "a"}, goal_contains="a", concurrency=2)
    assert len(upstream.requests) == 3


def test_monte_carlo_solves_two_decisions_and_its_winner_is_promoted():
    def scorer(rollout):
        return rollout["result"].startswith("calm/m(bold/m(")

    options = {"strategy": "monte-carlo", "max_depth": 2, "max_rollouts": 40, "stop_score": 1, "seed": 3}
    candidates = {"calm": "calm", "bold": "bold"}
    result = agentrewind.search(recorded(talk), talk, step=1, candidates=candidates, scorer=scorer, **options)

    assert [action.id for action in result.best.action_sequence] == ["bold", "calm"]
    case = agentrewind.promote(result.search_id, id="case")
    assert [(each["step"], each["new"]) for each in case.meta.extra["adopt"]] == [(1, "bold"), (2, "calm")]
    with pytest.raises(agentrewind.DriftError, match="step 1"), agentrewind.replay(case):
        talk()


def test_ucb_gives_most_rollouts_to_the_better_of_two_noisy_arms(upstream):
    run, noise = recorded(lambda: talk(1)), random.Random(0)
    upstream.answer = lambda request: str(noise.random() < float(prompt_of(request).messages[0].content))
    arms = {"worse": "0.25", "better": "0.75"}
    result = agentrewind.search(run, candidates=arms, goal_contains="True", strategy="ucb", max_rollouts=40)

    assert Counter(node.action.id for node in result.nodes)["better"] >= 26
    assert result.best_branch.action_sequence[0].id == "better"


@pytest.mark.parametrize("fault", [0, 6, 15])
@pytest.mark.slow
def test_bisect_names_a_one_off_fault_among_sixteen(upstream, fault):
    upstream.answer = model = Relay(turns=16, fault=fault)
    run = recorded(lambda: talk(16))
    model.fault = None
    found = agentrewind.bisect(run, lambda: talk(16), goal_contains="solved")

    assert (found.verdict, found.step) == ("step", fault)
    assert found.rollouts <= 15


def test_a_callable_that_raises_cannot_win_and_one_that_loops_is_stopped(upstream):
    def agent():
        while (answer := talk(1)).startswith("loops"):
            pass
        assert not answer.startswith("raises")

    candidates = {name: name for name in ("raises", "loops", "works")}
    result = agentrewind.search(recorded(agent), agent, candidates=candidates, goal_contains="/m", max_calls=2)

    assert [node.score for node in result.nodes] == [0, None, 1]
    assert len(upstream.requests) == 1 + 1 + 2 + 1


def test_compare():
    found = agentrewind.compare(recorded(talk), model="n", first=2)
    assert [(call.recorded.text[:7], call.live.text[:7]) for call in found.calls] == [("plain/m", "plain/n")]


def test_rollouts_travel_to_another_process_as_bundles_and_without_keys(cli, upstream):
    record(cli, CONVERSATION.replace("turn {turn}", "turn {turn} {os.environ['OPENAI_API_KEY']}"))
    sent = []

    class Watched(ProcessPoolExecutor):
        def submit(self, function, job):
            sent.append(job)
            return super().submit(function, job)

    with Watched(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        options = {"goal_contains": "calm/m(bold/m(", "max_depth": 2, "beam_width": 1, "executor": pool}
        result = agentrewind.search("run", step=1, candidates={"bold": "bold", "calm": "calm"}, **options)

    assert [(type(job.parent), os.environ["OPENAI_API_KEY"].encode() in pickle.dumps(job)) for job in sent] == [
        (PackedSession, False)
    ] * 4
    case = agentrewind.promote(result.search_id)
    assert meta(cli, case.id)["parent"]["id"] == result.nodes[0].session_id
    assert "sends this system prompt at step 2: calm" in cli("verify", case.id, status=1).stdout


@pytest.mark.parametrize("elsewhere", [{}, {"provider": "anthropic", "model": "n"}])
def test_the_official_sdk_streams_from_a_fork_and_retries_after_an_injected_failure(elsewhere):
    import openai

    def agent():
        messages = [{"role": "system", "content": "plain"}, {"role": "user", "content": "go"}]
        with openai.OpenAI() as client, client.chat.completions.stream(model="m", messages=messages) as stream:
            return stream.get_final_completion().choices[0].message.content

    result = agentrewind.fork(recorded(agent), agent, inject=429, system="bold", **elsewhere)

    assert result.value == f"bold/{elsewhere.get('model', 'm')}()"
    assert (result.trace.stubs, result.trace.live_model_calls) == (1, 1)
