import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrewind_cli.analysis.diff.sessions import Gates, Outline, diff_sessions
from agentrewind_cli.engine.align import align, matches, similarity
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Entropy, Failure, ToolCall
from support.cli import validate
from support.sessions import agent_run, assistant, chat, user, write_session

TURNS = [(f"tool{n % 3}", {"n": n}, f"result {n}") for n in range(40)]


@pytest.fixture
def compare(tmp_path_factory):
    def run(a, b, **gates):
        folder = tmp_path_factory.mktemp("pair")
        outlines = (Outline(write_session(folder / name, events), installed()) for name, events in (("a", a), ("b", b)))
        return diff_sessions(*outlines, Gates(**gates))

    return run


def brief(diff):
    return [(each.change, each.a, each.b, *(d.field for d in each.differences)) for each in diff.changes]


def test_a_rerun_with_other_ids_and_draws_is_identical(compare):
    a, b = ([Entropy(source="uuid", value=ids), *agent_run(*TURNS, "Done.", ids=ids)] for ids in "xy")
    diff = compare(a, b, any_change=True, tool_change=True, more_errors=True, max_token_growth=0, min_similarity=1)
    assert (diff.identical, diff.ok, diff.unchanged) == (True, True, 42)


@pytest.mark.parametrize("at", [0, 3, 35])
def test_one_inserted_call_shows_as_one(compare, at):
    longer = list(agent_run(*TURNS))
    longer.insert(at, chat([user("Name this chat.")], "Refund"))
    assert brief(compare(agent_run(*TURNS), longer)) == [("added", None, at)]


@pytest.mark.parametrize("at", [0, 3, 35])
def test_one_inserted_turn_of_a_conversation_shows_as_one(compare, at):
    longer = [*TURNS[:at], ("extra", {}, "more"), *TURNS[at:]]
    assert brief(compare(agent_run(*TURNS), agent_run(*longer))) == [("added", None, at)]
    assert brief(compare(agent_run(*longer), agent_run(*TURNS))) == [("removed", at, None)]


def test_a_changed_answer_does_not_mark_every_later_step(compare):
    diff = compare(agent_run("We will refund it.", *TURNS), agent_run("We will not refund it.", *TURNS))
    assert (brief(diff), diff.similarity) == ([("changed", 0, 0, "text")], 0.8889)


def test_changes_to_the_request_are_named(compare):
    changed = agent_run("Done.", system="Be kind.", request={"temperature": 1})
    assert brief(compare(agent_run("Done."), changed)) == [("changed", 0, 0, "system", "settings")]
    a, b = ([chat([user(example), assistant("4"), user("3+3")], "6")] for example in ("2+2", "1+3"))
    assert compare(a, b).changes[0].summary == "earlier messages in the request differ"


def test_swapped_calls_are_moved(compare):
    a, b = ([ToolCall(name=name) for name in names] for names in ("abc", "bca"))
    assert brief(compare(a, b)) == [("moved", 0, 2)]


@pytest.mark.parametrize(
    ("gate", "worse", "words"),
    [
        ({"tool_change": True}, lambda: agent_run(("other", {}, "x"), "All done."), "sequence of tools"),
        ({"more_errors": True}, lambda: [ToolCall(name="t", error=Failure(message="no"))], "from 0 to 1"),
        ({"max_token_growth": 10}, lambda: agent_run(TURNS[0], "All done.", usage=(12, 5)), "from 30 to 34"),
        ({"max_token_growth": 10}, lambda: agent_run("All done.", usage=None), "cannot be checked"),
        ({"min_similarity": 0.9}, lambda: agent_run(TURNS[0], "done. All"), "0.5"),
        ({"min_similarity": 0.1}, list, "is 0,"),
    ],
)
def test_each_gate_fails_for_its_own_reason(compare, gate, worse, words):
    assert compare(agent_run(TURNS[0], "All done."), worse()).ok
    (failure,) = compare(agent_run(TURNS[0], "All done."), worse(), **gate).failures
    assert words in failure


def test_two_sessions_on_the_command_line(arw):
    write_session(arw.store / "a", agent_run("We will refund it."))
    write_session(arw.store / "b", agent_run("We will keep it.", system="Be kind."))
    assert "We will [-refund-]{+keep+} it." in arw("diff", "a", "b").stdout
    assert arw.json("diff", "a", "b", "--exit-code", status=1)["failures"] == ["the sessions differ"]
    assert arw.json("diff", "a", "b", "--from", "0")["added"] == [{"role": "system", "content": "Be kind."}]
    assert "two whole sessions" in arw("diff", "a", "--min-similarity", "1", status=2).stderr
    assert "fewer than two" in arw("diff", "a", status=2).stderr


def test_two_sessions_without_token_counts(arw):
    write_session(arw.store / "a", [chat([user("Hi")], usage=None)])
    assert arw("diff", "a", "a").stdout == "a to a: 1 step the same.\n"


def test_two_steps(arw, refund, terminal):
    diff = json.loads(arw("diff", "refund", "--to-site", "answer").stdout)
    validate(diff, "diff")
    assert (diff["fromStep"], diff["toStep"], diff["removed"], diff["tokenDeltaIsEstimate"]) == (2, 4, [], False)
    assert [message["role"] for message in diff["added"]] == ["assistant", "tool"]
    assert "Step 1 to step 2" in terminal("diff")


def test_two_steps_keep_repeats_and_settings(arw):
    second = chat([user("Hi"), user("Hi")], usage=None, model="o3", request={"seed": 1})
    write_session(arw.store / "a", [chat([user("Hi")]), second])
    diff = arw.json("diff", "--exit-code", status=1)
    assert diff["added"] == [user("Hi")]
    assert [setting["name"] for setting in diff["changed"]] == ["model", "params.seed"]
    assert (diff["tokenDelta"] > 0, diff["tokenDeltaIsEstimate"]) == (True, True)


@given(*[st.lists(st.integers(1, 9))] * 2, st.sampled_from([1, 60]))
def test_alignment_keeps_every_item_in_order(a, b, repeats):
    a, b = a * repeats, b * repeats
    pairs = list(align(a, b, int))
    assert ([x for x, _ in pairs if x], [y for _, y in pairs if y]) == (a, b)
    assert all(x == y for x, y in pairs if x and y)


def test_long_sequences_with_many_changes_align():
    a = list(range(50_000))
    assert len(matches(a, [n if n % 2 else -1 for n in a])) == 25_000
    assert similarity("", "") == 1


def test_the_noise_of_a_preset_is_no_difference(compare):
    def pi_run(date, task):
        system = {"role": "system", "content": f"Code.\nCurrent date: {date}\nCurrent working directory: /app"}
        return [chat([system, user(task)], "Done.")]

    assert compare(pi_run("2026-01-01", "Fix it."), pi_run("2026-02-02", "Fix it.")).identical
    assert brief(compare(pi_run("2026-01-01", "Fix it."), pi_run("2026-02-02", "Test it."))) == [
        ("changed", 0, 0, "input")
    ]
