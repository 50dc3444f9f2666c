"""What a fork and a passthrough serve, send, make up and refuse."""

import pytest
from msgspec.structs import replace

from agentrewind_cli.engine.allowance import Allowance, Budget
from agentrewind_cli.engine.fork import STUB_RESULT, Fork, ForkPoint, Passthrough
from agentrewind_cli.engine.fork_changes import ChangeReach, Edit, ForkChange
from agentrewind_cli.engine.policies import Policy
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.session.events import Reply
from support.engine import (
    REGISTRY,
    answer_of,
    ask,
    checkpoint,
    decisions,
    draw,
    drifts_at_end,
    http,
    matcher_of,
    table,
    tool,
)
from support.sessions import assistant, chat, user

OLD, OLD_2, NEW = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "abc")
REPLY = Edit(reply=Reply(text="made up"))


def provider(path, body=None):
    return http(path, body, route="openai")


def fork(recorded, step, *changes, **options):
    matcher = matcher_of(recorded, masks=["uuid"])
    point = ForkPoint(next(event for event in matcher.events if event.step == step))
    return Fork(matcher, Rules(), point, changes or [ForkChange(step=step)], **options)


def passthrough(recorded):
    return Passthrough(matcher_of(recorded, masks=["uuid"]), Rules())


def limited(policy, **budget):
    policy.allowance = Allowance(Budget(**budget), REGISTRY)
    return policy


def sent(request):
    """The first message and the model of a changed request."""
    if request is None:
        return None
    body = request.body.json()
    return body["messages"][0]["content"], body["model"]


@table(
    ("recorded", "step", "asks", "decided"),
    {
        "the prefix is served, and the rest is live": ("abcd", 2, "abcd", [0, 1, "live", "live"]),
        "at the first step": ("ab", 0, "ab", ["live", "live"]),
        "the prefix in another order": ("abc", 2, "bac", [1, 0, "live"]),
        "the step has changed": ("abc", 1, "axc", [0, "live", "live"]),
        "the step repeats a request of the prefix": ("aaa", 1, "aaa", [0, "live", "live"]),
        "the program takes another way": ("abc", 1, ["a", provider("/files"), draw("uuid")], [0, "live", "live"]),
        "a later tool is served": (["a", tool("t"), "b"], 0, ["a", tool("t"), "b"], ["live", 1, "live"]),
        "a later request or draw is live": (
            ["a", provider("/files"), draw("uuid")],
            0,
            ["a", provider("/files"), draw("uuid")],
            ["live"] * 3,
        ),
        "an overlapping call is served before the step": (["a", ["b", "c"]], 1, "acb", [0, 2, "live"]),
        "an overlapping call is served after the step": (["a", ["b", "c"], "d"], 2, "acbd", [0, "live", 1, "live"]),
        "an overlapping call is served during the prefix": (["a", ["b", "c"]], 1, "cab", [2, 0, "live"]),
        "an overlapping call need not be made": (["a", ["b", "c"]], 2, "ac", [0, "live"]),
        "an overlapping call that has changed is live": ([["a", "b c"]], 0, ["b x", "a"], ["live", "live"]),
        "a tool at the step is served": (["a", tool("t"), "b"], 1, ["a", tool("t"), "b"], [0, 1, "live"]),
        "a checkpoint at the step is served": ([checkpoint("c", 1), "a"], 0, [checkpoint("c", 1), "a"], [0, "live"]),
        "the tool around the step runs": (
            [(tool("t"), "a", "b")],
            2,
            [tool("t"), ask("a", parent=0), ask("b", parent=0)],
            ["live", 1, "live"],
        ),
    },
)
def test_a_fork_leaves_its_recording_at_the_step(recorded, step, asks, decided):
    policy = fork(recorded, step)

    assert decisions(policy, asks) == decided
    assert drifts_at_end(policy) == [] and policy.forked_at == step


@table(
    ("recorded", "step", "asks", "decided", "drift"),
    {
        "a changed call": ("abc", 2, "ax", [0, "mismatch at 1"], "mismatch at 1"),
        "nothing is served or sent after a drift": ("abc", 2, "xabc", ["mismatch at 0"] * 4, "mismatch at 0"),
        "the step comes too early": ("abc", 2, "ac", [0, "unused at 1"], "unused at 1"),
        "a new tool": ("ab", 1, [tool("t")], ["extra at 0"], "extra at 0"),
        "two that fit equally": ([OLD, OLD_2, "a"], 2, [NEW], ["ambiguous at 0"], "ambiguous at 0"),
        "another state at the checkpoint": (
            [checkpoint("c", 1)],
            0,
            [checkpoint("c", 2)],
            ["mismatch at 0"],
            "mismatch at 0",
        ),
        "the program ends in the prefix": ("abc", 2, "a", [0], "unused at 1"),
        "the program ends before the step": ("ab", 1, "a", [0], "unused at 1"),
    },
)
def test_a_drift_in_the_prefix_stops_the_fork(recorded, step, asks, decided, drift):
    policy = fork(recorded, step)

    assert decisions(policy, asks) == decided
    assert drifts_at_end(policy) == [drift] and policy.forked_at is None


@table(
    ("asked", "next_ask", "seconds"),
    {
        "a call of the prefix does not wait": ("", "b", 0),
        "the step waits for the prefix": ("a", "c", 10),
        "an unknown call waits less": ("a", "x", 2),
        "nothing waits once the prefix is served": ("ab", "c", 0),
        "nothing waits after a drift": ("x", "c", 0),
    },
)
def test_how_long_a_call_waits_for_other_threads(asked, next_ask, seconds):
    policy = fork("abc", 2)

    decisions(policy, asked)

    assert policy.patience(ask(next_ask)) == seconds


@pytest.mark.parametrize(("time_of_b", "seconds"), [(6_000, 10 + 4), (900_000, 10 + 60)])
def test_it_also_waits_as_long_as_the_recorded_program_paused(time_of_b, seconds):
    policy = fork([ask("a", time=1_000, duration_ms=1_000), ask("b", time=time_of_b), "c"], 2)

    decisions(policy, "a")

    assert policy.patience(ask("c")) == seconds


@table(
    ("recorded", "edit", "asks", "decided", "drifts"),
    {
        "only the step gets the reply": ("abb", REPLY, "abb", [0, "stub", "live"], []),
        "also a step that has changed": ("abc", REPLY, "axc", [0, "stub", "live"], []),
        "a retry after a failure is live": ("ab", Edit(inject="429"), "abb", [0, "stub", "live"], []),
        "a changed call beside the step does not get it": (
            ["a", ["b", "c d"]],
            REPLY,
            ["a", "c x", "b"],
            [0, "live", "stub"],
            [],
        ),
        "a later call does not get it": ("abc", REPLY, "acb", [0, "live", "stub"], []),
        "another tool does not get the result": (
            ["a", tool("t"), tool("u")],
            Edit(result=1),
            ["a", tool("v"), tool("t", {"id": 2})],
            [0, "mismatch at 1", "mismatch at 1"],
            ["mismatch at 1"],
        ),
        "a tool with other arguments gets it": (
            ["a", tool("t")],
            Edit(result=1),
            ["a", tool("t", {"id": 2})],
            [0, "stub"],
            [],
        ),
        "an edit that was never used is a drift": (
            "ab",
            REPLY,
            ["a", provider("/files")],
            [0, "live"],
            ["unused at 1"],
        ),
    },
)
def test_which_call_gets_an_edit(recorded, edit, asks, decided, drifts):
    policy = fork(recorded, 1, edit=edit)

    assert decisions(policy, asks) == decided
    assert drifts_at_end(policy) == drifts


def test_an_edit_gives_its_reply_or_its_result():
    assert answer_of(fork([ask("a", "recorded")], 0, edit=REPLY).decide(ask("a"))) == "made up"
    assert fork([tool("t", result=1)], 0, edit=Edit(result=2)).decide(tool("t")).event.result == 2


@pytest.mark.parametrize("call", [ask("a"), provider("/files")], ids=["model", "http"])
@pytest.mark.parametrize(
    ("inject", "status", "end"),
    [("429", 429, "complete"), ("500", 500, "complete"), ("disconnect", None, "unreachable")],
)
def test_an_injected_failure(call, inject, status, end):
    event = fork([call], 0, edit=Edit(inject=inject)).decide(replace(call, response=None)).event

    assert (event.response and event.response.status, event.end) == (status, end)


@pytest.mark.parametrize(
    ("tool_miss", "decided", "drifts"),
    [
        ("error", ["mismatch at 3"] * 2, ["mismatch at 3"]),
        ("stub", ["stub", "live"], []),
        ("live", ["live", "live"], []),
    ],
)
def test_a_tool_miss_after_the_step(tool_miss, decided, drifts):
    """The drift has the child's step number, which counts what happened inside a served tool."""
    policy = fork([(tool("t"), "inner"), "a", "b", tool("u", {"id": 1})], 2, tool_miss=tool_miss)

    assert decisions(policy, [tool("t"), "a", tool("u", {"id": 2}), "b"]) == [0, "live", *decided]
    assert drifts_at_end(policy) == drifts


def test_the_tool_around_the_step_does_not_get_its_recorded_result_later():
    policy = fork([(tool("t"), "a")], 1, tool_miss="stub")

    assert decisions(policy, [tool("t"), ask("a", parent=0), tool("t")]) == ["live", "live", "stub"]


def test_a_stub_tells_the_model_that_the_tool_is_unavailable():
    assert fork("a", 0, tool_miss="stub").decide(tool("t")).event.result == STUB_RESULT


PLANNER, CRITIC = ask("a", system="Plan."), ask("b", system="Check.")


@table(
    ("changes", "asks", "requests"),
    {
        "nothing": ([{}], [PLANNER], [None]),
        "what the request has anyway": ([{"system": "Plan."}], [PLANNER], [None]),
        "every call": ([{"system": "New."}], [PLANNER, CRITIC], [("New.", "gpt-4o"), ("New.", "gpt-4o")]),
        "calls with one system prompt": (
            [{"model": "big", "scope": ChangeReach(system="Plan.")}],
            [PLANNER, CRITIC, ask("c", system="Plan.")],
            [("Plan.", "big"), None, ("Plan.", "big")],
        ),
        "calls with one site": (
            [{"model": "big", "scope": ChangeReach(site="s")}],
            [replace(PLANNER, site="s"), replace(CRITIC, site="s"), PLANNER],
            [("Plan.", "big"), ("Check.", "big"), None],
        ),
        "the reach follows a step whose system prompt has changed": (
            [{"model": "big", "scope": ChangeReach(system="Plan.")}],
            [ask("a", system="Plan well."), ask("c", system="Plan well."), CRITIC],
            [("Plan well.", "big"), ("Plan well.", "big"), None],
        ),
        "a step with a site and no system prompt does not reach the others that have none": (
            [{"model": "big", "scope": ChangeReach(system="Plan.")}],
            [ask("a", site="s"), ask("c")],
            [("a", "big"), None],
        ),
        "an earlier fork's changes hold": ([{"system": "Old."}, {"model": "big"}], [PLANNER], [("Old.", "big")]),
        "the later change wins": (
            [{"system": "Old.", "model": "small"}, {"system": "New.", "model": "big"}],
            [PLANNER],
            [("New.", "big")],
        ),
    },
)
def test_overrides_and_their_reach(changes, asks, requests):
    policy = fork([PLANNER, CRITIC], 0, *(ForkChange(step=0, **change) for change in changes))

    assert [sent(policy.decide(replace(each)).override) for each in asks] == requests


def test_only_the_calls_in_reach_go_to_the_forks_provider():
    policy = fork([PLANNER], 0, ForkChange(step=0, model="big", scope=ChangeReach(system="Plan.")))

    assert [policy.decide(replace(each)).redirect for each in (PLANNER, CRITIC, provider("/files"))] == [
        True,
        False,
        False,
    ]


def test_a_served_call_notes_how_it_would_be_with_the_overrides():
    policy = fork([PLANNER, CRITIC], 1, ForkChange(step=1, system="New."))

    assert policy.decide(live := replace(PLANNER)).event.step == 0
    assert sent(live.variant) == ("New.", "gpt-4o")


def test_an_edited_tool_result_holds_also_outside_the_reach():
    history = [user("a"), assistant("", [("id", "t", {})]), {"role": "tool", "tool_call_id": "id", "content": "old"}]
    policy = fork("a", 0, ForkChange(step=0, tool_results={"id": "new"}, scope=ChangeReach(site="s")))
    policy.decide(ask("a", site="s"))

    assert policy.decide(chat(history)).override.body.json()["messages"][-1]["content"] == "new"


@table(
    ("recorded", "asks", "decided", "forked_at", "drifts"),
    {
        "no miss": ("ab", "ab", [0, 1], None, []),
        "no miss, but calls were left out": ("ab", "a", [0], None, ["unused at 1"]),
        "every request after the first miss is live": ("abc", "axcy", [0, "live", "live", "live"], 1, []),
        "a call after the end": ("a", "ax", [0, "live"], 1, []),
        "nothing was expected in place of the miss": ("a", [tool("t"), "a"], ["live", "live"], 0, []),
        "a call that overlapped the miss is served": (
            [["a b", "c"], "d"],
            ["a x", "c", "d"],
            ["live", 1, "live"],
            0,
            [],
        ),
        "a recorded tool is served, and a new one runs": (
            ["a", tool("t")],
            ["x", tool("t"), tool("u")],
            ["live", 1, "live"],
            0,
            [],
        ),
        "two that fit equally": ([OLD, OLD_2], [NEW], ["live"], 0, []),
    },
)
def test_a_passthrough_forks_at_the_first_miss(recorded, asks, decided, forked_at, drifts):
    policy = passthrough(recorded)

    assert decisions(policy, asks) == decided
    assert (drifts_at_end(policy), policy.forked_at) == (drifts, forked_at)


@table(
    ("calls", "asks", "decided"),
    {
        "served calls are free": (0, "ab", [0, "limit"]),
        "live model calls are counted": (2, "abxy", [0, "live", "live", "limit"]),
        "other requests are not": (1, ["a", provider("/files"), "b", provider("/files")], [0, "live", "live", "live"]),
        "an embedding is": (1, ["a", "b", provider("/embeddings", {"model": "m"})], [0, "live", "limit"]),
        "after a refusal nothing is live": (0, ["a", "b", provider("/files"), tool("t")], [0, "limit", "limit", 2]),
    },
)
def test_the_limit_of_calls(calls, asks, decided):
    policy = limited(fork(["a", "b", tool("t")], 1), calls=calls)

    assert decisions(policy, asks) == decided
    assert drifts_at_end(policy) == []


def ended(tokens):
    return ask("a", usage=(tokens, 0), ended=1)


@table(
    ("usual", "asks", "decided"),
    {
        "ended calls count with what they cost": (0, [ended(60), ended(39), ended(1), "a"], ["live"] * 3 + ["limit"]),
        "a call under way counts as a usual one": (50, "aaa", ["live", "live", "limit"]),
        "or as the most expensive so far": (0, [ended(40), "a", "a", "a"], ["live"] * 3 + ["limit"]),
        "or by its size": (0, ["a" * 400, "a"], ["live", "limit"]),
    },
)
def test_the_limit_of_100_tokens(usual, asks, decided):
    assert decisions(limited(Policy(), calls=9, tokens=100, usual_tokens=usual), asks) == decided


@pytest.mark.parametrize(
    ("first", "refusals", "is_ended"), [(ended(1), 3, False), (ended(1), 4, True), ("a", 9, False)]
)
def test_a_program_that_ignores_refusals_is_ended_once_no_call_is_under_way(first, refusals, is_ended):
    policy, endings = limited(Policy(), calls=1), []
    policy.allowance.end_program = lambda: endings.append(True)

    decisions(policy, [first, *"x" * refusals])

    assert bool(endings) == is_ended


TOKEN = http("/login", {"grant_type": "refresh_token"})
EMBEDDING = http("/embeddings", {"model": "m", "input": "a"})


@table(
    ("recorded", "step", "asks", "decided"),
    {
        "a recorded write is served": (["a", http("/cart")], 0, ["a", http("/cart")], ["live", 1]),
        "also at the fork's step": (["a", http("/cart")], 1, ["a", http("/cart")], [0, 1]),
        "a new write is refused": ("a", 0, ["a", http("/cart", {"model": "Beetle"})], ["live", "extra at 1"]),
        "an embedding is live at any host": (["a", EMBEDDING], 0, ["a", EMBEDDING], ["live", "live"]),
        "a token is renewed in the prefix": ([TOKEN, "a", "b"], 2, [TOKEN, TOKEN, "a"], ["live", "live", 1]),
        "and need not be asked for": ([TOKEN, "a", "b"], 2, "ab", [1, "live"]),
    },
)
def test_which_other_requests_are_live(recorded, step, asks, decided):
    assert decisions(fork(recorded, step), asks) == decided
