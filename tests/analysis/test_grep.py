import json

import pytest

from agentrewind_cli.session.events import HttpCall, Message, Note, ToolCall
from support.sessions import agent_run, exchange, write_session


def places(arw, *words):
    return [(hit["session"], hit["step"], hit["field"]) for hit in arw.json("grep", *words)]


def test_repeated_history_is_reported_where_it_first_appears(arw):
    write_session(arw.store / "run", agent_run(("find", {"q": "gold"}, "a gold plan"), "It is gold.", "Yes.", "Bye."))
    assert places(arw, "gold") == [("run", 0, "args.q"), ("run", 0, "result"), ("run", 1, "text")]
    assert places(arw, "brief|order 7") == [("run", 0, "prompt.system"), ("run", 0, "prompt.user")]
    assert places(arw, "Go on") == [("run", 2, "prompt.user"), ("run", 3, "prompt.user")]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (["^rm "], [("new", 2, "args.command"), ("old", 2, "args.command")]),
        (["^rm ", "old"], [("old", 2, "args.command")]),
        (["rm", "--since", "2020-06-01"], [("new", 2, "args.command")]),
        (["-i", "CART", "--filter", "message"], [("old", 0, "text")]),
        (["-F", 'say "a.b"'], [("new", 2, "result")]),
        (["line$"], [("new", 2, "result")] * 2),
        (["line$", "-l"], [("new", 2, "result")]),
        (["rm", "--limit", 1], [("new", 2, "args.command")]),
        (["ponder", "new", "--include-thinking"], [("new", 1, "reasoning")]),
    ],
)
def test_across_logs(arw, claude, words, found):
    claude("old", "Fix the cart", ("rm cart.py", ""), day="2020-01-01")
    claude("new", "Go", ("cd x\nrm y", 'one line\r\nsay "a.b"\nlast line'), day="2021-01-01")
    assert places(arw, *words) == found


def test_an_event_in_two_files_is_reported_once(arw, claude):
    claude("first", "Go", ("rm a", ""))
    claude("resumed", "Go", ("rm a", ""), ("rm b", ""), ids="first")
    assert [hit["text"] for hit in arw.json("grep", "rm")] == ["rm a", "rm b"]


def test_keys_numbers_notes_and_unknown_traffic(arw):
    other = exchange("/embed", {"input": "a 4711"}, {}, kind=HttpCall)
    write_session(arw.store / "run", [ToolCall(name="t", args={"order_id": 4711}), Note(data=["4711"]), other])
    assert places(arw, "4711") == [("run", 0, "args.order_id"), ("run", 0, "text"), ("run", 1, "request")]
    assert [hit["text"] for hit in arw.json("grep", "order_")] == ["order_id: 4711"]


def test_a_long_line_is_cut_around_the_match(arw, terminal):
    write_session(arw.store / "run", [Message(role="user", text="x" * 9000 + "\x1b[2J needle\t" + "y" * 9000)])
    (hit,) = arw.json("grep", "needle")
    assert (hit["text"][hit["start"] : hit["end"]], len(hit["text"]) < 300) == ("needle", True)
    assert arw("grep", "needle").stdout.splitlines()[1].count("\t") == 5
    shown = terminal("grep", "needle", columns=80).splitlines()
    assert "\\x1b[2J needle" in shown[1] and len(shown[1]) <= 80


def test_no_match_and_bad_patterns(arw, refund):
    result = arw("grep", "ponder", "--json", status=1)
    assert (json.loads(result.stdout), "No match in 1 session" in result.stderr) == ([], True)
    assert "-F" in arw("grep", "(", status=2).stderr
    assert "nope" in arw("grep", "x", "nope", status=2).stderr
