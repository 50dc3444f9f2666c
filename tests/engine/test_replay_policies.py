"""What a recording, a strict replay and a replay that only warns decide."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrewind_cli.engine.policies import MOST_DRIFTS, Policy, Strict, Warn
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.session import jsonio
from support.engine import answer_of, ask, checkpoint, decisions, draw, drifts_at_end, http, matcher_of, table, tool

OLD, OLD_2, NEW, NEW_2 = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "abcd")
KEY, OTHER_KEY = "Zq8vN2xLr7Tb4Wm9", "Hk3pY6cJd1Fs5Gu0"
CALLS = ["a", "b", ask("a", site="s"), OLD, NEW, tool("t"), http("/cart"), checkpoint("c"), draw("uuid")]


def replay(recorded, policy=Strict, **options):
    return policy(matcher_of(recorded, **{"masks": ["uuid"]} | options), Rules())


def test_a_recording_sends_everything():
    assert decisions(Policy(), CALLS) == ["live"] * len(CALLS)


@table(
    ("recorded", "asks", "decided", "drifts"),
    {
        "the same run": ("ab", "ab", [0, 1], []),
        "a changed call": ("abc", "ax", [0, "mismatch at 1"], ["mismatch at 1"]),
        "a changed tool": ([tool("t", {"id": 1})], [tool("t", {"id": 2})], ["mismatch at 0"], ["mismatch at 0"]),
        "a changed state": ([checkpoint("c", 1)], [checkpoint("c", 2)], ["mismatch at 0"], ["mismatch at 0"]),
        "a call after the end": ("a", "ax", [0, "extra at 1"], ["extra at 1"]),
        "a call made twice": ("ab", "aab", [0, "extra at 1", 1], ["extra at 1"]),
        "a kind that was never recorded": ("a", [tool("t"), "a"], ["extra at 0", 0], ["extra at 0"]),
        "calls that were left out": ("abc", "a", [0], ["unused at 1"]),
        "two that fit equally": ([OLD, OLD_2], [NEW], ["ambiguous at 0"], ["ambiguous at 0"]),
        "a retry is about the same step": ("ab", "xx", ["mismatch at 0"] * 2, ["mismatch at 0"] * 2),
        "the next change is about the next step": (
            ["red apple", "green pear"],
            ["red plum", "green fig"],
            ["mismatch at 0", "mismatch at 1"],
            ["mismatch at 0", "mismatch at 1"],
        ),
        "the call that was due is named, although a later one is more alike": (
            ["one", "two three four"],
            ["two three five"],
            ["mismatch at 0"],
            ["mismatch at 0"],
        ),
        "of calls that overlapped, the most alike is named": (
            [["one", "two three four"]],
            ["two three five"],
            ["mismatch at 1"],
            ["mismatch at 1"],
        ),
        "a site names its own call": (
            ["one", ask("two", site="s")],
            [ask("one more", site="s")],
            ["mismatch at 1"],
            ["mismatch at 1"],
        ),
    },
)
def test_strict(recorded, asks, decided, drifts):
    policy = replay(recorded)

    assert decisions(policy, asks) == decided
    assert drifts_at_end(policy) == drifts


@table(
    ("recorded", "asks", "decided", "drifts"),
    {
        "the same run": ("ab", "ab", [0, 1], []),
        "each changed call gets the next answer": ("abc", "xby", [0, 1, 2], ["mismatch at 0", "mismatch at 2"]),
        "the next answer of its site": (
            ["a", ask("b", site="s")],
            [ask("x", site="s"), "a"],
            [1, 0],
            ["mismatch at 1"],
        ),
        "the next answer of its lane": (
            ["a", ask("b", lane="2")],
            [ask("x", lane="2"), "a"],
            [1, 0],
            ["mismatch at 1"],
        ),
        "calls that were left out are listed too": ("abc", "x", [0], ["mismatch at 0", "unused at 1"]),
        "no answer is left": ("a", "ax", [0, "extra at 1"], ["extra at 1"]),
        "a changed tool is refused": (
            [tool("t", {"id": 1}), "a"],
            [tool("t", {"id": 2}), "a"],
            ["mismatch at 0", 1],
            ["mismatch at 0", "unused at 0"],
        ),
        "two that fit equally": ([OLD, OLD_2], [NEW], ["ambiguous at 0"], ["ambiguous at 0", "unused at 0"]),
    },
)
def test_warn(recorded, asks, decided, drifts):
    policy = replay(recorded, Warn)

    assert decisions(policy, asks) == decided
    assert drifts_at_end(policy) == drifts


@pytest.mark.parametrize("kind", [Strict, Warn])
@given(recorded=st.lists(st.sampled_from(CALLS), max_size=6), asks=st.lists(st.sampled_from(CALLS), max_size=8))
def test_a_replay_never_goes_live_and_serves_nothing_twice(kind, recorded, asks):
    policy = replay(recorded, kind)

    decided = decisions(policy, asks)

    steps = [each for each in decided if isinstance(each, int)]
    assert "live" not in decided and len(steps) == len(set(steps))
    assert drifts_at_end(policy) or len(steps) == len(recorded) == len(asks)


@pytest.mark.parametrize("kind", [Strict, Warn])
def test_a_program_that_never_gives_up_is_always_refused_but_not_always_explained(kind):
    policy = replay([], kind)

    assert set(decisions(policy, "x" * (MOST_DRIFTS + 5))) == {"extra at 0"}
    assert len(policy.drifts) == MOST_DRIFTS


@table(
    ("options", "recorded", "live", "answer"),
    {
        "as recorded": ({}, ask("a", "yes"), "a", "yes"),
        "a masked value becomes the live one": ({}, ask(OLD, f"{OLD} and {OLD_2}"), NEW, f"{NEW} and {OLD_2}"),
        "a secret comes from the vault": ({"vault": {"1": KEY}}, ask("a", "is [redacted:1]"), "a", f"is {KEY}"),
        "a secret that nobody knows stays hidden": ({}, ask("a", "is [redacted:1]"), "a", "is [redacted:1]"),
        "a secret becomes the live one": ({}, ask("a [redacted:1]", "is [redacted:1]"), f"a {KEY}", f"is {KEY}"),
        "a dummy does not replace the secret": (
            {"vault": {"1": KEY}},
            ask("a [redacted:1]", "is [redacted:1]"),
            "a agentrewind-dummy-1",
            f"is {KEY}",
        ),
    },
)
def test_what_is_served(options, recorded, live, answer):
    assert answer_of(replay([recorded], **options).decide(ask(live))) == answer


def test_a_tool_is_served_with_all_that_happened_inside_it():
    policy = replay([(tool("t", result="is [redacted:1]"), "a", (tool("u"), "b")), "c"], vault={"1": KEY})

    decision = policy.decide(tool("t"))

    assert (decision.event.result, [event.step for event in decision.inside]) == (f"is {KEY}", [1, 2, 3])
    assert decisions(policy, "c") == [4] and drifts_at_end(policy) == []


@table(
    ("recorded", "asks", "message", "differences", "suggestion"),
    {
        "a real change": (["red"], ["blue"], "differs from the recording", [("red", "blue")], ""),
        "a new UUID": ([OLD], [NEW], "differs from the recording", [(OLD, NEW)], "agentrewind ignore --mask uuid"),
        "a repeated call": ("a", "aa", "the answer of step 0 is already used", [], ""),
        "a new call": ("a", "ab", "was never recorded", [], ""),
    },
)
def test_a_drift_is_explained(recorded, asks, message, differences, suggestion):
    policy = replay(recorded, masks=[])

    decisions(policy, asks)

    [drift] = policy.drifts
    assert message in drift.message and drift.suggestion == suggestion
    assert [(each.recorded, each.live) for each in drift.differences] == differences


def test_a_value_that_is_bound_to_another_is_shown():
    policy = replay([f"a {OLD}", f"b {OLD}"])

    decisions(policy, [f"a {NEW}", f"b {NEW_2}"])

    [drift] = policy.drifts
    assert "already bound to another" in drift.message
    assert [(each.path, each.live) for each in drift.differences] == [("$.messages[0].content", f"b {NEW_2}")]


@pytest.mark.parametrize("live", [f"b {KEY}", f"a {OTHER_KEY}"])
def test_a_drift_holds_no_secret_of_either_run(live):
    policy = replay(["a [redacted:1]"], vault={"1": KEY})

    assert decisions(policy, [live]) == ["mismatch at 0"]
    report = jsonio.dumps(policy.drifts).decode()
    assert KEY not in report and OTHER_KEY not in report
