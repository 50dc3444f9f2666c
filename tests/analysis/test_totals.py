"""A total has every live call and no replayed one, or says that it is partial."""

import json

import pytest

from agentrewind_cli.session.events import HttpCall
from support.sessions import chat, exchange, user, write_session

pytestmark = pytest.mark.slow


def write_fork(cli):
    embedding = {"model": "e", "input": "a"}
    calls = [
        chat([user("replayed")], usage=(1000, 1000), provenance="recorded"),
        chat([user("live")], usage=(10, 5)),
        chat([user("not stated")], usage=None),
        exchange("/chat/completions", {"model": "m", "messages": []}, {"error": {"message": "no"}}, status=429),
        exchange("/embeddings", embedding, {"usage": {"prompt_tokens": 3}}, kind=HttpCall),
        exchange("/embeddings", embedding, {}, kind=HttpCall),
    ]
    return write_session(cli.store / "run", calls)


def test_every_total_is_of_the_live_calls_and_marked_as_partial(cli):
    write_fork(cli)

    for usage in (cli.json("list")[0]["usage"], cli.json("stats", "run")["usage"]):
        assert (usage["inputTokens"], usage["outputTokens"], usage["unmeteredCalls"]) == (13, 5, 2)
    for command in (["list"], ["doctor", "run"], ["export", "run", "--format", "markdown"]):
        assert "in=13+ out=5+" in cli(*command).stdout
    assert "13+" in cli("stats", "run").stdout
    trajectory = json.loads(cli("export", "run", "--format", "atif").stdout)
    totals = trajectory["final_metrics"]
    assert (totals["total_prompt_tokens"], totals["extra"]["unmetered_calls"]) == (13, 2)
    assert [step["metrics"]["prompt_tokens"] for step in trajectory["steps"] if "metrics" in step] == [10]


def test_a_partial_count_does_not_pass_a_gate(cli):
    write_session(cli.store / "a", [chat([user("one")])])
    write_session(cli.store / "b", [chat([user("one")]), chat([user("two")], usage=None)])

    assert "partial" in cli.json("diff", "a", "b", "--max-token-growth", 10, status=1)["failures"][0]
    cli("diff", "a", "b", "--max-token-growth", "nan", status=2)


def test_a_damaged_session_is_counted_as_unread(cli):
    write_fork(cli)
    (write_session(cli.store / "bad", [chat([user("one")])]).path / "events.jsonl").write_text("{\n{\n")

    assert cli.json("stats", ".rewind")["unreadSessions"] == 1


def test_numbers_that_an_older_release_kept_in_a_session_are_not_trusted(cli):
    path = write_session(cli.store / "run", [chat([user("Hi")])]).path / "meta.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"summary": {"charges": []}}))

    assert cli.json("list")[0]["usage"]["inputTokens"] == 10
