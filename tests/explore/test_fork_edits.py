"""`--append-system`, `--replace` and `--say`, in `fork` and `search`."""

import pytest

import agentrewind
from support.agents import meta, record
from support.forks import CONVERSATION, echo, fork, write_json
from support.upstream import prompt_of

WITH_SIDE_CALLS = """
    history = [{"role": "system", "content": "plain"}]
    for turn in range(3):
        history.append({"role": "user", "content": f"turn {turn}"})
        history.append({"role": "assistant", "content": ask(history)})
        ask([{"role": "system", "content": "title"}, history[1]])
"""


def sent(upstream, start):
    return [[message.content for message in prompt_of(request).messages] for request in upstream.requests[start:]]


@pytest.mark.slow
def test_the_edits_reach_each_live_call_and_every_later_fork(cli, upstream):
    upstream.answer = lambda request: "ok"
    record(cli, WITH_SIDE_CALLS)

    report = fork(cli, "--step", 0, "--append-system", "Be kind.", "--replace", "turn", "round", "--say", "My turn.")

    first = ["plain\n\nBe kind.", "round 0", "My turn."]
    title = ["title\n\nBe kind.", "round 0"]
    third = [*first, "ok", "round 1", "ok", "round 2"]
    assert sent(upstream, 6) == [first, title, third[:5], title, third, title]
    assert report["overrides"] == {"system": False, "appendSystem": True, "replace": True, "say": True}
    assert "fork-edits" in meta(cli, "child")["requires"]
    cli("replay", "child")
    assert len(upstream.requests) == 12

    fork(cli, "--step", 2, "--say", "Hurry.", "--replace", "kind", "nice", parent="child", id="second")
    fork(cli, "--step", 4, "--no-run", parent="second", id="third")

    both = ["plain\n\nBe nice.", *third[1:5], "Hurry.", *third[5:]]
    assert sent(upstream, 12)[2::2] == [both, both]


def test_the_edits_are_translated_for_another_provider(cli, upstream):
    record(cli, CONVERSATION)

    edits = "--append-system", "Be kind.", "--replace", "turn", "round", "--say", "Stop."
    fork(cli, "--step", 1, *edits, "--provider", "anthropic", "--model", "claude")

    assert upstream.requests[-1].path == "/v1/messages"
    assert sent(upstream, -1) == [["plain\n\nBe kind.", "round 0", "answer 1", "round 1\nStop.", "answer 4", "round 2"]]


def test_an_edit_that_cannot_take_effect_is_refused_before_any_call(cli, upstream):
    record(cli, CONVERSATION)

    for command, flags, problem in [
        ("fork", ("--replace", "user", "guest"), "'user' is in no request"),
        ("fork", ("--replace", "turn 2", "x", "--no-run"), "'turn 2' is in no request"),
        ("fork", ("--say", " "), "has no text"),
        ("search", ("--say", "Hi", "--replace", "absent", "x", "--goal-contains", "x"), "'absent' is in no request"),
    ]:
        assert problem in cli(command, "run", "--step", 1, *flags, status=2).stderr
    assert len(upstream.requests) == 3 and [each["id"] for each in cli.json("list")] == ["run"]


def test_a_text_that_only_the_recording_had_is_an_error_afterwards(cli, upstream):
    record(cli, CONVERSATION)

    failed = cli("fork", "run", "--step", 1, "--replace", "answer 2", "x", status=2)

    assert "'answer 2' is in no live request" in failed.stderr


@pytest.mark.slow
def test_each_edit_is_a_candidate_and_an_appended_winner_is_promoted(cli, upstream):
    upstream.answer = echo
    record(cli, CONVERSATION, env={"TURNS": 1})
    cli.env["TURNS"] = 1
    actions = write_json(cli.folder / "actions.json", [{"id": "both", "say": "Hi", "replace": [["plain", "odd"]]}])
    edits = "--append-system", "kind", "--replace", "plain", "rude", "--say", "Stop.", "--actions", actions

    found = cli.json("search", "run", *edits, "--goal-contains", "kind")

    assert [each["id"] for each in found["candidates"]] == ["append-1", "replace-1", "say-1", "both"]
    assert sent(upstream, 1) == [
        ["plain\n\nkind", "turn 0"],
        ["rude", "turn 0"],
        ["plain", "turn 0", "Stop."],
        ["odd", "turn 0", "Hi"],
    ]
    assert cli.json("search promote", "--id", "kind")["adopt"][0]["new"] == "plain\n\nkind"
    cli("verify", "kind", env={"PROMPT": "plain\n\nkind"})
    cli("search", "promote", found["searchId"] + "-n4", "--id", "both")
    cli("verify", "both", env={"PROMPT": "odd"})


def test_from_python(cli, upstream):
    record(cli, CONVERSATION)

    agentrewind.fork("run", step=2, no_run=True, append_system="kind", replace=("turn 2", "last"), say="Stop.")
    candidates = [{"append_system": "nice"}]
    found = agentrewind.search(
        "run",
        step=2,
        no_run=True,
        candidates=candidates,
        say=["A", "B"],
        replace={"turn": "go"},
        goal_contains="answer 8",
    )

    ends = [(texts[0], *texts[-2:]) for texts in sent(upstream, 3)]
    assert ends[:3] == [
        ("plain\n\nkind", "last", "Stop."),
        ("plain\n\nnice", "answer 2", "turn 2"),
        ("plain", "answer 2", "go 2"),
    ]
    assert found.best.action.overrides.say == "B"
    with pytest.raises(agentrewind.RewindError, match="'absent' is in no request"):
        agentrewind.fork("run", step=2, replace=[("absent", "x")])
